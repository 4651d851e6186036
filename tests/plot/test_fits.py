import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import steadfit as sf
from steadfit.plot import draw_fit

RNG = np.random.default_rng(0)
X = np.linspace(1, 10, 60)
Y = 2 * X + RNG.normal(0, 0.2, 60)


def drawn(fit, **options):
    figure = Figure(layout="constrained")
    draw_fit(fit, figure, **options)
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return figure.axes


def line(ax, label):
    return next(line for line in ax.lines if label in line.get_label())


def test_a_curve_has_data_model_band_and_residuals():
    y = Y + 9 * (np.arange(60) == 20)
    fit = sf.fit("linear", {"load": X, "length": y})
    main, below = drawn(fit)
    assert (below.get_xlabel(), main.get_ylabel()) == ("load", "length")
    assert line(main, "set aside").get_xydata().tolist() == [[X[20], y[20]]]
    grid, values = line(main, "fit").get_data()
    np.testing.assert_allclose(values, fit.params["intercept"] + fit.params["slope"] * grid)
    band = main.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((fit.band(1)[0], fit.band(10)[1]))
    np.testing.assert_allclose(below.lines[0].get_ydata(), fit.residuals(X, y)[fit.inliers])


def test_a_far_outlier_does_not_squeeze_the_picture():
    main, _ = drawn(sf.fit("linear", X, Y + 1e6 * (np.arange(60) == 5)))
    assert main.get_ylim()[1] < 25
    assert "out of view" in line(main, "1 set aside").get_label()


def test_both_panels_share_a_logarithmic_axis():
    x = np.geomspace(1e-3, 1e3, 60)
    assert [ax.get_xscale() for ax in drawn(sf.fit("linear", x, x + Y / 10))] == ["log", "log"]
    assert drawn(sf.fit("linear", x, x + Y / 10), log="none")[0].get_xscale() == "linear"


def test_dates_are_labelled_as_dates():
    days = np.datetime64("2025-01-01") + np.arange(60) * 3
    below = drawn(sf.fit("linear", {"day": days, "v": Y}))[1]
    ticks = dict(
        zip((t.get_text() for t in below.get_xticklabels()), below.get_xticks(), strict=True)
    )
    assert ticks["Mar"] == np.datetime64("2025-03-01", "s").astype(float)


def test_skipped_rows_are_not_drawn():
    weights = np.where(X < 5, 0.0, 1.0)
    main, _ = drawn(sf.fit("linear", X, np.where(X > 9, np.nan, Y), weights=weights))
    assert line(main, "points").get_xdata().tolist() == X[(X >= 5) & (X <= 9)].tolist()
    assert len(main.lines) == 2


U, V = RNG.uniform(0, 2 * np.pi, 300), RNG.uniform(0.3, 2, 300)
SHAPES = {
    "line": (V, 2 * V),
    "circle": (np.cos(U), np.sin(U)),
    "ellipse": (3 * np.cos(U), np.sin(U)),
    "line3d": (V, -V, 2 * V),
    "circle3d": (np.cos(U), np.sin(U), 0 * U),
    "plane": (U, V, U - V),
    "sphere": (np.cos(U) * np.sin(V), np.sin(U) * np.sin(V), np.cos(V)),
    "cylinder": (np.cos(U), V, np.sin(U)),
    "cone": (V * np.cos(U), V * np.sin(U), 2 * V),
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_is_drawn_to_scale_with_all_its_points_in_view(name):
    points = np.column_stack(SHAPES[name])
    points += np.random.default_rng(1).normal(0, 0.005, points.shape)
    main, below = drawn(sf.fit(name, points, method="lsq"))
    limits = np.array([getattr(main, f"get_{axis}lim")() for axis in "xyz"[: points.shape[1]]])
    assert ((limits[:, 0] <= points) & (points <= limits[:, 1])).all()
    if points.shape[1] == 3:
        assert np.ptp(main.get_box_aspect() / np.ptp(limits, axis=1)) < 1e-9
    else:
        assert main.get_aspect() == 1
    assert "fit" in main.get_legend_handles_labels()[1]
    assert len(below.lines[0].get_xdata()) == 300


def test_given_axes_are_used_and_become_3d_if_need_be():
    ax = Figure().add_subplot()
    assert sf.fit("linear", X, Y).plot(ax) is ax
    figure = Figure()
    spatial = sf.fit("plane", np.column_stack(SHAPES["plane"])).plot(figure.add_subplot())
    assert (figure.axes, spatial.name) == ([spatial], "3d")


def test_many_points_are_thinned_but_a_lone_outlier_is_shown():
    x = np.arange(200_000.0)
    y = np.random.default_rng(0).normal(size=len(x)) + 30 * (x == 777)
    main, _ = drawn(sf.fit("linear", x, y))
    assert len(line(main, "inliers").get_xdata()) <= 5000
    assert line(main, "set aside").get_xdata().tolist() == [777]

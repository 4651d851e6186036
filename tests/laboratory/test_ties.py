"""A tie gives what the model with the tie written in gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import steadfit as sf

X = np.linspace(0, 10, 150)
TWO = "gaussian + gaussian"
WRITTEN = "a*exp(-((x-c)/w)^2/2) + b*exp(-((x-c-1.2)/w)^2/2) + offset"


def doublet(seed):
    rng = np.random.default_rng(seed)
    truth = {"a": 3, "c": rng.uniform(2, 7), "w": rng.uniform(0.3, 0.7), "b": 1.5, "offset": 1}
    return sf.Formula(WRITTEN, truth).predict(X) + rng.normal(0, 0.05, X.size), truth


@pytest.mark.parametrize("method", ["lsq", "auto", "huber", "tukey"])
@pytest.mark.parametrize("seed", range(4))
def test_linear_ties_with_no_start(seed, method):
    y, truth = doublet(seed)
    fit = sf.fit(TWO, X, y, method=method, fixed={"width2": "width1", "center2": "center1 + 1.2"})
    written = sf.fit(WRITTEN, X, y, method=method, start=truth)
    tolerance = 1e-3 if method == "lsq" else 0.1
    for ours, theirs in {"height2": "b", "center1": "c", "width2": "w"}.items():
        error = written.stderr[theirs]
        assert fit.params[ours] == pytest.approx(written.params[theirs], abs=tolerance * error)
        assert fit.stderr[ours] == pytest.approx(error, rel=tolerance)
    assert fit.params["center2"] - fit.params["center1"] == pytest.approx(1.2, abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_a_ratio_of_areas(seed):
    y, truth = doublet(seed)
    fit = sf.fit(TWO, X, y, method="lsq", fixed={"height2": "height1*width1/width2/2"})
    text = "a*exp(-((x-c)/w)^2/2) + a*w/b/2*exp(-((x-d)/b)^2/2) + offset"
    written = sf.fit(
        text, X, y, method="lsq", start=truth | {"b": truth["w"], "d": truth["c"] + 1.2}
    )
    assert fit.rss == pytest.approx(written.rss, rel=1e-6)
    assert fit.stderr["height2"] == pytest.approx(written.derive("a*w/b/2").stderr, rel=1e-3)
    assert fit.degrees_of_freedom == 144
    assert "height2 = height1*width1/width2/2" in str(sf.Fit.from_json(fit.to_json()))


@pytest.mark.parametrize(("tie", "text"), [("slope/4", "b/4 + b*x"), ("1/slope", "1/b + b*x")])
def test_a_linear_model(tie, text):
    y = 0.5 + 2 * X + np.random.default_rng(0).normal(0, 0.3, X.size)
    fit = sf.fit("linear", X, y, method="lsq", fixed={"intercept": tie}, bounds={"slope": (0, 9)})
    written = sf.fit(text, X, y, method="lsq", start={"b": 2})
    assert fit.params["slope"] == pytest.approx(written.params["b"], rel=1e-7)
    assert fit.stderr["slope"] == pytest.approx(written.stderr["b"], rel=1e-5)


def test_a_shape_and_many_problems():
    angles = np.linspace(0, 3, 40)
    points = (
        np.column_stack([2 + 2 * np.cos(angles), 1 + 2 * np.sin(angles)])
        + 0.01 * np.cos(9 * angles)[:, None]
    )
    fit = sf.fit("circle", points, method="lsq", fixed={"radius": "center[0]"})
    assert fit.model.radius == pytest.approx(fit.model.center[0], abs=1e-12)
    assert fit.model.radius == pytest.approx(2, abs=0.01)
    fits = sf.fit_many(TWO, X, [doublet(seed)[0] for seed in range(3)], fixed={"width": "width1"})
    assert_allclose(fits.params["width2"], fits.params["width1"])


@pytest.mark.filterwarnings("ignore:The errors of least squares")  # the model is wrong on purpose
def test_a_name_without_its_number():
    y, truth = doublet(0)
    start = {"center": [truth["c"], truth["c"] + 1.2]}
    fit = sf.fit(TWO, X, y, method="lsq", start=start, fixed={"width": 0.4, "width2": 0.5})
    assert (fit.params["width1"], fit.params["width2"]) == (0.4, 0.5)
    fit = sf.fit(TWO, X, y, method="lsq", bounds={"width": (0.1, [0.3, 0.35])})
    assert_allclose([fit.params["width1"], fit.params["width2"]], [0.3, 0.35])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"width2": "widht1"}}, "Did you mean"),
        ({"fixed": {"width2": "width2"}}, "does not settle"),
        ({"fixed": {"width2": "width1 +"}}, "position"),
        ({"fixed": {"width2": "width1"}, "l2": 1}, "cannot be combined"),
        ({"start": {"center": [1, 2, 3]}}, "one value, or 2"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(TWO, X, doublet(0)[0], **options)

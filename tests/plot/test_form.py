import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import steadfit as sf
from scenes import zones
from scenes.single import make_scene
from steadfit.plot import draw_fit, plot_form


def drawn(fit):
    figure = Figure(layout="constrained")
    ax = draw_fit(fit, figure)
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return ax, figure.axes[1]


def points_of(ax, label):
    return np.vstack([line.get_xydata() for line in ax.lines if label in line.get_label()])


def test_a_polar_chart_has_the_profile_between_the_limits_and_the_contacts_on_them():
    ring = zones.lobed_ring(np.random.default_rng(0), 20_000)
    fit = sf.fit("circle", ring, method="minzone")
    ax, _ = drawn(fit)
    radii, contacts = np.hypot(*points_of(ax, "profile").T), points_of(ax, "contacts")
    assert (radii.min(), radii.max()) == pytest.approx((0.5, 1))
    assert sorted(np.hypot(*contacts.T)) == pytest.approx([0.5, 0.5, 1, 1])
    offsets = ring[fit.contacts] - fit.model.center
    assert np.arctan2(*contacts.T) == pytest.approx(np.arctan2(*offsets.T))


@pytest.mark.parametrize("name", ["plane", "cylinder", "sphere", "cone", "torus"])
def test_a_colour_map_spans_the_zone(name):
    fit = make_scene(name, 0, 200).fit(method="minzone")
    ax, _ = drawn(fit)
    assert ax.collections[0].get_clim() == pytest.approx(np.array([-0.5, 0.5]) * fit.form_error)
    assert len(points_of(ax, "contacts")) == len(fit.contacts)


def test_other_models_show_the_zone_among_their_residuals():
    fit = make_scene("linear", 0, 50).fit(method="minzone")
    heights = points_of(drawn(fit)[1], "contacts")[:, 1]
    assert np.abs(heights) == pytest.approx([fit.form_error / 2] * 3)
    with pytest.raises(sf.InputError, match="no chart"):
        plot_form(fit, Figure().add_subplot())

"""Clutter on the unseen part of a shape neither pulls the fit nor shrinks its errors."""

import numpy as np
import pytest

import steadfit as sf
from scenes.single import partial_scene


@pytest.mark.parametrize(
    ("name", "seen", "key"),
    [("circle", 1 / 12, "radius"), ("sphere", 0.07, "radius"), ("cylinder", 0.25, "radius")],
)
@pytest.mark.parametrize("outliers", [0.05, 0.4])
def test_a_part_in_clutter_fits_as_well_as_alone(name, seen, key, outliers):
    misses, ratios, plainly_labelled = [], [], 0
    for seed in range(40):
        scene = partial_scene(name, seed, seen, outliers)
        fit, alone = scene.fit(), scene.fit(scene.is_inlier, method="lsq")
        misses.append(abs(fit.params[key] - scene.truth.params[key]) / alone.stderr[key])
        ratios.append(fit.stderr[key] / alone.stderr[key])
        is_near = np.abs(fit.residuals(scene.points)) <= fit.threshold
        plainly_labelled += np.array_equal(fit.inliers, is_near)
    assert plainly_labelled >= 38  # in the others, the noise seemed to vary
    assert np.median(misses) < 1
    assert np.median(ratios) == pytest.approx(1, abs=0.1)


def test_a_sparse_far_end_of_a_line_still_counts():
    rng = np.random.default_rng(0)
    x = np.hstack([rng.uniform(0, 0.1, 900), rng.uniform(0.1, 1, 100)])
    line = np.column_stack([x, 0.5 + rng.normal(0, 1e-3, 1000)])
    fit = sf.fit("line", np.vstack([line, rng.random((200, 2))]))
    alone = sf.fit("line", line, method="lsq")
    assert fit.stderr["direction"][1] == pytest.approx(alone.stderr["direction"][1], rel=0.15)

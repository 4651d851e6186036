"""Models, extents and tables that are made in bulk, against those made one at a time."""

import json
import pickle

import numpy as np
import pytest

import steadfit as sf
from scenes import pictures

SIZE = 200, 320


def scene(seed):
    angles = np.random.default_rng(seed).uniform(0, np.pi, 2)
    return (
        pictures.disc(SIZE, 45, 45, 30)
        + pictures.disc(SIZE, 315, 150, 25)
        + pictures.oval(SIZE, 150, 50, 40, 20, angles[0])
        + pictures.oval(SIZE, 250, 8, 40, 25, angles[1])
        + pictures.stroke(SIZE, (20, 110), (240, 110), 3)
        + pictures.stroke(SIZE, (130, 190), (30, 135), 3)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("bounds", [None, {"angle": (-1.6, 1.6)}])
def test_a_detection_reads_as_its_own_copy_does(seed, bounds):
    found = sf.detect(["line", "circle", "ellipse"], scene(seed), bounds=bounds)
    assert {one.shape for one in found} == {"line", "circle", "ellipse"}
    for one, row in zip(found, found.to_frame().to_dicts(), strict=True):
        alone = pickle.loads(pickle.dumps(one))
        assert type(alone) is sf.Detection
        assert one.model == alone.model == type(one.model)(**one.params)
        assert one.coverage == row["coverage"] == pytest.approx(alone.coverage)
        assert one.extent.as_dict().keys() == alone.extent.as_dict().keys()
        for name, value in alone.extent.as_dict().items():
            assert getattr(one.extent, name) == pytest.approx(value)
        assert (row["shape"], row["n_inliers"]) == (one.shape, one.inliers.sum())
        assert row["radius_stderr"] == one.stderr.get("radius")
        assert row["end[1]"] == (None if one.extent.end is None else one.extent.end[1])
    assert found.records() == found.to_frame().to_dicts()
    assert len(json.loads(found.to_json())["shapes"]) == len(found)


def test_extents_are_those_that_were_drawn():
    cut = sf.detect("circle", scene(0), bounds={"radius": (24, 26)})[0]
    assert cut.coverage == pytest.approx(0.53, abs=0.02)
    assert cut.extent.start == pytest.approx((318, 175), abs=1)
    assert cut.extent.end == pytest.approx((318, 125), abs=1)
    assert cut.extent.size == pytest.approx(50, abs=0.2)
    level = sf.detect("line", scene(0))[0].extent
    assert [*level.start, *level.end] == pytest.approx([20, 110, 240, 110], abs=1.5)


def test_a_model_cannot_be_changed():
    model = sf.detect("circle", scene(0))[0].model
    with pytest.raises(ValueError, match="read-only"):
        model.center[0] = 0

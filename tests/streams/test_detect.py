"""Detection in a stream finds what detection in memory does."""

import pickle

import numpy as np
import polars as pl
import pytest

import steadfit as sf
from scenes.rooms import make_room
from steadfit.streams import detection

SHAPES = ["plane", "cylinder", "sphere"]


@pytest.fixture(autouse=True)
def small_search(monkeypatch):
    monkeypatch.setattr(detection, "SEARCHED_ROWS", 40_000)


@pytest.fixture(scope="module")
def room():
    points, labels, _ = make_room(0, 120_000)
    order = np.argsort(points[:, 0])
    points[order[::1000]] = np.nan
    return points[order], labels[order]


def assert_same_shapes(found, whole):
    assert [one.shape for one in found] == [one.shape for one in whole]
    labels = np.asarray(found.labels)
    assert np.mean(labels != whole.labels) < 1e-4
    for k, (one, other) in enumerate(zip(found, whole, strict=True)):
        assert (one.n, one.n_skipped) == (other.n, other.n_skipped)
        assert one.n_inliers == np.count_nonzero(labels == k)
        assert one.extent.size == pytest.approx(other.extent.size, 0.05)
        for name, value in other.params.items():
            assert np.all(np.abs(one.params[name] - value) <= 0.1 * other.stderr[name] + 1e-12)


def test_a_sorted_room(room, mapped, tmp_path):
    points, truth = room
    found = sf.detect(SHAPES, mapped(points))
    assert_same_shapes(found, sf.detect(SHAPES, points))
    assert sorted(one.shape for one in found) == ["cylinder"] * 3 + ["plane"] * 6 + ["sphere"] * 2
    for one in found:
        own = truth == np.bincount(truth[one.inliers] + 1).argmax() - 1
        assert np.mean(one.inliers[own]) > 0.9
        assert np.abs(one.residuals(points[one.inliers])).max() <= one.threshold
        exact = sf.fit(one.shape, points[one.inliers], method="lsq")
        for name, value in exact.params.items():
            assert np.linalg.norm(one.params[name] - value) < 0.1 * np.linalg.norm(
                exact.stderr[name]
            )
    copy = pickle.loads(pickle.dumps(found))
    assert (str(copy), copy.labels.tolist()) == (str(found), found.labels.tolist())
    assert "119,880 used" in str(copy[0])
    copy.plot().figure.savefig(tmp_path / "room.png")


@pytest.mark.parametrize("top", [1.0, 2.9])
def test_options_in_a_file(top, room, tmp_path):
    frame = pl.DataFrame(room[0], schema=list("xyz")).with_columns(w=np.arange(120_000) % 9)
    frame.write_parquet(tmp_path / "room.parquet")
    walls = {"normal": sf.Within((0, 0, 1), degrees=(80, 90))}
    options = {"weights": "w", "where": {"z": (None, top)}, "bounds": walls, "max_count": 3}
    found = sf.detect("plane", tmp_path / "room.parquet", **options)
    assert len(found) == 3
    assert_same_shapes(found, sf.detect("plane", frame, **options))


def test_nothing_there(mapped):
    found = sf.detect("plane", mapped(np.random.default_rng(0).random((100_000, 3))))
    assert (len(found), found.labels.max(), len(found.labels)) == (0, -1, 100_000)


def test_dask(room):
    da = pytest.importorskip("dask.array")
    found = sf.detect("plane", da.from_array(room[0], (50_000, 3)))
    assert isinstance(found.labels, da.Array)
    assert isinstance(found[0].inliers, da.Array)
    assert_same_shapes(found, sf.detect("plane", room[0]))


def test_a_mapped_image_is_an_image(mapped):
    y, x = np.mgrid[:80, :120]
    (disc,) = sf.detect("circle", mapped(np.clip(20.5 - np.hypot(x - 40, y - 35), 0, 1)))
    assert disc.model.radius == pytest.approx(20, abs=0.1)

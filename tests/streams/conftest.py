import numpy as np
import pytest

from steadfit.io import source
from steadfit.streams import files, pieces, sampling, text


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Stream what would otherwise be read whole, in pieces of which only a few can be held."""
    for name in ("LEAST_BYTES", "LARGE_VALUES", "LARGE_TEXT_BYTES"):
        monkeypatch.setattr(files, name, 1000)
    monkeypatch.setattr(source, "MAP_FROM_BYTES", 1000)
    monkeypatch.setattr(files, "CLOUD_ROWS", 12_500)
    monkeypatch.setattr(files, "PARQUET_ROWS", 15_000)
    monkeypatch.setattr(text, "PIECE_BYTES", 1 << 17)
    monkeypatch.setattr(pieces, "HELD_BYTES", 1 << 18)
    monkeypatch.setattr(sampling, "LEAST_ROWS", 1 << 14)
    monkeypatch.setattr(sampling, "FEWEST_USABLE", 1 << 13)


@pytest.fixture
def mapped(tmp_path):
    """Makes a memory-mapped copy of an array."""

    def make(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    return make


def order_free(warnings):
    """All but the check of least squares on runs of neighbouring rows, which a sample lacks."""
    return [text for text in warnings if not text.startswith("The errors of least squares")]


@pytest.fixture
def assert_same():
    """Checks a streamed fit against the one in memory, as closely as its method allows."""

    def check(found, whole):
        assert type(found).__name__ == "StreamedFit"
        assert (found.n, found.n_skipped) == (whole.n, whole.n_skipped)
        assert order_free(found.warnings) == order_free(whole.warnings)
        is_exact = whole.method.name == "lsq"
        for name, value in whole.params.items():
            slack = 1e-10 * np.max(np.abs(value)) if is_exact else 0.1 * whole.stderr[name]
            # An axis' point is a centroid, which a row that crosses the threshold moves along it.
            slack += (name == "point" and not is_exact) / whole.n
            assert np.all(np.abs(found.params[name] - value) <= slack + 1e-15)
            assert found.stderr[name] == pytest.approx(
                whole.stderr[name], 1e-9 if is_exact else 1e-2
            )
        inliers = np.asarray(found.inliers)
        assert np.count_nonzero(inliers) == found.n_inliers
        assert np.mean(inliers != whole.inliers) <= (0 if is_exact else 1e-4)

    return check

"""Large packed arrays take loops of their own, which must agree with the general pass."""

import numpy as np
import pytest

import steadfit as sf
from scenes.single import make_scene


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["line", "plane", "line3d"])
def test_a_packed_array_gives_the_fit_of_any_other_layout(name, dtype):
    points = (make_scene(name, 0, 50_001).points + 100).astype(dtype)
    for skipped in (0, 1):
        points[40_000:][:skipped] = np.nan
        packed, other = (sf.fit(name, p, method="lsq") for p in (points, np.asfortranarray(points)))
        assert (packed.n_skipped, packed.inliers.sum()) == (skipped, len(points) - skipped)
        assert packed._part("values") == pytest.approx(other._part("values"), rel=1e-11)
        assert packed._part("errors") == pytest.approx(other._part("errors"), rel=1e-7)
        assert (packed.rmse, packed.form_error) == pytest.approx((other.rmse, other.form_error))

import numpy as np
import pytest

import steadfit as sf


def test_each_face_gets_the_minimum_zone_of_its_own_points():
    rng = np.random.default_rng(0)
    u, v = rng.uniform((1, 0), (60, 30), (900, 2)).T
    points = rng.normal(np.where(np.arange(900) < 500, [u, v, 0 * u], [0 * u, v, u]).T, 0.01)
    found = sf.detect("plane", points, method="minzone")
    assert len(found) == 2
    for k, face in enumerate(found):
        rows = np.flatnonzero(found.labels == k)
        alone = sf.fit("plane", points[rows], method="minzone")
        assert face.form_error == pytest.approx(alone.form_error, abs=1e-12)
        assert face.contacts.tolist() == rows[alone.contacts].tolist()
        assert "flatness" in str(face)

"""A plane of very many points, made a slab at a time."""

import numpy as np

FILE_POINTS, SLAB = 100_000_000, 1 << 20


def slabs(count):
    """A tilted plane in a box of side 100 with 50% outliers, as slabs in order of x."""
    for start in range(0, count, SLAB):
        rng, size = np.random.default_rng(start), min(SLAB, count - start)
        x, y = (start + np.arange(size)) * (100 / count), rng.uniform(0, 100, size)
        on_plane = 25 + 0.3 * x + 0.2 * y + rng.normal(0, 0.1, size)
        yield x, y, np.where(rng.random(size) < 0.5, on_plane, rng.uniform(0, 100, size))


def stacked(count):
    points = np.empty((count, 3))
    for start, columns in zip(range(0, count, SLAB), slabs(count), strict=True):
        points[start : start + SLAB] = np.transpose(columns)
    return points

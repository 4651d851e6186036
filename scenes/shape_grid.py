"""The shapes, the methods that each takes, and inputs that settle none."""

import numpy as np

SHAPES = "line", "circle", "ellipse", "plane", "line3d", "circle3d", "sphere", "cylinder", "cone"
VOTERS = "line", "circle", "ellipse", "plane", "line3d", "sphere"
# The share of outliers that each method is timed with.
OUTLIERS = {
    "lsq": 0.0,
    "huber": 0.05,
    "cauchy": 0.2,
    "tukey": 0.2,
    "ransac": 0.3,
    "hough": 0.3,
    "auto": 0.3,
}


def methods_of(name):
    return [method for method in OUTLIERS if method != "hough" or name in VOTERS]


def hopeless_inputs(dims, n):
    """Points with no structure, or with too little to settle a shape."""
    rng = np.random.default_rng(n)
    uniform = rng.random((n, dims))
    yield "uniform", uniform
    yield "Gaussian", rng.normal(size=(n, dims))
    yield "heavy tails", rng.standard_cauchy((n, dims))
    yield "lattice", np.round(3 * uniform)
    yield "flat", uniform * [*[1] * (dims - 1), 1e-3]
    yield "exactly flat", uniform * [*[1] * (dims - 1), 0]
    yield "straight", uniform[:, :1] + 1e-3 * uniform
    yield "two clumps", (uniform[:, :1] > 0.5) + rng.normal(0, 1e-3, (n, dims))
    walls = np.where(np.arange(dims) == rng.integers(0, dims + 1, (n, 1)), 1e-3, 1.0)
    yield "corner", uniform * walls

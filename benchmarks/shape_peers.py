"""The fastest other library for each shape and method. Each is told the noise."""

from functools import partial

import numpy as np

import steadfit as sf
from steadfit.models.shapes.by_name import SHAPES


def _about_axis(values, points):
    offsets, direction = points - values[:3], values[3:6] / np.linalg.norm(values[3:6])
    heights = offsets @ direction
    return heights, np.sqrt(np.abs(np.einsum("ij,ij->i", offsets, offsets) - heights**2))


def _round(values, points):
    offsets = points - values[:-1]
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) - values[-1]


def _line(values, points):
    return (points - values[:2]) @ (-values[3], values[2]) / np.hypot(*values[2:])


def _circle3d(values, points):
    heights, radii = _about_axis(values, points)
    return np.hypot(heights, radii - values[6])


def _cone(values, points):
    heights, radii = _about_axis(values, points)
    return radii * np.cos(values[6]) - heights * np.sin(values[6])


DISTANCES = {
    "line": _line,
    "circle": _round,
    "plane": lambda values, points: (points @ values[:3] + values[3]) / np.linalg.norm(values[:3]),
    "line3d": lambda values, points: _about_axis(values, points)[1],
    "circle3d": _circle3d,
    "sphere": _round,
    "cylinder": lambda values, points: _about_axis(values, points)[1] - values[6],
    "cone": _cone,
}


def _from_the_truth(name, method, scene):
    """SciPy has no way to find a start, so it is given the true shape."""
    from scipy.optimize import least_squares

    exact = sf.fit(name, scene.truth.points[:1000], method="lsq")
    start = np.hstack([exact.params[one.name] for one in SHAPES[name].family.parameters])
    options = {"method": "lm"} if method == "lsq" else {"loss": method, "f_scale": 2 * scene.noise}
    call = partial(least_squares, DISTANCES[name], start, args=(scene.points,), **options)
    return "SciPy, from the truth", partial(call, ftol=1e-6, xtol=1e-6)


def _consensus(name, scene):
    import cylfit
    import open3d
    import pyransac3d
    from skimage import measure

    points, limit, size = scene.points, 3 * scene.noise, SHAPES[name].family.kernels.sample_size
    trials = sf.ransac_trials(0.99, 1 - scene.is_inlier.mean(), size)
    if name == "plane":
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        return "Open3D", partial(cloud.segment_plane, limit, 3, trials, 0.99)
    if name in ("cylinder", "cone"):
        call = getattr(cylfit, f"fit_{name}")
        return "cylfit", partial(call, points, threshold=limit, random_state=0)
    if name in ("line3d", "circle3d", "sphere"):
        model = getattr(pyransac3d, name.removesuffix("3d").title())()
        return "pyRANSAC-3D", partial(model.fit, points, limit, trials)
    if name == "ellipse" and len(points) > 100:  # it would take from seconds to hours
        return None
    model = measure.LineModelND if name == "line" else getattr(measure, f"{name.title()}Model")
    call = partial(measure.ransac, points, model, size, limit, max_trials=trials, rng=0)
    return "scikit-image", call


def peer(name, method, scene):
    """A peer's name and its call, or None if no library does this job."""
    import cv2

    single = scene.points.astype(np.float32)
    losses = {"lsq": cv2.DIST_L2, "huber": cv2.DIST_HUBER, "tukey": cv2.DIST_WELSCH}
    if method in ("ransac", "auto"):
        return _consensus(name, scene)
    if name in ("line", "line3d") and method in losses:
        return "OpenCV", partial(cv2.fitLine, single, losses[method], 2 * scene.noise, 1e-4, 1e-4)
    if (name, method) == ("plane", "lsq"):
        return "NumPy", lambda: np.linalg.eigh(np.cov(scene.points.T))
    if (name, method) == ("ellipse", "lsq"):
        return "OpenCV, algebraic", partial(cv2.fitEllipseDirect, single)
    if name in DISTANCES and method in ("lsq", "huber", "cauchy"):
        return _from_the_truth(name, method, scene)
    return None

"""The accuracy and speed of the ellipse and the shapes in space."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np

import steadfit as sf
from benchmarks import accuracy, scenes
from benchmarks.scenes import CLUTTER, Scene, Truth, make_scene, unit_vector
from benchmarks.speed import NOISE, shape_race
from benchmarks.timing import HEADING, run_race

REFERENCE_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# The largest share of outliers that each shape is meant to stand.
LIMITS = {
    "line3d": 0.9,
    "circle3d": 0.9,
    "sphere": 0.9,
    "ellipse": 0.8,
    "cylinder": 0.8,
    "cone": 0.7,
}


def around(rng, direction, n, span=2 * np.pi):
    """Random unit vectors square to a direction."""
    angles = rng.uniform(0, span, n)
    return np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.svd(direction[None])[2][1:]


def ellipse(rng, n):
    center, major, angle = rng.uniform(0.4, 0.6, 2), rng.uniform(0.25, 0.4), rng.uniform(0.1, 3)
    axes, along = major * np.array([1, rng.uniform(0.3, 0.8)]), rng.uniform(0, 2 * np.pi, n)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    unit = np.column_stack([np.cos(along), np.sin(along)])
    normals = unit / axes / np.linalg.norm(unit / axes, axis=1, keepdims=True)
    params = {"center": center, "axes": axes, "angle": angle}
    return Truth("ellipse", center + unit * axes @ turn, normals @ turn, params)


def line3d(rng, n):
    direction = unit_vector(rng, 3)
    points = rng.uniform(0.4, 0.6, 3) + np.outer(rng.uniform(-0.5, 0.5, n), direction)
    return Truth("line3d", points, around(rng, direction, n), {"direction": direction})


def circle3d(rng, n):
    center, normal, radius = rng.uniform(0.4, 0.6, 3), unit_vector(rng, 3), rng.uniform(0.2, 0.4)
    outward, twist = around(rng, normal, n), rng.uniform(0, np.pi, (n, 1))
    normals = np.cos(twist) * outward + np.sin(twist) * normal
    params = {"center": center, "normal": normal, "radius": radius}
    return Truth("circle3d", center + radius * outward, normals, params)


def sphere(rng, n):
    center, radius = rng.uniform(0.4, 0.6, 3), rng.uniform(0.2, 0.4)
    normals = rng.normal(size=(n, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return Truth("sphere", center + radius * normals, normals, {"center": center, "radius": radius})


def cylinder(rng, n):
    direction, radius, half = unit_vector(rng, 3), rng.uniform(0.1, 0.3), rng.uniform(0.2, 0.5)
    normals = around(rng, direction, n)
    axis = rng.uniform(0.4, 0.6, 3) + np.outer(rng.uniform(-half, half, n), direction)
    params = {"direction": direction, "radius": radius}
    return Truth("cylinder", axis + radius * normals, normals, params)


def cone(rng, n):
    direction, angle = unit_vector(rng, 3) * rng.choice([-1, 1]), np.radians(rng.uniform(10, 40))
    apex, outward = rng.uniform(0.4, 0.6, 3) - 0.5 * direction, around(rng, direction, n)
    slant = rng.uniform(0.2, 0.9, (n, 1))
    points = apex + slant * (np.cos(angle) * direction + np.sin(angle) * outward)
    normals = np.cos(angle) * outward - np.sin(angle) * direction
    return Truth("cone", points, normals, {"apex": apex, "direction": direction, "angle": angle})


scenes.MAKERS.update({f.__name__: f for f in (ellipse, line3d, circle3d, sphere, cylinder, cone)})


def partial_scene(name, seed, seen, outliers, n=2000):
    """A share of a shape, as seen from one side, in clutter that fills the whole box."""
    scene = make_scene(name, seed, round(n / seen), noise=1e-3)
    exact, facing = scene.truth.points, scene.truth.points - scene.truth.points.mean(axis=0)
    if name in ("cylinder", "cone"):
        facing = np.cross(scene.truth.normals, scene.truth.params["direction"])
    rows, count = np.sort(np.argsort(facing @ -facing[0])[:n]), round(outliers * n)
    points = scene.points[rows]
    points[:count] = np.random.default_rng(seed).random(points[:count].shape)
    truth = scene.truth._replace(points=exact[rows], normals=scene.truth.normals[rows])
    return Scene(truth, points, np.arange(n) >= count, scene.noise)


def nist_disagreement(path):
    """How far `lsq` is from a NIST reference pair, as a share of the data's size.

    A direction counts by how far it moves a point at that distance. NIST's circles in space are
    two-step fits, so for them it is by how much our RMS distance is the larger.
    """
    points, kind = np.loadtxt(path, skiprows=1), path.parent.name
    answer, size = np.loadtxt(path.with_suffix(".fit")), np.ptp(points, axis=0).max()
    point, direction, rest = answer[:3], answer[3:6], answer[6:]
    if kind.endswith("2d"):
        varies = np.ptp(points, axis=0) > 0
        points, point, direction = points[:, varies], point[varies], direction[varies]
    shape = sf.fit(kind.removesuffix("2d"), points, method="lsq").model
    if kind == "Circle3d":
        theirs = type(shape)(point, direction, rest[0] / 2)
        ours, theirs = (np.sqrt(np.mean(one.residuals(points) ** 2)) for one in (shape, theirs))
        return max(ours - theirs, 0) / size
    if kind in ("Circle2d", "Sphere"):
        return np.abs([*(shape.center - point), shape.radius - answer[-1] / 2]).max() / size
    axis = shape.normal if kind == "Plane" else shape.direction
    gaps = [size * np.linalg.norm(axis - direction * np.sign(axis @ direction))]
    if kind == "Plane":
        gaps.append(shape.residuals([point])[0])
    else:
        offset = point - (shape.apex if kind == "Cone" else shape.point)
        gaps.append(np.linalg.norm(offset - (offset @ axis) * axis))
    if kind == "Cylinder":
        gaps.append(shape.radius - rest[0] / 2)
    if kind == "Cone":
        gaps += [
            shape.residuals([point])[0] + rest[0],
            size * (shape.angle - np.radians(rest[1] / 2)),
        ]
    return np.abs(gaps).max() / size


def races():
    import cv2
    import cylfit
    import pyransac3d
    from skimage.measure import EllipseModel, ransac

    scene = make_scene("cylinder", 1, 20_000, 0.3, noise=NOISE)
    yield shape_race(
        "cylinder, 20,000 points, 30% outliers",
        "cylfit",
        20,
        scene,
        partial(cylfit.fit_cylinder, scene.points, threshold=3 * NOISE, random_state=0),
        lambda found: sf.Cylinder(found.axis_point, found.axis_direction, found.radius),
    )
    scene = make_scene("sphere", 2, 100_000, 0.5, noise=NOISE)
    yield shape_race(
        "sphere, 100,000 points, 50% outliers",
        "pyRANSAC-3D, 72 trials",
        50,
        scene,
        partial(pyransac3d.Sphere().fit, scene.points, 3 * NOISE, sf.ransac_trials(0.99, 0.5, 4)),
        lambda found: sf.Sphere(found.center, found.radius),
    )
    scene = make_scene("ellipse", 3, 2000, 0.5, noise=NOISE)
    limits = {"max_trials": 10_000, "stop_probability": 0.99, "rng": 0}
    yield shape_race(
        "ellipse, 2,000 points, 50% outliers",
        "scikit-image `ransac`",
        5000,
        scene,
        partial(ransac, scene.points, EllipseModel, 5, 3 * NOISE, **limits),
        lambda found: sf.Ellipse(found[0].center, found[0].axis_lengths, found[0].theta),
    )
    scene = make_scene("ellipse", 4, 1_000_000, noise=NOISE)
    scene = scene._replace(points=scene.points.astype(np.float32))  # all that OpenCV takes
    yield shape_race(
        "ellipse `lsq`, geometric, 1,000,000 points",
        "`cv2.fitEllipseDirect`, algebraic",
        4,
        scene,
        partial(cv2.fitEllipseDirect, scene.points),
        lambda found: sf.Ellipse(found[0], np.divide(found[1], 2), np.radians(found[2])),
        method="lsq",
    )


def dirty_rows(names=LIMITS, count=200):
    yield "Shape", "Outliers", *CLUTTER
    for name in names:
        for outliers in (0.2, 0.5, LIMITS[name]):
            kinds = accuracy.clutter_kinds(name, outliers)
            found = (accuracy.dirty(name, outliers, kind, count) for kind in kinds)
            cells = [f"{right:.1%}, {ratio:.2f}" for right, ratio in found]
            yield name, f"{outliers:.0%}", *cells, *[""] * (len(CLUTTER) - len(cells))


def covered(scenes):
    """The least and the most, over the parameters, that intervals cover. No fit is a miss."""
    hits = []
    for scene in scenes:
        truth = np.hstack(list(scene.truth.params.values()))
        try:
            with warnings.catch_warnings(action="ignore"):
                intervals = scene.fit().interval()
            low, high = (
                np.hstack([intervals[k][end] for k in scene.truth.params]) for end in (0, 1)
            )
            hits.append((low <= truth) & (truth <= high))
        except sf.FitError:
            hits.append(np.zeros(truth.size, bool))
    shares = np.mean(hits, axis=0)
    return f"{shares.min():.1%} to {shares.max():.1%}"


def clean_rows():
    sizes = {20: 1000, 100: 1000, 2000: 500, 100_000: 100}
    yield "Shape", *(f"n = {n:,}" for n in sizes)
    for name in LIMITS:
        yield name, *(f"{accuracy.clean(name, n, count):.1%}" for n, count in sizes.items())


def coverage_rows(names=LIMITS, count=1000):
    cases = {
        "n = 10": (10, {}),
        "n = 100": (100, {}),
        "uneven, n = 50": (50, {"uneven": True}),
        "uneven, n = 500": (500, {"uneven": True}),
        "20% outliers, n = 50": (50, {"outliers": 0.2}),
        "40% on one side, n = 500": (500, {"outliers": 0.4, "kind": "one side"}),
    }
    yield "Shape", *cases
    for name in names:
        cells = (
            covered(make_scene(name, seed, n, **options) for seed in range(count))
            for n, options in cases.values()
        )
        yield name, *cells


def partial_rows(count=300):
    shares = 0.05, 0.3, 0.6
    yield "Shape", "Seen", *(f"{outliers:.0%} outliers" for outliers in shares)
    for name, seen in (("circle", 1 / 12), ("ellipse", 0.5), ("sphere", 0.07), ("cylinder", 0.25)):
        cells = (
            covered(partial_scene(name, seed, seen, outliers) for seed in range(count))
            for outliers in shares
        )
        yield name, f"{seen:.0%}", *cells


def nist_rows(folder):
    yield "Shape", "Pairs", "Worst"
    for kind in sorted(path for path in (folder / "nist_geometry").iterdir() if path.is_dir()):
        gaps = [nist_disagreement(path) for path in kind.glob("*.ds")]
        yield kind.name, str(len(gaps)), f"{max(gaps):.1e}"


def scan_rows(folder):
    yield "Scan", "Radius less 50 mm", "Error", "Over 100 seeds"
    for path in sorted((folder / "sphere_scans").glob("*.xyz")):
        points = 1000 * np.loadtxt(path)[:, :3]
        fits = [sf.fit("sphere", points, seed=seed) for seed in range(100)]
        off = [fit.model.radius - 50 for fit in fits]
        spread = f"{min(off):+.2f} to {max(off):+.2f}"
        yield path.stem, f"{off[0]:+.3f}", f"{fits[0].stderr['radius']:.3f}", spread


def tables():
    yield "Speed", (row for rows in ([HEADING], map(run_race, races())) for row in rows)
    yield "Dirty data: scenes right, and error over that of `lsq` on the inliers", dirty_rows()
    yield "Clean data: `auto` gives exactly the `lsq` parameters and errors", clean_rows()
    yield "Coverage of 95% intervals, least to most over the parameters", coverage_rows()
    yield "The same for part of a shape in clutter", partial_rows()
    if REFERENCE_DATA.is_dir():
        yield "Distance from NIST's answers, over the data's size", nist_rows(REFERENCE_DATA)
        yield "Scanned spheres, in mm", scan_rows(REFERENCE_DATA)

"""The accuracy and speed of the ellipse and the shapes in space."""

import warnings
from functools import partial

import numpy as np

import steadfit as sf
from benchmarks.speed import NOISE, shape_race
from benchmarks.timing import HEADING, run_race
from scenes import accuracy
from scenes.nist_geometry import nist_disagreement
from scenes.reference import REFERENCE_DATA
from scenes.shape_grid import SHAPES
from scenes.single import (
    CLUTTER,
    make_scene,
    partial_scene,
)
from scenes.single import LIMITS as ALL_LIMITS

# The others take longer, and have a smaller table in `benchmarks.inspection`.
LIMITS = {name: limit for name, limit in ALL_LIMITS.items() if name in SHAPES}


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
    scene = make_scene("line", 5, 1_000_000, noise=NOISE)
    scene = scene._replace(points=scene.points.astype(np.float32))
    yield shape_race(
        "line `lsq`, 1,000,000 float32 points",
        "`cv2.fitLine`",
        2,
        scene,
        partial(cv2.fitLine, scene.points, cv2.DIST_L2, 0, 0.01, 0.01),
        lambda found: sf.Line(found[2:, 0], found[:2, 0]),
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

"""Minimum zones and one-sided shapes beside exact answers and peers, and honest relations."""

import warnings
from functools import partial

import numpy as np

import steadfit as sf
from benchmarks.timing import HEADING, Race, run_race
from scenes import relations, zones
from scenes.single import make_scene, partial_scene

FIRST_SEED = 50_000  # the tests draw on the seeds from 0


def _zone_race(work, peer_name, target, name, points, peer):
    """Each side's error is by how much its zone is wider than the narrower of the two."""
    ours = partial(sf.fit, name, points, method="minzone", threads=1)
    best = min(ours().form_error, peer())
    errors = (lambda fit: fit.form_error - best), (lambda width: width - best)
    return Race(work, peer_name, target, ours, peer, *errors)


def _flatness(points):
    a, b, _ = zones.chebyshev(np.column_stack([points[:, :2], np.ones(len(points))]), points[:, 2])[
        1
    ]
    return np.ptp(points @ [-a, -b, 1]) / np.sqrt(1 + a * a + b * b)


def races():
    import cv2

    rng = np.random.default_rng(FIRST_SEED)
    plate, ring = zones.surface_plate(rng, 100_000), zones.lobed_ring(rng, 3600)
    bore = zones.bore(rng, 100_000)

    def off_ring(p):
        return np.hypot(*(ring - p[:2]).T) - p[2]

    def off_bore(p):
        axis = np.append(p[2:4], 1) / np.sqrt(1 + p[2:4] @ p[2:4])
        return np.linalg.norm(np.cross(bore - np.append(p[:2], 0), axis), axis=1) - p[4]

    yield _zone_race(
        "flatness, 100,000 points", "`linprog`", 100, "plane", plate, partial(_flatness, plate)
    )
    peer = partial(zones.by_linear_programs, off_ring, [0, 0, 10])
    yield _zone_race("roundness, 3,600 points", "repeated `linprog`", 50, "circle", ring, peer)
    peer = partial(zones.by_linear_programs, off_bore, [0, 0, 0, 0, 10])
    yield _zone_race(
        "cylindricity, 100,000 points", "repeated `linprog`", 50, "cylinder", bore, peer
    )
    clouds = {"ring": zones.lobed_ring(rng, 10**6), "filled square": rng.random((10**6, 2))}
    for kind, cloud in clouds.items():
        points = cloud.astype(np.float32)  # all that OpenCV takes
        ours = partial(sf.fit, "circle", points, method="circumscribed", threads=1)
        least = np.linalg.norm(points - ours().model.center, axis=1).max()
        yield Race(
            f"circumscribed circle, 1,000,000 points, {kind}",
            "`cv2.minEnclosingCircle`",
            2,
            ours,
            partial(cv2.minEnclosingCircle, points),
            lambda fit, least=least: abs(fit.model.radius - least),
            lambda found, least=least: abs(found[1] - least),
        )


def exact_rows(count=100):
    yield "Points", "Shape", "Method", "Largest difference"
    for kind, (name, method, exact, make) in zones.CASES.items():
        gaps = []
        for seed in range(FIRST_SEED, FIRST_SEED + count):
            points = zones.placed(np.random.default_rng(seed), make)
            fit = sf.fit(name, points, method=method)
            found = fit.form_error if method == "minzone" else fit.model.radius
            gaps.append(abs(found - exact(points)) / np.ptp(points, axis=0).max())
        yield kind, name, method, f"{max(gaps):.0e}"


def relation_rows(count=600):
    yield "Relation", "Coverage"
    for name in relations.NAMES:
        yield name, f"{relations.coverage(name, range(FIRST_SEED, FIRST_SEED + count)):.1%}"


def _is_right(scene):
    try:
        with warnings.catch_warnings(action="ignore"):
            return scene.error(scene.fit()) < 1
    except sf.FitError:
        return False


def clutter_rows(count=200):
    yield "Shape", "Whole, 50% clutter", "Half seen", "Half seen, 50% clutter"
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    for name in ("rectangle", "ellipsoid", "torus"):
        makers = (
            partial(make_scene, name, n=1000, outliers=0.5),
            *(partial(partial_scene, name, seen=0.5, outliers=share, n=1000) for share in (0, 0.5)),
        )
        yield name, *(f"{np.mean([_is_right(make(s)) for s in seeds]):.0%}" for make in makers)


def tables():
    yield (
        "Speed on one thread",
        (row for rows in ([HEADING], map(run_race, races())) for row in rows),
    )
    yield "Difference from enumeration, over the data's size", exact_rows()
    yield "Coverage of the 95% intervals of relations", relation_rows()
    yield "Scenes right under `auto`", clutter_rows()

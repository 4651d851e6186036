"""Every shape under every method, at three sizes and on awkward input, beside the fastest peer."""

import warnings
from functools import partial

import numpy as np

import steadfit as sf
from benchmarks.shape_peers import peer
from benchmarks.speed import NOISE, whole_call
from benchmarks.timing import best_time, duration
from scenes.shape_grid import OUTLIERS, SHAPES, hopeless_inputs, methods_of
from scenes.single import make_scene

SIZES = 30, 3000, 1_000_000
FORMS = "plain", "sorted", "float32", "strided", "weighted", "partial"
SECONDS = 0.02  # for each timing, of which there are over a thousand


def in_form(form, name, method, n):
    """A scene, and the options that go with it."""
    if form == "partial":  # a third of the shape, and the clutter on that side
        scene = make_scene(name, 11, 3 * n, OUTLIERS[method], noise=NOISE / 4)
        rows = np.sort(np.argpartition(scene.truth.points[:, 0], n)[:n])
    else:
        scene = make_scene(name, 11, n, OUTLIERS[method], noise=NOISE)
        rows = np.argsort(scene.points[:, 0]) if form == "sorted" else slice(None)
    points, truth = scene.points[rows], scene.truth._replace(points=scene.truth.points[rows])
    if form == "float32":
        points = points.astype(np.float32)
    if form == "strided":
        points = np.repeat(points, 3, axis=1)[:, ::3]
    options = {"weights": np.random.default_rng(0).uniform(0.5, 2, n)} if form == "weighted" else {}
    return scene._replace(truth=truth, points=points, is_inlier=scene.is_inlier[rows]), options


def time_of(name, points, seconds=SECONDS, **options):
    """The time of a whole call, whether it ends in a fit or in an error."""
    call = whole_call(name, points, **options)

    def quiet():
        try:
            return call()
        except sf.FitError:
            return None

    with warnings.catch_warnings(action="ignore"):
        return best_time(quiet, seconds)


def hopeless(name, sizes=(10, 30, 300, 3000)):
    """The time of each hopeless fit, with its method, input and size."""
    dims = make_scene(name, 0, 9).points.shape[1]
    for method in (*methods_of(name), sf.Ransac(threshold=1e-4)):
        for n in sizes:
            for kind, points in hopeless_inputs(dims, n):
                seconds = time_of(name, points, 0, method=method)
                if seconds > 0.1:  # it may have had to compile
                    seconds = time_of(name, points, 0, method=method)
                yield seconds, method if isinstance(method, str) else "ransac, threshold", kind, n


def race(name, method, n, **options):
    """Our time on plain input, our slowest form with its time, and the peer with its time."""
    times = {}
    for form in FORMS:
        scene, more = in_form(form, name, method, n)
        time_of(name, scene.points[:5000], 0, method=method)
        times[form] = time_of(name, scene.points, method=method, **more, **options)
    slowest, rival = (
        max(times, key=times.get),
        peer(name, method, in_form("plain", name, method, n)[0]),
    )
    cells = [duration(times["plain"]), f"{duration(times[slowest])}, {slowest}"]
    if rival is None:
        return *cells, "", "", ""
    with warnings.catch_warnings(action="ignore"):
        theirs = best_time(rival[1], 5 * SECONDS)
    ratios = f"{theirs / times['plain']:,.1f}x, {theirs / times[slowest]:,.1f}x"
    return *cells, rival[0], duration(theirs), ratios


def races(n, names=SHAPES, **options):
    yield "Shape", "Method", "Plain", "Slowest form", "Peer", "Peer's", "Ratios"
    for name in names:
        for method in methods_of(name):
            yield name, method, *race(name, method, n, **options)


def lines_on_like_input(n=SIZES[-1]):
    """The grid gives OpenCV a packed float32 copy. Here it gets our array; it takes no weights."""
    import cv2

    forms = "float32", "plain", "strided", "weighted"
    yield "Shape", *forms
    for name in ("line", "line3d"):
        cells = []
        for form in forms:
            scene, options = in_form(form, name, "lsq", n)
            time_of(name, scene.points, 0, method="lsq", **options)
            ours = time_of(name, scene.points, 10 * SECONDS, method="lsq", **options)
            rival = partial(cv2.fitLine, scene.points, cv2.DIST_L2, 0, 0.01, 0.01)
            cells.append(f"{duration(ours)}, {best_time(rival, 10 * SECONDS) / ours:.1f}x")
        yield name, *cells


def slowest_hopeless():
    yield "Shape", "Slowest", "Method", "Input", "Points"
    for name in SHAPES:
        seconds, method, kind, n = max(hopeless(name))
        yield name, duration(seconds), method, kind, f"{n:,}"


def structureless(n=SIZES[-1], **options):
    yield "Shape", *OUTLIERS
    for name in SHAPES:
        points = np.random.default_rng(0).random((n, make_scene(name, 0, 9).points.shape[1]))
        times = {}
        for method in methods_of(name):
            time_of(name, points[:50_000], 0, method=method, **options)
            times[method] = time_of(name, points, method=method, **options)
        yield name, *(duration(times[method]) if method in times else "" for method in OUTLIERS)


def against_memory(n=SIZES[-1]):
    yield "Shape", "One pass", "`lsq`", "`auto`, 30% outliers"
    for name in SHAPES:
        clean, dirty = (in_form("plain", name, method, n)[0].points for method in ("lsq", "auto"))
        one_pass = best_time(clean.max, 10 * SECONDS)
        cases = (clean, "lsq"), (dirty, "auto")
        times = (time_of(name, p, 20 * SECONDS, method=m, threads=1) for p, m in cases)
        yield name, duration(one_pass), *(f"{seconds / one_pass:.0f}" for seconds in times)


def tables():
    for n in SIZES:
        yield f"Every shape and method, {n:,} points", races(n)
    yield "Lines under `lsq`, beside OpenCV on the same array", lines_on_like_input()
    yield "Hopeless input of up to 3,000 points", slowest_hopeless()
    yield f"{SIZES[-1]:,} uniform points", structureless()
    yield f"{SIZES[-1]:,} points on one thread, in passes over memory", against_memory()

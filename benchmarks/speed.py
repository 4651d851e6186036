"""The core's speed beside the peers. RANSAC peers are given the true threshold; we get nothing.

Errors are RMS distances from the truth, in noise deviations.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import steadfit as sf
from benchmarks.timing import HEADING, Race, best_time, duration, run_race
from scenes.single import make_scene

NOISE = 0.002
FIRST_FIT = (
    "import numpy as np, steadfit as sf; x = np.arange(50.0); y = np.sin(x) + x; y[::7] += 30;"
    "print(sf.fit('linear', x, y))"
)


def whole_call(model, *data, **options):
    """Our side of a race, with the standard errors."""

    def call():
        fit = sf.fit(model, *data, **options)
        fit.stderr  # noqa: B018
        return fit

    return call


def shape_race(work, peer_name, target, scene, peer, to_model, **options):
    ours = whole_call(scene.truth.model, scene.points, **options)
    return Race(
        work, peer_name, target, ours, peer, scene.error, lambda found: scene.error(to_model(found))
    )


def plane_race(outliers, target):
    import open3d

    scene = make_scene("plane", 1, 1_000_000, outliers, noise=NOISE)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(scene.points))
    trials = sf.ransac_trials(0.99, outliers, 3)
    return shape_race(
        f"plane, 1,000,000 points, {outliers:.0%} outliers",
        "Open3D `segment_plane`",
        target,
        scene,
        lambda: cloud.segment_plane(3 * NOISE, 3, trials, 0.99)[0],
        lambda found: sf.Plane(found[:3], found[3]),
    )


def circle_races():
    from skimage.measure import CircleModel, ransac

    def to_circle(found):
        return sf.Circle(found.center, found.radius)

    for n in (1000, 100_000):
        scene = make_scene("circle", 2, n, 0.7, noise=NOISE)
        yield shape_race(
            f"circle, {n:,} points, 70% outliers",
            "scikit-image `ransac`",
            25,
            scene,
            lambda points=scene.points: ransac(
                points, CircleModel, 3, 3 * NOISE, max_trials=10_000, stop_probability=0.99, rng=0
            )[0],
            to_circle,
        )
    scene = make_scene("circle", 3, 1_000_000, noise=NOISE)
    yield shape_race(
        "circle `lsq`, geometric, 1,000,000 points",
        "scikit-image, algebraic",
        10,
        scene,
        lambda: CircleModel.from_estimate(scene.points),
        to_circle,
        method="lsq",
    )


def line_race():
    import cv2

    scene = make_scene("line", 4, 1_000_000, noise=NOISE)
    scene = scene._replace(points=scene.points.astype(np.float32))
    return shape_race(
        "line `lsq`, 1,000,000 float32 points",
        "`cv2.fitLine`",
        2,
        scene,
        lambda: cv2.fitLine(scene.points, cv2.DIST_L2, 0, 0.01, 0.01).ravel(),
        lambda found: sf.Line(found[2:], found[:2]),
        method="lsq",
    )


def curve_race(work, peer_name, target, ours, peer, predict, x, exact):
    """`predict` turns the peer's result into values at x."""

    def error(values):
        return np.sqrt(np.mean((values - exact) ** 2)) / NOISE

    return Race(
        work,
        peer_name,
        target,
        ours,
        peer,
        lambda f: error(f.predict(x)),
        lambda f: error(predict(f)),
    )


def polynomial_race(work, model, degree, n, target):
    rng = np.random.default_rng(5)
    x = rng.uniform(0, 10, n)
    exact = np.polyval(rng.normal(size=degree + 1), x / 10)
    y = exact + rng.normal(0, NOISE, n)
    ours, peer = whole_call(model, x, y, method="lsq"), lambda: np.polyfit(x, y, degree)
    return curve_race(
        work, "`numpy.polyfit`", target, ours, peer, lambda c: np.polyval(c, x), x, exact
    )


def wide_data(outliers=0.0, n=100_000, columns=20):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(n, columns))
    exact = 1 + x @ rng.normal(size=columns)
    return (
        x,
        exact + rng.normal(0, NOISE, n) + (rng.random(n) < outliers) * rng.normal(0, 5, n),
        exact,
    )


def wide_races():
    from sklearn.linear_model import HuberRegressor

    x, y, exact = wide_data()
    design = np.column_stack([np.ones(len(x)), x])
    ours, peer = whole_call("linear", x, y, method="lsq"), lambda: np.linalg.lstsq(design, y)[0]
    yield curve_race(
        "`linear` `lsq`, 100,000 x 20", "`numpy.linalg.lstsq`", 4, ours, peer, design.dot, x, exact
    )
    dirty = wide_data(0.1)[1]
    yield curve_race(
        "`linear` `huber`, 100,000 x 20, 10% outliers",
        "`HuberRegressor`",
        10,
        whole_call("linear", x, dirty, method="huber"),
        lambda: HuberRegressor().fit(x, dirty),
        lambda found: found.predict(x),
        x,
        exact,
    )


def races():
    yield plane_race(0.5, 10)
    yield plane_race(0.9, 300)
    yield from circle_races()
    yield line_race()
    yield polynomial_race("`linear` `lsq`, 100 points", "linear", 1, 100, 2)
    yield polynomial_race("degree 5 `lsq`, 1,000,000 points", "poly5", 5, 1_000_000, 10)
    yield from wide_races()


def auto_costs():
    yield "Clean data", "`auto`", "`lsq`", "Ratio", "Target"
    cases = [("linear", 100), *((name, 100_000) for name in ("linear", "line", "circle", "plane"))]
    for name, n in [*cases, ("five columns", 100_000), ("linear", 1_000_000)]:
        for noise in (NOISE, 0.03):
            scene = make_scene(name, 7, n, noise=noise)
            data = [np.ascontiguousarray(part) for part in scene.data()]
            auto, lsq = (
                best_time(whole_call(scene.truth.model, *data, method=method), 0.1)
                for method in ("auto", "lsq")
            )
            cells = (
                duration(auto),
                duration(lsq),
                f"{auto / lsq:.1f}",
                "100 µs" if n == 100 else "3",
            )
            yield f"{name}, {n:,} points, noise {noise:.1%}", *cells


def small_calls(n=30):
    """A straight line through few points, in the forms that a call can take."""
    import pandas as pd
    from scipy.optimize import curve_fit

    rng = np.random.default_rng(8)
    x, sigma = rng.uniform(1, 9, (2, n))
    y = 3 * x + rng.normal(0, sigma)
    frame = pd.DataFrame({"x": x, "y": y, "label": [f"run {k}" for k in range(n)]})
    lists, series = (x.tolist(), y.tolist()), (frame["x"], frame["y"])

    def polyfit(x, y, **options):
        return lambda: np.polyfit(x, y, 1, cov=True, **options)

    cases = {
        "arrays": ((x, y), {}, polyfit(x, y)),
        "`sigma=`": ((x, y), {"sigma": sigma}, polyfit(x, y, w=1 / sigma)),
        "lists": (lists, {}, polyfit(*lists)),
        "pandas series": (series, {}, polyfit(*series)),
        "`data=`": (("x", "y"), {"data": frame}, lambda: polyfit(frame["x"], frame["y"])()),
        "`fixed=`, beside `curve_fit`": (
            (x, y),
            {"fixed": {"intercept": 0}},
            lambda: curve_fit(lambda x, slope: slope * x, x, y),
        ),
    }
    yield "Call", "Ours", "`numpy.polyfit` with its covariance", "Ratio"
    for form, (data, options, peer) in cases.items():
        calls = whole_call("linear", *data, method="lsq", **options), peer
        ours, theirs = (min(best_time(call, 0), best_time(call, 0.1)) for call in calls)
        yield form, duration(ours), duration(theirs), f"{theirs / ours:.1f}x"


def start_up():
    yield "New process", "Time", "Target"
    with tempfile.TemporaryDirectory() as cache:
        for label, target in (("first fit after installing", "15 s"), ("any later one", "1.2 s")):
            start, environment = time.perf_counter(), os.environ | {"STEADFIT_CACHE_DIR": cache}
            subprocess.run(
                [sys.executable, "-c", FIRST_FIT], env=environment, check=True, capture_output=True
            )
            yield label, duration(time.perf_counter() - start), target


def tables():
    yield (
        "Lines, circles, planes and linear models",
        (row for rows in ([HEADING], map(run_race, races())) for row in rows),
    )
    yield "The cost of `auto`", auto_costs()
    yield "`linear` `lsq` on 30 points", small_calls()
    yield "Start-up", start_up()

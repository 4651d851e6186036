"""Many small fits beside loops of their peers, large files beside their readers, and growth.

The files take 6 GB in the temporary folder, and the largest arrays 3 GB of memory.
"""

import resource
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import steadfit as sf
from benchmarks.timing import HEADING, Race, best_time, duration, run_race
from scenes.large import FILE_POINTS, SLAB, slabs, stacked
from scenes.single import make_scene
from steadfit.streams.pieces import LocalStream

PROBLEMS, POINTS = 10_000, 100
METHODS = "lsq", "huber", "cauchy", "tukey", "ransac", "hough", "auto"


def peak(x, height, center, width, offset):
    return height * np.exp(-0.5 * ((x - center) / width) ** 2) + offset


def peaks_race():
    from scipy.optimize import curve_fit

    rng, x = np.random.default_rng(0), np.linspace(0, 100, POINTS)
    truth = rng.uniform([5, 30, 3, 0], [10, 70, 10, 2], (PROBLEMS, 4))
    y = peak(x, *truth.T[:, :, None]) + rng.normal(0, 0.2, (PROBLEMS, POINTS))
    starts = truth * rng.uniform(0.95, 1.05, truth.shape)

    def error(centers):
        return np.sqrt(np.mean((centers - truth[:, 1]) ** 2))

    return Race(
        "10,000 Gaussian peaks of 100 points, `lsq`, no start",
        "a `curve_fit` loop, started within 5%",
        30,
        lambda: sf.fit_many("gaussian", x, y, method="lsq"),
        lambda: [curve_fit(peak, x, one, start) for one, start in zip(y, starts, strict=True)],
        lambda fits: error(fits.params["center"]),
        lambda found: error(np.array([values[1] for values, _ in found])),
    )


def circles_race():
    from skimage.measure import CircleModel, ransac

    scenes = [make_scene("circle", seed, POINTS, 0.3) for seed in range(PROBLEMS)]
    points = np.array([scene.points for scene in scenes])
    truth, noise = np.array([(s.truth.params["radius"], s.noise) for s in scenes]).T

    def error(radii):
        return np.sqrt(np.mean(((radii - truth) / noise) ** 2))

    def peer():
        return [
            ransac(one.points, CircleModel, 3, 3 * one.noise, stop_probability=0.99, rng=seed)[0]
            for seed, one in enumerate(scenes)
        ]

    return Race(
        "10,000 circles of 100 points, 30% outliers, `auto`",
        "a scikit-image `ransac` loop, given the threshold",
        50,
        lambda: sf.fit_many("circle", points),
        peer,
        lambda fits: error(fits.params["radius"]),
        lambda models: error(np.array([model.radius for model in models])),
    )


def many_rows():
    yield HEADING
    yield run_race(peaks_race())
    yield run_race(circles_race())


def write_parquet(path, count):
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(name, pa.float64()) for name in "xyz"])
    with pq.ParquetWriter(path, schema) as writer:
        for columns in slabs(count):
            writer.write_table(pa.table(list(columns), schema=schema))


def write_las(path, count):
    import laspy

    header = laspy.LasHeader(point_format=1)
    header.scales = [0.001] * 3
    with laspy.open(path, "w", header=header) as writer:
        for columns in slabs(count):
            points = laspy.ScaleAwarePointRecord.zeros(len(columns[0]), header=header)
            points.x, points.y, points.z = columns
            writer.write_points(points)


def parquet_readers(path):
    import pyarrow.parquet as pq

    return (
        lambda: pq.read_table(path, columns=list("xyz")),
        lambda: sum(map(len, pq.ParquetFile(path).iter_batches(SLAB, columns=list("xyz")))),
    )


def las_readers(path):
    import laspy

    def decode(points):
        return len([np.asarray(axis) for axis in (points.x, points.y, points.z)])

    def in_chunks():
        with laspy.open(path) as reader:
            return sum(map(decode, reader.chunk_iterator(SLAB)))

    return lambda: decode(laspy.read(path)), in_chunks


FORMATS = {"parquet": (write_parquet, parquet_readers), "las": (write_las, las_readers)}


def fit_file(path):
    """In a process of its own: the time of a warm fit, its passes, and the peak resident bytes."""
    passes, close = [], LocalStream.close
    LocalStream.close = lambda stream: passes.append(stream.passes) or close(stream)
    sf.fit("plane", path)
    start = time.perf_counter()
    sf.fit("plane", path)
    seconds = time.perf_counter() - start
    return seconds, passes[0], 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def file_row(path):
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        seconds, passes, memory = pool.submit(fit_file, path).result()
    readers = FORMATS[path.suffix[1:]][1](path)
    times = [min(best_time(read, 0) for _ in range(2)) for read in readers]
    ratios = (f"{duration(theirs)} ({seconds / theirs:.1f}x)" for theirs in times)
    return path.suffix, duration(seconds), *ratios, str(passes), f"{memory / 1e6:.0f} MB"


def file_rows():
    yield "File", "Ours", "Read whole (ours over it)", "Read in chunks", "Passes", "Peak memory"
    with tempfile.TemporaryDirectory() as folder:
        for suffix, (write, _) in FORMATS.items():
            path = Path(folder, f"plane.{suffix}")
            write(path, FILE_POINTS)
            yield file_row(path)
            path.unlink()


def agreement_rows(count=12_000_000):
    import dask.array as da

    yield "Method", "Parquet", "Dask array", "Unit", "Target"
    points = stacked(count)
    with tempfile.TemporaryDirectory() as folder:
        write_parquet(path := Path(folder, "plane.parquet"), count)
        for method in METHODS:
            whole, is_exact = sf.fit("plane", points, method=method), method == "lsq"
            values, errors = (np.hstack([*part.values()]) for part in (whole.params, whole.stderr))
            gaps = [
                np.abs(np.hstack([*sf.fit("plane", data, method=method).params.values()]) - values)
                for data in (path, da.from_array(points, (700_000, 3), name=False))
            ]
            worst = (
                f"{np.max(gap / (np.abs(values) if is_exact else errors)):.1g}" for gap in gaps
            )
            yield method, *worst, *(("relative", "1e-10") if is_exact else ("errors", "0.1"))


def growth_rows(sizes=(5_000_000, 50_000_000)):
    yield "Model", "Method", *(f"{size:,}" for size in sizes), "Ratio", "Memory over input"
    clouds = [stacked(size) for size in sizes]
    cases = {"plane": lambda p: (p,), "linear": lambda p: (p[:, 0], p[:, 2])}
    for model, arguments in cases.items():
        for method in METHODS:
            calls = [
                lambda m=model, a=arguments(points), how=method: sf.fit(m, *a, method=how)  # noqa: B008
                for points in clouds
            ]
            calls[0]()
            times = [min(best_time(call, 0) for _ in range(2)) for call in calls]
            tracemalloc.start()
            calls[1]()
            extra = tracemalloc.get_traced_memory()[1] / sum(a.nbytes for a in arguments(clouds[1]))
            tracemalloc.stop()
            yield model, method, *map(duration, times), f"{times[1] / times[0]:.1f}", f"{extra:.2f}"


def tables():
    yield "Many problems at once", many_rows()
    yield "A plane with 50% outliers in a file of 100,000,000 points", file_rows()
    yield "The worst parameter's distance from the fit in memory", agreement_rows()
    yield "From 5 to 50 million points in memory", growth_rows()

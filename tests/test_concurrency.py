"""Whole fits from many threads, and in forked and spawned processes."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import steadfit as sf

# Run as a program: a test runner's own threads, and its kernels, would be inherited.
PROGRAM = """
import multiprocessing, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np, steadfit as sf

def work(path):
    return sf.fit("linear", path, threads=2).to_json()

def small(model):
    return sf.fit(model, np.random.default_rng(0).normal(size=(50, 2)), method="lsq").to_json()

if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*fork")
    how, path, *others = sys.argv[1:]
    with ThreadPoolExecutor(4) as threads:  # all find the kernels unloaded
        expected, = set(threads.map(work, [path] * 4))
        loading = threads.submit(small, "ellipse")  # under way as the children start
        with multiprocessing.get_context(how).Pool(2) as pool:
            assert pool.map_async(work, [path] * 3).get(100) == [expected] * 3
            assert pool.map_async(work, others).get(100) == [expected] * len(others)
            assert pool.map_async(small, ["ellipse"] * 2).get(100) == [loading.result()] * 2
"""


def test_many_threads_give_the_results_of_one():
    rng = np.random.default_rng(0)
    calls = []
    for size in (30, 3000, 300_000):
        angle, noise = rng.uniform(0, 6, size), rng.normal(0, 0.01, (size, 2))
        noise[::7] *= 100
        ring = np.column_stack([np.cos(angle), np.sin(angle)]) + noise
        for method in ("auto", "lsq", "huber", "ransac"):
            calls += [("circle", ring, None, method), ("poly2", angle, angle + noise[:, 0], method)]

    def run(call):
        fit = sf.fit(*call[:3], method=call[3])
        return fit.to_json(), fit.inliers.tobytes(), str(fit)

    expected = list(map(run, calls))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(run, calls * 3)) == expected * 3


@pytest.mark.parametrize("how", ["fork", "spawn"])
def test_children_of_a_busy_process_read_and_fit(how, tmp_path):
    if how not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this system has no {how}")
    x = np.arange(200_000.0)  # enough for Polars to read the file, and for threads to fit it
    path, program = tmp_path / "long.csv", tmp_path / "program.py"
    path.write_text(
        "x,y\n" + "".join(map("{:.0f},{:.3f}\n".format, x, np.random.default_rng(0).normal(x)))
    )
    pl.read_csv(path).write_parquet(tmp_path / "long.parquet")
    program.write_text(PROGRAM)
    subprocess.run(
        [sys.executable, program, how, path, tmp_path / "long.parquet"], check=True, timeout=300
    )

"""The command line, as whole processes, and a long CSV file beside Polars."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import steadfit as sf
from benchmarks.timing import best_time, duration

EXAMPLE = Path(__file__).parents[1] / "examples" / "circle.csv"
LONG_ROWS = 10_000_000
SECONDS = 2  # for each measurement


def process(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def short_runs(folder):
    yield "Command", "Time", "Target"
    fit = "fit", "circle", EXAMPLE
    for name, words, target in (
        ("`fit --help`", ("fit", "--help"), "0.3 s"),
        ("`fit circle examples/circle.csv`", fit, "1.5 s"),
        ("the same with `--plot`", (*fit, "--plot", folder / "circle.png"), ""),
    ):
        seconds = best_time(lambda words=words: process("-m", "steadfit", *words), SECONDS)
        yield name, duration(seconds), target


def long_file(folder):
    rng, file = np.random.default_rng(0), folder / "long.csv"
    x = rng.uniform(0, 100, LONG_ROWS)
    pl.DataFrame({"t": x, "v": 2 * x + rng.normal(size=LONG_ROWS)}).write_csv(
        file, float_precision=6
    )

    def by_hand():
        frame = pl.read_csv(file)
        return sf.fit("linear", frame["t"].to_numpy(), frame["v"].to_numpy())

    script = (
        "import sys, polars, steadfit; f = polars.read_csv(sys.argv[1]);"
        "print(steadfit.fit('linear', f['t'].to_numpy(), f['v'].to_numpy()))"
    )
    yield "Work", "Ours", "`polars.read_csv`, then the fit", "Ratio", "Target"
    for name, *calls in (
        ('`sf.fit("linear", path)`', lambda: sf.fit("linear", file), by_hand),
        (
            "as whole processes",
            lambda: process("-m", "steadfit", "fit", "linear", file),
            lambda: process("-c", script, file),
        ),
    ):
        ours, theirs = (best_time(call, SECONDS) for call in calls)
        yield name, duration(ours), duration(theirs), f"{ours / theirs:.2f}", "at most 1.5"


def tables():
    with tempfile.TemporaryDirectory() as folder:
        yield "The command line", short_runs(Path(folder))
        yield f"A CSV file of {LONG_ROWS:,} rows", long_file(Path(folder))

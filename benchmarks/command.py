"""The command line, as whole processes, and a long CSV file beside Polars."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import steadfit as sf
from benchmarks.timing import best_time, duration

CIRCLE = Path(__file__).parents[1] / "examples" / "circle.csv"
SPECTRUM = CIRCLE.with_name("spectrum.csv")
PLOT_ROWS = 1_000_000
LONG_ROWS = 10_000_000
SECONDS = 2  # for each measurement


def process(*words, **variables):
    command = sys.executable, *map(str, words)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | variables)


def short_runs(folder):
    yield "Command", "Time", "Target"
    fit = "-m", "steadfit", "fit"
    script = "import steadfit; print(steadfit.fit('linear', range(5), [1, 3, 5, 8, 9]).params)"
    for name, words, target in (
        ("`fit --help`", (*fit, "--help"), "0.3 s"),
        ("`python -c` with one `sf.fit`", ("-c", script), "1.2 s"),
        ("`fit circle circle.csv`", (*fit, "circle", CIRCLE), "1.5 s"),
        ("`fit gaussian+linear spectrum.csv`", (*fit, "gaussian+linear", SPECTRUM), "1.5 s"),
        (
            "`fit circle circle.csv --plot`",
            (*fit, "circle", CIRCLE, "--plot", folder / "a.png"),
            "",
        ),
    ):
        yield name, duration(best_time(partial(process, *words), SECONDS)), target


def first_runs():
    yield "Command", "Time", "Target"
    with tempfile.TemporaryDirectory() as cache:
        for words, target in (
            (("fit", "circle", CIRCLE, "--plot", Path(cache, "circle.png")), "9 s"),
            (("fit", "gaussian+linear", SPECTRUM), "5 s"),
            (("detect", "circle", CIRCLE.with_name("coins.png")), "5 s"),
        ):
            run = partial(process, "-m", "steadfit", *words, STEADFIT_CACHE_DIR=cache)
            shown = " ".join(getattr(word, "name", word) for word in words)
            yield f"`{shown}`", duration(best_time(run, 0)), target


def large_plot(folder):
    from matplotlib.figure import Figure

    from steadfit.plot import draw_fit

    x = np.random.default_rng(0).uniform(0, 10, (PLOT_ROWS, 2))
    fit = sf.fit("linear", x[:, 0], x[:, 0] + np.where(x[:, 1] < 2, 9 * x[:, 1], x[:, 1] / 20))
    yield "Format", "Time", "Size"
    for suffix in ("png", "svg", "pdf"):
        file = folder / f"large.{suffix}"

        def draw(file=file):
            draw_fit(fit, Figure((7, 6.5), layout="constrained")).figure.savefig(file, dpi=150)

        yield suffix, duration(best_time(draw, 0.5)), f"{file.stat().st_size / 1000:.0f} kB"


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
        yield "The first run with no kernels compiled, and then each new kind of job", first_runs()
        yield "Later runs, as whole processes", short_runs(Path(folder))
        yield f"The plot of a fit of {PLOT_ROWS:,} points", large_plot(Path(folder))
        yield f"A CSV file of {LONG_ROWS:,} rows", long_file(Path(folder))

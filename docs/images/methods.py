"""Draw the figures of methods.md and penalties.md: `python docs/images/methods.py`."""

import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import pyplot

import steadfit as sf
from steadfit.plot.style import SERIES, tidy

HERE = Path(__file__).parent
METHODS = "auto", "lsq", "huber", "cauchy", "tukey", "ransac", "hough"
SHARES = np.array([0, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90]) / 100
POINTS, NOISE, SCENES = 1000, 0.005, 60


def scene(seed, share, is_one_sided):
    """A line across the unit square, among clutter that fills the square or lies above the line."""
    rng = np.random.default_rng(seed)
    x, slope, count = rng.random(POINTS), rng.uniform(-0.7, 0.7), round(share * POINTS)
    exact = 0.5 + slope * (x - 0.5)
    y = exact + rng.normal(0, NOISE, POINTS)
    y[:count] = rng.random(count) * 0.5 + exact[:count] if is_one_sided else rng.random(count)
    return x, y, exact


def error(method, x, y, exact):
    """The RMS distance from the true line, in deviations of the noise."""
    return np.sqrt(np.mean((sf.fit("linear", x, y, method=method).predict(x) - exact) ** 2)) / NOISE


def draw_methods():
    figure, axes = pyplot.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
    for ax, is_one_sided in zip(map(tidy, axes), (False, True), strict=True):
        scenes = [[scene(seed, share, is_one_sided) for seed in range(SCENES)] for share in SHARES]
        for method, color in zip(METHODS, SERIES, strict=True):
            medians = [np.median([error(method, *one) for one in some]) for some in scenes]
            style = "--" if method in ("ransac", "hough") else "-"
            width = 3.5 if method == "auto" else 1.6
            ax.semilogy(100 * SHARES, medians, style, color=color, linewidth=width, label=method)
        ax.axhspan(1, 100, color="black", alpha=0.05, linewidth=0)
        ax.text(2, 60, "shaded: further off than the noise", color="#555555", size="small")
        title = "clutter on one side of the line" if is_one_sided else "clutter all over"
        ax.set(xlabel="outliers (%)", title=title, xlim=(0, 90), ylim=(0.02, 100))
    axes[0].set_ylabel("median error / noise")
    axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(HERE / "methods.png", dpi=100)


def draw_path():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 30))
    y = 5 + x[:, :3] @ [3, -2, 1] + rng.normal(size=80)
    sf.penalty_path("linear", x, y).plot().figure.savefig(HERE / "penalty-path.png", dpi=90)


if __name__ == "__main__":
    matplotlib.use("agg")
    warnings.simplefilter("ignore", sf.FitWarning)
    draw_methods()
    draw_path()

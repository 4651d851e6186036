"""Write the example files beside this script. All of them are made up, from a fixed seed."""

from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parent


def save(name, header, columns, formats="%.4f"):
    np.savetxt(HERE / name, np.column_stack(columns), formats, ",", header=header, comments="")


def circle(rng):
    """Centre (3, 2) and radius 5, with noise 0.05: 200 points among 400 outliers."""
    angle, radius = rng.uniform(0, 2 * np.pi, 200), rng.normal(5, 0.05, 200)
    ring = np.column_stack([3 + radius * np.cos(angle), 2 + radius * np.sin(angle)])
    clutter = rng.uniform((-6, -5), (14, 9), (400, 2))
    save("circle.csv", "x,y", rng.permutation(np.vstack([ring, clutter])).T)


def line(rng):
    """length = 120 + 0.8 load, with noise 0.5; rows 31 to 36 read 12 too high."""
    load = np.arange(40.0)
    length = 120 + 0.8 * load + rng.normal(0, 0.5, 40) + 12 * ((load >= 30) & (load < 36))
    save("line.csv", "load,length\n[N],[mm]", [load, length], ["%d", "%.2f"])


def decay(rng):
    """signal = 8 exp(-0.5 time) + 1, with noise 0.08 and five spikes."""
    time = np.linspace(0, 10, 101)
    signal = 8 * np.exp(-0.5 * time) + 1 + rng.normal(0, 0.08, 101)
    signal[rng.choice(101, 5, replace=False)] += rng.uniform(1.5, 4, 5)
    save("decay.csv", "time,signal", [time, signal], ["%.1f", "%.3f"])


def spectrum(rng):
    """Poisson counts of a peak of height 400, centre 546 and width 2.5, on a sloping baseline."""
    nm = np.arange(520, 570, 0.25)
    mean = 400 * np.exp(-0.5 * ((nm - 546) / 2.5) ** 2) + 60 + 0.8 * (nm - 520)
    save("spectrum.csv", "nm,counts", [nm, rng.poisson(mean)], ["%.2f", "%d"])


def assay(rng):
    """Falling dose-response curves with midpoints 0.05, 0.4 and 2, in triplicate."""
    lines = ["drug,dose,response"]
    for drug, midpoint in {"A": 0.05, "B": 0.4, "C": 2.0}.items():
        for dose in np.repeat(np.geomspace(0.001, 100, 11), 3):
            response = 1 / (1 + (dose / midpoint) ** 1.3) + rng.normal(0, 0.03)
            lines.append(f"{drug},{dose:.4g},{response:.3f}")
    (HERE / "assay.csv").write_text("\n".join(lines) + "\n")


def scan(rng):
    """The floor z = 0, an upright pipe of radius 0.2 at (0.5, 0.4), a ball of radius 0.25."""
    floor = np.column_stack([rng.uniform(-1, 1, (1200, 2)), np.zeros(1200)])
    angle, height = rng.uniform(0, 2 * np.pi, 600), rng.uniform(0, 1.2, 600)
    pipe = np.column_stack([0.5 + 0.2 * np.cos(angle), 0.4 + 0.2 * np.sin(angle), height])
    way = rng.normal(size=(400, 3))
    ball = (-0.4, -0.3, 0.35) + 0.25 * way / np.linalg.norm(way, axis=1, keepdims=True)
    surfaces = np.vstack([floor, pipe, ball]) + rng.normal(0, 0.003, (2200, 3))
    clutter = rng.uniform((-1, -1, 0), (1, 1, 1.2), (200, 3))
    np.savetxt(HERE / "scan.xyz", rng.permutation(np.vstack([surfaces, clutter])), "%.3f")


def coins(rng):
    """Five bright discs, given here as x, y and radius in pixels."""
    discs = (60, 60, 34), (160, 50, 25), (255, 80, 42), (95, 150, 28), (190, 145, 31)
    y, x = np.mgrid[:200, :320]
    cover = sum(np.clip((r - np.hypot(x - cx, y - cy)) / 2 + 0.5, 0, 1) for cx, cy, r in discs)
    grey = 60 + 130 * cover + rng.normal(0, 2, x.shape)
    Image.fromarray(grey.round().astype(np.uint8)).save(HERE / "coins.png", optimize=True)


if __name__ == "__main__":
    for make in (circle, line, decay, spectrum, assay, scan, coins):
        make(np.random.default_rng(1))

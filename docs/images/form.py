"""Draw form.png, for the page on inspection. Run it from the repository's root."""

from pathlib import Path

from matplotlib.figure import Figure

import steadfit as sf
from steadfit.plot import draw_fit

figure = Figure((12, 5.6), layout="constrained")
parts = ("circle", "examples/bore.csv"), ("plane", "examples/plate.csv")
for panel, (shape, path) in zip(figure.subfigures(1, 2), parts, strict=True):
    draw_fit(sf.fit(shape, path, method="minzone"), panel)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=85)

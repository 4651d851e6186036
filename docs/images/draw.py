"""Draw the README's picture from the example files, with the default settings."""

from pathlib import Path

from matplotlib.figure import Figure

import steadfit as sf

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
PANELS = ("circle", "circle.csv"), ("exponential", "decay.csv"), ("cylinder", "scan.xyz")

if __name__ == "__main__":
    figure = Figure(figsize=(12.5, 3.9), layout="constrained")
    for (model, file), ax in zip(PANELS, figure.subplots(1, len(PANELS)), strict=True):
        ax = sf.fit(model, EXAMPLES / file).plot(ax)
        ax.set_title(f"steadfit fit {model} {file}", family="monospace", fontsize="medium")
    figure.savefig(HERE / "fits.png", dpi=110)

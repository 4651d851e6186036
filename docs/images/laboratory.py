"""Draw the pictures of the guides to calibration and to global fits."""

from pathlib import Path

import matplotlib

import steadfit as sf

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"

if __name__ == "__main__":
    matplotlib.use("agg")
    kinetics = {"data": EXAMPLES / "kinetics.csv", "by": "batch", "shared": ["K"]}
    fits = {
        "calibration": sf.fit("poly2", EXAMPLES / "standards.csv"),
        "global-fit": sf.fit("Vm*substrate/(K + substrate)", y="rate", **kinetics),
    }
    for name, fit in fits.items():
        fit.plot().figure.savefig(HERE / f"guide-{name}.png", dpi=90)

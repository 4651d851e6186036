"""Write the laboratory examples beside this script. All are made up, from a fixed seed."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def write(name, header, lines):
    (HERE / name).write_text("\n".join([header, *lines]) + "\n")


def standards(rng):
    """absorbance = 0.004 + 0.052 c - 0.0004 c^2 in triplicate, noise 0.003; row 11 has a bubble."""
    c = np.repeat([0, 2, 4, 8, 12, 16, 20], 3)
    absorbance = 0.004 + 0.052 * c - 0.0004 * c**2 + rng.normal(0, 0.003, c.size)
    absorbance[10] += 0.06
    lines = (f"{a},{b:.4f}" for a, b in zip(c, absorbance, strict=True))
    write("standards.csv", "concentration,absorbance\n[mg/L],", lines)


def kinetics(rng):
    """Michaelis-Menten rates in duplicate for three batches of one enzyme, all with K = 0.8."""
    substrate, lines = np.repeat([0.1, 0.2, 0.5, 1, 2, 5], 2), []
    for batch, top in {"fresh": 120, "frozen": 85, "dried": 40}.items():
        rates = top * substrate / (0.8 + substrate) + rng.normal(0, 2, substrate.size)
        lines += [f"{batch},{s:g},{rate:.1f}" for s, rate in zip(substrate, rates, strict=True)]
    write("kinetics.csv", "batch,substrate,rate", lines)


def impedance(rng):
    """20 ohm in series with 150 ohm and 10 microfarad in parallel, with noise of 0.8 ohm."""
    hertz = np.geomspace(1, 10_000, 41)
    z = 20 + 150 / (1 + 2j * np.pi * hertz * 150 * 10e-6) + rng.normal(0, 0.8, (41, 2)) @ [1, 1j]
    lines = (
        f"{f:.5g},{value.real:.2f},{value.imag:.2f}" for f, value in zip(hertz, z, strict=True)
    )
    write("impedance.csv", "f,re,im", lines)


if __name__ == "__main__":
    for make in (standards, kinetics, impedance):
        make(np.random.default_rng(1))

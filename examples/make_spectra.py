"""Write the made-up spectrum of the guide to peaks beside this script, from a fixed seed."""

from pathlib import Path

import numpy as np
from scipy.special import voigt_profile

# Each band's centre, area, sigma and gamma. The third is a shoulder of the second.
BANDS = (465, 9000, 6, 3), (620, 21000, 8, 5), (646, 6500, 7, 4), (805, 12000, 9, 4)

if __name__ == "__main__":
    rng, shift = np.random.default_rng(1), np.arange(350.0, 950.0)
    intensity = 200 + 350 * np.exp(-(shift - 350) / 400) + rng.normal(0, 6, shift.size)
    intensity += sum(area * voigt_profile(shift - at, *widths) for at, area, *widths in BANDS)
    intensity[[172, 391]] += 420, 260  # cosmic rays
    table, header = np.column_stack([shift, intensity]), "shift,intensity\n[1/cm],[counts]"
    path = Path(__file__).parent / "raman.csv"
    np.savetxt(path, table, ["%d", "%.1f"], ",", header=header, comments="")

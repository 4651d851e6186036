"""Write the measured parts of docs/inspection.md, in millimetres. All are generated."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def write(name, header, *columns):
    np.savetxt(HERE / name, np.column_stack(columns), "%.4f", ",", header=header, comments="")


# A surface plate, probed on a grid: it is bowed and twisted.
x, y = np.mgrid[0:301:25, 0:201:25].reshape(2, -1)
height = 2e-7 * (x - 130) ** 2 + 2.5e-7 * (x - 150) * (y - 100) + 1e-4 * x
write("plate.csv", "x (mm),y (mm),z (mm)", x, y, height + rng.normal(0, 0.0003, x.size))

# A bore from a three-jaw chuck, with a scratch.
turn = np.radians(np.arange(360))
radius = 12.5 + 0.003 * np.cos(3 * turn) + rng.normal(0, 0.0004, 360)
radius[200:204] += 0.005
write("bore.csv", "x (mm),y (mm)", 40 + radius * np.cos(turn), 25 + radius * np.sin(turn))

# Two faces of a bracket, which are 0.2 degrees out of square.
u, v = rng.uniform((1, 0), (60, 30), (900, 2)).T
lean = np.radians(89.8)
faces = np.where(np.arange(900) < 500, [u, v, 0 * u], [u * np.cos(lean), v, u * np.sin(lean)])
write("bracket.csv", "x (mm),y (mm),z (mm)", *rng.normal(faces, 0.01))

"""Render the backlit washers of the guide to gauging. A pixel is 0.05 mm."""

from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).parent
PIXEL = 0.05
# In mm: the outer diameter, the bore, the bore's offset, and the depth of a chip in the rim.
WASHERS = (16.00, 8.40, 0.02, 0.0), (15.98, 8.42, 0.11, 0.0), (16.01, 8.39, 0.03, 0.45)


def washer(rng, outer, bore, offset, chip):
    y, x = np.mgrid[:360, :400]
    z = PIXEL * (x + 1j * y) - complex(10, 9) - complex(*rng.uniform(-0.4, 0.4, 2))
    inside = np.minimum(outer / 2 - np.abs(z), np.abs(z - offset) - bore / 2)
    if chip:
        inside = np.minimum(inside, np.abs(z - outer / 2 * np.exp(-0.7j)) - chip)
    cover = 0.5 + 0.5 * np.tanh(inside / PIXEL)
    grey = 235 - 220 * cover + rng.normal(0, 0.6, x.shape)
    return Image.fromarray(grey.round().astype(np.uint8))


if __name__ == "__main__":
    for number, sizes in enumerate(WASHERS, 1):
        picture = washer(np.random.default_rng(number), *sizes)
        picture.save(HERE / f"washer-{number}.png", optimize=True)

"""Read an image as a viewer shows it."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError
from steadfit.io.source import Source, decoding

# Above the largest camera sensors (150 megapixels), and below what Pillow itself refuses.
MOST_PIXELS = 160_000_000


def read_image(source: Source) -> NDArray[Any]:
    """Return (h, w) grey or (h, w, 3) RGB pixels, turned by their EXIF orientation."""
    from PIL import Image

    too_large = InputError(f"the image has over {MOST_PIXELS:,} pixels. Crop it or scale it down.")
    with decoding("image"), source.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            opened = Image.open(stream)
        except Image.DecompressionBombError:
            raise too_large from None
        if opened.width * opened.height > MOST_PIXELS:
            raise too_large
        return pixels_of(opened)


def pixels_of(opened: Any) -> NDArray[Any]:
    """Return the same pixels for a Pillow image that is already open."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # 16 and 32 bits keep their depth.
        pixels = np.asarray(image)
        return pixels.astype(pixels.dtype.newbyteorder("="))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image.convert(mode))

"""Read an image as a viewer shows it."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError
from steadfit.io.source import Source, decoding

# Above the largest camera sensors (150 megapixels), and below what Pillow itself refuses.
MOST_PIXELS = 160_000_000
WASHED_OUT = 0.75  # of full brightness: lighter colours are laid on black, since white hides them


def _too_large() -> str:
    return f"over {MOST_PIXELS:,} pixels. Crop it or scale it down."


def check_size(height: int, width: int) -> None:
    """Refuse an image that is past the limit, before any of it is read."""
    if height * width > MOST_PIXELS:
        raise InputError(f"The image has {_too_large()}")


def read_image(source: Source) -> NDArray[Any]:
    """Return (h, w) grey or (h, w, 3) RGB pixels, turned by their EXIF orientation."""
    from PIL import Image

    too_large = InputError(f"the image has {_too_large()}")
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
    from PIL import ImageOps

    check_size(opened.height, opened.width)
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # 16 and 32 bits keep their depth.
        pixels = np.asarray(image)
        return pixels.astype(pixels.dtype.newbyteorder("="))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return np.array(image.convert(mode))
    pixels = without_alpha(np.asarray(image.convert(mode + "A")))
    return np.array(pixels[:, :, 0] if mode == "L" else pixels)


def without_alpha(pixels: NDArray[Any]) -> NDArray[Any]:
    """Lay pixels whose last channel is their opacity on white or, if they are light, on black."""
    colour, alpha = pixels[:, :, :-1], pixels[:, :, -1:]
    if alpha.min() == alpha.max() > 0:
        return colour
    opacity = alpha / np.float32(alpha.max() or 1)
    white = 255.0 if pixels.dtype == np.uint8 else float(np.nanmax(pixels))
    shown = colour * opacity
    if not shown.mean() > WASHED_OUT * white * opacity.mean():
        shown += white * (1 - opacity)
    return shown.round().astype(np.uint8) if pixels.dtype == np.uint8 else shown

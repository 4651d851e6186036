"""Bring an image of any form to the two that kernels read: uint8 or float32, grey or RGB."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.errors import InputError

Pixels = NDArray[Any]
WHITE = 255.0  # float32 pixels are scaled to run from 0 to this


def _is_pillow(value: object) -> bool:
    return hasattr(value, "getbands")


def is_image(value: Any) -> bool:
    """Whether data for a 2D shape are an image: anything but (n, 2), (n, 3) or (n, 1, 2)."""
    if _is_pillow(value):
        return True
    shape = np.shape(value)
    return len(shape) in (2, 3) and shape[1:] not in ((2,), (3,), (1, 2))


def as_pixels(image: Any) -> Pixels:
    """A contiguous (h, w, 1) or (h, w, 3) array. NaN marks a pixel that has no value."""
    array = _channels_last(_as_array(image))
    if array.shape[2] in (2, 4):
        array = _without_alpha(array)
    if np.ma.is_masked(array) or array.dtype not in (np.uint8, np.bool_):
        return _rescaled(array)
    return np.ascontiguousarray(array, np.uint8)


def _as_array(image: Any) -> Pixels:
    if isinstance(image, str | os.PathLike):
        from steadfit.io import read

        path, image = image, read(image)
        if not isinstance(image, np.ndarray) or (image.dtype == float and not is_image(image)):
            raise InputError(f"{os.fspath(path)} is not an image. Give a PNG, JPEG or TIFF file.")
    elif _is_pillow(image) and not image.mode.startswith(("I", "F")):
        plain = "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert("RGBA" if image.has_transparency_data else plain)
    try:
        array = np.asanyarray(image)
    except ValueError:
        raise InputError("The rows of an image must all have the same length.") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"An image must hold real numbers, not {array.dtype}. Convert it first.")
    return array if np.ma.is_masked(array) else np.asarray(array)


def _channels_last(array: Pixels) -> Pixels:
    if array.ndim == 2:
        array = array[:, :, None]
    elif array.ndim == 3 and array.shape[2] > 4 >= array.shape[0]:
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] > 4 or not array.size:
        raise InputError(
            f"An image has the shape (height, width), or (height, width, channels) with up to 4 "
            f"channels, not {array.shape}. Give the images of a stack one at a time."
        )
    return array


def _without_alpha(array: Pixels) -> Pixels:
    """Lay the image on white or black, whichever its colours stand out from."""
    colour, alpha = array[:, :, :-1], array[:, :, -1:]
    if not alpha.min() < alpha.max():
        return colour
    opacity, full = alpha / np.float32(alpha.max()), float(max(alpha.max(), colour.max()))
    is_light = (colour * opacity).mean() > 0.5 * full * opacity.mean()
    return colour * opacity + (0.0 if is_light else full) * (1 - opacity)


def _rescaled(array: Pixels) -> Pixels:
    """Float32 from 0 to `WHITE`, so that neither the offset nor the unit of the values matters."""
    values = array if array.dtype.kind == "f" and array.itemsize > 2 else array.astype(np.float64)
    values = np.ma.filled(values, np.nan)
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        is_known = np.isfinite(values)
        if not is_known.any():
            raise InputError("Every pixel of the image is NaN, infinite or masked.")
        values = np.where(is_known, values, np.nan)
        low, high = np.nanmin(values), np.nanmax(values)
    scaled = values - low
    if high > low:
        scaled /= (high - low) / WHITE
    return np.ascontiguousarray(scaled, np.float32)

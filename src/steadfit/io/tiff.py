"""Read a TIFF file by tifffile, with its values as they were stored."""

from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from steadfit.io.image import Picture, check_size, stack_warnings, without_alpha
from steadfit.io.source import Source, decoding

_PHOTOMETRIC, _EXTRA = tifffile.PHOTOMETRIC, tifffile.EXTRASAMPLE
_OPACITIES = _EXTRA.ASSOCALPHA, _EXTRA.UNASSALPHA
_PLAIN = _PHOTOMETRIC.MINISBLACK, _PHOTOMETRIC.MINISWHITE, _PHOTOMETRIC.RGB, _PHOTOMETRIC.CFA
_FAXES = 2, 3, 4  # compressions of black and white, which older versions of imagecodecs lack
#: For each value of the Orientation tag: whether to transpose, and then each axis' step.
_TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1)}
_TURNS |= {6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}


def _as_viewed(pixels: NDArray[Any], page: Any) -> NDArray[Any]:
    """Pixels as (h, w, bands), with light values high, turned as a viewer shows them."""
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixels.dtype == np.float16:
        pixels = pixels.astype(np.float32)
    if page.photometric == _PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels = (255 if page.bitspersample == 1 else (1 << page.bitspersample) - 1) - pixels
    is_transposed, down, across = _TURNS.get(page.tags.valueof("Orientation", 1), (0, 1, 1))
    return (pixels.swapaxes(0, 1) if is_transposed else pixels)[::down, ::across]


def _shown_bands(pixels: NDArray[Any], page: Any) -> Picture:
    """One band or three, laid on a background where the file marks a band as opacity."""
    extras = dict(enumerate(page.extrasamples, pixels.shape[2] - len(page.extrasamples)))
    alpha = [band for band, kind in extras.items() if kind in _OPACITIES][:1]
    bands = [band for band in range(pixels.shape[2]) if band not in alpha]
    shown = bands[:3] if len(bands) >= 3 else bands[:1]
    which = "first three are" if len(shown) == 3 else "first is"
    warnings = (f"The image has {len(bands)} bands. Only the {which} read.",) * (bands != shown)
    pixels = without_alpha(pixels[:, :, shown + alpha]) if alpha else pixels[:, :, shown]
    return Picture(np.ascontiguousarray(pixels[:, :, 0] if len(shown) == 1 else pixels), warnings)


def read_tiff(source: Source) -> Picture | None:
    """The first page as (h, w) or (h, w, 3); None for a fax, or for colours to convert."""
    with decoding("TIFF"), source.open() as stream, tifffile.TiffFile(stream) as file:
        page: Any = file.pages.first
        check_size(
            page.imagelength, page.imagewidth * max(page.imagedepth * page.samplesperpixel // 4, 1)
        )
        if page.photometric not in _PLAIN or page.compression in _FAXES:
            return None
        # The axes are planes of bands, depth, rows, columns, and bands within a pixel.
        stored = page.asarray(squeeze=False).reshape(page.shaped)
        frames = max(len(file.pages), page.imagedepth, file.series[0].size // page.size)
        pixels = np.moveaxis(stored[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        frames = 1 if file.series[0].is_pyramidal and file.series[0].size == page.size else frames
        pixels = _as_viewed(pixels, page)
    pixels, warnings = _shown_bands(pixels, page)
    return Picture(pixels, stack_warnings(frames) + warnings)

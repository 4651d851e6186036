"""Results whose labels are made when they are asked for, since a stream's may be very many."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.data.arrays import Booleans
from steadfit.results.fit import Fit
from steadfit.streams.pieces import Maker, Numbers, Stream
from steadfit.streams.sampling import Sample


class KnownLabels:
    """The labels of some rows, in order, which are those that a result draws."""

    def __init__(self, numbers: Numbers, values: NDArray[Any]) -> None:
        self._numbers, self._values = numbers, values

    def __getitem__(self, numbers: Numbers) -> NDArray[Any]:
        return self._values[np.searchsorted(self._numbers, numbers)]


class StreamedFit(Fit):
    """A `Fit` of a stream."""

    _make_inliers: Maker

    def _with(self, **facts: Any) -> "StreamedFit":
        return StreamedFit(self._family, self._method, self._report, vars(self) | facts)

    @functools.cached_property
    def inliers(self) -> Booleans:
        """For each input row, whether it is an inlier. For Dask input, a lazy Dask array."""
        return self._make_inliers()


def facts_of(stream: Stream, sample: Sample, skipped: dict[str, int]) -> dict[str, Any]:
    """What a result says of a stream's rows."""
    rows = sum(sample.sizes)
    outside = {"outside where": rows - sample.rows} if rows > sample.rows else {}
    facts = {"_rows": rows, "_skipped": outside | skipped, "_file_notes": tuple(sample.notes)}
    return stream.facts | facts | {"warnings": sample.warnings}


def _unpacked(bits: NDArray[np.uint8], size: int) -> Booleans:
    return np.unpackbits(bits, count=size).view(bool)


def packed(flags: Booleans) -> Maker:
    """Flags, kept as one bit each."""
    return functools.partial(_unpacked, np.packbits(flags), len(flags))


def _scattered(size: int, places: Numbers, values: NDArray[Any], fill: Any) -> NDArray[Any]:
    whole = np.full(size, fill, values.dtype)
    whole[places] = values
    return whole


def scattered(
    stream: Stream, sizes: Sequence[int], numbers: Numbers, values: NDArray[Any], fill: Any
) -> Maker:
    """The labels of a stream in which these rows have these values, and the others `fill`."""
    edges = np.cumsum([0, *sizes])
    cuts = np.searchsorted(numbers, edges)
    makers = [
        functools.partial(
            _scattered, size, (numbers[a:b] - start).astype(np.uint32), values[a:b], fill
        )
        for size, start, a, b in zip(sizes, edges, cuts, cuts[1:], strict=False)
    ]
    return stream.join(makers, sizes, values.dtype)

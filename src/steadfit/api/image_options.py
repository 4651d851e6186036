"""The options of `fit` and `detect` that only an image has."""

from typing import NamedTuple

from steadfit.errors import InputError


class ImageOptions(NamedTuple):
    """`features=`, `pixel_size=`, `polarity=` and `min_distance=`, as they were given."""

    features: str | None = None
    pixel_size: float | None = None
    polarity: str | None = None
    min_distance: float | None = None

    def refuse(self) -> None:
        """Raise if any was given, for data that are not an image."""
        for name, value in zip(self._fields, self, strict=True):
            if value is not None:
                raise InputError(
                    f"{name}= is for images, and these data are not one. Leave it out."
                )

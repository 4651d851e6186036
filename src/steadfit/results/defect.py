"""Where an outline in an image leaves its shape."""

from typing import NamedTuple


class Defect(NamedTuple):
    """The place where an outline is farthest from its shape, if that is well beyond its noise.

    Attributes
    ----------
    x, y : float
        The farthest point.
    depth : float
        Its distance from the shape: positive outside a closed one, and negative inside.
    length : float
        From one end of the defect to the other.
    """

    x: float
    y: float
    depth: float
    length: float

    def __str__(self) -> str:
        return (
            f"a deviation of {self.depth:+.3g} at x = {self.x:.5g}, y = {self.y:.5g}, "
            f"over a length of {self.length:.3g}"
        )

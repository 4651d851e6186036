"""The flags with which `detect` relates the shapes that it finds."""

import dataclasses
from typing import Annotated

from steadfit.cli.flags import Deriving, Texts, flag


@dataclasses.dataclass(frozen=True)
class Relating(Deriving):
    """Further values of one shape, and those of two. A pair is two labels, or "all"."""

    angle: Annotated[Texts, flag("I,J", "The angle between two shapes: 0,1 or all.")] = None
    distance: Annotated[Texts, flag("I,J", "Between their centres, axes or planes.")] = None
    concentricity: Annotated[Texts, flag("I,J", "Of I to the datum J, as a diameter.")] = None
    intersection: Annotated[Texts, flag("I,J", "Where they meet; I,J,K for 3 planes.")] = None

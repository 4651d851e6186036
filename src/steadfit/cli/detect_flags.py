"""The flags that only `detect` takes."""

import dataclasses
from typing import Annotated

from steadfit.cli.flags import Count, Number, flag


@dataclasses.dataclass(frozen=True)
class Finding:
    """What only `detect` has, under the names of its keywords."""

    max_count: Annotated[Count, flag("N", "The most shapes to report.")] = None
    min_size: Annotated[Number, flag("LENGTH", "Leave out smaller shapes.")] = None
    max_gap: Annotated[Number, flag("LENGTH", "The widest gap within one shape.")] = None

"""From an image to sub-pixel edgels, and from those to the outlines of lines and conics.

An edgel is one element of an edge: a position, a normal and a strength. `outlines.py` runs the
stages, which share an `EdgeImage`:

1. `edgels/` finds the edgels and links them into chains.
2. `splitting.py` cuts the chains into straight pieces and smooth arcs, which serve as seeds.
3. `ellipses/` and `segments/` grow each seed along its shape, strongest first.
4. `validation.py` keeps an outline if chance would not give one as good.

`hough/` is a separate detector for the lines of an edge map, whose set pixels are the points.

Lengths are in pixels. A constant that is called tuned was chosen on the renderings of
`scenes/pictures.py` and on the photographs of docs/performance/images.md, unless it names others.
"""

from steadfit.images.outlines import SHAPES, Edges, Outlines, edges, find_outlines
from steadfit.images.pixels import is_image

__all__ = ["SHAPES", "Edges", "Outlines", "edges", "find_outlines", "is_image"]

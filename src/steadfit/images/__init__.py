"""From an image to sub-pixel edgels, and from those to the outlines of shapes.

An edgel is one element of an edge: a position, a normal and a strength. `outlines.py` runs the
stages, which share an `EdgeImage`:

1. `edgels/` finds the edgels and links them into chains. `layers.py` runs it.
2. `splitting.py` cuts the chains into straight pieces and smooth arcs, which serve as seeds.
3. `ellipses/`, `rectangles.py` and `segments/` grow each seed along its shape, strongest first.
4. `validation.py` keeps an outline if chance would not give one as good.
5. `contours.py` follows an outline through its gaps, which is where a part has its defects.

`hough/` is a separate detector for the lines of an edge map, whose set pixels are the points.

Lengths are in pixels. A constant that is called tuned was chosen on the renderings of
`scenes/pictures.py` and on the photographs of docs/performance/images.md, unless it names others.
"""

from steadfit.images.edge_points import Edges, edges, find_edges
from steadfit.images.layers import Viewing
from steadfit.images.outlines import SHAPES, Outlines, find_outlines
from steadfit.images.pixels import is_image

__all__ = [
    "SHAPES",
    "Edges",
    "Outlines",
    "Viewing",
    "edges",
    "find_edges",
    "find_outlines",
    "is_image",
]

"""Move a photograph's segment that is one side of a hairline onto its centre.

The whole segment decides. Point by edgel, a hairline that is near the limit of width, or whose
ground changes, would switch between its centre and its sides, and so break into pieces.
"""

from steadfit.images.edge_image import CLAIMED, NX, NY, OWNER, EdgeImage, X, Y, agreement
from steadfit.images.edgels.strokes import EVEN_WIDTH, OPPOSITE, across, nearest_across
from steadfit.jit import Ints, hot

WIDEST = 3.5  # Derived: smoothing puts the edges of a line of 3 pixels this far apart.
REACH = WIDEST + 2.0 * EVEN_WIDTH
ASKED = 16  # A budget: so many edgels of a segment look for a partner.
PAIRED = 0.15  # Tuned: this share is enough, since the far side is lost where the ground matches.


@hot
def _half_width(image: EdgeImage, indices: Ints) -> float:
    """The step from these edgels to the centre of their hairline, along their normals; or 0."""
    edgels, step, most, half = image.edgels, 1 + indices.size // ASKED, 0.0, 0.0
    for side in 1.0, -1.0:
        count = total = asked = 0.0
        for i in range(step >> 1, indices.size, step):
            j, width = across(image, edgels[indices[i]], side, REACH)
            is_paired = (j > 0) & (edgels[j, OWNER] != CLAIMED)
            count, total = count + is_paired, total + (width if is_paired else 0.0)
            asked += 1.0
        if count > max(most, PAIRED * asked) and abs(total) < WIDEST * count:
            most, half = count, 0.5 * total / count
    return half


@hot
def centre_hairline(image: EdgeImage, indices: Ints) -> None:
    """If a free edge faces these edgels from close by, claim it and meet it halfway."""
    edgels, half = image.edgels, _half_width(image, indices)
    if not half:
        return
    for i in range(indices.size):
        edgel = edgels[indices[i]]
        other = edgels[nearest_across(image, edgel, 2.0 * half)]
        is_paired = agreement(edgel, other) < OPPOSITE
        other[OWNER] = max(other[OWNER], CLAIMED * is_paired)
        edgel[X] += half * edgel[NX]
        edgel[Y] += half * edgel[NY]

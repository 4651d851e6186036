"""Move a photograph's segment that is one side of a hairline onto its centre.

The whole segment decides. Point by point, a hairline that is near the limit of width, or whose
ground changes, would switch between its centre and its sides, and so break into pieces.
"""

from steadfit.images.scene import CLAIMED, NX, NY, OWNER, Scene, X, Y, agreement
from steadfit.images.strokes import EVEN_WIDTH, OPPOSITE, across, nearest_across
from steadfit.jit import Vec, hot

WIDEST = 3.5  # pixels between the edges, on average: smoothing widens a line of 3 to this
REACH = WIDEST + 2.0 * EVEN_WIDTH
ASKED = 16  # points of a segment
PAIRED = 0.15  # of them: the far side is lost wherever the ground matches the hairline


@hot
def _half_width(scene: Scene, numbers: Vec) -> float:
    """The step from these points to the centre of their hairline, along their normals; or 0."""
    points, step, most, half = scene.points, 1 + numbers.size // ASKED, 0.0, 0.0
    for side in 1.0, -1.0:
        count = total = asked = 0.0
        for i in range(step >> 1, numbers.size, step):
            j, width = across(scene, points[int(numbers[i])], side, REACH)
            is_paired = (j > 0) & (points[j, OWNER] != CLAIMED)
            count, total = count + is_paired, total + (width if is_paired else 0.0)
            asked += 1.0
        if count > max(most, PAIRED * asked) and abs(total) < WIDEST * count:
            most, half = count, 0.5 * total / count
    return half


@hot
def centre_hairline(scene: Scene, numbers: Vec) -> None:
    """If a free edge faces these points from close by, claim it and meet it halfway."""
    points, half = scene.points, _half_width(scene, numbers)
    for i in range(numbers.size if half else 0):
        point = points[int(numbers[i])]
        other = points[nearest_across(scene, point, 2.0 * half)]
        width = (other[X] - point[X]) * point[NX] + (other[Y] - point[Y]) * point[NY]
        is_paired = agreement(point, other) < OPPOSITE
        other[OWNER] = max(other[OWNER], CLAIMED * is_paired)
        shift = 0.5 * width if is_paired else half
        point[X] += shift * point[NX]
        point[Y] += shift * point[NY]

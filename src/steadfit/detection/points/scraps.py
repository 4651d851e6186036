"""Judge small shapes against the scene that they are in."""

from collections.abc import Sequence

import numpy as np

from steadfit.detection.points.find import CRISP, Find

TOO_EXACT = 0.05  # of the scene's usual noise: range does not change the noise as much
TOO_ROUGH = 3.5  # times it: a thick round shape can be laid through any tangle
UNITY = 0.45  # of a real round shape's points, in one piece: its front and its back may be two
# Among twigs and leaves, the neighbours of a point seldom lie flat.
FOLIAGE, FOLIAGE_RATIO = 0.25, 0.5  # of a surface's points; and of the scene's usual share
BOWED = 0.7  # radians: a small rough patch that turns less is uneven ground or a bowed wall
FEWEST_REAL = 40, 120  # points on a flat and on a round shape
SCRAP = 0.03  # of the points on shapes


def is_real(finds: Sequence[Find]) -> bool:
    """Whether most points are on warped shapes, as in a scan of real things."""
    return sum(len(one.numbers) * (one.is_warped - 0.5) for one in finds) > 0


def without_scraps(finds: list[Find]) -> list[Find]:
    """Leave out small shapes that do not suit the scene.

    Those far more exact are a scanner's sweeps or a camera's levels. In a real scene, neighbours
    share their errors, so a few points prove little.
    """
    counts, real = [len(one.numbers) for one in finds], is_real(finds)
    usual = np.median(np.repeat([one.noise for one in finds], counts)) if finds else 0.0
    faced = np.median(np.repeat([one.faced for one in finds], counts)) if real else 0.0

    def is_scrap(find: Find) -> bool:
        if find.noise < TOO_EXACT * usual:
            return True
        if not real or (find.is_closed and find.noise < CRISP * find.breadth):
            return False
        return not find.is_smooth or len(find.numbers) < FEWEST_REAL[not find.seeker.is_flat]

    def is_tangle(find: Find) -> bool:
        is_rough = find.noise > CRISP * min(find.breadth, find.core) and find.seeker.span == 2
        if is_rough and find.faced < min(FOLIAGE, FOLIAGE_RATIO * faced):
            return True
        if not real or find.seeker.is_flat:
            return False
        is_thick = find.noise > max(CRISP * find.breadth, TOO_ROUGH * usual)
        is_uneven_flat = is_rough and find.turning < BOWED
        return is_thick or is_uneven_flat or find.unity < UNITY

    few = SCRAP * sum(counts)
    finds = [one for one in finds if len(one.numbers) > 3 * few or not is_tangle(one)]
    return [one for one in finds if len(one.numbers) > few or not is_scrap(one)]

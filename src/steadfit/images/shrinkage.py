"""Blur draws a curved edge inwards by variance * curvature / 2. Move the points back."""

from steadfit.images.chains import is_closed
from steadfit.images.parallel import chains_of, count_parts, share_out
from steadfit.images.scene import (
    BLUR,
    NX,
    NY,
    Scene,
    X,
    Y,
    chain_start,
    distance_squared,
)
from steadfit.jit import Mat, Vec, hot, kernel, matrix

CURVATURE_REACH = 3  # points to either side, between which the turn of the normal is measured
DIFFERENCE_BLUR = 0.2  # square pixels that a central difference adds across an edge, not along it
MOST_SHIFT = 0.4  # pixels; the correction is of first order, and does not hold at a corner
POINT_TIME = 5.0  # nanoseconds


@hot
def _unshrink(chain: Mat, shifts: Vec) -> None:
    size, is_loop, blur = chain.rows, is_closed(chain), 0.0
    for i in range(0, size, CURVATURE_REACH):
        blur += 1.0 / chain[i, BLUR]  # the inverse is what noise leaves unbiased
    blur = (size + CURVATURE_REACH - 1) // CURVATURE_REACH / blur - DIFFERENCE_BLUR
    for i in range(size):
        before, after = i - CURVATURE_REACH, i + CURVATURE_REACH
        if before < 0:
            before = before + size if is_loop else 0
        if after >= size:
            after = after - size if is_loop else size - 1
        a, b = chain[before], chain[after]
        # On a circle, the outward normal changes by the chord over the radius.
        change = (b[NX] - a[NX]) * (b[X] - a[X]) + (b[NY] - a[NY]) * (b[Y] - a[Y])
        shift = 0.5 * blur * change / (distance_squared(a, b) + 1e-9)
        shifts[i] = max(min(shift, MOST_SHIFT), -MOST_SHIFT)
    for i in range(size):
        chain[i, X] += shifts[i] * chain[i, NX]
        chain[i, Y] += shifts[i] * chain[i, NY]


@kernel
def _unshrink_chains(scene: Scene, part: int) -> None:
    first, last = chains_of(scene, part)
    for chain in range(first, last):
        start, stop = chain_start(scene, chain), int(scene.chain_ends[chain])
        if stop - start > 2 * CURVATURE_REACH:
            _unshrink(scene.points[start:stop], scene.scratch[0][start:stop])


@kernel
def undo_shrinkage(scene: Scene) -> None:
    """Correct the points of every chain that is long enough to show its curvature."""
    scene.scratch = matrix(scene.arena, 1, scene.points.rows)
    share_out(scene, _unshrink_chains, count_parts(scene, POINT_TIME * scene.points.rows))

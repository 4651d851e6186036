"""Find an image's line segments: in a photograph, the steep ones and the others at once.

Lines of unlike directions share no edgels, so the two classes are grown independently, the steep
ones in a copy of the edgels. A line near the limit between them may be found in both, and is then
kept once. The classes do not depend on the number of threads, so neither does the result.
"""

from steadfit.images.edge_image import (
    CLAIMED,
    LINE,
    OWNER,
    EdgeImage,
    X,
    Y,
    add_outline,
    copy_edgel,
    members_of,
)
from steadfit.images.indices import index_room
from steadfit.images.parallel import share_out
from steadfit.images.segments.growth import grow_segments
from steadfit.images.splitting import SHORTEST_SEED, straight_seeds, unpack
from steadfit.jit import Ints, assign, hot, inline, kernel, matrix, stack

STEEP = 0.577  # tan(30 degrees). Tuned: buildings and rooms have about half their lines steeper.
FEWEST_SEEDS = 600  # A budget: fewer are grown before a second thread has paid for its copy.


@inline
def _as_steep(image: EdgeImage, out: EdgeImage) -> None:
    """The record in which the steep lines are grown: its lists are in `image.links`."""
    size = image.edgels.rows
    assign(out, image)
    out.edgels, out.members = image.spare, image.links[:size]
    out.outline_ends, out.outline_kinds = (
        image.links[size : 2 * size],
        image.links[2 * size : 3 * size],
    )
    out.n_members = out.n_outlines = 0


@kernel
def _grow_class(image: EdgeImage, is_steep: int) -> None:
    room, size = image.width + image.height, image.edgels.rows
    found = image.links[3 * size + is_steep * room :][:room]
    if not is_steep:
        grow_segments(image, image.seeds[image.n_steep :], found)
        return
    steep = stack(EdgeImage)
    _as_steep(image, steep)
    grow_segments(steep, image.seeds[: image.n_steep], found)
    image.n_steep_outlines = steep.n_outlines


@hot
def _sort_into_classes(image: EdgeImage, seeds: Ints) -> None:
    """Fill `image.seeds` with the steep seeds and then the others, each in their order."""
    image.seeds, count = index_room(image.arena, seeds.size + 1), 0
    for wants_steep in True, False:
        image.n_steep = count
        for s in range(seeds.size):
            start, stop = unpack(seeds[s])
            a, b, image.seeds[count] = image.edgels[start], image.edgels[stop - 1], seeds[s]
            count += (abs(b[X] - a[X]) < STEEP * abs(b[Y] - a[Y])) == wants_steep
    image.seeds = image.seeds[:count]


@hot
def _take_in_steep(image: EdgeImage) -> None:
    """Add the steep lines whose edgels are mostly still free."""
    steep = stack(EdgeImage)
    _as_steep(image, steep)
    for outline in range(image.n_steep_outlines):
        members, free = members_of(steep, outline), 0
        for i in range(members.size):
            free += image.edgels[members[i], OWNER] != CLAIMED
        if free >= max(SHORTEST_SEED, members.size >> 1):
            for i in range(members.size):
                own, moved = image.edgels[members[i]], steep.edgels[members[i]]
                if own[OWNER] != CLAIMED:
                    own[X], own[Y] = moved[X], moved[Y]
            add_outline(image, members, LINE)


@hot
def find_segments(image: EdgeImage) -> None:
    """Add the image's line segments to its outlines."""
    seeds, size, room = straight_seeds(image), image.edgels.rows, image.width + image.height
    if not image.is_photograph or seeds.size < FEWEST_SEEDS:
        grow_segments(image, seeds, index_room(image.arena, room))
        return
    _sort_into_classes(image, seeds)
    edgels, copy = image.edgels, matrix(image.arena, size, image.edgels.cols)
    for i in range(size):
        copy_edgel(copy[i], edgels[i])
    image.spare, image.links = copy, index_room(image.arena, 3 * size + 2 * room)
    share_out(image, _grow_class, 2)
    _take_in_steep(image)

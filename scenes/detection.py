"""What a right detection looks like in each reference cloud."""

import numpy as np

import steadfit as sf
from scenes import crowds
from scenes.rooms import make_room

ROOM = ["plane", "cylinder", "sphere"]
MANY_SHAPES = {
    "Star5_S00075_O50": ["line"] * 5,
    "Stairs4_S00075_O60": ["line"] * 4,
    "Circles5_S00075_O50": ["circle"] * 5,
    "ticktoe": ["line", "line", "circle"],
}
# The axis along the normal, and the level, of the floor, the ceiling and three walls.
ROOM_SCAN = (2, -1.27), (2, 1.67), (1, -1.46), (1, 3.07), (0, -2.60)
TABLE_NORMAL = -0.016, 0.838, 0.546


def is_whole(path, seed, method="auto"):
    """Whether a shuffled set gives each of its shapes, and no other."""
    table = np.random.default_rng(seed).permutation(np.loadtxt(path, delimiter=",", skiprows=1))
    names = MANY_SHAPES[path.stem]
    found = sf.detect(sorted(set(names)), table[:, :2], method=method, seed=seed)
    labels = table[:, 2].astype(int) - 1
    if len(set(names)) > 1:  # a label's own points say which kind it is
        scales = [sf.fit("line", table[labels == k, :2], method="lsq").scale for k in range(3)]
        names = ["circle" if scale == max(scales) else "line" for scale in scales]
    return crowds.score(found, labels, names, 0.6) == (len(names), 0)


def room_score(seed, method="auto", **options):
    points, labels, models = make_room(seed, **options)
    found = sf.detect(ROOM, points, method=method)
    return crowds.score(found, labels, [model.family.name for model in models], 0.8)


def shows_mug(found, fewest=9000):
    """Whether the background and the table come first, and the mug stands on the table."""
    flats = [abs(one.model.normal @ TABLE_NORMAL) for one in found[:2] if one.shape == "plane"]
    mugs = [
        one.shape == "cylinder"
        and abs(one.model.radius - 0.04) < 0.003
        and abs(one.model.direction @ TABLE_NORMAL) > 0.995
        and one.n_inliers > fewest
        for one in found
    ]
    return len(flats) == 2 and max(flats) > 0.9999 and min(flats) < 0.1 and sum(mugs) == 1


def shows_one_table(found, fewest=0):
    """Whether no other plane of so many points lies in the table's."""
    found = [one for one in found if one.n_inliers >= fewest]
    along = [one.model.normal @ found[0].model.normal for one in found if one.shape == "plane"]
    levels = [
        abs(one.model.offset - found[0].model.offset) for one in found if one.shape == "plane"
    ]
    same = sum(abs(a) > 0.995 and level < 0.02 for a, level in zip(along, levels, strict=True))
    return same == 1 and found[0].n_inliers > 145_000


def shows_room(found, points):
    def has(axis, level):
        return any(
            abs(one.model.normal[axis]) > 0.99
            and abs(np.median(points[one.inliers, axis]) - level) < 0.08
            for one in found[:10]
        )

    return all(has(*surface) for surface in ROOM_SCAN)

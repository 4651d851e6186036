"""Made scenes with several shapes and a known answer."""

import numpy as np

import steadfit as sf
from scenes import single as scenes

FLAT = "line", "circle", "ellipse"


def make_crowd(names, seed, each=200, clutter=0.3, noise=0.002):
    """Shapes of various sizes, which may cross, in a unit box: the points, labels and normals.

    Clutter has the label -1, and random normals.
    """
    rng, points, normals = np.random.default_rng(seed), [], []
    for name in names:
        truth = scenes.MAKERS[name](rng, each)
        size, shift = rng.uniform(0.4, 0.8), rng.uniform(0.3, 0.7, truth.points.shape[1])
        offsets = truth.normals * rng.normal(0, noise, (each, 1))
        points.append(shift + size * (truth.points - 0.5) + offsets)
        normals.append(truth.normals)
    shape = round(len(names) * each * clutter / (1 - clutter)), points[0].shape[1]
    points, normals = [*points, rng.uniform(0, 1, shape)], [*normals, rng.normal(size=shape)]
    labels = np.repeat([*range(len(names)), -1], [len(part) for part in points])
    order = rng.permutation(len(labels))
    return np.vstack(points)[order], labels[order], np.vstack(normals)[order]


def score(found, labels, names, share=0.7):
    """How many shapes were found with the right type and most of their points, and the extras."""
    right = set()
    for number, fit in enumerate(found):
        shared = np.bincount(labels[found.labels == number] + 1, minlength=len(names) + 1)[1:]
        best = shared.argmax()
        if fit.shape == names[best] and shared[best] > share * np.sum(labels == best):
            right.add(best)
    return len(right), len(found) - len(right)


def make_edge_map(seed, lines=20, salt=0.02, size=(1920, 1080), shortest=300, filled=1.0):
    """An image of one-pixel lines and specks, and the ends of the lines as (lines, 2, 2)."""
    rng, ends = np.random.default_rng(seed), []
    image = np.where(rng.random(size[::-1]) < salt, 255, 0).astype(np.uint8)
    while len(ends) < lines:
        start, end = rng.uniform(0, np.subtract(size, 1), (2, 2))
        if np.linalg.norm(end - start) >= shortest:
            along = np.linspace(start, end, int(np.abs(end - start).max()) + 2)
            x, y = along[rng.random(len(along)) < filled].round().astype(int).T
            image[y, x] = 255
            ends.append((start, end))
    return image, np.array(ends)


def line_errors(ends, normals, offsets):
    """For each true line, how far its worse end lies from the nearest n . p = offset."""
    return np.abs(ends @ np.transpose(normals) - offsets).max(axis=1).min(axis=1)


def along_outline(vertices, shares):
    """The points at these shares of the way round a polygon."""
    closed = np.vstack([vertices, vertices[:1]])
    lengths = np.append(0, np.cumsum(np.hypot(*np.diff(closed, axis=0).T)))
    return np.column_stack([np.interp(shares * lengths[-1], lengths, c) for c in closed.T])


def make_stamps(outline, seed, count=3, each=150, clutter=0.3, noise=0.002):
    """Copies of an outline about 2 across, apart in a unit box: the points, and the templates."""
    rng, cells = np.random.default_rng(seed), int(np.ceil(count**0.5))
    placed = [
        sf.Template(
            outline,
            (np.add(divmod(k, cells), 0.5) + rng.uniform(-0.1, 0.1, 2)) / cells,
            rng.uniform(-np.pi, np.pi),
            rng.uniform(0.2, 0.4) / cells,
        )
        for k in range(count)
    ]
    points = np.vstack([along_outline(one.placed[:-1], rng.random(each)) for one in placed])
    points += rng.normal(0, noise, points.shape)
    loose = rng.random((round(len(points) * clutter / (1 - clutter)), 2))
    return rng.permutation(np.vstack([points, loose])), placed

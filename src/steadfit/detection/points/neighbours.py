"""Each point's nearest neighbours, the normal that they suggest, and connected pieces."""

import math

from steadfit.detection.points.tree import AXIS, CHILD, CUT, START, STOP, box_distance
from steadfit.jit import Mat, Vec, hot, inline, kernel, stack_matrix, stack_vector
from steadfit.numerics.factor import orthogonalise
from steadfit.numerics.vectors import dot, fill, norm

NEIGHBOURS = 12  # with the point itself. Random ones pass for flat about once in 1,000
DEEPEST = 2200  # levels of a tree: each halves a side, and a float has 2,100 binary orders
FLAT = 0.08  # the most variance across a neighbourhood, over the least along it, to trust a normal
SLIM = 0.04  # the least ratio of the variances along a surface; below it is a line, with no normal
ON_ARC = 0.8  # of the variance across a neighbourhood: a parabola explains 0.1 of it by chance
OFF_CENTRE = 2.0  # deviations from its neighbours' mean beyond which a point is not among them
LONGEST_LINK = 2.0  # of a neighbour's own reach: a lone point is not joined to a far surface


@hot
def _nearest(nodes: Mat, coords: Mat, point: int, pending: Vec, found: Vec, squares: Vec) -> None:
    """Fill `found` with the nearest points in order, and `squares` with their squared distances."""
    dims, last, top = coords.rows, found.size - 1, 1
    x, y, z, depth = coords[0], coords[1], coords[dims - 1], dims - 2.0
    for j in range(found.size):
        found[j], squares[j] = point, math.inf
    pending[0] = 0.0
    while top:
        top -= 1
        node = nodes[int(pending[top])]
        if box_distance(node, coords, dims, point) >= squares[last]:
            continue
        while node[CHILD] > 0.0:
            side = 1.0 if coords[int(node[AXIS]), point] >= node[CUT] else 0.0
            pending[top] = node[CHILD] + 1.0 - side
            node, top = nodes[int(node[CHILD] + side)], top + 1
        for i in range(int(node[START]), int(node[STOP])):
            square = (x[i] - x[point]) ** 2 + (y[i] - y[point]) ** 2
            square += depth * (z[i] - z[point]) ** 2
            if square < squares[last]:
                j = last
                while j > 0 and squares[j - 1] > square:
                    found[j], squares[j] = found[j - 1], squares[j - 1]
                    j -= 1
                found[j], squares[j] = i, square


@kernel
def principal_axes(coords: Mat, numbers: Vec, mean: Vec, variances: Vec, axes: Mat) -> None:
    """The mean of some points, and their variances, largest first, along the rows of `axes`."""
    dims = coords.rows
    scatter = stack_matrix(3, 3)[:dims, :dims]
    _scatter(coords, numbers, mean, scatter)
    orthogonalise(scatter, axes)
    for k in range(dims):
        variances[k] = norm(scatter[k])
    for k in (0, dims - 2, 0):
        if variances[k] < variances[k + 1]:
            variances[k], variances[k + 1] = variances[k + 1], variances[k]
            for j in range(dims):
                axes[k, j], axes[k + 1, j] = axes[k + 1, j], axes[k, j]


@hot
def _scatter(coords: Mat, numbers: Vec, mean: Vec, scatter: Mat) -> None:
    dims, first = coords.rows, int(numbers[0])
    x, y, z, share = coords[0], coords[1], coords[dims - 1], 1.0 / numbers.size
    su = sv = sw = uu = uv = uw = vv = vw = ww = 0.0
    for j in range(numbers.size):
        i = int(numbers[j])
        u, v, w = x[i] - x[first], y[i] - y[first], z[i] - z[first]
        su, sv, sw, uu, uv, uw = su + u, sv + v, sw + w, uu + u * u, uv + u * v, uw + u * w
        vv, vw, ww = vv + v * v, vw + v * w, ww + w * w
    mean[0], mean[1] = x[first] + su * share, y[first] + sv * share
    scatter[0, 0], scatter[1, 1] = (uu - su * su * share) * share, (vv - sv * sv * share) * share
    scatter[0, 1] = scatter[1, 0] = (uv - su * sv * share) * share
    if dims == 3:
        mean[2], scatter[2, 2] = z[first] + sw * share, (ww - sw * sw * share) * share
        scatter[0, 2] = scatter[2, 0] = (uw - su * sw * share) * share
        scatter[1, 2] = scatter[2, 1] = (vw - sv * sw * share) * share


@hot
def _is_arc(coords: Mat, numbers: Vec, axes: Mat, variance: float) -> bool:
    """Whether points in a plane lie on a parabola, so that the plane is only a scan line's."""
    first, n = int(numbers[0]), float(numbers.size)
    su = sv = uu = u3 = u4 = uuv = 0.0
    for j in range(numbers.size):
        u = v = 0.0
        for k in range(3):
            offset = coords[k, int(numbers[j])] - coords[k, first]
            u, v = u + offset * axes[0, k], v + offset * axes[1, k]
        su, sv, uu, u3, u4 = su + u, sv + v, uu + u * u, u3 + u * u * u, u4 + u * u * u * u
        uuv += u * u * v
    skew = u3 - uu * su / n
    left = u4 - uu * uu / n - skew * skew / (uu - su * su / n)
    return (uuv - uu * sv / n) ** 2 > ON_ARC * left * n * variance


@kernel
def survey(
    nodes: Mat, coords: Mat, start: int, stop: int, links: Mat, sizes: Mat, normals: Mat
) -> None:
    """For a run of a tree's points: the neighbours, their sizes, and the normal.

    The sizes are the distance to the last, and their thickness: infinite unless they are thin.
    A normal has unit length where the neighbours lie flat, and is much shorter elsewhere.
    """
    dims, squares, pending = coords.rows, stack_vector(NEIGHBOURS), stack_vector(DEEPEST)
    mean, variances = stack_vector(3)[:dims], stack_vector(3)[:dims]
    axes = stack_matrix(3, 3)[:dims, :dims]
    for i in range(start, stop):
        _nearest(nodes, coords, i, pending, links[i], squares)
        principal_axes(coords, links[i], mean, variances, axes)
        is_thin = variances[dims - 1] < FLAT * variances[0]
        sizes[0, i] = math.sqrt(squares[links.cols - 1])
        sizes[1, i] = math.sqrt(variances[dims - 1]) if is_thin else math.inf
        for k in range(dims):
            mean[k] -= coords[k, i]
        is_flat = variances[dims - 1] < FLAT * variances[dims - 2]
        is_flat &= variances[dims - 2] > SLIM * variances[0] and links.cols == NEIGHBOURS
        is_flat &= dot(mean, mean) < OFF_CENTRE**2 * variances[0]
        is_flat = is_flat and not (dims == 3 and _is_arc(coords, links[i], axes, variances[1]))
        for k in range(dims):
            normals[k, i] = axes[dims - 1, k] * (1.0 if is_flat else 0.5)


@kernel
def cut_long_links(coords: Mat, reach: Vec, links: Mat) -> None:
    """Replace each link that is long for the point it leads to by one to the point itself."""
    for i in range(links.rows):
        for j in range(links.cols):
            other = int(links[i, j])
            if reach[i] > LONGEST_LINK * reach[other]:
                squares = 0.0
                for k in range(coords.rows):
                    squares += (coords[k, i] - coords[k, other]) ** 2
                if squares > (LONGEST_LINK * reach[other]) ** 2:
                    links[i, j] = i


@inline
def _root(parents: Vec, point: int) -> int:
    while parents[point] != point:
        parents[point] = parents[int(parents[point])]
        point = int(parents[point])
    return point


@hot
def piece_sizes(links: Mat, members: Vec, parents: Vec, counts: Vec, sizes: Vec) -> None:
    """For each member, how many members it is connected to. The rest is scratch for all points."""
    fill(parents, -1.0)
    for j in range(members.size):
        parents[int(members[j])], counts[int(members[j])] = members[j], 0.0
    for j in range(members.size):
        point = int(members[j])
        root = _root(parents, point)
        for k in range(links.cols):
            other = int(links[point, k])
            if parents[other] >= 0.0 and parents[other] != root:
                parents[_root(parents, other)] = root
    for j in range(members.size):
        counts[_root(parents, int(members[j]))] += 1.0
    for j in range(members.size):
        root = _root(parents, int(members[j]))
        sizes[j] = counts[root] + root / links.rows  # so that no two pieces tie

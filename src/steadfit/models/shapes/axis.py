"""What shapes with an axis in space share.

Parameters: a point on the axis, its unit direction, then the shape's own. Local coordinates: a
shift along each perpendicular of the direction, a tilt towards each, then the shape's own.
"""

import math

import numpy as np

from steadfit.data.arrays import Floats
from steadfit.jit import Mat, Vec, hot, inline, kernel, stack_matrix
from steadfit.models.contract import Kernels
from steadfit.models.directions import OFF_CENTRE, canonical_sign, perpendiculars, tilt
from steadfit.models.extent import Extent, Seen, axial_extent, coverage_around, span
from steadfit.models.shapes.triples import Triple, inner, plus, row
from steadfit.numerics.vectors import dot


@inline
def axis_frame(params: Vec) -> tuple[Triple, Triple, Triple, Triple]:
    """The axis's point, its perpendiculars and its direction, for a loop to hold in registers."""
    across = stack_matrix(2, 3)
    perpendiculars(params[3:6], across)
    point, direction = (params[0], params[1], params[2]), (params[3], params[4], params[5])
    return point, row(across, 0), row(across, 1), direction


@inline
def offsets(frame: tuple[Triple, Triple, Triple, Triple], x: float, y: float, z: float) -> Triple:
    """A point's offsets along each perpendicular, and along the axis."""
    offset = plus((x, y, z), -1.0, frame[0])
    return inner(frame[1], offset), inner(frame[2], offset), inner(frame[3], offset)


@inline
def side_of(u: float, v: float) -> float:
    """A sign for an offset from a curve in space: its side of a plane that no grid favours."""
    return math.copysign(1.0, 0.8 * u + 0.6 * v)


@hot
def about_axis(params: Vec, coords: Mat, local: Mat) -> None:
    """Fill three rows with the points' `offsets`."""
    frame, x, y, z = axis_frame(params), coords[0], coords[1], coords[2]
    u, v, height = local[0], local[1], local[2]
    for i in range(x.size):
        u[i], v[i], height[i] = offsets(frame, x[i], y[i], z[i])


@hot
def cylindrical(params: Vec, coords: Mat, local: Mat) -> None:
    """Fill four rows: the cosine and sine of the angle around the axis, the height and distance."""
    frame, x, y, z = axis_frame(params), coords[0], coords[1], coords[2]
    cos, sin, height, distance = local[0], local[1], local[2], local[3]
    for i in range(x.size):
        u, v, height[i] = offsets(frame, x[i], y[i], z[i])
        length = distance[i] = math.sqrt(u * u + v * v)
        is_off, inverse = length > OFF_CENTRE, 1.0 / length
        cos[i], sin[i] = u * inverse if is_off else 1.0, v * inverse if is_off else 0.0


@hot
def axis_derivatives(local: Mat, outward: Vec, upward: Vec, jacobian: Mat) -> None:
    """The four derivatives by the axis, from those by a point's distance and by its height."""
    cos, sin, height, distance = local[0], local[1], local[2], local[3]
    shift_u, shift_v, tilt_u, tilt_v = jacobian[0], jacobian[1], jacobian[2], jacobian[3]
    for i in range(jacobian.cols):
        c, s, out = cos[i], sin[i], outward[i]
        lever = upward[i] * distance[i] - out * height[i]
        shift_u[i], shift_v[i], tilt_u[i], tilt_v[i] = -out * c, -out * s, lever * c, lever * s


@kernel
def move_axis(model: Kernels, params: Vec, delta: Vec, out: Vec) -> None:
    """A model's `step`; see `Kernels`."""
    across = stack_matrix(2, 3)
    perpendiculars(params[3:6], across)
    for k in range(3):
        out[k] = params[k] + delta[0] * across[0, k] + delta[1] * across[1, k]
    tilt(params[3:6], delta[2:4], out[3:6])
    for k in range(6, model.size):
        out[k] = params[k] + delta[k - 2]


@kernel
def axis_to_public(
    model: Kernels, params: Vec, height: float, sign: float, values: Vec, jacobian: Mat
) -> None:
    """The first six public values: the axis's point at a fixed height, and its direction."""
    across, unit = stack_matrix(2, 3), model.frame.unit[0]
    perpendiculars(params[3:6], across)
    for k in range(3):
        values[k] = model.frame.origin[k] + unit * (params[k] + height * params[3 + k])
        values[3 + k] = sign * params[3 + k] + 0.0
        for j in range(2):
            jacobian[k, j], jacobian[k, 2 + j] = unit * across[j, k], unit * height * across[j, k]
            jacobian[3 + k, 2 + j] = sign * across[j, k]


@kernel
def to_public(model: Kernels, params: Vec, values: Vec, jacobian: Mat) -> None:
    """The point nearest the anchor, the direction and, if there is one, the radius."""
    direction, across, unit = params[3:6], stack_matrix(2, 3), model.frame.unit[0]
    height = dot(direction, model.anchor) - dot(direction, params)
    axis_to_public(model, params, height, canonical_sign(direction), values, jacobian)
    perpendiculars(direction, across)
    for j in range(2):  # as the axis tilts, the nearest point slides along it
        lever = dot(across[j], model.anchor) - dot(across[j], params)
        for k in range(3):
            jacobian[k, 2 + j] += unit * lever * direction[k]
    if model.size > 6:
        values[6], jacobian[6, 4] = unit * params[6], unit


def plane_axes(normal: Floats) -> Floats:
    """The unit vectors square to `normal`, from which angles count: +x and +y, about +z."""
    across = np.empty((normal.size - 1, normal.size))
    perpendiculars(np.array(normal), across)
    return across


def bearing(points: Floats, point: Floats, direction: Floats) -> tuple[str, Floats]:
    """A name and a value for how far round an axis each point lies."""
    x, y = plane_axes(direction) @ (points - point).T
    return "angle (degrees)", np.degrees(np.arctan2(y, x)) % 360


def revolve(point: Floats, direction: Floats, heights: Floats, radii: Floats, count: int) -> Floats:
    """A mesh of rings about an axis, each of `count` points."""
    angles = np.linspace(0, 2 * np.pi, count)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane_axes(direction)
    return point + heights[:, None, None] * direction + radii[:, None, None] * ring


def meridians(points: Floats, point: Floats, direction: Floats) -> tuple[Floats, Floats, Floats]:
    """Each point's height along an axis and distance from it, as columns, and its way outward."""
    across = plane_axes(direction)
    u, v, height = (np.vstack([across, direction]) @ (points - point).T)[..., None]
    around = np.arctan2(v, u)
    return height, np.hypot(u, v), np.cos(around) * across[0] + np.sin(around) * across[1]


def revolved_extent(points: Floats, point: Floats, direction: Floats) -> Seen:
    """The part of an axis that a surface's points lie along, and how far round it they go."""
    along = axial_extent(points, point, direction)
    coverage = coverage_around((points - point) @ plane_axes(direction).T)
    return Extent(span(points), along.start, along.end), coverage

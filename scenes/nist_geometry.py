"""NIST's least-squares reference pairs for shapes."""

import numpy as np

import steadfit as sf


def nist_disagreement(path):
    """How far `lsq` is from a NIST reference pair, as a share of the data's size.

    A direction counts by how far it moves a point at that distance. NIST's circles in space are
    two-step fits, so for them it is by how much our RMS distance is the larger.
    """
    points, kind = np.loadtxt(path, skiprows=1), path.parent.name
    answer, size = np.loadtxt(path.with_suffix(".fit")), np.ptp(points, axis=0).max()
    point, direction, rest = answer[:3], answer[3:6], answer[6:]
    if kind.endswith("2d"):
        varies = np.ptp(points, axis=0) > 0
        points, point, direction = points[:, varies], point[varies], direction[varies]
    shape = sf.fit(kind.removesuffix("2d"), points, method="lsq").model
    if kind == "Circle3d":
        theirs = type(shape)(point, direction, rest[0] / 2)
        ours, theirs = (np.sqrt(np.mean(one.residuals(points) ** 2)) for one in (shape, theirs))
        return max(ours - theirs, 0) / size
    if kind in ("Circle2d", "Sphere"):
        return np.abs([*(shape.center - point), shape.radius - answer[-1] / 2]).max() / size
    axis = shape.normal if kind == "Plane" else shape.direction
    gaps = [size * np.linalg.norm(axis - direction * np.sign(axis @ direction))]
    if kind == "Plane":
        gaps.append(shape.residuals([point])[0])
    else:
        offset = point - (shape.apex if kind == "Cone" else shape.point)
        gaps.append(np.linalg.norm(offset - (offset @ axis) * axis))
    if kind == "Cylinder":
        gaps.append(shape.radius - rest[0] / 2)
    if kind == "Cone":
        gaps += [
            shape.residuals([point])[0] + rest[0],
            size * (shape.angle - np.radians(rest[1] / 2)),
        ]
    return np.abs(gaps).max() / size

"""What the kernels of a search among points share. Lengths are in the frame of the job's model."""

from steadfit.data.blocks import Points
from steadfit.jit import Flags, Mat, Struct, Vec


class Field(Struct):
    """The points that are searched. A normal is trusted only if it has unit length."""

    points: Points
    normals: Mat
    links: Mat  # each point's neighbours
    thickness: Vec  # of those, if they are thin
    is_free: Flags  # not yet given to a shape
    is_flat: bool  # the shape that is sought
    band: float  # the threshold that the user gave, or 0. A narrower one only trims the result


class Patch(Struct):
    """A shape with the points that support it, and what speaks for and against it."""

    params: Vec
    members: Vec  # the points' numbers; the first `count` are in use
    count: int
    noise: float
    threshold: float
    purity: float  # the share of the points in the band and its flanks that are in the band
    evidence: float  # nats beyond what chance explains
    doubt: float  # nats more that are asked of it, for being thick
    lopsided: float  # by how much one flank outnumbers the other, over the points in the band
    agreement: float  # the share of the points in the band whose normals do not contradict it
    breadth: float  # the members' deviation along the shape, the narrow way
    core: float  # the deviation, the long way, of their largest connected piece
    unity: float  # their share that is in pieces about as large
    warp: float  # the correlation of neighbouring residuals, beyond what chance gives

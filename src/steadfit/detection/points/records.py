"""What the kernels of a search among points share. Lengths are in the scene's frame."""

from steadfit.data.blocks import Points
from steadfit.jit import Flags, Ints, Mat, Struct, Vec

FREE = -1  # the label of a point that is in no region
# The columns of the table of regions.
NOISE = 0  # the deviation of its residuals
WEIGHT = 1  # the share of its points that count as independent
PRICE = 2  # the nats that it takes to describe its shape
GAIN = 3  # the nats that it saves on each point, against clutter
COUNT = 4
COLUMNS = 5
# How a point that a candidate has looked at stands to it.
INSIDE = 0  # within its band
OUTSIDE = 1
HELD = 2  # within its band, but in a region that fits far more closely
IGNORED = 3  # on a surface that faces another way


class Cloud(Struct):
    """The points that are searched, with their graph."""

    points: Points
    normals: Mat
    has_normal: Flags  # the normal was given, or the neighbours lie flat
    reach: Vec
    roughness: Vec  # the deviation across the neighbours
    floor: Vec  # the least noise that a shape may claim there
    starts: Ints  # point i is linked to links[starts[i]:starts[i + 1]]
    links: Ints


class Labelling(Struct):
    """The present description of the cloud."""

    labels: Ints
    costs: Vec  # the nats that each point's residual takes in its region
    regions: Mat


class Candidate(Struct):
    """A shape that is being grown. The first `size` places of each list are the points it has seen.

    The *band* is three deviations of the noise on each side of the shape. The *slab* is the band
    with a flank on each side, in which the clutter is measured.
    """

    params: Vec
    noise: float  # with the floor applied
    share: float  # of the slab's points that are the shape's
    roughest: float  # the most noise that it may grow to, over its points' roughness
    slab: float  # the slab's half-width in bands, before the neighbours' reach is added
    is_wanted: bool

    size: int
    numbers: Ints
    coords: Mat
    residuals: Vec
    states: Ints
    is_expanded: Flags  # its neighbours have been seen
    visits: Ints  # for each point of the cloud, the last `visit` that saw it
    visit: int
    members: Ints  # the first `count` are the numbers of the points that are INSIDE
    count: int

    evidence: float  # the nats that it saves against clutter
    price: float
    weight: float
    correlated: float  # the share of the residuals' variance that is not white noise
    breadth: float  # the members' deviation along the shape, the narrow way
    turning: float  # the angle of an arc whose normals vary as much as the shape's do
    saving: float  # the nats by which it would shorten the description of the cloud
    changes: Mat  # for each region, the sums from which `saving` is made

"""Read the vertices of a Wavefront OBJ file."""

import re

import numpy as np
from numpy.typing import NDArray

from steadfit.io.cloud import make_cloud
from steadfit.io.source import Source, damaged, decoding
from steadfit.io.table import NORMAL_NAMES, POINT_NAMES, Column, Table


def _triples(source: Source, keyword: bytes) -> NDArray[np.float64]:
    lines = re.findall(rb"(?m)^[ \t]*%b[ \t]+(.*)" % keyword, source.data)
    return np.loadtxt(lines, usecols=(0, 1, 2), ndmin=2) if lines else np.empty((0, 3))


def read_obj(source: Source) -> Table:
    """Read the points and, where no faces assign them otherwise, a normal for each."""
    with decoding("OBJ"):
        points, normals = _triples(source, b"v"), _triples(source, b"vn")
    if not len(points):
        raise damaged("OBJ", "it has no vertices")
    columns = dict(zip(POINT_NAMES, map(Column, points.T), strict=True))
    if len(normals) == len(points) and not re.search(rb"\s(\d+)/\d*/(?!\1\b)\d", source.data):
        columns.update(zip(NORMAL_NAMES, map(Column, normals.T), strict=True))
    return make_cloud("OBJ", columns)

"""Shapes, and what is measured on them."""

from steadfit.models.extent import Extent
from steadfit.models.shape import Shape
from steadfit.models.shapes.circle import Circle
from steadfit.models.shapes.circle3d import Circle3d
from steadfit.models.shapes.cone import Cone
from steadfit.models.shapes.cylinder import Cylinder
from steadfit.models.shapes.ellipse import Ellipse
from steadfit.models.shapes.ellipsoid import Ellipsoid
from steadfit.models.shapes.line import Line
from steadfit.models.shapes.line3d import Line3d
from steadfit.models.shapes.plane import Plane
from steadfit.models.shapes.rectangle import Rectangle
from steadfit.models.shapes.sphere import Sphere
from steadfit.models.shapes.template import Template
from steadfit.models.shapes.torus import Torus
from steadfit.results.relations import angle, concentricity, distance, intersection

__all__ = [
    "Circle",
    "Circle3d",
    "Cone",
    "Cylinder",
    "Ellipse",
    "Ellipsoid",
    "Extent",
    "Line",
    "Line3d",
    "Plane",
    "Rectangle",
    "Shape",
    "Sphere",
    "Template",
    "Torus",
    "angle",
    "concentricity",
    "distance",
    "intersection",
]

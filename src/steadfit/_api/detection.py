"""Detection."""

from steadfit.api.detect import detect
from steadfit.results.accumulator import Accumulator
from steadfit.results.detections import Detection, Detections

__all__ = ["Accumulator", "Detection", "Detections", "detect"]

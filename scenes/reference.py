"""Where the public reference data lie: NIST's in the repository, and the rest beside it."""

from pathlib import Path

NIST = Path(__file__).resolve().parent / "nist"
REFERENCE_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

"""Fail if the cache holds a kernel of steadfit's that `steadfit compile` would not have built."""

import os
import sys

from steadfit.cli.compile_command import builds
from steadfit.jit.kernels import KERNELS

built = {KERNELS[symbol].file_name(for_python) for symbol, for_python in builds()}
missed = [
    name
    for name in sorted(set(os.listdir(os.environ["STEADFIT_CACHE_DIR"])) - built)
    # The tests of numerics/ call kernels from Python that steadfit itself does not.
    if name.startswith("steadfit.") and not name.startswith("steadfit.numerics.")
]
sys.exit("\n".join(missed) or None)

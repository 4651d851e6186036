import os

import pytest

from scenes.reference import REFERENCE_DATA

os.environ.setdefault("STEADFIT_COMPILE_PROCESSES", "1")  # the test workers have the cores


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public reference data, which is kept outside the repository."""
    if not REFERENCE_DATA.is_dir():
        pytest.skip("the public reference data are absent")
    return REFERENCE_DATA

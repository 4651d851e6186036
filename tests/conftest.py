import pytest

from scenes.reference import REFERENCE_DATA


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public reference data, which is kept outside the repository."""
    if not REFERENCE_DATA.is_dir():
        pytest.skip("the public reference data are absent")
    return REFERENCE_DATA

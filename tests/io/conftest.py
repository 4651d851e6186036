import pytest

from steadfit.io import read


@pytest.fixture
def load(tmp_path):
    """Save text or bytes under a name, and read them back."""

    def save_and_read(content, name="data.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **settings)

    return save_and_read

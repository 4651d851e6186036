"""The test runner's own settings."""

import subprocess
import sys
from pathlib import Path

SWALLOWED = """
import ctypes
def test_a_callback_fails():
    ctypes.CFUNCTYPE(None)(lambda: 1 / 0)()
"""


def test_an_exception_that_python_can_only_print_fails_its_test(tmp_path):
    (tmp_path / "test_swallowed.py").write_text(SWALLOWED)
    settings = Path(__file__).parents[1] / "pyproject.toml"
    words = "-m", "pytest", "-p", "no:cacheprovider", "-c", settings, "--rootdir", tmp_path
    result = subprocess.run([sys.executable, *words, tmp_path], capture_output=True, text=True)
    assert "1 failed" in result.stdout
    assert "ZeroDivisionError" in result.stdout

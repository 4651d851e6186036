"""The cache and the bounds checks, in new processes, on a copy of `jit/` with a few kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import steadfit.jit
from steadfit import errors
from steadfit.runtime import interrupts

PARTS = """
from steadfit.jit import Struct, inline, kernel
GAIN = 2.0
class Pair(Struct):
    first: float
    second: float
@inline
def shifted(value: float) -> float:
    return value + 1
@kernel
def swapped(pair: Pair) -> Pair:
    pair.first, pair.second = pair.second, pair.first
    return pair
"""
PROGRAM = """
import numpy as np, parts
from parts import Pair, shifted, swapped
from steadfit.jit import Vec, hot, kernel
@hot
def total(values: Vec, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += parts.GAIN * shifted(values[i])
    return result
@kernel
def work(pair: Pair, values: Vec, count: int) -> float:
    return total(values, count) + swapped(pair).first
print(work(Pair(first=100, second=1000), np.arange(9.0)[:4], COUNT))
"""
ANSWER, KERNELS = "1020.0", 3


class Install:
    def __init__(self, root):
        self.root, self.home = root, root / "home"
        self.package = root / "steadfit" / "jit"
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(steadfit.jit.__file__).parent, self.package, ignore=ignore)
        shutil.copytree(Path(interrupts.__file__).parent, root / "steadfit/runtime", ignore=ignore)
        (root / "steadfit" / "__init__.py").touch()
        shutil.copy(errors.__file__, root / "steadfit")
        (root / "parts.py").write_text(PARTS)
        self.cache = self.package / "__pycache__" / "kernels"

    def start(self, count=4, stderr=subprocess.PIPE, **variables):
        unset = "STEADFIT_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_BOUNDSCHECK"
        environment = {name: value for name, value in os.environ.items() if name not in unset}
        environment |= {"PYTHONPATH": self.root, "HOME": self.home, "USERPROFILE": self.home}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", PROGRAM.replace("COUNT", str(count))],
            env={name: str(value) for name, value in (environment | variables).items()},
            cwd=self.root,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def run(self, *args, **variables):
        """What the program prints, errors too."""
        return "".join(filter(None, self.start(*args, **variables).communicate())).strip()

    def on_a_terminal(self):
        """What the program says there, and its result."""
        screen, terminal = pytest.importorskip("pty").openpty()
        result = self.run(stderr=terminal)
        os.write(terminal, b".")
        said = os.read(screen, 1000).decode()
        os.close(screen)
        os.close(terminal)
        return said, result

    def files(self):
        return {file.name: file.stat().st_mtime_ns for file in self.cache.iterdir()}

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_only_the_first_run_compiles_and_it_says_so_on_a_terminal(install):
    said, result = install.on_a_terminal()
    assert ("compiling" in said, result) == (True, ANSWER)
    files = install.files()
    assert len(files) == KERNELS
    assert install.on_a_terminal() == (".", ANSWER)
    assert install.files() == files


def test_several_processes_fill_an_empty_cache_together(install):
    processes = [install.start() for _ in range(4)]
    assert [process.communicate() for process in processes] == [(ANSWER + "\n", "")] * 4
    files = install.files()
    assert (len(files), install.run(), install.files()) == (KERNELS, ANSWER, files)


def test_damaged_files_are_compiled_again(install):
    install.run()
    cut, flipped, emptied = install.cache.iterdir()
    cut.write_bytes(cut.read_bytes()[:500])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 3] ^= 1
    flipped.write_bytes(content)
    emptied.write_bytes(b"")
    damaged = install.files()
    assert install.run() == ANSWER
    mended = install.files()
    assert all(mended[name] != damaged[name] for name in damaged)
    assert (install.run(), install.files()) == (ANSWER, mended)


def test_an_upgrade_never_runs_old_code(install):
    install.run()
    install.edit("parts.py", "value + 1", "value + 2")  # a callee in another file
    assert install.run() == "1028.0"
    install.edit("parts.py", "GAIN = 2.0", "GAIN = 3.0")  # a constant read through its module
    assert install.run() == "1042.0"
    install.edit("parts.py", "    first: float", "    zeroth: int\n    first: float")  # a layout
    assert install.run() == "1042.0"
    before = len(install.files())
    install.edit("steadfit/jit/lowering.py", "# Fields.", "# The fields.")  # the compiler itself
    assert (install.run(), len(install.files())) == ("1042.0", before + KERNELS)


def test_a_read_only_install_uses_the_home_and_then_nothing(install):
    install.cache.parent.touch()  # a file in a folder's place stops even the superuser
    assert install.run() == ANSWER
    assert len(list(install.home.glob(".cache/steadfit/*"))) == KERNELS
    shutil.rmtree(install.home)
    install.home.touch()
    said, result = install.on_a_terminal()
    assert ("STEADFIT_CACHE_DIR" in said, result) == (True, ANSWER)


def test_bounds_checks_catch_a_planted_overrun_though_the_cache_is_warm(install):
    assert install.run(5) == "1030.0"  # unchecked, it reads the value that lies beyond the view
    assert "IndexError" in install.run(5, NUMBA_BOUNDSCHECK=1)
    assert install.run(4, NUMBA_BOUNDSCHECK=1) == ANSWER


AHEAD = """
import time
from steadfit.jit import ahead, cache
from steadfit.chain import first, late
assert first(-1.0) == 0
while cache.load(late.file_name(False)) is None:  # this process has not reached it
    time.sleep(0.01)
print(first(3.0), ahead._helpers[0].claims)
"""
CHAIN = """
from steadfit.jit import kernel
@kernel
def late(value: float) -> float:
    return 2.0 * value
@kernel
def never(value: float) -> float:
    return value
@kernel
def first(value: float) -> float:
    return late(value) if value > 0.0 else 0.0
"""


def test_a_helper_compiles_ahead_and_leaves_nothing_behind(install, monkeypatch):
    (install.root / "steadfit" / "chain.py").write_text(CHAIN)
    install.edit("steadfit/jit/ahead.py", "os.nice(19)", "pass")  # the test must not starve
    install.edit("steadfit/jit/ahead.py", "QUIET_SECONDS = 2.0", "QUIET_SECONDS = 60")
    monkeypatch.setitem(globals(), "PROGRAM", AHEAD)
    answer, claims = install.run(STEADFIT_COMPILE_PROCESSES=2, PYTHONWARNINGS="error").split()
    assert (answer, Path(claims).exists()) == ("6.0", False)
    assert sorted(name.split("-")[0] for name in install.files()) == [
        "steadfit.chain.first",
        "steadfit.chain.late",
    ]

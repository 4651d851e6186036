"""`.ci/run` checks the rest: after `steadfit compile`, no test has to compile a kernel."""

from steadfit.cli import compile_command
from steadfit.methods.run import run_one
from steadfit.models.shapes.circle import Circle


def test_it_lists_kernels_that_python_calls_and_those_that_only_kernels_do():
    builds = compile_command.builds()
    assert (run_one.symbol, True) in builds
    assert any(symbol.startswith(Circle.__module__) for symbol, _ in builds)
    assert ("steadfit.jit.arena.vector", False) in builds
    assert ("steadfit.jit.arena.vector", True) not in builds


def test_it_fills_the_folder_that_it_names(run, monkeypatch, tmp_path):
    monkeypatch.setenv("STEADFIT_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setattr(compile_command, "builds", lambda: [("steadfit.jit.arena.release", False)])
    assert str(tmp_path / "kernels") in run("compile --processes 1").stdout
    assert len(list(tmp_path.glob("kernels/steadfit.jit.arena.release-*"))) == 1


def test_it_refuses_when_nothing_can_be_kept(run, monkeypatch):
    monkeypatch.setenv("STEADFIT_CACHE_DIR", "line.csv")
    assert "STEADFIT_CACHE_DIR" in run("compile", status=2).stderr

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

import steadfit
from steadfit import cli
from steadfit.models.registry import CURVES
from steadfit.models.shapes.by_name import SHAPES


def process(*words, **options):
    source = str(Path(steadfit.__file__).parents[1])
    options["env"] = os.environ | {"PYTHONPATH": source} | options.get("env", {})
    return subprocess.run([sys.executable, *words], text=True, check=True, **options)


def test_help_has_examples_and_imports_nothing_heavy():
    result = process("-X", "importtime", "-m", "steadfit", "fit", "--help", capture_output=True)
    assert "steadfit fit circle" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "polars", "matplotlib"}


def test_models_lists_the_registry(run):
    names = {line.split()[0] for line in run("models").stdout.splitlines() if line}
    assert {*SHAPES, *CURVES} <= names


@pytest.mark.parametrize(
    ("typed", "offered"), [("fit cyl", "cylinder"), ("fit line a.csv --method tu", "tukey")]
)
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"steadfit {typed}", "COMP_CWORD": str(len(typed.split()))}
    environment = words | {"_STEADFIT_COMPLETE": "complete_bash"}
    assert process("-m", "steadfit", env=environment, capture_output=True).stdout.split() == [
        offered
    ]


def drained(screen):
    """All that is written to a terminal until it is closed."""
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as stream:
        while part := stream.read(1 << 16):
            shown += part
    return shown


def test_a_terminal_gets_a_progress_bar_and_results_stay_clean(run):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    words = "-m", "steadfit", "fit", "linear", "line.csv", "line.csv", "--json"
    with ThreadPoolExecutor(1) as reader:  # a terminal that nobody reads fills up and blocks
        shown = reader.submit(drained, screen)
        try:
            result = process(*words, stdout=subprocess.PIPE, stderr=terminal, env={"TERM": "xterm"})
        finally:
            os.close(terminal)
    assert [line[0] for line in result.stdout.splitlines()] == ["{", "{"]
    assert b"files" in shown.result()


def test_a_closed_pipe_does_not_lose_the_table(run):
    reader, writer = os.pipe()
    os.close(reader)
    words = "-m", "steadfit", "fit", "linear", "assay.csv", "--by", "drug", "--table", "t.csv"
    process(*words, stdout=writer)
    os.close(writer)
    assert len(steadfit.read("t.csv")) == 3


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no full device")
def test_a_full_standard_output_is_an_error_message(run):
    with open("/dev/full", "w") as full, pytest.raises(subprocess.CalledProcessError) as failure:
        process("-m", "steadfit", "fit", "linear", "line.csv", stdout=full, stderr=subprocess.PIPE)
    assert failure.value.returncode == 2
    assert failure.value.stderr == "Error: standard output: No space left on device.\n"


def test_a_formula_is_no_file_pattern(monkeypatch):
    given = {}
    monkeypatch.setattr("steadfit.cli.app.app", lambda **options: given.update(options))
    monkeypatch.setattr("steadfit.cli.gc", mock.Mock())
    monkeypatch.setattr("steadfit.cli.sys", mock.Mock())
    cli.main()
    assert given["windows_expand_args"] is False


@pytest.mark.parametrize("command", ["fit", "detect", "compare"])
def test_the_outline_is_never_written_over(run, command):
    Path("outline.csv").write_text(outline := "x,y\n0,0\n1,0\n1,2\n")
    result = run(
        f"{command} template circle.csv --outline outline.csv --table outline.csv", status=2
    )
    assert "never written over" in result.output
    assert Path("outline.csv").read_text() == outline

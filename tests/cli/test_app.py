import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import steadfit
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
    ("typed", "offered"), [("fit ellip", "ellipse"), ("fit line a.csv --method tu", "tukey")]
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

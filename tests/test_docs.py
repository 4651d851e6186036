"""The examples in the README and the manual run, in a folder that holds a copy of examples/."""

import re
import shutil
import textwrap
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    """Each fenced block, after as many empty lines as put it on its own line numbers."""
    text = page.read_text(encoding="utf-8")
    fence = rf"^( *)```{language}(?: [^\n]*)?\n(.*?)^\1```"
    return [
        "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        for match in re.finditer(fence, text, re.MULTILINE | re.DOTALL)
    ]


def pages_with(language):
    return [
        pytest.param(page, id=str(page.relative_to(ROOT)))
        for page in PAGES
        if blocks(page, language)
    ]


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)

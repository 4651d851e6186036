"""The examples in the README and the manual run, in a folder that holds a copy of examples/."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import matplotlib
import pytest
from typer.testing import CliRunner

import steadfit as sf
from steadfit.cli.app import app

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


def commands():
    for page in PAGES:
        text = "\n".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ")
        for match in re.finditer(r"^(?:\$ )?steadfit (.*examples/.*)", text, re.MULTILINE):
            yield pytest.param(match[1], id=f"{page.name}: {match[1][:40]}")


@pytest.mark.parametrize("command", list(commands()))
def test_commands_on_the_examples_succeed(command):
    result = CliRunner().invoke(app, shlex.split(command, comments=True), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE)
    assert set(listed) - {"Regressor"} == set(sf.__all__)

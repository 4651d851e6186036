import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from steadfit.cli.app import app

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in a scratch folder with the examples, and check its exit status."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0, **options):
        words = words[0].split() + [str(word) for word in words[1:]]
        result = CliRunner().invoke(app, words, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def documents(run):
    """The same with --json: the documents that it prints."""

    def documents(*words, **options):
        return [json.loads(line) for line in run(*words, "--json", **options).stdout.splitlines()]

    return documents

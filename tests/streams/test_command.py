"""The command line streams a large file, and says what it would of the file read whole."""

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from scenes.single import make_scene
from steadfit.cli.app import app
from steadfit.streams import detection, pieces


@pytest.mark.parametrize("command", ["fit", "detect"])
def test_a_large_file(command, tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "SEARCHED_ROWS", 10_000)
    frame = pl.DataFrame(make_scene("plane", 0, 40_000, 0.3).points, schema=list("abc"))
    frame.with_columns(w=np.arange(40_000) % 5).write_csv(tmp_path / "a.csv", separator=";")
    streams, close = [], pieces.LocalStream.close
    monkeypatch.setattr(pieces.LocalStream, "close", lambda s: streams.append(s) or close(s))

    def run(*more):
        flags = ["--columns", "a,b,c", "--weights", "w", "--where", "a=0.1:", "--separator", ";"]
        result = CliRunner().invoke(app, [command, "plane", str(tmp_path / "a.csv"), *flags, *more])
        assert result.exit_code == 0, result.output
        return result.stdout

    whole = json.loads(run("--json", "--out", str(tmp_path / "rows.csv")))
    assert not streams
    found = json.loads(run("--json", "--plot", str(tmp_path / "a.png")))
    assert streams
    assert (found["n"], found["n_skipped"]) == (whole["n"], whole["n_skipped"])
    found, whole = (one.get("shapes", [one])[0] for one in (found, whole))
    slack = 0.1 * whole["stderr"]["offset"]
    assert found["params"]["offset"] == pytest.approx(whole["params"]["offset"], abs=slack)
    assert f"{found['n']:,}" in run()

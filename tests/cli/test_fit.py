from pathlib import Path

import numpy as np
import pytest

import steadfit as sf


def test_the_first_example_prints_a_fit_and_draws_it(run):
    result = run("fit circle circle.csv --plot circle.png")
    assert "circle fit" in result.stdout
    assert result.stderr == ""
    assert Path("circle.png").read_bytes().startswith(b"\x89PNG")


def test_json_is_the_fit_s_own_document(run, documents):
    (found,) = documents("fit circle circle.csv")
    assert (found["file"], found["group"], found["n"]) == ("circle.csv", None, 600)
    assert found["params"]["radius"] == pytest.approx(5, abs=0.02)
    again = sf.Fit.from_json(run("fit circle circle.csv --json").stdout)
    direct = sf.fit("circle", np.loadtxt("circle.csv", delimiter=",", skiprows=1))
    assert again.model == direct.model

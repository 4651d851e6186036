"""What a reader drops reaches the program as a warning, by every way in."""

import json

import numpy as np
import pytest

import steadfit as sf

ROWS = [f"{k},{2 * k + 0.1 * (-1) ** k},{'ab'[k % 2]}" for k in range(20)]
LOSSES = {
    "unreadable": "7,<12,a",
    "line up": "7,1,a,5",
    "Cut short": "7",
    "another table": "\nu,v,w\n1,2,c",
}


def saved(tmp_path, *rows):
    (tmp_path / "a.csv").write_text("\n".join(["x,y,site", *rows]))
    return tmp_path / "a.csv"


@pytest.mark.parametrize("word", LOSSES)
def test_fit(tmp_path, word):
    rows = (
        [*ROWS, LOSSES[word]] if word == "another table" else [*ROWS[:9], LOSSES[word], *ROWS[9:]]
    )
    with pytest.warns(sf.FitWarning, match=word) as issued:
        fit = sf.fit("linear", saved(tmp_path, *rows))
    assert [one.filename for one in issued] == [__file__]
    assert json.loads(fit.to_json())["warnings"] == list(fit.warnings) == [str(issued[0].message)]
    assert str(fit).count(word) == 1


def test_fit_many(tmp_path):
    with pytest.warns(sf.FitWarning, match="unreadable") as issued:
        fits = sf.fit_many("linear", saved(tmp_path, *ROWS, "7,<12,a"), by="site")
    assert (
        list(fits.warnings)
        == [*fits[0].warnings, *fits[1].warnings]
        == [str(issued[0].message)] * 2
    )


def test_detect():
    angle = np.linspace(0, 6.2, 200)
    table = {"x": [*np.cos(angle), "lost"], "y": [*np.sin(angle) + 0.002 * np.sin(99 * angle), 0]}
    with pytest.warns(sf.FitWarning, match="unreadable") as issued:
        found = sf.detect("circle", table)
    assert str(issued[0].message) in found[0].warnings


def test_a_column_that_is_not_used_warns_of_nothing():
    table = {"x": [1, 2, 3], "y": [2, 4, 6], "z": ["1", "2", "lost"]}
    assert sf.fit("linear", "x", "y", data=table).warnings == ()

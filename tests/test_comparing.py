import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import steadfit as sf
from steadfit.api.compare import compare

X = np.arange(40.0)
Y = 1 + 2 * X + np.random.default_rng(0).normal(size=40) + 50 * (X % 9 == 0)
SIX = ["auto", "lsq", "huber", "cauchy", "tukey", "ransac"]


def test_each_entry_is_that_methods_own_fit():
    table = compare("linear", X, Y, weights=1 + X, seed=3)
    assert list(table) == [*SIX, "hough"]
    for name, fit in table.items():
        assert fit.params == sf.fit("linear", X, Y, method=name, weights=1 + X, seed=3).params
    frame = table.to_frame()
    assert frame["method"].to_list() == list(table)
    assert frame["slope"].to_list() == [fit.params["slope"] for fit in table.values()]
    assert str(pickle.loads(pickle.dumps(table))) == str(table)


def test_hough_is_left_out_where_it_has_no_rule_unless_asked_for():
    assert list(compare("poly2", X, Y)) == SIX
    with pytest.raises(sf.InputError, match="no voting rule"):
        compare("poly2", X, Y, methods=["lsq", "hough"])


def test_a_file_with_named_columns(tmp_path):
    path = tmp_path / "data.csv"
    np.savetxt(path, np.column_stack([X, Y]), delimiter=",", header="t,<v>", comments="")
    expected = sf.fit("linear", X[5:], Y[5:], method="lsq").params
    for table in (
        compare("linear", "t", "<v>", data=path, where={"t": (5, None)}),
        compare("linear", str(path), where={"t": (5, None)}),
    ):
        assert table["lsq"].params == pytest.approx(expected)
        assert table["lsq"].n_skipped == 5


def test_a_method_that_fails_is_reported():
    strict = sf.Ransac(0.01, min_inliers=30)
    table = compare("linear", X, Y, methods=[sf.Huber(1), sf.Huber(5), strict])
    assert len(table) == 2
    assert "no consensus" in table.failures["ransac"]
    assert "no consensus" in str(table)
    assert "no consensus" in table._repr_html_()
    with pytest.raises(sf.FitError, match="no consensus"):
        compare("linear", X, Y, methods=[strict])


@pytest.mark.parametrize(
    "data",
    [
        ("poly2", X, Y),
        ("linear", np.column_stack([X, np.sin(X)]), Y),
        ("line", np.column_stack([X, Y])),
        ("plane", np.column_stack([X, 9 * np.sin(X), Y])),
    ],
)
def test_the_plot_names_every_method(data):
    table = compare(*data, methods=SIX)
    ax = table.plot(Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()][-6:] == SIX

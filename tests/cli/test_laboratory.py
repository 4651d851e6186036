"""The flags for joint fits, ties, intervals, quantiles, correlated errors and lists of models."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import steadfit as sf

X = np.linspace(0.5, 8, 16)
NOISE = np.random.default_rng(0).normal(0, 0.05, 16)


def write(name, **columns):
    pl.DataFrame(columns).write_csv(name)


def test_shared_groups(run, documents):
    command = "fit hill assay.csv --by drug --shared slope,top --derive 1/slope --invert 0.5"
    (document,) = documents(command, "--table", "t.csv", "--out", "o.csv", "--plot", "p.png")
    fit = sf.fit("hill", data="assay.csv", by="drug", shared=["slope", "top"])
    assert document["groups"] == ["A", "B", "C"]
    assert_allclose(document["params"]["midpoint"], fit.params["midpoint"])
    assert document["derived"]["1/slope"]["value"] == pytest.approx(1 / fit.params["slope"])
    table, rows = pl.read_csv("t.csv"), pl.read_csv("o.csv")
    assert_allclose(table["dose(response=0.5)"], [group.invert(0.5).value for group in fit])
    assert_allclose(
        rows["residual"][:33], fit["A"].residuals(rows["dose"][:33], rows["response"][:33])
    )
    assert Path("p.png").stat().st_size > 10_000
    assert "needs groups" in run("fit hill assay.csv --shared slope", status=2).stderr


def test_shared_files(run, documents):
    for name, radius in (("outer.csv", 5 + NOISE), ("inner.csv", 3 - NOISE)):
        write(name, x=1 + radius * np.cos(X), y=radius * np.sin(X))
    (document,) = documents(
        "fit circle outer.csv inner.csv --shared center --derive radius[0]-radius[1]"
    )
    assert document["groups"] == ["outer.csv", "inner.csv"]
    assert document["derived"]["radius[0]-radius[1]"]["value"] == pytest.approx(2, abs=0.05)


def test_a_tie_and_an_interval(run, documents):
    write("d.csv", x=X, y=2 * np.exp(-0.5 * X) + 1 + NOISE)
    (document,) = documents("fit exponential d.csv --fix offset=amplitude/2 --interval bootstrap")
    fit = sf.fit("exponential", data="d.csv", fixed={"offset": "amplitude/2"})
    assert (document["ties"], document["interval_method"]) == (
        {"offset": "amplitude/2"},
        "bootstrap",
    )
    assert_allclose(document["interval"]["rate"], fit.interval(method="bootstrap")["rate"])
    run("fit exponential d.csv --interval minos", status=2)


def test_a_quantile(documents):
    (document,) = documents("fit linear line.csv --quantile 0.25")
    assert document["method_settings"] == {"q": 0.25}
    assert document["params"] == sf.fit("linear", data="line.csv", method=sf.Quantile(0.25)).params


def test_correlated_errors(run, documents):
    write("d.csv", x=X, y=X + NOISE, dy=0.03 + 0 * X, rho=0.5 + 0 * X)
    matrix = 0.002 * 0.5 ** np.abs(X - X[:, None])
    np.savetxt("cov.txt", matrix)
    (document,) = documents(
        "fit linear d.csv -x x -y y --sigma dy --covariance cov.txt --where x=1:"
    )
    whole = matrix + 0.03**2 * np.eye(16)
    fit = sf.fit("linear", X[1:], (X + NOISE)[1:], sigma=whole[1:, 1:])
    assert document["stderr"] == pytest.approx(fit.stderr)
    (document,) = documents("fit linear d.csv --sigma dy --x-sigma 0.05 --xy-correlation rho")
    fit = sf.fit("linear", X, X + NOISE, sigma=0.03, x_sigma=0.05, xy_correlation=0.5)
    assert document["chi_square"] == pytest.approx(fit.chi_square)


def test_complex_columns(run, documents):
    z = 2 / (1 + 0.5j * X) + NOISE / 5 + 0.2j * NOISE[::-1]
    write("z.csv", w=X, re=z.real, im=z.imag)
    (document,) = documents("fit R/(1+1j*w*tau) z.csv --y re+1j*im --plot z.png --out z_out.csv")
    assert document["params"] == pytest.approx({"R": 2, "tau": 0.5}, rel=0.03)
    assert pl.read_csv("z_out.csv")["residual"].max() < 0.05


def test_a_list_of_models(run, documents):
    write("d.csv", t=X, v=X + 0.1 * X**2 + NOISE)
    (document,) = documents("compare linear,poly2,max(a,b*t) d.csv --table t.csv --plot c.png")
    assert (document["best"], document["f_tests"]["poly2"]["against"]) == ("poly2", "linear")
    assert pl.read_csv("t.csv")["model"].to_list() == ["linear", "poly2", "max(a,b*t)"]

"""DataArrays and Datasets in, and maps out."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import steadfit as sf

TIME, SLOPES = np.linspace(0, 3, 12), np.arange(6.0).reshape(2, 3)
CUBE = xr.DataArray(
    1 + TIME[:, None, None] * SLOPES + np.random.default_rng(0).normal(0, 0.01, (12, 2, 3)),
    {"time": ("time", TIME, {"units": "s"}), "y": [10, 20], "x": [1, 2, 3]},
    name="signal",
)
EXPECTED = CUBE.polyfit("time", 1).polyfit_coefficients.sel(degree=1, drop=True)


def test_the_coordinate_is_x():
    series = CUBE.sel(y=20, x=2)
    for fit in (
        sf.fit("linear", series, method="lsq"),
        sf.fit("linear", series.time, series, method="lsq"),
        sf.fit("linear", "time", "signal", data=series.to_dataset(), method="lsq"),
        sf.fit("linear", series.to_series(), method="lsq"),
    ):
        assert fit.params["slope"] == pytest.approx(float(EXPECTED.sel(y=20, x=2)))
        assert fit._names == ("time", "signal")
    assert sf.fit("linear", CUBE.isel(time=1, x=0).rename(None)).params["slope"] > 0.05
    with pytest.raises(sf.InputError, match="fit_many"):
        sf.fit("linear", CUBE)


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ((CUBE,), {}),
        ((CUBE.transpose("y", "time", "x"),), {}),
        ((CUBE.time, CUBE), {"weights": 1 + CUBE.x}),
        (("time", "signal"), {"data": CUBE.to_dataset()}),
        ((CUBE.chunk(y=1),), {}),
    ],
)
def test_maps(arguments, options):
    maps = sf.fit_many("linear", *arguments, dim="time", method="lsq", **options).to_xarray()
    xr.testing.assert_allclose(maps.slope, EXPECTED)
    assert maps.ok.all()
    assert maps.slope_stderr.dims == ("y", "x")


def test_where_and_values_for_each_problem():
    fixed = {"intercept": xr.DataArray([1.0, 1.0, 1.01], {"x": [1, 2, 3]})}
    fits = sf.fit_many(
        "linear", CUBE, dim="time", where={"time": (1, 3)}, fixed=fixed, method="lsq"
    )
    assert_array_equal(fits.n, np.full((2, 3), 8))
    assert_allclose(fits.to_xarray().intercept.sel(y=10), [1, 1, 1.01])


def test_shapes_have_a_dimension_for_a_vector():
    ring = np.c_[np.cos(2 * TIME), np.sin(2 * TIME)]
    points = xr.DataArray([ring, 2 * ring + 5], dims=("part", "point", "axis"))
    maps = sf.fit_many("circle", points, dim="point").to_xarray()
    assert maps.center.dims == ("part", "center_component")
    assert_allclose(maps.radius, [1, 2])


def test_groups_become_dimensions():
    frame = CUBE.to_dataframe().reset_index().rename(columns={"x": "column", "y": "row"})
    maps = sf.fit_many("linear", "time", "signal", data=frame, by=["row", "column"], method="lsq")
    assert_allclose(maps.to_xarray().slope, EXPECTED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "dim must name"),
        ({"dim": "tim"}, "dim must name"),
        ({"dim": "time", "weights": CUBE.assign_coords(x=[3, 2, 1])}, "line up"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit_many("linear", CUBE, **options)

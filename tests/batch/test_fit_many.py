"""Each row of `fit_many` is what `fit` gives, however the problems are held."""

import dataclasses
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import steadfit as sf
from scenes.single import MAKERS, make_scene
from steadfit.batch import batches

METHODS = "lsq", "huber", "cauchy", "tukey", "ransac", "auto"
X = np.linspace(0, 1, 30)

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.FitWarning")


def lines(*shape):
    """Lines of slope 0, 1, 2, ..., each with one outlier."""
    y = np.arange(np.prod(shape)).reshape(*shape, 1) * X
    y[..., 7] += 5
    return y + np.random.default_rng(0).normal(0, 0.01, y.shape)


def assert_row(fits, k, model, *data, **options):
    try:
        one = sf.fit(model, *data, **options)
    except (sf.InputError, sf.FitError) as error:
        assert fits.reasons[k] == str(error)  # noqa: PT017
        assert not fits.ok[k]
        with pytest.raises(type(error)):
            fits[k]
        return
    for name in one.params:
        np.testing.assert_array_equal(fits.params[name][k], one.params[name])
        np.testing.assert_array_equal(fits.stderr[name][k], one.stderr[name])
        np.testing.assert_allclose(
            [side[k] for side in fits.interval(0.9)[name]], one.interval(0.9)[name], rtol=1e-12
        )
    assert (fits.n[k], fits.n_inliers[k], fits.rmse[k]) == (one.n, one.n_inliers, one.rmse)
    assert fits.warnings[k] == " ".join(one.warnings)
    np.testing.assert_array_equal(fits.inliers[k], one.inliers)
    np.testing.assert_array_equal(fits[k].inliers, one.inliers)
    assert str(fits[k]) == str(one)


def test_auto_on_a_thousand_problems_equals_fit():
    scenes = [make_scene("circle", k, 60, outliers=k % 5 / 10).points for k in range(1000)]
    fits, singles = sf.fit_many("circle", np.array(scenes)), [sf.fit("circle", s) for s in scenes]
    assert fits.params["center"].tolist() == [one.params["center"].tolist() for one in singles]
    assert fits.stderr["radius"].tolist() == [one.stderr["radius"] for one in singles]
    assert fits.inliers.tolist() == [one.inliers.tolist() for one in singles]


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("method", METHODS)
def test_every_model_and_method_in_a_ragged_list(name, method):
    scenes = [make_scene(name, k, n, outliers=0.1 * k) for k, n in enumerate([40, 90, 1, 60])]
    model = scenes[0].truth.model
    fits = sf.fit_many(model, *zip(*(s.data() for s in scenes), strict=True), method=method, seed=3)
    for k, scene in enumerate(scenes):
        assert_row(fits, k, model, *scene.data(), method=method, seed=3)
    assert not fits.ok[2]


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.arange(30) % 3},
        {"sigma": 0.01},
        {"sigma": 0.01 + X / 100, "weights": 2},
        {"fixed": {"intercept": 0}},
        {"bounds": {"slope": (0.5, 2.5)}},
        {"where": {"x": (0.1, 0.8)}},
        {"where": X > 0.1},
        {"l1": 0.5, "l2": 0.1},
        {"l2": "cv", "method": "huber"},
        {"method": sf.Ransac(0.05, min_inliers=30)},
    ],
    ids=lambda options: "-".join(options),
)
def test_options_hold(options):
    y = lines(4)
    fits = sf.fit_many("linear", X, y, **options)
    for k in range(4):
        assert_row(fits, k, "linear", X, y[k], **options)


def test_options_for_each_problem():
    y, sigma = lines(3), np.random.default_rng(1).uniform(0.01, 0.02, (3, 30))
    fits = sf.fit_many("linear", X, y, sigma=sigma, fixed={"slope": [0, 1, 2]})
    for k in range(3):
        assert_row(fits, k, "linear", X, y[k], sigma=sigma[k], fixed={"slope": k})
    errors = sf.fit_many("linear", X, y, sigma=[[1], [2], [4]], method="lsq").stderr["slope"]
    assert errors / errors[0] == pytest.approx([1, 2, 4])


def test_wide_problems():
    x = np.random.default_rng(0).normal(size=(30, 40))
    y = x[:, :3].T + 0.01 * lines(3)
    fits = sf.fit_many("linear", x, y, l1=1, method="lsq")
    assert fits.settings["l1"].tolist() == [1, 1, 1]
    assert_row(fits, 2, "linear", x, y[2], l1=1, method="lsq")


def test_normals_and_constraints_of_shapes():
    scenes = [make_scene("cylinder", k, 80, outliers=0.3) for k in range(3)]
    points, normals = np.array([(s.points, s.truth.normals) for s in scenes]).swapaxes(0, 1)
    bounds = {"radius": (0.01, 0.2)}
    fits = sf.fit_many("cylinder", points, normals=normals, bounds=bounds)
    for k in range(3):
        assert_row(fits, k, "cylinder", points[k], normals=normals[k], bounds=bounds)


def test_a_flat_is_passed_over_as_in_fit():
    rng = np.random.default_rng(0)
    edge = np.column_stack([rng.uniform(0, 1, 300), np.zeros(300)])
    ring = make_scene("circle", 0, 100).truth.points
    points = np.vstack([edge, ring]) + rng.normal(0, 0.001, (2, 400, 2))
    fits = sf.fit_many("circle", points)
    assert_row(fits, 1, "circle", points[1])
    assert fits.params["radius"].max() < 0.5


def test_a_stack_of_integer_images_gives_maps():
    frames = np.moveaxis(1000 * lines(3, 4) + 100, -1, 0).astype(np.uint16)
    fits = sf.fit_many("linear", X, np.moveaxis(frames, 0, -1))
    assert fits.params["slope"] == pytest.approx(1000 * np.arange(12).reshape(3, 4), abs=30)
    assert (fits.shape, len(fits), fits.inliers.shape) == ((3, 4), 12, (3, 4, 30))
    assert_row(fits, (2, 1), "linear", X, frames[:, 2, 1])
    assert fits[-3].params == fits[2, 1].params
    assert fits.predict([0, 1])[2, 1].tolist() == fits[2, 1].predict([0, 1]).tolist()
    assert fits.to_frame().row(9)[:3] == (2, 1, True)
    with pytest.raises(IndexError):
        fits[3, 0]


@pytest.mark.parametrize("shape", [(30,), (5, 30), (30, 2), (5, 30, 2), (30, 1)])
def test_shapes_of_x(shape):
    x, y = np.random.default_rng(2).random(shape), lines(5)
    fits = sf.fit_many("linear", x, y)
    assert_row(fits, 3, "linear", x[3] if shape[0] == 5 else x, y[3])


def test_failures_stop_nothing():
    x, y = np.tile(X, (4, 1)), np.ma.array(lines(4))
    x[1], y[2] = 1.0, np.ma.masked
    fits = sf.fit_many("linear", x, y)
    assert fits.ok.tolist() == [True, False, False, True]
    assert np.isnan(fits.params["slope"][1:3]).all()
    assert not fits.inliers[1:3].any()
    assert [one is None for one in fits] == [False, True, True, False]
    assert "2 of 4 problems fitted" in str(fits)
    assert "x does not vary" in fits._repr_html_()
    for k in range(4):
        assert_row(fits, k, "linear", x[k], y[k])
    assert "0 of 2" in str(sf.fit_many("circle", [[], [(0, 0)]]))


def test_warnings_are_given_once_and_kept_for_each():
    x = np.random.default_rng(0).random((3, 30, 2))
    x[1, :, 1] = x[1, :, 0]
    with pytest.warns(sf.FitWarning, match="1 of 3"):
        fits = sf.fit_many("linear", x, lines(3), method="lsq")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [bool(text) for text in fits.warnings] == [False, True, False]


def test_groups_of_a_table(tmp_path):
    frame = pd.DataFrame({"t": np.tile(X, 4), "v": lines(4).ravel(), "s": 0.01})
    frame["site"], frame["run"] = np.repeat(list("bbaa"), 30), np.repeat([2, 1, 2, 1], 30)
    frame = frame.iloc[np.arange(120).reshape(4, 30).T.ravel()]
    frame.to_csv(tmp_path / "runs.csv", index=False)
    options = {"sigma": "s", "where": {"t": (0.1, None)}}
    for data in (frame, tmp_path / "runs.csv"):
        fits = sf.fit_many("linear", data=data, by=["site", "run"], **options)
        table = fits.to_frame()
        assert table.select("site", "run").rows() == [("b", 2), ("b", 1), ("a", 2), ("a", 1)]
        rows = ((frame.site == "a") & (frame.run == 2)).to_numpy()
        one = sf.fit("linear", "t", "v", data=frame[rows], **options)
        assert table["slope"][2] == fits[{"site": "a", "run": 2}].model.slope == one.model.slope
        assert fits.inliers[rows].tolist() == one.inliers.tolist()
        assert "v = intercept + slope * t" in str(fits[2])


@dataclasses.dataclass(frozen=True)
class Diamond(sf.Shape):
    reach: float
    sample_size = 1

    @classmethod
    def estimate(cls, points):
        return cls(np.abs(points).sum())

    def residuals(self, points):
        return (np.abs(points).sum(axis=1) - self.reach) / 2**0.5


def test_a_shape_of_ones_own():
    points = np.column_stack([X, 1 - X + lines(1)[0]])
    problems = [points, np.full((40, 2), np.nan), 3 * points[:20]]
    fits = sf.fit_many(Diamond, problems)
    for k in range(3):
        assert_row(fits, k, Diamond, problems[k])


def test_threads_change_no_bit():
    points = np.array([make_scene("plane", k, 50, outliers=0.3).points for k in range(100)])
    frames = [sf.fit_many("plane", points, threads=count).to_frame() for count in (1, 2, 5)]
    assert frames[0].equals(frames[1])
    assert frames[0].equals(frames[2])


def test_the_result_stands_alone():
    y = lines(3)
    fits = sf.fit_many("linear", X, y, bounds={"slope": (0, 9)})
    text, y[:] = str(fits[1]), 0
    assert str(pickle.loads(pickle.dumps(fits))[1]) == text
    with pytest.raises(ValueError, match="read-only"):
        fits.params["slope"][0] = 1


def test_large_data_are_not_kept(monkeypatch):
    monkeypatch.setattr(batches, "KEPT_VALUES", 100)
    y, weights = lines(40), np.arange(30) % 5
    fits, one = (
        sf.fit_many("linear", X, y, weights=weights),
        sf.fit("linear", X, y[9], weights=weights),
    )
    assert fits[9].params == one.params
    assert fits[9].inliers.tolist() == one.inliers.tolist()
    assert "slope" in str(fits[9])
    with pytest.raises(sf.InputError, match="call fit"):
        fits[9].plot()


def test_progress(capsys):
    told = []
    sf.fit_many("linear", X, lines(50), progress=lambda *counts: told.append(counts))
    assert told == sorted(set(told))
    assert (len(told) > 2, told[-1]) == (True, (50, 50))
    assert capsys.readouterr().err == ""
    sf.fit_many("linear", X, lines(50), progress=True)
    assert "50/50" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("linear", X, X), {}, "call fit"),
        (("linear", X, lines(4).T), {}, "moveaxis"),
        (("linear", lines(4)), {}, "x and y"),
        (("line", X, lines(4)), {}, "is a shape"),
        (("circle", np.zeros((9, 2))), {}, "problems, n, 2"),
        (("circle", [np.zeros((9, 2)), np.zeros((8, 3))]), {}, "Problem 1"),
        (("linear", [X, X[1:]], [X, X[2:]]), {}, "Problem 1"),
        (("linear", X, lines(4)), {"sigma": np.ones(4)}, "length 1"),
        (("linear", X, lines(4)), {"weights": -X}, "negative"),
        (("linear", X, lines(4)), {"method": "hough"}, "hough"),
        (("linear", X, lines(4)), {"fixed": {"slop": 1}}, "slope"),
        (("linear", X, lines(4)), {"by": "a"}, "data="),
        (("linear", X, lines(4)), {"progress": "yes"}, "progress"),
        (("linear", X, np.zeros((0, 30))), {}, "empty"),
        (("linear",), {"data": {"x": X, "y": X}}, "by="),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit_many(*arguments, **options)


def peak(x, height, center, width):
    return height * np.exp(-0.5 * ((x - center) / width) ** 2)


def from_the_first(x, a, b):
    return a * np.exp(-b * (x - x[0]))


def peaks(count=3):
    rng = np.random.default_rng(0)
    return rng.poisson(peak(X, 200, rng.uniform(0.3, 0.7, (count, 1)), 0.1) + 5).astype(float)


CURVES = [
    "gaussian",
    "lorentzian + linear",
    "a*exp(-(x - m)^2/w^2) + c",
    peak,
    from_the_first,
    sf.Rational(0, 2),
    sf.Fourier(2, 1.0),
    sf.Basis([1, lambda x: x - x.mean(), lambda x: peak(X, 1, 0.5, 0.1)]),
]


@pytest.mark.parametrize("model", CURVES, ids=range(len(CURVES)))
@pytest.mark.parametrize(
    "options", [{}, {"method": "lsq", "sigma": "poisson"}, {"method": "huber"}], ids="-".join
)
def test_curves_of_every_kind(model, options):
    x, y = X + np.array([[0], [0], [0.5]]), peaks()
    fits = sf.fit_many(model, x, y, **options)
    for k in range(3):
        assert_row(fits, k, model, x[k], y[k], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"x_sigma": 0.005},
        {"x_sigma": 0.005 + X / 200, "sigma": 5},
        {"start": {"center": 0.5}, "bounds": {"width": (0, 0.09)}},
        {"fixed": {"center": 1.5}},
    ],
    ids="-".join,
)
def test_options_of_curves(options):
    fits = sf.fit_many("gaussian", X, peaks(), **options)
    for k, y in enumerate(peaks()):
        assert_row(fits, k, "gaussian", X, y, **options)


def test_values_that_fit_refuses_fail_only_their_problem():
    y = peaks()
    y[1, 0] = -1
    for model in ("gaussian", from_the_first):
        for sigma in ("poisson", np.sqrt(np.maximum(y, 0))):
            fits = sf.fit_many(model, X, y, sigma=sigma)
            assert (fits.ok[0], fits.ok[1]) == (True, False)
            assert_row(fits, 1, model, X, y[1], sigma=sigma if type(sigma) is str else sigma[1])


def test_each_exponential_shows_its_origin():
    x = X + np.array([[0], [1e6]])
    fits = sf.fit_many("exponential", x, [2 * np.exp(-3 * X)] * 2)
    assert fits.to_frame()["origin"].to_list() == [0, 1e6] == [one.model.origin for one in fits]
    assert fits.params["amplitude"] == pytest.approx([2, 2])
    assert "origin" in str(fits)


def test_linear_in_many_columns():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 40)), rng.normal(size=(2, 300))
    slopes = sf.fit_many("linear", x, y, method="lsq").params["slope"]
    assert np.allclose(slopes.T, np.linalg.lstsq(np.c_[np.ones(300), x], y.T, rcond=None)[0][1:])


def test_one_covariance_for_all_problems():
    covariance, y = 0.8 ** np.abs(np.subtract.outer(range(len(X)), range(len(X)))), lines(3)
    design = np.c_[np.ones_like(X), X]
    weighted = np.linalg.solve(covariance, design).T
    slopes = np.linalg.solve(weighted @ design, weighted @ y.T)[1]
    with warnings.catch_warnings(action="ignore", category=sf.FitWarning):  # it is not the noise's
        fits = sf.fit_many("linear", X, y, sigma=covariance, method="lsq")
    assert np.allclose(fits.params["slope"], slopes)


def test_complex_values():
    y = 1 / (1 + 1j * X * np.array([[0.5], [0.7]]))
    assert np.allclose(sf.fit_many("1/(1 + 1j*x*tau)", X, y).params["tau"], [0.5, 0.7])


def test_intervals_are_those_of_single_fits():
    y = 3 * np.exp(-2 * X[:8]) + np.random.default_rng(0).normal(0, 0.2, (2, 8))
    fits = sf.fit_many("a*exp(-k*x)", X[:8], y, method="lsq")
    for method in (None, "wald", "profile"):
        expected = sf.fit("a*exp(-k*x)", X[:8], y[1], method="lsq").interval(0.9, method)["k"]
        assert np.allclose(np.array(fits.interval(0.9, method)["k"])[:, 1], expected)

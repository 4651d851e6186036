"""Rows that arrive in pieces give the result of the same rows in memory."""

import dataclasses
import pickle

import numpy as np
import pytest
from scipy.optimize import least_squares

import steadfit as sf
from scenes.large import stacked
from scenes.single import make_scene, split
from steadfit.optim.streamed import MANY_ROWS
from steadfit.streams import pieces

ROWS = 60_000
METHODS = "lsq", "huber", "cauchy", "tukey", "ransac", "auto"


def sorted_scene(name, outliers=0.0, **options):
    """A scene's model, and its data in order of the first coordinate."""
    scene = make_scene(name, 2, ROWS, outliers, **options)
    return scene.truth.model, scene.data(np.argsort(scene.points[:, 0]))


@pytest.fixture
def passes(monkeypatch):
    made, one_pass = [], pieces.LocalStream.map
    monkeypatch.setattr(pieces.LocalStream, "map", lambda *a: made.append(1) or one_pass(*a))
    return made


@pytest.mark.parametrize("name", ["plane", "circle", "quadratic", "five columns", "line3d", "cone"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method(name, method, mapped, assert_same):
    model, data = sorted_scene(name, 0 if method == "lsq" else 0.2)
    assert_same(
        sf.fit(model, *map(mapped, data), method=method), sf.fit(model, *data, method=method)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.arange(ROWS) % 3},
        {"weights": np.arange(ROWS) % 50 == 0},
        {"sigma": np.linspace(0.01, 0.02, ROWS)},
        {"sigma": 0.01, "fixed": {"intercept": 0.5}},
        {"bounds": {"slope": (2, 3)}},
        {"where": {"x": (0.1, 0.9)}},
        {"where": {"x": (0.1, 0.11)}},
        {"where": np.arange(ROWS) > 1000},
        {"seed": 2**70},
        {"l1": 10, "l2": 100},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("method", ["lsq", "auto"])
@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")  # assert_same compares them
def test_options_hold(options, method, mapped, assert_same):
    _, (x, y) = sorted_scene("linear", 0.2)
    y[::1000], options = np.nan, options | {"method": method}
    found, whole = (
        sf.fit("linear", mapped(x), mapped(y), **options),
        sf.fit("linear", x, y, **options),
    )
    assert_same(found, whole)
    assert found._skipped == whole._skipped


def test_uneven_noise_and_normals(mapped, assert_same):
    _, data = sorted_scene("linear", 0.1, uneven=True)
    assert_same(sf.fit("linear", *map(mapped, data)), sf.fit("linear", *data))
    scene = make_scene("cylinder", 0, ROWS, 0.6)
    found = sf.fit("cylinder", mapped(scene.points), normals=mapped(scene.truth.normals))
    assert_same(found, scene.fit(normals=scene.truth.normals))


def test_least_squares_warns_of_uneven_noise(mapped):
    x = np.linspace(0, 1, ROWS)
    with pytest.warns(sf.FitWarning, match="noise varies"):
        sf.fit("linear", mapped(x), np.random.default_rng(0).normal(x, x), method="lsq")


def test_a_penalty_is_chosen_on_the_sample(mapped, assert_same):
    _, (x, y) = sorted_scene("five columns")
    found = sf.fit("linear", mapped(x), y, l2="cv", method="lsq")
    assert_same(found, sf.fit("linear", x, y, l2=found.l2, method="lsq"))


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")  # assert_same compares them
def test_a_deviation_for_each_column_of_x(mapped, assert_same):
    points = make_scene("plane", 0, ROWS).points
    x, y, options = points[:, :2], points[:, 2], {"x_sigma": [0.01, 0.02], "sigma": 0.01}
    assert_same(sf.fit("linear", mapped(x), y, **options), sf.fit("linear", x, y, **options))


def test_hough(mapped, assert_same):
    _, (points,) = sorted_scene("line", 0.5)
    found = sf.fit("line", mapped(points), method="hough")
    assert_same(found, sf.fit("line", points, method="hough"))
    assert found.accumulator is not None


def test_a_rare_outlier_outside_the_sample_is_set_aside(mapped):
    _, (x, y) = sorted_scene("linear")
    for row in range(3):
        wild = np.where(np.arange(ROWS) == row, 1e6, y)
        assert np.flatnonzero(~sf.fit("linear", mapped(x), wild).inliers).tolist() == [row]


def test_a_flat_is_passed_over(mapped):
    rng = np.random.default_rng(0)
    edge = np.column_stack([rng.uniform(0, 1, 90_000), rng.normal(0, 0.001, 90_000)])
    ring = make_scene("circle", 0, 30_000, noise=0.001).points
    points = np.vstack([edge, ring])
    found, whole = sf.fit("circle", mapped(points)), sf.fit("circle", points)
    assert found.model.radius == pytest.approx(whole.model.radius, abs=0.1 * whole.stderr["radius"])
    assert found.n == len(points)


def test_other_types_and_layouts(mapped, assert_same):
    points = np.rint(1e4 * make_scene("plane", 0, ROWS, 0.3).points).astype(">i4")
    whole = sf.fit("plane", points)
    assert_same(sf.fit("plane", mapped(points.reshape(200, 300, 3))), whole)
    assert_same(sf.fit("plane", mapped(np.rec.fromarrays(points.T, names="x,y,z"))), whole)


@dataclasses.dataclass(frozen=True)
class Ring(sf.Shape):
    radius: float
    sample_size = 1

    @classmethod
    def estimate(cls, points):
        return cls(np.hypot(*points[0]))

    def residuals(self, points):
        return np.hypot(*points.T) - self.radius


def test_a_shape_of_ones_own(mapped, assert_same):
    scene = make_scene("circle", 0, ROWS, 0.3)
    points = scene.points - scene.truth.params["center"]
    assert_same(sf.fit(Ring, mapped(points), threads=3), sf.fit(Ring, points))


@pytest.mark.parametrize(("method", "outliers"), [("auto", 0.5), ("auto", 0), ("lsq", 0)])
def test_a_plane_takes_at_most_four_passes(method, outliers, mapped, passes):
    sf.fit("plane", mapped(sorted_scene("plane", outliers)[1][0]), method=method)
    assert 2 <= len(passes) <= 4


@pytest.mark.parametrize("method", METHODS)
def test_threads_change_no_bit(method, mapped):
    points = make_scene("circle", 1, 6 * ROWS, 0.2).points
    for data in (points, mapped(points)):
        fits = [sf.fit("circle", data, method=method, threads=count) for count in (1, 2, 5)]
        assert len({(fit.to_json(), fit.inliers.tobytes()) for fit in fits}) == 1


def test_the_result_stands_alone(mapped, tmp_path):
    scene = make_scene("linear", 0, ROWS, 0.3)
    x, y = split(scene.points, True)
    found = pickle.loads(pickle.dumps(sf.fit("linear", mapped(x), mapped(y))))
    assert found.inliers.tolist() == (np.abs(found.residuals(x, y)) <= found.threshold).tolist()
    assert "60,000 used" in str(found)
    assert sf.Fit.from_json(found.to_json()).params == found.params
    found.plot().figure.savefig(tmp_path / "fit.png")


def test_errors(mapped):
    points = mapped(np.outer(np.arange(ROWS), [1.0, 2.0]))
    with pytest.raises(sf.FitError, match="circle"):
        sf.fit("circle", points, method="lsq")
    with pytest.raises(sf.InputError, match="3 columns"):
        sf.fit("plane", points)
    with pytest.raises(sf.InputError, match="weights needs"):
        sf.fit("line", points, weights=[1, 2])
    with pytest.raises(sf.InputError, match="No row"):
        sf.fit("line", points, where={"x": (-2, -1)})
    with pytest.raises(sf.InputError, match="Too few"):
        sf.fit("line", mapped(np.full((ROWS, 2), np.nan)))


def decay(x, a, k):
    return a * np.exp(-k * x)


def untraceable(x, a, k):
    return a * np.exp(-k * np.asarray(x, float))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("exponential", {}),
        ("exponential", {"method": "lsq", "sigma": "poisson"}),
        ("exponential", {"method": "tukey", "sigma": "poisson", "bounds": {"offset": (0, 1)}}),
        ("a*exp(-k*x)", {"method": "lsq", "start": {"k": 1}}),
        (decay, {"method": "lsq", "x_sigma": 0.001, "sigma": 5}),
        (decay, {"method": "lsq", "x_sigma": 0.001}),
        (untraceable, {"method": "cauchy"}),
        (sf.Basis([1, np.sqrt, np.log1p]), {"method": "lsq"}),
        (sf.Fourier(3, 4.0), {"method": "lsq"}),
    ],
)
@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")  # assert_same compares them
def test_curves_of_every_kind(model, options, mapped, assert_same):
    x = np.linspace(0, 2, ROWS)
    y = np.random.default_rng(0).poisson(decay(x, 300, 1.5)).astype(float)
    y[::50] += 500
    assert_same(sf.fit(model, mapped(x), y, **options), sf.fit(model, x, y, **options))


def test_an_exponentials_origin_is_the_least_of_all_x(mapped):
    x = np.linspace(1e9, 1e9 + 2, ROWS) - 1e9
    found = sf.fit("exponential", mapped(x + 1e9), decay(x, 3, 2), method="lsq")
    assert (found.model.origin, found.model.amplitude) == (1e9, pytest.approx(3))


@pytest.mark.parametrize(
    "model", [lambda x, a, k: decay(x - x[0], a, k), sf.Basis([1, lambda x: x - x.mean()])]
)
def test_a_function_of_the_whole_of_x_is_given_the_whole(model, mapped):
    x = np.linspace(1, 2, ROWS)
    y = decay(x, 3, 2) + np.random.default_rng(0).normal(0, 0.01, ROWS)
    assert sf.fit(model, mapped(x), y).to_json() == sf.fit(model, x, y).to_json()


@pytest.mark.parametrize("method", ["huber", "ransac", "auto"])
def test_very_many_rows_in_memory_end_as_a_stream_does(method):
    """The sample's shortcut gives the minimum that plain reweighting finds, and true labels."""
    points = stacked(MANY_ROWS)
    found = sf.fit("linear", points[:, :2], points[:, 2], method=method)
    residuals = found.residuals(points[:, :2], points[:, 2])
    is_inlier = np.abs(residuals) <= found.threshold
    assert np.array_equal(found.inliers, is_inlier)
    assert found.rmse == pytest.approx(np.sqrt(np.mean(residuals[is_inlier] ** 2)))
    if method in ("huber", "ransac"):
        pulls = (
            residuals * is_inlier
            if method == "ransac"
            else np.clip(residuals, -found.method.delta, found.method.delta)
        )
        assert abs(pulls.sum()) < 0.1 * np.linalg.norm(pulls)


@pytest.mark.parametrize("seed", range(3))
def test_a_flat_loss_is_followed_to_its_minimum(seed, mapped, assert_same):
    """The peak's noise exceeds the cutoff, so plain reweighting creeps."""
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, ROWS)

    def peak(p):
        return p[0] * np.exp(-0.5 * ((x - p[1]) / p[2]) ** 2) + p[3]

    def bisquare(z):
        rest = 1 - np.minimum(z, 1)
        return np.array([(1 - rest**3) / 3, rest**2, 0 * rest])

    y = peak([20, 0.4, 0.05, 1]) * rng.normal(1, 0.05, ROWS)
    y[::7] = rng.uniform(0, 30, len(y[::7]))
    whole = sf.fit("gaussian", x, y, method="tukey")
    assert_same(sf.fit("gaussian", mapped(x), mapped(y), method="tukey"), whole)
    found, errors = np.array([*whole.params.values()]), np.array([*whole.stderr.values()])
    settings = {"f_scale": whole.method.cutoff, "x_scale": errors, "ftol": 1e-15, "xtol": None}
    exact = least_squares(lambda p: peak(p) - y, found, loss=bisquare, **settings).x
    assert np.all(np.abs(found - exact) < 0.05 * errors)

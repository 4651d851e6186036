"""`shared=`, against one big least-squares problem in SciPy."""

import pickle
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import optimize

import steadfit as sf
from scenes.laboratory import DECAY, RATE, decays
from steadfit.numerics.moderated_variance import moderated
from steadfit.results.correlated import public_roots

X, Y, _ = decays(0, 4, 25)
SIGMA = np.array([[0.05], [0.06], [0.04], [0.05]]) + 0 * X


def by_scipy(residuals, start, **options):
    found = optimize.least_squares(residuals, start, xtol=1e-14, ftol=1e-14, **options)
    return found.x, np.linalg.inv(found.jac.T @ found.jac), 2 * found.cost


def decay_residuals(p, y=Y):
    return (y - p[:4, None] * np.exp(-p[4] * X) - p[5:, None]) / SIGMA


def flat(by_name):
    return np.concatenate(list(by_name.values()), axis=None)


def ring(rng, radius, count, noise):
    angles = rng.uniform(0, 4, count)
    points = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return points + np.array([3, 1]) + rng.normal(0, noise, (count, 2))


@pytest.mark.parametrize("model", [DECAY, lambda x, A, k, c: A * np.exp(-k * np.array(x)) + c])
def test_values_and_the_whole_covariance(model):
    values, covariance, squares = by_scipy(lambda p: decay_residuals(p).ravel(), np.ones(9))
    fit = sf.fit(model, X, Y, shared=["k"], sigma=SIGMA, method="lsq")
    assert_allclose(flat(fit.params), values, atol=2e-4)
    assert_allclose(fit.covariance, covariance, rtol=2e-3, atol=1e-8)
    assert_allclose(flat(fit.stderr), np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert fit.chi_square == pytest.approx(squares, rel=1e-5)
    assert fit.degrees_of_freedom == pytest.approx(91)
    assert fit.param_names[:5] == ("A[0]", "A[1]", "A[2]", "A[3]", "k")
    assert_allclose(fit[2].covariance, covariance[np.ix_([2, 4, 7], [2, 4, 7])], rtol=2e-3)
    first, second = public_roots(fit[0], fit[3])
    assert_allclose(first @ second.T, covariance[np.ix_([0, 4, 5], [3, 4, 8])], rtol=2e-3)
    difference = np.sqrt(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1])
    assert fit.derive("A[0] - A[1]").stderr == pytest.approx(difference, rel=1e-3)
    assert_allclose(fit.derive("A*k").value, values[:4] * values[4], rtol=1e-3)


@pytest.mark.parametrize("shared", [["k"], ["k", "c"]])
def test_the_profile_of_a_shared_value_ends_where_the_test_rejects(shared):
    x, y = X[:9], (Y - Y[:, -1:])[:, :9]
    options = {"sigma": 0.06, "method": "lsq"}
    fit = sf.fit(DECAY, x, y, shared=shared, **options)
    for end in fit.interval(0.99, method="profile")["k"]:
        columns = np.kron(np.eye(4), np.exp(-end * x)[:, None])
        levels = np.ones((36, 1)) if "c" in shared else np.kron(np.eye(4), np.ones((9, 1)))
        squares = np.linalg.lstsq(np.hstack([columns, levels]), y.ravel())[1][0]
        assert squares / 0.06**2 - fit.chi_square == pytest.approx(6.635, rel=1e-3)
    bounded = sf.fit(
        DECAY, x, y, shared=shared, bounds={"k": (None, fit.params["k"] + 0.001)}, **options
    )
    assert bounded.interval(method="profile")["k"][1] == fit.params["k"] + 0.001


def test_a_soft_loss_is_minimised_jointly():
    y = Y + (np.arange(25) % 9 == 4)
    options = {"loss": "huber", "f_scale": 0.08}
    values = by_scipy(lambda p: (decay_residuals(p, y) * SIGMA).ravel(), np.ones(9), **options)[0]
    fit = sf.fit(DECAY, X, y, shared=["k"], sigma=0.05, method=sf.Huber(0.08))
    assert_allclose(flat(fit.params), values, atol=1e-3)


def test_counts_are_fitted_by_their_joint_likelihood():
    counts = np.random.default_rng(0).poisson(20 * Y.clip(0.1)).astype(float)

    def deviance(p):
        mean = p[:4, None] * np.exp(-p[4] * X) + p[5:, None]
        return (mean - counts * np.log(mean)).sum()

    fit = sf.fit(DECAY, X, counts, shared=["k"], sigma="poisson", method="lsq")
    best = optimize.minimize(deviance, flat(fit.params) * 1.02, method="BFGS")
    assert deviance(flat(fit.params)) <= best.fun + 1e-5


@pytest.mark.parametrize("method", ["auto", "huber", "cauchy", "tukey", "ransac"])
def test_outliers_in_any_group_are_found(method):
    x, y, heights = decays(1, 6, 40)
    is_wild = np.random.default_rng(1).random(y.shape) < 0.1
    fit = sf.fit(DECAY, x, y + 3 * is_wild, shared=["k"], method=method)
    assert fit.params["k"] == pytest.approx(RATE, abs=0.03)
    assert_allclose(fit.params["A"], heights, atol=0.15)
    assert not fit.inliers[is_wild].any()
    assert fit.inliers[~is_wild].mean() > 0.95


def test_clipped_readings_do_not_pull():
    x, y, heights = decays(5, 5)
    y, heights = y[:3], heights[:3]  # those tall enough for auto to see the clipping in each
    fit = sf.fit(DECAY, x, np.minimum(y, 0.7 * y.max(axis=1, keepdims=True)), shared=["k"])
    assert fit.params["k"] == pytest.approx(RATE, abs=0.04)
    assert (np.abs(fit.params["A"] - heights) < 3 * fit.stderr["A"]).all()


def test_the_errors_hold_when_the_noise_is_proportional():
    x, misses = np.linspace(0, 5, 50), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y = (rng.uniform(1, 5, (5, 1)) * np.exp(-RATE * x) + 0.05) * rng.normal(1, 0.05, (5, 50))
        fit = sf.fit(DECAY, x, y, shared=["k"])
        misses.append((fit.params["k"] - RATE) / fit.stderr["k"])
    assert 0.7 < np.sqrt(np.mean(np.square(misses))) < 1.35


def test_each_group_has_its_own_noise():
    rng, x = np.random.default_rng(2), np.linspace(0, 1, 200)
    y = [1 + 2 * x + rng.normal(0, noise, 200) for noise in (0.01, 1.0)]
    fit, quiet = sf.fit("linear", x, y, shared=["slope"]), sf.fit("linear", x, y[0])
    assert fit.params["slope"] == pytest.approx(quiet.params["slope"], abs=2e-4)
    assert fit.stderr["slope"] == pytest.approx(quiet.stderr["slope"], rel=0.02)
    assert_allclose([group.scale for group in fit], [0.01, 1.0], rtol=0.15)


def test_variances_that_differ_by_chance_are_pooled():
    variances, borrowed = moderated(np.array([9.0, 10, 12]), np.full(3, 10.0))
    assert borrowed == np.inf
    assert_allclose(variances, 31 / 30)
    variances, borrowed = moderated(np.array([1.0, 100, 1e4]), np.full(3, 100.0))
    assert_allclose(variances, [0.01, 1, 100], rtol=0.2)


def test_one_value_of_an_array_and_one_sigma_for_each_group():
    y = [X**2 + X + Y[0] - Y[0].mean(), X**2 - X + Y[1]]
    design = np.column_stack([np.kron(np.eye(2), np.vander(X, 2)), np.tile(X**2, 2)])
    sigma = np.repeat([0.2, 0.3], 25)
    values = np.linalg.lstsq(design / sigma[:, None], np.ravel(y) / sigma)[0]
    with warnings.catch_warnings(action="ignore"):  # a parabola is not quite these curves
        fit = sf.fit("poly2", [X, X], y, shared=["coef[2]"], sigma=[0.2, 0.3], method="lsq")
    assert_allclose(fit.params["coef"], values[np.array([[1, 0, 4], [3, 2, 4]])], rtol=1e-6)
    assert fit.shared == ("coef[2]",)
    assert str(fit).count("coef[2] ") == 2  # in the equation, and among the shared values


def test_groups_too_small_to_fit_alone():
    x = [np.array([0.0, t]) for t in (0.5, 1, 2, 3)]
    y = [height * np.exp(-RATE * t) + 0.5 for height, t in zip((1, 2, 3, 5), x, strict=True)]
    fit = sf.fit(DECAY, x, y, shared=["k", "c"], method="lsq")
    assert_allclose(flat(fit.params), [1, 2, 3, 5, RATE, 0.5], rtol=1e-6)


def test_two_shared_rates_that_could_swap():
    rng, x = np.random.default_rng(3), np.linspace(0, 12, 30)
    sizes = rng.uniform(0.2, 3, (8, 2))
    y = sizes @ np.exp(-np.outer([0.3, 1.5], x)) + rng.normal(0, 0.02, (8, 30))
    fit = sf.fit("exponential + exponential", x, y, shared=["rate"], fixed={"offset": 0})
    assert fit.shared == ("rate1", "rate2")
    assert_allclose([fit.params["rate1"], fit.params["rate2"]], [0.3, 1.5], rtol=0.05)
    assert not fit.stderr["offset"].any()


@pytest.mark.filterwarnings("ignore:Group:steadfit.FitWarning")  # the bounds force a misfit
def test_bounds_and_ties():
    bounds = {"k": (0.8, 2), "c": (0.5, None)}
    lower = np.r_[np.full(4, -np.inf), 0.8, np.full(4, 0.5)]
    values = by_scipy(lambda p: decay_residuals(p).ravel(), np.ones(9), bounds=(lower, np.inf))[0]
    options = {"shared": ["k"], "sigma": SIGMA, "method": "lsq"}
    assert_allclose(flat(sf.fit(DECAY, X, Y, bounds=bounds, **options).params), values, atol=1e-4)
    y = Y[:, :1] * (np.exp(-RATE * X) + RATE / 4) + Y - sf.fit_many(DECAY, X, Y).predict(X)
    tied = sf.fit(DECAY, X, y, fixed={"c": "A*k/4"}, **options)
    plain = sf.fit("A*(exp(-k*x) + k/4)", X, y, **options)
    assert tied.params["k"] == pytest.approx(plain.params["k"], abs=1e-5)
    assert_allclose(tied.stderr["A"], plain.stderr["A"], rtol=1e-3)


def test_concentric_circles():
    rng = np.random.default_rng(4)
    rims = [ring(rng, 5, 60, 0.02), ring(rng, 3, 40, 0.02)]

    def residuals(p):
        return np.hstack([np.hypot(*(q - p[:2]).T) - r for q, r in zip(rims, p[2:], strict=True)])

    values, covariance, _ = by_scipy(residuals, [3, 1, 5, 3])
    fit = sf.fit("circle", rims, shared=["center"], sigma=0.02, method="lsq")
    assert_allclose(flat(fit.params), values, atol=1e-6)
    assert_allclose(fit.covariance, covariance * 0.02**2, rtol=1e-3)
    assert fit[1].form_error == pytest.approx(np.ptp(residuals(values)[60:]), rel=1e-4)
    assert isinstance(fit.model[1], sf.Circle)


@pytest.mark.parametrize("seed", range(3))
def test_parallel_planes_and_coaxial_cylinders(seed):
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]

    def frame(p):
        axis = turn[2] + p[0] * turn[0] + p[1] * turn[1]
        return axis / np.linalg.norm(axis)

    faces = [np.column_stack([rng.random((30, 2)), rng.normal(h, 0.01, 30)]) @ turn for h in (0, 2)]
    values, covariance, _ = by_scipy(
        lambda p: np.hstack([q @ frame(p) - h for q, h in zip(faces, p[2:], strict=True)]),
        [0, 0, 0, 2],
    )
    fit = sf.fit("plane", faces, shared=["normal"], sigma=0.01, method="lsq")
    gap, way = fit.derive("abs(offset[0] - offset[1])"), np.array([0, 0, -1, 1])
    assert gap.value == pytest.approx(way @ values, abs=1e-6)
    assert gap.stderr == pytest.approx(0.01 * np.sqrt(way @ covariance @ way), rel=1e-3)

    bores = [
        np.column_stack([ring(rng, radius, 80, 0.01), rng.uniform(low, low + 4, 80)]) @ turn
        for radius, low in ((1, 0), (2, 6))
    ]

    def residuals(p):
        away = [np.cross(q - p[2:4] @ turn[:2], frame(p)) for q in bores]
        return np.hstack([np.linalg.norm(a, axis=1) - r for a, r in zip(away, p[4:], strict=True)])

    values, covariance, _ = by_scipy(residuals, [0, 0, 3, 1, 1, 2])
    fit = sf.fit("cylinder", bores, shared=["point", "direction"], sigma=0.01, method="lsq")
    assert_allclose(fit.params["radius"], values[4:], atol=1e-6)
    assert_allclose(fit.stderr["radius"], 0.01 * np.sqrt(covariance.diagonal()[4:]), rtol=1e-3)
    assert abs(fit.params["direction"] @ frame(values)) == pytest.approx(1, abs=1e-10)


def test_a_table_with_missing_rows_and_a_group_that_cannot_be_fitted():
    table = {
        "run": [*np.repeat(list("abcd"), 25), "e"],
        "t": [*np.tile(X, 4), 1.0],
        "v": [np.nan, *Y.ravel()[1:], 1.0],
    }
    with pytest.warns(sf.FitWarning, match="Group 'e' is left out"):
        fit = sf.fit(DECAY, "t", "v", data=table, by="run", shared="k", where={"t": (0, 4.9)})
    assert fit.groups == tuple("abcd")
    assert (fit.n, fit.n_skipped, fit.inliers.shape) == (95, 6, (101,))
    assert fit["b"].params == fit[1].params == fit[{"run": "b"}].params
    assert fit.to_frame()["run"].to_list() == list("abcd")
    assert fit.predict([0, 1]).shape == fit.band([0, 1])[0].shape == (4, 2)
    with pytest.raises(KeyError, match="no group 'e'"):
        fit["e"]


def test_it_survives_json_and_pickle_and_is_drawn():
    fit = sf.fit(DECAY, X, Y, shared=["k"], bounds={"k": (0, None)})
    for again in (sf.Fit.from_json(fit.to_json()), pickle.loads(pickle.dumps(fit))):
        assert again.to_json() == fit.to_json()
        assert_allclose(again.covariance, fit.covariance)
        assert_allclose(again[1].band(X), fit[1].band(X))
        assert "4, sharing k" in str(again)
    lines = fit.plot(Figure().add_subplot()).lines
    assert len({line.get_color() for line in lines}) == 4


def test_a_shared_value_that_the_data_do_not_determine():
    with pytest.warns(sf.FitWarning, match="do not determine a"):
        fit = sf.fit("a*b*exp(-k*x) + c", X, Y, shared=["a", "k"], method="lsq")
    assert np.isnan([fit.stderr["a"], *fit.stderr["b"]]).all()
    plain = sf.fit(DECAY, X, Y, shared=["k"], method="lsq")
    assert fit.stderr["k"] == pytest.approx(plain.stderr["k"], rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": ["rate"]}, "shared names 'rate'"),
        ({"shared": []}, "list of names"),
        ({"shared": ["k"], "fixed": {"k": 1}}, "is fixed"),
        ({"shared": ["k"], "l1": 1}, "cannot be combined"),
        ({"shared": ["k"], "method": "minzone"}, "takes the methods"),
        ({"shared": ["k"], "by": "run"}, "needs groups"),
        ({"by": "run"}, "fit_many"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(DECAY, X, Y, **options)


def test_puromycin(reference_data):
    path = reference_data / "lab_jobs" / "Puromycin.csv"
    fit = sf.fit("Vm*conc/(K+conc)", "conc", "rate", data=path, by="state", shared=["K"])
    assert (round(fit.params["K"], 4), round(fit.stderr["K"], 4)) == (0.0580, 0.0059)

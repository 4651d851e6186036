"""Kinds of real data that a default fit must get right."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize

import steadfit as sf

RNG = np.random.default_rng
X = np.linspace(0, 10, 200)


@pytest.mark.parametrize("method", ["auto", "huber", "cauchy", "tukey", "ransac"])
@pytest.mark.parametrize(
    ("model", "mean"),
    [
        ("gaussian", 20 * np.exp(-((X - 4) ** 2) / 0.18)),
        ("gaussian", 0.05 + 50 * np.exp(-((X - 4) ** 2) / 0.18)),
        ("exponential", 100 * np.exp(-3 * X)),
        ("linear", 0.02 + 0.05 * X),
    ],
)
def test_counts_on_no_background_keep_their_signal(model, mean, method):
    for seed in range(8):
        fit = sf.fit(model, X, RNG(seed).poisson(mean), sigma="poisson", method=method)
        assert fit.n_inliers >= 194
        assert abs(fit.predict(X) - mean).max() < 0.3 * mean.max() + 0.2


@pytest.mark.parametrize(
    "x",
    [
        np.repeat([0.1, 0.3, 1, 3, 10, 30, 100, 300], 3),
        np.repeat([1, 2, 5, 10, 20, 50, 100, 200, 500, 1000], 3),
        np.geomspace(1, 1e4, 20),
        np.geomspace(1, 1e4, 3000),
    ],
    ids=len,
)
@pytest.mark.parametrize("spoilt", [0, 1])
def test_a_calibration_over_decades_keeps_its_points(x, spoilt):
    kept, covered = [], []
    for seed in range(200):
        y = 2 * x * RNG(seed).normal(1, 0.05, x.size)
        y[8] *= 1 + 2 * spoilt
        fit = sf.fit("linear", x, y)
        low, high = fit.interval()["slope"]
        kept.append((fit.n_inliers + spoilt) / x.size)
        covered.append(low <= 2 <= high)
    assert np.mean(kept) >= 0.97
    assert np.mean(covered) >= 0.89


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
@pytest.mark.parametrize("shape", [(30, 10), (30, 25), (20, 30), (200, 60)])
@pytest.mark.parametrize("is_collinear", [True, False])
def test_non_negative_least_squares(shape, is_collinear):
    for seed in range(5):
        rng, t = RNG(seed), np.linspace(0, 10, shape[0])
        columns, y = rng.normal(size=shape), rng.normal(size=t.size)
        if is_collinear:
            columns = np.exp(-t[:, None] / np.geomspace(0.1, 10, shape[1]))
            y = np.exp(-t) + 0.5 * np.exp(-t / 4) + 0.01 * y
        for fixed, free in (({"intercept": 0}, []), (None, [t**0, -(t**0)])):
            fit = sf.fit(
                "linear", columns, y, method="lsq", fixed=fixed, bounds={"slope": (0, None)}
            )
            least = optimize.nnls(np.column_stack([columns, *free]), y)[1]
            assert np.linalg.norm(fit.residuals(columns, y)) <= least * (1 + 1e-7) + 1e-10
            assert (fit.model.slope >= 0).all()


@pytest.mark.filterwarnings("ignore:The errors of least squares assume")
@pytest.mark.parametrize("degree", [3, 6, 9])
def test_a_polynomial_with_no_negative_coefficient(degree):
    x = X / 5
    y = np.exp(x) + np.sin(5 * x) / 5
    fit = sf.fit(sf.Polynomial(degree), x, y, method="lsq", bounds={"coef": (0, None)})
    assert fit.model.coef == pytest.approx(
        optimize.nnls(np.vander(x, degree + 1, True), y)[0], abs=1e-7
    )


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ("sine", 5 * np.sin(3 * X[::2]) + 15),
        ("logistic", 10 / (1 + np.exp(5 - X[::2]))),
        ("gaussian", 2 + 8 * np.exp(-((X[::2] - 6) ** 2))),
    ],
)
def test_codes_for_missing_values_are_outliers(model, truth):
    for seed in range(40):
        rng = RNG(seed)
        y = rng.normal(truth, 0.3)
        y[rng.choice(100, 10, replace=False)] = -9999
        assert np.std(sf.fit(model, X[::2], y).predict(X[::2]) - truth) < 0.3


@pytest.mark.parametrize("step", [0.0625, 5 / 9])
def test_a_sensors_steps_printed_to_two_decimals_are_rounding(step):
    for seed in range(10):
        y = np.round(step * np.round(RNG(seed).normal(300 + 0.2 * X, 0.3)), 2)
        assert sf.fit("linear", X, y).n_inliers >= 198


def test_dates_in_a_polars_frame_count_in_seconds():
    k = np.arange(41)
    frame = pl.DataFrame({"day": k.astype("M8[D]"), "z": np.sin(k)})
    assert sf.fit("linear", frame, 86400.0 * k + np.sin(k)).model.slope == pytest.approx([1, 1])


@pytest.mark.parametrize("method", ["auto", "ransac", "tukey"])
@pytest.mark.parametrize("rows", [120, 1200])
def test_a_few_outliers_cost_no_group_its_place(method, rows):
    group = np.arange(rows) % 12
    for seed in range(15):
        rng = RNG(seed)
        y = rng.normal(20.0 * group)
        y[rng.choice(rows, rows // 20, replace=False)] += 30
        fit = sf.fit("linear", np.eye(12)[group][:, 1:], y, method=method)
        assert fit.model.slope == pytest.approx(20.0 * np.arange(1, 12), abs=2)


def test_skewed_noise_holds_no_structure():
    x = np.linspace(0, 10, 300)
    for seed in range(130, 150):
        assert sf.fit("linear", x, 2 * x + RNG(seed).lognormal(0, 0.5, 300)).n_inliers > 240


def test_a_sensor_that_sticks_is_set_aside():
    x, slopes = X[::2], []
    for seed in range(20):
        y = RNG(seed).normal(2 * x + 5, 0.3)
        y[70:] = y[70]
        slopes.append(sf.fit("linear", x, y).model.slope)
    assert np.median(slopes) == pytest.approx(2, abs=0.06)


def test_a_long_recording_of_a_high_tone():
    t = np.arange(200_000) / 48_000
    y = RNG(0).normal(np.sin(2 * np.pi * 9000 * t), 0.1)
    assert sf.fit("sine", t, y).model.frequency == pytest.approx(9000)


@pytest.mark.parametrize(
    ("model", "name"), [("gaussian", "center"), ("sine", "frequency"), ("exponential", "rate")]
)
def test_a_constant_does_not_determine_a_curve(model, name):
    with pytest.warns(sf.FitWarning):
        fit = sf.fit(model, np.arange(20.0), np.full(20, 7.0))
    assert np.isnan(fit.stderr[name])
    assert fit.predict(3.5) == pytest.approx(7)


@pytest.mark.parametrize("method", ["auto", "ransac", "tukey", sf.Ransac(0.01)])
@pytest.mark.parametrize("zeros", [1300, 2100, 15_000])
def test_a_depth_cameras_zeros_are_no_plane(zeros, method):
    floor = np.column_stack([RNG(0).uniform(-1, 1, (2000, 2)), RNG(1).normal(2, 0.003, 2000)])
    for points in (floor, floor.round(3)):
        fit = sf.fit("plane", np.vstack([points, np.zeros((zeros, 3))]), method=method)
        assert fit.model.offset == pytest.approx(-2, abs=0.001)
        assert not fit.inliers[2000:].any()


@pytest.mark.parametrize(("count", "copies"), [(8, 3), (12, 10), (20, 20), (50, 20)])
def test_copies_of_clean_points_are_clean(count, copies):
    turns, same = np.exp(2j * np.pi * np.arange(count) / count), 0
    for seed in range(40):
        points = np.repeat(RNG(seed).normal(np.c_[turns.real, turns.imag], 0.01), copies, axis=0)
        same += sf.fit("circle", points).model == sf.fit("circle", points, method="lsq").model
    assert same >= 38


@pytest.mark.filterwarnings("ignore:.*another plane")
def test_a_face_of_a_cube_of_voxels():
    solid = np.ones((20, 20, 20), bool)
    solid[1:-1, 1:-1, 1:-1] = False
    fit = sf.fit("plane", np.argwhere(solid))
    assert fit.n_inliers == 400
    assert round(abs(fit.model.offset), 9) in (0, 19)


@pytest.mark.parametrize("code", [2**32 - 1, -3.4e38, 1e7])
def test_a_dead_pixel_does_not_blind_detection(code):
    y, x = np.mgrid[:80, :80]
    image = 100 + 140 * np.clip(25.5 - np.hypot(x - 40.3, y - 39.6), 0, 1)
    image[5, 5] = code
    assert sf.detect("circle", image)[0].model.radius == pytest.approx(25, abs=0.05)


@pytest.mark.parametrize("options", [{}, {"x_sigma": 0.003}])
def test_replicates_at_a_few_values_of_x_are_no_structure(options):
    for seed in range(60):
        rng = RNG(seed)
        x = rng.integers(20, size=300) / 2
        y = rng.normal(truth := 1 + x - 0.3 * x**2 + 0.02 * x**3, 0.03)
        y[::8] += rng.uniform(1, 3, 38)
        fit = sf.fit("poly3", x, y, weights=rng.choice([1, 2, 5], 300), **options)
        assert np.std(fit.predict(x) - truth) < 0.02


U = np.linspace(0, 1, 200)
PEAK = np.exp(-0.5 * ((U - 0.5) / 0.07) ** 2)


def celsius(rng):
    return np.round(rng.normal(20 + 3 * U, 0.3))


TIED_VALUES = {
    "few counts": ("linear", lambda r: r.poisson(0.3 + U), {}),
    "few counts, declared": ("linear", lambda r: r.poisson(0.3 + U), {"sigma": "poisson"}),
    "a peak of counts": ("gaussian", lambda r: r.poisson(1 + 100 * PEAK), {"sigma": "poisson"}),
    "a step of counts": ("logistic", lambda r: r.poisson(0.3 + 8 / (1 + np.exp(5 - 12 * U))), {}),
    "converted degrees": ("linear", lambda r: np.round(1.8 * celsius(r) + 32), {}),
    "volts": ("linear", lambda r: np.round((480 + celsius(r)) * 5 / 1023, 3), {}),
    "logarithms": ("linear", lambda r: np.log(celsius(r)), {}),
    "three digits": (
        "linear",
        lambda r: [float(f"{v:.3g}") for v in r.normal(9.98 + 0.3 * U, 0.02)],
        {},
    ),
    "a clipped peak": ("gaussian", lambda r: np.maximum(r.normal(PEAK, 0.02), 0), {}),
    "a clipped decay": ("exponential", lambda r: np.maximum(r.normal(1e-6**U, 0.02), 0), {}),
    "roots of counts": ("gaussian", lambda r: np.sqrt(r.poisson(0.3 + 20 * PEAK)), {}),
}


@pytest.mark.parametrize("kind", TIED_VALUES)
def test_rows_that_share_a_reading_are_no_structure(kind):
    model, make, options = TIED_VALUES[kind]
    kept = [sf.fit(model, U, make(RNG(seed)), **options).n_inliers / 200 for seed in range(40)]
    assert np.mean(kept) >= 0.97
    assert min(kept) > 0.8


@pytest.mark.parametrize("n", [30, 100])
def test_errors_allow_for_noise_that_grows_with_a_curve(n):
    x, covered = np.linspace(0, 1, n), 0
    for seed in range(200):
        y = (10 + 250 * np.exp(-5 * x)) * RNG(seed).normal(1, 0.05, n)
        low, high = sf.fit("exponential", x, y).interval()["amplitude"]
        covered += low <= 250 <= high
    assert 180 <= covered <= 198


def test_a_noisy_circle_in_a_square_of_clutter():
    for seed in range(20):
        rng = RNG(seed)
        turns = np.exp(2j * np.pi * rng.random(200))
        points = rng.normal(np.c_[turns.real, turns.imag], 0.01), rng.uniform(-1.2, 1.2, (1800, 2))
        assert sf.fit("circle", np.vstack(points)).model.radius == pytest.approx(1, abs=0.005)


def test_an_exact_constant_is_still_found_in_clutter():
    y = np.where(np.arange(200) % 4, RNG(0).uniform(0, 10, 200), 3.0)
    fit = sf.fit("linear", U, y, method="ransac")  # `auto` takes it for a code, or for zeros
    assert fit.params == pytest.approx({"intercept": 3, "slope": 0}, abs=1e-9)


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
def test_a_wave_among_outliers_with_few_points():
    x, right = np.linspace(0, 1, 30), 0
    for seed in range(60):
        rng = RNG(seed)
        y = rng.normal(truth := np.sin(6 * np.pi * x + 1), 0.01)
        y[rng.permutation(30)[:9]] = rng.uniform(-2, 2, 9)
        right += np.std(sf.fit("sine", x, y).predict(x) - truth) < 0.02
    assert right >= 54


@pytest.mark.parametrize("n", [1000, 5000])
def test_the_sharp_edge_of_waiting_times_is_no_structure(n):
    for seed in range(20):
        x = RNG(seed).random(n)
        assert sf.fit("linear", x, x + RNG(seed + 50).exponential(0.03, n)).n_inliers > 0.8 * n


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_three_significant_digits_over_decades_are_rounding(noise):
    x = np.linspace(0, 1, 1000)
    for seed in range(30):
        rng = RNG(seed)
        y = rng.normal(rng.uniform(0, 0.1) + rng.uniform(1, 5) * x, noise)
        assert sf.fit("linear", x, [float(f"{v:.3g}") for v in y]).n_inliers >= 970


def test_a_short_quiet_plateau_is_not_the_whole_curve():
    x = np.linspace(0, 1, 5000)
    for seed in range(120):
        y = (0.03 + 1 / (1 + np.exp(-32 * (x - 0.3)))) * RNG(seed).normal(1, 0.05, x.size)
        assert sf.fit("logistic", x, y).n_inliers > 0.97 * x.size

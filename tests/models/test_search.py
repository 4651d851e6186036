"""The search for a start: it finds the best minimum, and gives the plainest of equal ones."""

import numpy as np
import polars as pl
import pytest
from scipy.integrate import solve_ivp

import steadfit as sf

SIX = " + ".join(["gaussian"] * 6 + ["linear"])
misfit_expected = pytest.mark.filterwarnings("ignore:The errors of least squares")


def noise(size, deviation, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, size)


@pytest.mark.parametrize("seed", range(8))
def test_a_sum_of_overlapping_peaks_reaches_the_truths_minimum(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 400)
    count = 3 + seed
    centers = np.cumsum(rng.uniform(0.55, 1, count)) + 0.3
    heights = rng.uniform(0.3, 3, count) * (-1) ** (seed % 2)
    truth = np.exp(-0.5 * ((x[:, None] - centers) / rng.uniform(0.1, 0.25, count)) ** 2) @ heights
    y = truth + 0.1 * x + noise(x.size, 0.01, seed)
    fit = sf.fit(" + ".join(["gaussian"] * count + ["linear"]), x, y, method="lsq", seed=seed)
    assert [peak.center for peak in fit.peaks] == pytest.approx(centers, abs=0.03)


def test_a_dip_within_a_peak_and_unlike_peaks_are_found():
    x = np.linspace(-5, 5, 300)
    y = 3 * np.exp(-(x**2) / 4) - np.exp(-((x - 0.3) ** 2) / 0.1) + noise(300, 0.01)
    fit = sf.fit("gaussian + gaussian", x, y, method="lsq")
    assert [peak.height for peak in fit.peaks] == pytest.approx([3, -1], abs=0.03)
    y = 3 / (1 + (x - 2) ** 2 / 0.2) + np.exp(-((x + 2) ** 2)) + noise(300, 0.01)
    for name, centers in (("gaussian + lorentzian", [-2, 2]), ("lorentzian + gaussian", [2, -2])):
        model = sf.fit(name, x, y, method="lsq").model
        assert [model.center1, model.center2] == pytest.approx(centers, abs=0.02)


@misfit_expected
def test_six_peaks_of_a_real_chromatogram(reference_data):
    x, y = np.loadtxt(
        reference_data / "lab_jobs/sample_chromatogram.txt", delimiter=",", skiprows=1
    )[1200:2401].T
    for seed in range(3):
        assert sf.fit(SIX, x, y, method="lsq", seed=seed).rmse < 1627
    bounded = sf.fit(SIX, x, y, method="lsq", bounds={"width": (0.05, 1), "height": (0, None)})
    assert bounded.rmse < 1627


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("a*exp(-x/t)*cos(2*pi*f*x + p) + c", 2.6e5),
        ("a*exp(-t*x)*sin(f*x + p) + c", 2 * np.pi * 2.6e5),
    ],
)
def test_a_wave_on_a_grid_has_its_lowest_frequency_and_a_plain_phase(formula, value, seed):
    x = 2e-7 * np.arange(1, 51)
    y = 5 * np.exp(-x / 9e-6) * np.cos(2 * np.pi * 2.6e5 * x + 2.5) + 38 + noise(50, 0.3)
    params = sf.fit(formula, x, y, method="lsq", seed=seed).params
    assert params["f"] == pytest.approx(value, rel=0.03)
    assert params["a"] > 0
    assert abs(params["p"]) <= np.pi


def test_rates_that_can_change_places_are_ordered_alike_and_named():
    x = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
    y = 10 * (np.exp(-0.08 * x) - np.exp(-1.7 * x)) + noise((12, 10), 0.1)
    formula = "4*ka/(V*(ka - ke))*(exp(-ke*x) - exp(-ka*x))"
    fits = sf.fit_many(formula, x, y, method="lsq")
    assert fits.params["ka"] == pytest.approx(np.full(12, 1.7), rel=0.15)
    assert "ke < ka" in str(fits[0])
    started = sf.fit(formula, x, y[0], method="lsq", start={"ka": 0.1, "ke": 2, "V": 0.02})
    assert started.params["ke"] == pytest.approx(1.7, rel=0.15)


@pytest.mark.parametrize("frequency", [0.4, 1.3, 2.7])
def test_uneven_times_resolve_frequencies_above_the_mean_nyquist_rate(frequency):
    rng = np.random.default_rng(1)
    x = np.sort(rng.integers(0, 25, 45) + rng.uniform(0.3, 0.65, 45))
    fit = sf.fit("sine", x, np.sin(2 * np.pi * frequency * x) + noise(45, 0.1), method="lsq")
    assert fit.model.frequency == pytest.approx(frequency, abs=0.01)


def test_bounds_lead_the_search_to_a_far_frequency():
    x = np.random.default_rng(0).uniform(0, 10, 40)
    y = np.sin(2 * np.pi * 311 * x) + noise(40, 0.05)
    for model, name in (("sine", "frequency"), ("a*sin(2*pi*f*x + p)", "f")):
        fit = sf.fit(model, x, y, method="lsq", bounds={name: (1, 400)})
        assert fit.params[name] == pytest.approx(311, abs=0.01)


@pytest.mark.parametrize("gap", [57.3, 300])
def test_a_wave_seen_in_two_runs(gap):
    x = np.r_[np.linspace(0, 10, 100), gap + np.linspace(0, 10, 100)]
    fit = sf.fit("sine", x, 2 * np.sin(2 * np.pi * 0.73 * x) + noise(200, 0.1), method="lsq")
    assert fit.model.frequency == pytest.approx(0.73, abs=1e-3)


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
@pytest.mark.parametrize("name", ["sine", "gaussian"])
def test_what_chance_explains_gets_a_warning(name):
    x = np.sort(np.random.default_rng(0).uniform(0, 25, 60))
    fits = sf.fit_many(name, x, noise((100, 60), 1), method="lsq")
    assert sum(fit is not None and not fit.warnings for fit in fits) <= 3
    truth = np.sin(x) if name == "sine" else 2 * np.exp(-((x - 9) ** 2) / 4)
    fits = sf.fit_many(name, x, truth + noise((20, 60), 0.5), method="lsq")
    assert not any("Chance" in " ".join(fit.warnings) for fit in fits)


def test_an_edge_that_has_no_derivative_is_found_and_given_no_error():
    def step(x, edge, left, right):
        y = np.full(x.shape, right, float)
        y[x < edge] = left
        return y

    x = np.arange(600.0)
    y = np.where(x < 163, 5, 0) + noise(600, 0.2)
    with pytest.warns(sf.FitWarning, match="determine edge"):
        fit = sf.fit(step, x, y, method="lsq", start={"edge": 400, "left": 1, "right": 1})
    assert 162 < fit.params["edge"] <= 163
    assert np.isnan(fit.stderr["edge"])


@pytest.mark.parametrize("is_traced", [True, False])
@pytest.mark.parametrize("method", ["lsq", "auto"])
def test_a_function_is_called_only_within_its_bounds(is_traced, method):
    seen, x = [], np.geomspace(0.25, 24, 14)

    def level(t, dose, ka, ke):
        if isinstance(dose, float) or not is_traced:
            seen.append((float(dose), float(ke)))
        return dose * (np.exp(-ke * t) - np.exp(-ka * t)) + 1e-9 * (method == "lsq")

    y = 10 * (np.exp(-0.08 * x) - np.exp(-1.7 * x)) + noise(14, 0.1)
    fit = sf.fit(level, x, y, method=method, bounds={"dose": (5, 9), "ke": (0.01, 0.3)})
    fit.band(x)
    assert (np.min(seen, axis=0) >= (5, 0.01)).all()
    assert (np.max(seen, axis=0) <= (9, 0.3)).all()
    assert fit.params["dose"] == pytest.approx(9)


def test_a_complete_start_keeps_auto_near_it():
    tried, x = [], np.linspace(0, 5, 25)

    def growth(t, rate, limit):
        tried.append(float(rate))
        return solve_ivp(lambda _, n: rate * n * (1 - n / limit), (0, 5), [1], t_eval=t).y[0]

    y = growth(x, 1.5, 20) + noise(25, 0.2)
    fit = sf.fit(growth, x, y, start={"rate": 1, "limit": 15})
    assert fit.params == pytest.approx({"rate": 1.5, "limit": 20}, rel=0.03)
    assert 0.5 < min(tried) <= max(tried) < 3


def test_each_subject_of_a_real_study_absorbs_faster_than_it_eliminates(reference_data):
    table = pl.read_csv(reference_data / "lab_jobs/Theoph.csv")
    formula = "a*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))"
    fits = sf.fit_many(formula, "Time", "conc", data=table, by="Subject", method="lsq")
    assert (fits.params["ka"] > 4 * fits.params["ke"]).all()

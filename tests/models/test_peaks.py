"""`Peaks`, and what every peak offers: its area, its width and its own curve."""

import json
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.integrate import trapezoid

import steadfit as sf
from scenes import spectra
from steadfit.models.curves.terms import PEAK_SHAPES

X = np.linspace(0, 10, 400)
PEAKS = [
    np.exp(-0.5 * ((X - c) / w) ** 2) * h for h, c, w in ((2, 3, 0.2), (4, 6, 0.25), (1, 6.7, 0.2))
]
BASELINE = 1 + 0.3 * np.sin(X / 3)
Y = sum(PEAKS) + BASELINE + np.random.default_rng(0).normal(0, 0.02, X.size)


def centers(fit):
    return [peak.center for peak in fit.peaks]


@pytest.mark.parametrize(
    "model",
    [
        sf.Gaussian(2, 1, 0.7, 0),
        sf.Lorentzian(2, 1, 0.02, 0),
        sf.Voigt(2, 1, 0.05, 0.02, 0),
        sf.PseudoVoigt(-2, 1, 0.05, 0.3, 0),
        *(sf.EMG(2, 1, 0.2, tau, 0) for tau in (-0.5, 0.05, 3)),
        *(sf.SkewedGaussian(2, 1, 0.7, skew, 0) for skew in (-1, 4, 15)),
    ],
)
def test_area_and_width_are_those_of_the_curve(model):
    x = 1 + 0.02 * np.sinh(np.linspace(-13, 13, 40_001))
    y = model.predict(x)
    fit = sf.fit(
        model, x[::100], y[::100] + 1e-7 * (-1) ** np.arange(401), method="lsq", sigma=1e-7
    )
    (peak,) = fit.peaks
    half = np.ptp(x[y / model.height > 0.5])
    assert (peak.center, peak.height) == pytest.approx(
        (x[np.argmax(abs(y))], model.height), abs=1e-4
    )
    assert (peak.area, peak.fwhm) == pytest.approx((trapezoid(y, x), half), rel=1e-3)
    assert tuple(fit.derive("area")) == pytest.approx((peak.area, peak.area_stderr))
    assert tuple(fit.derive("fwhm")) == pytest.approx((peak.fwhm, peak.fwhm_stderr))


@pytest.mark.filterwarnings("ignore:The errors of least squares")
def test_a_voigt_stays_physical_at_either_limit():
    noise = np.random.default_rng(1).normal(0, 0.01, X.size)
    for y in (np.exp(-((X - 5) ** 4)), 1 / (1 + 9 * (X - 5) ** 2) ** 0.8):
        model = sf.fit("voigt", X, y + noise, method="lsq").model
        assert model.gamma >= 0
        assert model.sigma > 0
        assert (
            min(model.gamma / model.sigma, model.sigma / model.gamma if model.gamma else 1) < 0.011
        )


@pytest.mark.parametrize("method", ["auto", "lsq", "huber", "cauchy", "tukey", "ransac"])
def test_the_count_the_places_and_the_baseline_are_found_under_every_method(method):
    y = Y + 3 * (np.arange(X.size) % 29 == 5) * (method != "lsq")
    fit = sf.fit("peaks", X, y, method=method)
    assert centers(fit) == pytest.approx([3, 6, 6.7], abs=0.02)
    parts = fit.components(X)
    assert list(parts) == ["peak1", "peak2", "peak3", "baseline"]
    assert np.array(list(parts.values())) == pytest.approx(np.array([*PEAKS, BASELINE]), abs=0.05)
    assert sum(parts.values()) == pytest.approx(fit.predict(X))


@pytest.mark.parametrize("shape", PEAK_SHAPES[2:])
def test_every_shape_that_holds_a_gaussian_finds_the_dips(shape):
    fit = sf.fit(sf.Peaks(shape), X, -Y, method="lsq")
    assert centers(fit) == pytest.approx([3, 6, 6.7], abs=0.03)
    assert all(peak.area < 0 for peak in fit.peaks)


@pytest.mark.parametrize(
    ("baseline", "under"),
    [
        ("none", 0),
        ("constant", 2),
        ("linear", X),
        ("poly2", (X - 4) ** 2 / 9),
        ("exponential", 3 * np.exp(-X / 4)),
    ],
)
@pytest.mark.parametrize("count", [None, 3])
def test_other_baselines(baseline, under, count):
    fit = sf.fit(sf.Peaks(count=count, baseline=baseline), X, Y - BASELINE + under, method="lsq")
    assert centers(fit) == pytest.approx([3, 6, 6.7], abs=0.02)
    assert sf.Fit.from_json(fit.to_json()).predict(X) == pytest.approx(fit.predict(X))
    built = sf.Peaks(baseline=baseline, params=fit.params, origin=fit.model.origin)
    assert built.predict(X) == pytest.approx(fit.predict(X))


def test_random_spectra():
    right, covered = spectra.score(range(12))
    assert right == 1
    assert covered >= 0.88
    assert spectra.score(range(10), count=0)[0] == 1


def test_a_shoulder_that_the_line_shape_proves_is_found():
    y = PEAKS[1] + np.exp(-0.5 * ((X - 6.35) / 0.2) ** 2) + Y - sum(PEAKS)
    assert centers(sf.fit("peaks", X, y)) == pytest.approx([6, 6.35], abs=0.05)


def test_one_broad_peak_is_no_baseline():
    y = np.exp(-0.5 * ((X - 5) / 1.2) ** 2) + 0.02 * X + Y - sum(PEAKS) - BASELINE
    assert centers(sf.fit("peaks", X, y)) == pytest.approx([5], abs=0.05)


def test_counts_give_no_false_peaks_on_the_true_ones():
    y = np.random.default_rng(0).poisson(2000 * sum(PEAKS) + 10)
    for options in ({}, {"sigma": "poisson"}):
        assert centers(sf.fit("peaks", X, y, **options)) == pytest.approx([3, 6, 6.7], abs=0.02)


def test_noise_alone_has_no_peaks():
    fit = sf.fit("peaks", X, Y - sum(PEAKS))
    assert len(fit.peaks) == len(fit.peaks.to_frame()) == 0
    assert "No peak" in str(fit)
    assert fit.predict(X) == pytest.approx(BASELINE, abs=0.02)
    assert sf.Fit.from_json(fit.to_json()).model == fit.model


def test_starts_bounds_and_ties_apply_to_all_peaks():
    assert centers(sf.fit("peaks", X, Y, start={"center": [3, 6, 6.7]})) == pytest.approx(
        [3, 6, 6.7], abs=0.02
    )
    tied = sf.fit(sf.Peaks(count=3), X, Y, fixed={"width3": "width1"}, bounds={"width": (0.1, 0.5)})
    assert (
        tied.params["width3"]
        == pytest.approx(tied.params["width1"])
        == pytest.approx(0.2, abs=0.005)
    )
    again = sf.fit(tied.model, X, Y)
    assert centers(again) == pytest.approx(centers(tied), abs=0.005)


def test_the_result_is_shown_kept_and_drawn():
    fit = sf.fit("peaks", X, Y, sigma=0.02)
    frame = fit.peaks.to_frame()
    assert frame["area"].to_list() == pytest.approx([trapezoid(y, X) for y in PEAKS], rel=0.03)
    assert (frame["area_lower"] < frame["area_upper"]).all()
    assert "fwhm" in str(fit)
    assert "coef" not in str(fit)
    assert json.loads(fit.to_json())["peaks"][1]["center"] == fit.peaks[1].center
    for copy in (pickle.loads(pickle.dumps(fit)), sf.Fit.from_json(fit.to_json())):
        assert list(copy.peaks) == list(fit.peaks)
        assert np.array_equal(copy.band(X), fit.band(X))
    ax = fit.plot(Figure().add_subplot())
    assert {"baseline", "peak3"} <= {line.get_label() for line in ax.lines}
    assert len(ax.containers) == 1  # the error bars


@pytest.mark.parametrize("name", ["gaussian", "peaks"])
def test_a_needle_is_found_and_drawn_to_its_top(name):
    x = np.arange(30_000.0)
    y = 50 * np.exp(-((x - 12_345) ** 2) / 8) + np.random.default_rng(0).normal(size=x.size)
    ax = sf.fit(name, x, y).plot(Figure().add_subplot())
    (curve,) = (line for line in ax.lines if line.get_label() == "fit")
    assert 47 < curve.get_ydata().max() < ax.get_ylim()[1]


def test_many_spectra_have_the_same_parameters():
    fits = sf.fit_many("peaks", X, [Y, np.roll(Y, 4)])
    assert fits.params["center1"] == pytest.approx([3, 3.1], abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.Peaks("voight"), "Did you mean 'voigt'"),
        (lambda: sf.Peaks(count=1.5), "whole number"),
        (lambda: sf.Peaks(baseline="wavy"), "baseline of peaks"),
        (lambda: sf.fit(sf.Peaks(baseline="linear", knots=5), X, Y), "for a spline"),
        (lambda: sf.fit("peaks", X[:4], Y[:4]), "Too few points"),
        (lambda: sf.fit("linear", X, Y).peaks, "has no peaks"),
    ],
)
def test_what_cannot_be_done_is_named(call, message):
    with pytest.raises(sf.InputError, match=message):
        call()


@pytest.mark.filterwarnings("ignore:The errors of least squares")
@pytest.mark.parametrize("step", [1, 5])
def test_a_real_chromatogram_has_six_peaks_whatever_its_sampling(reference_data, step):
    path = reference_data / "lab_jobs/sample_chromatogram.txt"
    x, y = np.loadtxt(path, delimiter=",", skiprows=1)[1200:2401:step].T
    fit = sf.fit("peaks", x, y, method="lsq")
    assert centers(fit) == pytest.approx([10.97, 13.44, 14.25, 15.7, 16.7, 17.46], abs=0.1)

"""What `fit` refuses, and how RANSAC's settings act."""

import numpy as np
import pytest

import steadfit as sf
from scenes.single import make_scene

K = np.arange(10.0)
POINTS = np.column_stack([K, K**2])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("line", K, K), {}, '"linear"'),
        (("linear", K), {}, "x and y"),
        (("linear", K, K[1:]), {}, "10 rows but y has 9"),
        (("linear", K, POINTS), {}, "one column"),
        (("linear", ["a", "b"], [1, 2]), {}, "text"),
        (("linear", K * 1j, K), {}, "complex"),
        (("linear", [], []), {}, "Too few"),
        (("linear", K, K * np.nan), {}, "NaN"),
        (("gaussian", K[:3], K[:3]), {}, "at least 4"),
        (("gaussian", POINTS, K), {}, "one column"),
        (("circle", POINTS[:2]), {}, "at least 3"),
        (("plane", POINTS), {}, r"\(n, 3\)"),
        (("plane", np.ones((3, 10))), {}, "Transpose"),
        (("circel", POINTS), {}, "Did you mean 'circle'"),
        ((7, POINTS), {}, "A model is"),
        ((sf.Polynomial, K, K), {}, "needs its settings"),
        (("poly1000", K, K), {}, "degree"),
        (("linear", K, K), {"method": "hubber"}, "huber"),
        (("linear", K, K), {"weights": -K}, "negative"),
        (("linear", K, K), {"weights": K[1:]}, "10 rows"),
        (("linear", K, K), {"sigma": 0}, "positive"),
        (("linear", K, K), {"by": K}, "fit_many"),
        (("linear", K, K), {"threshold": 1}, "Ransac"),
        (("linear", K, K), {"seed": -1}, "seed"),
        (("linear", K, K), {"threads": 0}, "threads"),
        (("linear", K, K), {"normals": POINTS}, "for shapes"),
        (("linear", K, K), {"fixed": {"slop": 1}}, "Did you mean 'slope'"),
        (("linear", K, K), {"start": {"slop": 1}}, "Did you mean 'slope'"),
        (("linear", K, K), {"bounds": {"slope": (2, 1)}}, "lower limit"),
        (("linear", K, K), {"fixed": {"slope": np.nan}}, "NaN"),
        (("gaussian", K, K), {"start": [1, 2, 3, 4]}, "dict"),
        (("gaussian", K, K), {"start": {"width": np.inf}}, "finite"),
        (("gaussian", K, K), {"fixed": {"width": -1}}, "positive"),
        (("rational1_1", K, K), {"fixed": {"denominator": (2, 1)}}, "begins with 1"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(*arguments, **options)


@pytest.mark.parametrize("method", ["lsq", "huber", "ransac", "auto"])
@pytest.mark.parametrize("model", ["linear", "poly2", "gaussian", "sine", "a*exp(b*x)", "a + b*x"])
def test_an_x_that_does_not_vary_is_degenerate(model, method):
    with pytest.raises(sf.FitError, match="x does not vary"):
        sf.fit(model, np.full(10, 3.0), K, method=method)


@pytest.mark.parametrize("model", ["exponential", "gaussian", "logistic", "sine", "power"])
@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
def test_a_y_that_does_not_vary_is_predicted(model):
    assert sf.fit(model, K + 1, np.full(10, 3.0)).predict(K + 1) == pytest.approx(3)


def test_a_misspelt_option_is_a_type_error_and_a_curves_is_refused_by_detect():
    with pytest.raises(TypeError, match="wieghts"):
        sf.fit("linear", K, K, wieghts=K)
    with pytest.raises(sf.InputError, match="l1=: that is for curves"):
        sf.detect("line", POINTS, l1=1)
    assert not hasattr(sf.fit("linear", K, K), "accumulator")


def test_ransac_obeys_its_threshold():
    scene = make_scene("circle", 0, outliers=0.6, noise=0.002)
    for threshold in (0.002, 0.02):
        fit = scene.fit(method=sf.Ransac(threshold))
        assert fit.threshold == pytest.approx(threshold)
        assert np.array_equal(fit.inliers, abs(fit.residuals(scene.points)) <= threshold)
        on_inliers = scene.fit(fit.inliers, method="lsq")
        assert fit.model.radius == pytest.approx(on_inliers.model.radius, rel=1e-9)


def test_ransac_stops_and_fails_as_it_is_told():
    scene = make_scene("plane", 0, outliers=0.7, noise=0.002)

    def trials(**settings):
        return scene.fit(method=sf.Ransac(0.006, **settings)).n_trials

    assert trials(confidence=0.99) == pytest.approx(sf.ransac_trials(0.99, 0.69, 3), rel=0.25)
    assert trials(confidence=0.9) < trials(confidence=0.9999)
    assert trials(max_trials=20) <= 20
    assert trials(stop_inliers=0.25) == trials(stop_inliers=500) < trials()
    with pytest.raises(sf.FitError, match="min_inliers"):
        trials(min_inliers=1000)


def test_a_rival_structure_gets_a_warning():
    x = np.linspace(0, 1, 400)
    y = np.where(np.arange(400) % 2, x, 2 - x) + np.random.default_rng(0).normal(0, 0.005, 400)
    with pytest.warns(sf.FitWarning, match="another linear"):
        assert abs(sf.fit("linear", x, y).model.slope) == pytest.approx(1, abs=0.01)

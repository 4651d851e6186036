import numpy as np
import pytest

import steadfit as sf
from steadfit.results.remarks import has_pattern
from steadfit.results.summary import rounded

X = np.linspace(0, 10, 200)


def noise(size, seed=0):
    return np.random.default_rng(seed).normal(size=size)


def ring(degrees, radius):
    return (
        np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
        * radius[:, None]
    )


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (3.14159, 0.0123, "3.142"),
        (12345.6, 230, "12350"),
        (1.234e-7, 2e-9, "1.234e-7"),
        (2.5, 0, "2.5"),
        (5.3002, 3.4e6, "5.3"),
    ],
)
def test_values_are_rounded_to_their_error(value, error, text):
    assert rounded(value, error) == text


@pytest.mark.parametrize("bend", [0.02 * (X - 5) ** 2, 0.4 * np.sin(12 * X)])
def test_a_wrong_model_is_remarked_on(bend):
    assert "follow a pattern" in str(sf.fit("linear", X, X + bend + 0.1 * noise(200)))


@pytest.mark.parametrize("y", [X + 0.02 * X * noise(200), 0.1 * X + 1 / 3, np.round(X / 2)])
def test_uneven_noise_and_rounding_are_no_pattern(y):
    assert "pattern" not in str(sf.fit("linear", X, y))


@pytest.mark.parametrize("count", [10, 40, 500])
def test_noise_is_seldom_a_pattern(count):
    assert sum(map(has_pattern, noise((1000, count)))) <= 5


@pytest.mark.parametrize(("first", "place"), [(100, "100 to 111"), (354, "354 to 5")])
def test_a_scratch_is_one_run_wherever_it_lies(first, place):
    degrees = np.random.default_rng(0).permutation(360)
    radius = 50 + 0.01 * noise(360) - ((degrees - first) % 360 < 12)
    fit = sf.fit("circle", ring(degrees + 0.001, radius), fixed={"center": (0, 0)})
    text = " ".join(str(fit).split())
    assert "The points set aside form one run, at angle (degrees)" in text
    ends = text.partition("(degrees) ")[2].partition(":")[0].split(" to ")
    assert " to ".join(f"{float(end):.0f}" for end in ends) == place
    inner = np.ptp(radius[radius > 49.5])
    assert (
        f"{np.ptp(radius):.4g} peak to valley over all rows; {inner:.4g} over the inliers" in text
    )


def test_scattered_outliers_are_no_run():
    y = X + 0.1 * noise(200) + 5 * (np.arange(200) % 17 == 0)
    assert "one run" not in str(sf.fit("linear", X, y))


def test_counts_get_a_suggestion_and_other_whole_numbers_do_not():
    counts = np.random.default_rng(0).poisson(20 + 30 * X)
    assert "poisson" in str(sf.fit("linear", X, counts))
    assert "poisson" not in str(sf.fit("linear", X, np.round(500 + 30 * X + 2 * noise(200))))


def test_a_rare_outlier_among_many_rows_is_named():
    y = noise(50_000)
    y[31_337] = 1e3
    assert "row 31338 " in str(sf.fit("linear", np.arange(50_000), y))


def test_a_notebook_shows_names_as_text():
    page = sf.fit("linear", {"<b>t": X, "v<script>": X + noise(200)})._repr_html_()
    assert "v&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_fit_from_json_still_has_a_summary():
    fit = sf.Fit.from_json(sf.fit("linear", {"t": X, "v": X + 9 * (X > 9.9)}).to_json())
    assert "v = intercept + slope * t" in str(fit)

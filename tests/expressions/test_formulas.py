import random

import numpy as np
import pytest
from scipy import optimize, special, stats

import steadfit as sf
from steadfit.expressions import machine
from steadfit.expressions.calculus import gradient
from steadfit.expressions.graph import FUNCTIONS, Graph
from steadfit.expressions.parser import MOST_CHARACTERS, MOST_NESTING, parse
from steadfit.expressions.program import compile_program

X = np.linspace(0.11, 0.83, 1500)  # more than one block of registers


def evaluate(text, x=X, **values):
    """A formula's values, then its derivatives."""
    graph, names = Graph(), list(values)
    value = parse(
        text, graph, lambda n: graph.add("x", 0) if n == "x" else graph.add("param", names.index(n))
    )
    program = compile_program([value, *gradient(value, len(names))], len(names))
    out = np.empty((1 + len(names), len(x)))
    machine.run(program, np.array([*values.values(), 0.0]), x[None], out[0], out[1:])
    return out


ARGUMENTS = {
    "arccosh": "1 + a*x",
    "erfcx": "9*a*x - 2",
    "voigt_profile": "30*x - 9*a, a, a*x",
    "where": "x < 0.5, a*x, a*a",
    "clip": "a*x, 0.3, 0.5",
    **dict.fromkeys(("floor", "ceil", "sign"), "9*a*x - 3"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("on_rows", [True, False])
def test_each_function_and_its_derivative_match_numpy(name, on_rows):
    function = getattr(np, name, None) or getattr(special, name)
    arguments = ARGUMENTS.get(name) or ", ".join(["a*x", "a - x/2"][: getattr(function, "nin", 1)])
    arguments = arguments if on_rows else arguments.replace("x", "0.37")

    def expected(a):
        return function(*eval(f"[{arguments}]", {"a": a, "x": X})) * np.ones_like(X)

    values, slopes = evaluate(f"{name}({arguments})", a=0.9)
    assert values == pytest.approx(expected(0.9), rel=3e-14, abs=1e-15)
    assert slopes == pytest.approx((expected(0.9 + 1e-7) - expected(0.9 - 1e-7)) / 2e-7, abs=1e-6)


@pytest.mark.parametrize("asymmetry", [-30, -1, 0, 0.01, 0.05, 0.3, 1, 3, 10, 300])
@pytest.mark.parametrize("name", ["emg_peak", "skewed_peak"])
def test_a_skewed_line_shape_is_scipys_with_its_top_moved_to_one_at_zero(name, asymmetry):
    kind = stats.exponnorm if name == "emg_peak" else stats.skewnorm
    density = (kind(abs(asymmetry)) if asymmetry else stats.norm()).pdf
    top = optimize.brentq(lambda u: density(u + 1e-5) - density(u - 1e-5), -0.001, 5)
    x = np.linspace(-8, 8, 101)
    found = evaluate(f"{name}(x, 1, a)", x, a=float(asymmetry))
    expected = density(top + np.copysign(1, asymmetry) * x) / density(top)
    assert found[0] == pytest.approx(expected, abs=1e-6)
    if asymmetry:
        ahead, behind = (evaluate(f"{name}(x, 1, a)", x, a=asymmetry + h)[0] for h in (1e-5, -1e-5))
        assert found[1] == pytest.approx((ahead - behind) / 2e-5, abs=1e-7)


def test_sines_stay_accurate_far_out():
    x = np.random.default_rng(0).uniform(-1, 1, 5000) * np.logspace(-3, 12, 5000)
    assert evaluate("sin(x)", x)[0] == pytest.approx(np.sin(x), abs=4e-16)
    assert evaluate("cos(x)", x)[0] == pytest.approx(np.cos(x), abs=4e-16)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("1 + 2*7 % 4 + -1 % 3", 5),
        ("8/2/2 - 1 - 1", 0),
        ("2*-3 + +1", -5),
        ("1e-3*1.E3 + .5", 1.5),
        ("y = np.cos(pi) * numpy.sqrt(4)", -2),
        ("(1 + 1 == 2) + 2*(3 != 3) + 4*(3 != 4) + 8*(1 == 2)", 5),
        ("ln(exp(2)) + max(1, 3)", 5),
    ],
)
def test_precedence_and_spelling(text, value):
    assert evaluate(text)[0] == pytest.approx(value)


def test_a_branch_that_is_not_taken_may_be_undefined():
    found = evaluate("where(x > 0.5, sqrt(a*(x - 0.5)), a)", a=4.0)
    assert found[0] == pytest.approx(np.where(X > 0.5, 2 * np.sqrt(abs(X - 0.5)), 4))
    assert found[1] == pytest.approx(np.where(X > 0.5, np.sqrt(abs(X - 0.5)) / 4, 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd() + x", "position 1: '__import__' is not a known function"),
        ("a*x.real", "position 4: an operator"),
        ("a*x; b", "position 4"),
        ("[a for a in x]", "position 1"),
        ("2x + a", "position 2: an operator, such as \\*"),
        ("a*(x + b", "position 9.*it ends"),
        ("a*epx(x)", "position 3.*Did you mean 'exp'"),
        ("a*exp(x, b)", "exp takes 1 argument"),
        ("a*e^(-k*x)", "write exp"),
        ("a*x + 2.5j", "complex"),
        ("2*x", "parameters to fit"),
        ("a*x1 + b*x2", "takes 2 columns"),
        ("gausian", "Did you mean 'gaussian'"),
        ("gaussian + lineer", "Did you mean 'linear'"),
        ("a*exp(-k*t)", "no variable. Call it x"),
        ("gaussian + a*x - voigt", "voigt is a model"),
        ("gaussian + width*x", "repeats a parameter"),
        ("gaussian + circle", "circle cannot be a term"),
        ("parabola", "Did you mean 'poly2'"),
        ("sigmoidal", "Did you mean 'logistic'"),
        ("splines", "Did you mean 'spline'"),
        ("fourier2", "period"),
        ("(" * (MOST_NESTING + 1) + "a*x" + ")" * (MOST_NESTING + 1), "nested"),
        ("-" * 3000 + "a*x", "nested"),
        ("a*x" + " + 1" * MOST_CHARACTERS, "4,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_but_arithmetic_is_refused(text, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(text, X, X)


@pytest.mark.filterwarnings("ignore::steadfit.FitWarning")
def test_any_text_gives_a_finite_fit_or_one_of_our_errors():
    rng, fitted = random.Random(0), 0
    atoms = "x", "x", "a", "b", "0", "2.5", "1e308", "1e999", "pi", "µ", "x1"
    junk = *"()+-*/^,<[].=' \0\n", "**", "lambda", "٣", "²"

    def expression(depth):
        kind = rng.random()
        if depth == 0 or kind < 0.2:
            return rng.choice(atoms)
        if kind < 0.45:
            return f"{rng.choice(list(FUNCTIONS))}({expression(depth - 1)})"
        return f"({expression(depth - 1)}{rng.choice('+-*/^<')}{expression(depth - 1)})"

    for _ in range(600):
        text = expression(3)
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(junk) * (rng.random() < 0.4) + text[place:]
        try:
            found = sf.fit(text, X[::60], np.cos(X[::60]), method="lsq")
        except (sf.InputError, sf.FitError):
            continue
        fitted += 1
        assert np.isfinite(list(found.params.values())).all(), text
    assert fitted > 20

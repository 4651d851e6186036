"""Joint fits, profile intervals and quantile regression, beside lmfit, iminuit and statsmodels."""

import warnings

import lmfit
import numpy as np
import statsmodels.api as sm
from iminuit import Minuit, cost

import steadfit as sf
from benchmarks.timing import HEADING, Race, best_time, duration, run_race
from scenes import laboratory as scenes

TRIALS = 400  # for each coverage, whose own error is then 1%


def _joint_races():
    x, y, _ = scenes.decays(1000, 100)

    def residuals(p):
        values = np.array([p[name].value for name in p])
        return (values[1::2, None] * np.exp(-values[0] * x) + values[2::2, None] - y).ravel()

    def peer():
        p = lmfit.create_params(k=1.0)
        for g in range(len(y)):
            p.add_many((f"A{g}", y[g, 0]), (f"c{g}", y[g, -1]))
        return lmfit.minimize(residuals, p)

    for method in ("auto", "lsq"):
        yield Race(
            f"One rate shared by 100 decays of 50 points, `{method}`, no start",
            "lmfit, with starts",
            50,
            lambda method=method: sf.fit(scenes.DECAY, x, y, shared=["k"], method=method),
            peer,
            lambda fit: abs(fit.params["k"] - scenes.RATE),
            lambda result: abs(result.params["k"].value - scenes.RATE),
        )


def _quantile_race():
    x, y = scenes.regression(1000, 100_000, 10)
    design = sm.add_constant(x)
    return Race(
        "Median regression, 100,000 x 10, with errors",
        "statsmodels",
        10,
        lambda: sf.fit("linear", x, y, method="quantile"),
        lambda: sm.QuantReg(y, design).fit(0.5),
        lambda fit: np.abs(fit.params["slope"] - 1).max(),
        lambda result: np.abs(result.params[1:] - 1).max(),
    )


def _profile_races():
    def peak(x, height, center, width, offset):
        return height * np.exp(-0.5 * ((x - center) / width) ** 2) + offset

    x, start = np.linspace(0, 10, 100), {"height": 3, "center": 4, "width": 0.8, "offset": 1}
    y = peak(x, **start) + np.random.default_rng(1000).normal(0, 0.2, x.size)
    for name, target, sigma in (("lmfit's `conf_interval`", 20, None), ("iminuit's MINOS", 5, 0.2)):
        fit = sf.fit("gaussian", x, y, method="lsq", sigma=sigma)
        exact = np.ravel(list(fit.interval(method="profile").values()))
        if sigma is None:
            model = lmfit.Minimizer(lambda p: peak(x, **p) - y, lmfit.create_params(**start))
            result = model.minimize()

            def peer(model=model, result=result):
                found = lmfit.conf_interval(model, result, sigmas=[0.95])
                return [(ends[0][1], ends[-1][1]) for ends in found.values()]
        else:
            minuit = Minuit(cost.LeastSquares(x, y, sigma, peak), **start).migrad().hesse()

            def peer(minuit=minuit):
                found = minuit.minos(cl=0.95).merrors.values()
                return [(e.min + e.lower, e.min + e.upper) for e in found]

        def gap(ends, exact=exact):
            return np.abs(np.ravel(ends) - exact).max()

        yield Race(
            "Profile intervals for a Gaussian peak of 100 points",
            name,
            target,
            lambda fit=fit: list(fit.interval(method="profile").values()),
            peer,
            gap,
            gap,
        )


def _speed():
    yield HEADING
    yield from map(run_race, [*_joint_races(), _quantile_race(), *_profile_races()])


def _growth():
    yield "Groups of 50 points", "`lsq`", "`auto`"
    for groups in (100, 1000, 10_000):
        x, y, _ = scenes.decays(1000, groups)
        calls = (
            lambda m=m, x=x, y=y: sf.fit(scenes.DECAY, x, y, shared=["k"], method=m)
            for m in ("lsq", "auto")
        )
        yield f"{groups:,}", *(duration(best_time(call, 0.3)) for call in calls)


def _holds(interval, value):
    return np.logical_and(interval[0] <= value, value <= interval[1])


def _short_series():
    yield "Curve", "Default", "`wald`"
    for name in scenes.SHORT_SERIES:
        hits = []
        for seed in range(1000, 1000 + TRIALS):
            x, y, truth = scenes.short_series(name, seed)
            fit = sf.fit(name, x, y)
            both = fit.interval(), fit.interval(method="wald")
            hits.append([[_holds(found[k], value) for k, value in truth.items()] for found in both])
        shares = np.mean(hits, axis=0)
        yield name, *(f"{s.mean():.1%} ({s.min():.1%})" for s in shares)


def _other_coverage():
    yield "Interval", "Covers"
    for groups, points, spread in ((2, 8, 0), (2, 8, 1), (10, 8, 1), (30, 6, 0.5), (30, 30, 1)):
        hits = []
        for seed in range(1000, 1000 + TRIALS):
            x, y, heights = scenes.decays(seed, groups, points, spread)
            found = sf.fit(scenes.DECAY, x, y, shared=["k"]).interval()
            hits.append([_holds(found["k"], scenes.RATE), _holds(found["A"], heights).mean()])
        noise = "unequal" if spread else "equal"
        label = f"Shared rate; own heights: {groups} groups of {points} points, {noise} noise"
        yield label, "; ".join(f"{share:.1%}" for share in np.mean(hits, axis=0))
    for rows in (30, 200, 2000):
        for q, is_uneven in ((0.5, False), (0.5, True), (0.9, False)):
            hits = []
            for seed in range(1000, 1000 + TRIALS):
                x, y = scenes.regression(seed, rows, 2, is_uneven)
                fit = sf.fit("linear", x, y, method=sf.Quantile(q))
                hits.append(_holds(fit.interval()["slope"], 1.0))
            noise = "uneven" if is_uneven else "even"
            yield f"Slopes at q = {q}: {rows:,} rows, {noise} noise", f"{np.mean(hits):.1%}"


def tables():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield "Laboratory fits: speed", _speed()
        yield "Joint fits: time by the number of groups", _growth()
        yield "95% intervals on 6 to 15 points: mean coverage (the least)", _short_series()
        yield "95% intervals of joint fits and of quantiles", _other_coverage()

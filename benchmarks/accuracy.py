"""How often `auto` is right with nothing set. The tests run the same measures on fewer scenes."""

from scenes.accuracy import LIMITS, NOT_OUTLIERS, clean, clutter_kinds, coverage, dirty, kept
from scenes.single import CLUTTER


def tables():
    """Yield each table as (title, rows), with the heading as the first row."""
    sizes = 5, 10, 20, 100, 2000, 100_000
    rows = [("Model", *(f"n = {n:,}" for n in sizes))]
    for name in LIMITS:
        shares = (
            f"{clean(name, n, 1000 if n <= 2000 else 200):.1%}"
            if n > 5 or name != "five columns"
            else ""
            for n in sizes
        )
        rows.append((name, *shares))
    yield "Clean data: `auto` gives exactly the `lsq` parameters and errors", rows

    rows = [("Data", *(f"n = {n:,}" for n in (30, 200, 2000, 50_000)))]
    for kind in NOT_OUTLIERS:
        found = (kept(kind, n, 200) for n in (30, 200, 2000, 50_000))
        rows.append((kind, *(f"{mean:.1%} ({least:.0%})" for mean, least in found)))
    yield "Not outliers: mean (least) share of points kept", rows

    rows = [("Model", "Outliers", *CLUTTER, "leverage")]
    for name, limit in LIMITS.items():
        for outliers in sorted({0.2, min(limit, 0.5), min(limit, 0.7), limit}):
            cells = [dirty(name, outliers, kind, 200) for kind in clutter_kinds(name, outliers)]
            cells = [f"{right:.1%}, {ratio:.2f}" for right, ratio in cells]
            rows.append((name, f"{outliers:.0%}", *cells, *[""] * (5 - len(cells))))
    yield "Dirty data: scenes right, and median error over that of `lsq` on the true inliers", rows

    cases = {
        "n = 10": (10, {}),
        "n = 100": (100, {}),
        "uneven, n = 50": (50, {"uneven": True}),
        "uneven, n = 500": (500, {"uneven": True}),
        "20% outliers, n = 50": (50, {"outliers": 0.2}),
        "40% on one side, n = 500": (500, {"outliers": 0.4, "kind": "one side"}),
    }
    rows = [("Model", *cases)]
    for name in LIMITS:
        found = (coverage(name, n, 1000, **options) for n, options in cases.values())
        rows.append((name, *(f"{least:.1%} to {most:.1%}" for least, most in found)))
    yield "Coverage of 95% intervals, least to most over the parameters", rows

"""`auto` and the robust losses on real tables, and on the families of generated scenes."""

from scenes import real_tables
from scenes.families import FAMILIES, share_right

HEADS = {
    "agree": "Halves agree",
    "wild": "Wildly apart",
    "majority": "Most rows aside",
    "unwarned": "... with no warning",
    "unsteady": "Moved by seed or order",
    "planted": "Survives 20% outliers",
}


def _real_rows():
    yield ["Columns", "Method", *HEADS.values(), "Width over HC3"]
    for kind, group in real_tables.load().items():
        for method in ("auto", "lsq", "huber", "cauchy", "tukey"):
            figures = real_tables.figures(group, method)
            shares = [f"{figures[name]:.1%}" for name in HEADS]
            yield [f"{kind} ({len(group)})", f"`{method}`", *shares, f"{figures['width']:.2f}"]


def _family_rows():
    yield ["Family", "Right"]
    for family in FAMILIES:
        yield [family, f"{share_right(family, range(20_000, 20_200)):.1%}"]


def tables():
    if real_tables.PATH.exists():
        yield "Real tables", _real_rows()
    yield "Families of scenes", _family_rows()

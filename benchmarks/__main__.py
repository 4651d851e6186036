"""Print tables as Markdown: `python -m benchmarks`, or `python -m benchmarks speed accuracy`.

Each module here that has a `tables()` is a part that can be named.
"""

import importlib
import pkgutil
import sys

import benchmarks

names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
for name in sys.argv[1:] or [name for name in names if not name.startswith("_")]:
    if name not in names:
        sys.exit(f"There is no part {name!r}.")
    for title, rows in getattr(importlib.import_module(f"benchmarks.{name}"), "tables", tuple)():
        print(f"\n### {title}\n")
        for number, row in enumerate(rows):
            print(f"| {' | '.join(row)} |", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")

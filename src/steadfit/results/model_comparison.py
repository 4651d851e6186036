"""The result of `compare` on a list of models."""

import math
from typing import Any

from steadfit.io.notes import printable
from steadfit.results.comparison import Comparison
from steadfit.results.fit import Fit
from steadfit.results.nested import FTest, free_parameters
from steadfit.results.summary import Row


class ModelComparison(Comparison):
    """One `Fit` for each model, by the model's name.

    Attributes
    ----------
    f_tests : dict of FTest
        For each curve that contains a simpler one in the list, the test against the largest such.
    """

    def __init__(
        self, fits: dict[str, Fit], failures: dict[str, str], f_tests: dict[str, FTest]
    ) -> None:
        super().__init__(fits, failures)
        self.f_tests = f_tests

    @property
    def best(self) -> str:
        """The name of the model with the lowest AIC."""
        return min(self, key=lambda name: (math.isnan(self[name].aic), self[name].aic))

    def records(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`: the criteria and the tests. The values are in each `Fit`."""
        figures = "n", "n_inliers", "scale", "rss", "r2", "chi_square", "aic", "bic"
        return [
            {"model": name, "parameters": round(free_parameters(fit), 6)}
            | {figure: getattr(fit, figure) for figure in figures}
            | dict(zip(FTest._fields, self.f_tests.get(name, [None] * 3), strict=True))
            | {"warnings": " ".join(fit.warnings) or None}
            for name, fit in self.items()
        ]

    def _table(self) -> list[Row]:
        head = "", "parameters", "inliers", "noise", "AIC", "BIC", "F", "p", "against"
        rows: list[Row] = [head]
        for name, fit in self.items():
            test = self.f_tests.get(name)
            tested = (f"{test.f:.3g}", f"{test.pvalue:.2g}", test.against) if test else ("",) * 3
            sizes = f"{free_parameters(fit):.3g}", f"{fit.n_inliers:,}", f"{fit.scale:.3g}"
            rows.append((name, *sizes, f"{fit.aic:.1f}", f"{fit.bic:.1f}", *tested))
        return [tuple(map(printable, row if self.f_tests else row[:-3])) for row in rows]

    def _title(self) -> str:
        first = next(iter(self.values()))
        return f"{len(self)} models of {first.n:,} rows ({first._method.name})"

    def _notes(self) -> list[str]:
        return [printable(f"Lowest AIC: {self.best}."), *super()._notes()]

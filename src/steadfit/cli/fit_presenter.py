"""How `steadfit fit` shows a fit."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.cli.answers import as_document
from steadfit.cli.batch import Case
from steadfit.cli.rows import Columns, labelled_rows
from steadfit.results.document import to_document
from steadfit.results.records import as_record
from steadfit.results.summary import as_text, notes


def found_for_rows(case: Case) -> Columns:
    """The columns of --out. A complex residual is given by its length."""
    assert case.selection is not None
    kept, inliers = case.selection.kept, case.result.inliers
    residuals = case.result.residuals(case.selection.x, case.selection.y)
    residuals = np.abs(residuals) if np.iscomplexobj(residuals) else residuals
    return {"residual": residuals, "inlier": inliers if kept is None else inliers[kept]}


@dataclasses.dataclass(frozen=True)
class FitPresenter:
    """How a `Fit` looks."""

    log: str | None

    def text(self, case: Case) -> str:
        return as_text(case.result, case.answers)

    def document(self, case: Case) -> dict[str, Any]:
        return to_document(case.result) | {"notes": notes(case.result)} | as_document(case.answers)

    def warnings(self, case: Case) -> Sequence[str]:
        return case.result.warnings

    def records(self, case: Case) -> list[dict[str, Any]]:
        return [as_record(case.result, case.answers)]

    def rows(self, cases: Sequence[Case], is_cloud: bool) -> Any:
        return labelled_rows(cases, found_for_rows, "inlier", is_cloud)

    def draw(self, cases: Sequence[tuple[str, Case]], figure: Any) -> None:
        from steadfit.plot import draw_fits

        draw_fits([(title, case.result) for title, case in cases], figure, self.log)

"""`steadfit fit`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.api.fit import fit
from steadfit.cli import flags
from steadfit.cli.answers import answers, as_document, check_asking
from steadfit.cli.batch import Batch, Case, expand
from steadfit.cli.models import chosen_model
from steadfit.cli.output import Output
from steadfit.cli.parsing import chosen_method, fit_options
from steadfit.cli.rows import Columns, labelled_rows
from steadfit.inputs.selection import shape_dims
from steadfit.results.document import to_document
from steadfit.results.records import as_record
from steadfit.results.summary import as_text, notes


def _found(case: Case) -> Columns:
    assert case.selection is not None
    kept, inliers = case.selection.kept, case.result.inliers
    residuals = case.result.residuals(case.selection.x, case.selection.y)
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
        return labelled_rows(cases, _found, "inlier", is_cloud)

    def draw(self, cases: Sequence[tuple[str, Case]], figure: Any) -> None:
        from steadfit.plot import draw_fits

        draw_fits([(title, case.result) for title, case in cases], figure, self.log)


def run(
    name: str,
    files: list[str],
    choosing: flags.Choosing,
    writing: flags.Writing,
    asking: flags.Asking,
    methods: flags.Methods,
    steering: flags.Steering,
    curves: flags.Curves,
    reading: flags.Reading,
) -> int:
    """Fit each file or group, and return the exit status."""
    model, method = chosen_model(name, steering, curves, writing), chosen_method(methods)
    check_asking(asking, shape_dims(model) is None)
    options = fit_options(steering, curves, shape_dims(model) or 3)
    batch = Batch(model, expand(files), reading, choosing, options, writing.out is None)
    output = Output(writing, batch.files, FitPresenter(curves.log), protected=[steering.outline])

    def solve(case: Case) -> None:
        chosen = case.selection
        assert chosen is not None
        settings: dict[str, Any] = (
            case.streamed or {"x": chosen.x, "y": chosen.y} | chosen.options
        ) | {
            "seed": steering.seed,
            "threads": steering.threads,
        }
        found = fit(chosen.model or model, method=method, **settings)
        if chosen.y is None and chosen.table is not None and 0 < found.n_inliers < found.n:
            # The summary can otherwise tell this only from a sample.
            spread = np.ptp(found.residuals(chosen.x)[found.inliers])
            found = found._with(_inlier_form_error=float(spread))
        found = chosen.annotate(found)
        case.answers, doubts = answers(found, asking)
        case.result = found._with(warnings=(*found.warnings, *doubts)) if doubts else found

    status = batch.run(solve, output.take)
    output.finish()
    return status

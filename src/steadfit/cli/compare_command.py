"""`steadfit compare`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from steadfit.api.compare import compare
from steadfit.cli import flags
from steadfit.cli.batch import Batch, Case, expand
from steadfit.cli.models import chosen_model
from steadfit.cli.output import Output
from steadfit.cli.parsing import compared_methods, fit_options
from steadfit.inputs.selection import shape_dims
from steadfit.io.notes import printable
from steadfit.results.comparison import Comparison
from steadfit.results.document import to_document


def _file_notes(case: Case) -> list[str]:
    table = case.selection and case.selection.table
    return list(table.notes) if table else []


@dataclasses.dataclass(frozen=True)
class ComparisonPresenter:
    """How a `Comparison` looks."""

    log: str | None

    def text(self, case: Case) -> str:
        skipped = next(iter(case.result.values())).n_skipped
        notes = [f"{skipped:,} rows skipped."] * bool(skipped) + _file_notes(case)
        return "\n\n".join(filter(None, [str(case.result), "\n".join(map(printable, notes))]))

    def document(self, case: Case) -> dict[str, Any]:
        fits = {name: to_document(fit) for name, fit in case.result.items()}
        return {"methods": fits, "failures": case.result.failures, "notes": _file_notes(case)}

    def warnings(self, case: Case) -> Sequence[str]:
        warned = [(name, text) for name, fit in case.result.items() for text in fit.warnings]
        return [f"{name}: {text}" for name, text in [*warned, *case.result.failures.items()]]

    def records(self, case: Case) -> list[dict[str, Any]]:
        failed = [{"method": name, "error": why} for name, why in case.result.failures.items()]
        return case.result.records() + failed

    def rows(self, cases: Sequence[Case], is_cloud: bool) -> Any:
        raise NotImplementedError("this command has no --out")

    def draw(self, cases: Sequence[tuple[str, Case]], figure: Any) -> None:
        from steadfit.plot.comparison import SIZE
        from steadfit.plot.fits import add_axes, is_spatial, panels
        from steadfit.plot.style import literal

        for (title, case), panel in zip(cases, panels(figure, len(cases), SIZE), strict=True):
            is_3d = is_spatial(next(iter(case.result.values())))
            ax = case.result.plot(add_axes(panel, 111, is_3d), self.log)
            if title:
                ax.set_title(literal(title), fontsize="medium")


def run(
    name: str,
    files: list[str],
    choosing: flags.Choosing,
    writing: flags.Reporting,
    methods: flags.Methods,
    steering: flags.Steering,
    curves: flags.Curves,
    reading: flags.Reading,
) -> int:
    """Fit each file or group by each method, and return the exit status."""
    model = chosen_model(name, steering, curves, writing)
    options = fit_options(steering, curves, shape_dims(model) or 3)
    compared_methods(methods, model)  # a mistake is reported once, before any file is read
    batch = Batch(model, expand(files), reading, choosing, options)
    output = Output(
        writing, batch.files, ComparisonPresenter(curves.log), protected=[steering.outline]
    )

    def solve(case: Case) -> None:
        chosen = case.selection
        assert chosen is not None
        settings = chosen.options | {"seed": steering.seed, "threads": steering.threads}
        listed = compared_methods(methods, model, chosen.x[0].size)
        found = compare(chosen.model or model, chosen.x, chosen.y, methods=listed, **settings)
        fits = {name: chosen.annotate(fit) for name, fit in found.items()}
        case.result = Comparison(fits, found.failures)

    status = batch.run(solve, output.take)
    output.finish()
    return status

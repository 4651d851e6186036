"""`steadfit compare`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from steadfit.api.compare import compare
from steadfit.cli import flags
from steadfit.cli.batch import Batch, Case, expand
from steadfit.cli.models import chosen_model
from steadfit.cli.output import Output
from steadfit.cli.parsing import (
    chosen_method,
    compared_methods,
    fit_options,
    model_names,
    with_covariance,
)
from steadfit.errors import InputError
from steadfit.inputs.selection import shape_dims
from steadfit.io.notes import printable
from steadfit.results.comparison import Comparison
from steadfit.results.document import to_document
from steadfit.results.model_comparison import ModelComparison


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
        found: dict[str, Any] = {"methods": fits}
        if isinstance(case.result, ModelComparison):
            tests = {name: test._asdict() for name, test in case.result.f_tests.items()}
            found = {"models": fits, "best": case.result.best, "f_tests": tests}
        return found | {"failures": case.result.failures, "notes": _file_notes(case)}

    def warnings(self, case: Case) -> Sequence[str]:
        warned = [(name, text) for name, fit in case.result.items() for text in fit.warnings]
        return [f"{name}: {text}" for name, text in [*warned, *case.result.failures.items()]]

    def records(self, case: Case) -> list[dict[str, Any]]:
        key = "model" if isinstance(case.result, ModelComparison) else "method"
        failed = [{key: name, "error": why} for name, why in case.result.failures.items()]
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
    model, *others = (chosen_model(one, steering, curves, writing) for one in model_names(name))
    options = fit_options(steering, curves, shape_dims(model) or 3)
    if others and curves.covariance:
        raise InputError("--covariance takes one model at a time.")
    method = chosen_method(methods) if others else None
    compared_methods(methods, model)  # a mistake is reported once, before any file is read
    batch = Batch(model, expand(files), reading, choosing, options)
    output = Output(
        writing,
        batch.files,
        ComparisonPresenter(curves.log),
        protected=[steering.outline, curves.covariance],
    )

    def solve(case: Case) -> None:
        chosen = case.selection
        assert chosen is not None
        settings: dict[str, Any] = {"seed": steering.seed, "threads": steering.threads}
        if others and chosen.table is not None:  # each formula may name columns of its own
            settings |= options | batch._chosen(chosen.table) | {"data": chosen.table}
            settings |= (
                {}
                if settings["y"] or settings["columns"] or chosen.y is None
                else {"y": chosen.names[-1]}
            )
            case.result = compare([model, *others], method=method, **settings)
            return
        settings |= with_covariance(chosen, curves)
        if others:
            case.result = compare([model, *others], chosen.x, method=method, **settings)
            return
        listed = compared_methods(methods, model, chosen.x[0].size)
        found = compare(chosen.model or model, chosen.x, chosen.y, methods=listed, **settings)
        fits = {name: chosen.annotate(fit) for name, fit in found.items()}
        case.result = Comparison(fits, found.failures)

    status = batch.run(solve, output.take)
    output.finish()
    return status

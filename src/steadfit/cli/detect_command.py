"""`steadfit detect`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.api.detect import detect
from steadfit.cli import flags
from steadfit.cli.answers import as_document, derived
from steadfit.cli.batch import Batch, Case, expand
from steadfit.cli.detect_flags import Finding
from steadfit.cli.models import chosen_shapes
from steadfit.cli.output import Output
from steadfit.cli.parsing import chosen_method, fit_options
from steadfit.cli.relation_flags import Relating
from steadfit.cli.relations import add_relations, asked_relations
from steadfit.cli.rows import Columns, labelled_rows
from steadfit.errors import InputError
from steadfit.inputs.selection import shape_dims
from steadfit.io.notes import printable
from steadfit.results.records import Estimate, estimate_cells
from steadfit.results.summary import aligned, estimate_row


def _found(case: Case) -> Columns:
    assert case.selection is not None
    labels, points = case.result.labels, case.selection.x
    residuals = np.full(len(labels), np.nan)
    order = np.argsort(labels, kind="stable")
    members = np.split(order, np.searchsorted(labels[order], np.arange(len(case.result))))[1:]
    for shape, rows in zip(case.result, members, strict=True):
        residuals[rows] = shape.residuals(points[rows])
    return {"residual": residuals, "label": labels}


def _counts(case: Case) -> dict[str, Any]:
    """The rows used and skipped, and the reader's notes; nothing for an image."""
    chosen = case.selection
    if case.streamed:
        return case.result._counts
    if chosen is None or chosen.table is None:
        return {}
    usable = np.isfinite(chosen.x).all(axis=1) & (chosen.options.get("weights", 1.0) > 0)
    used = int(np.count_nonzero(usable & np.isfinite(chosen.options.get("sigma", 1.0))))
    return {"n": used, "n_skipped": len(chosen.table) - used, "notes": chosen.notes}


def _file_warnings(case: Case) -> Sequence[str]:
    """What the reader warns of, which holds for every shape and for none."""
    if case.streamed:
        return case.result._counts.get("warnings", ())
    return case.selection.warnings if case.selection else ()


def _answers(found: Sequence[Any], texts: Sequence[str]) -> list[list[Estimate]]:
    """The derived values of each shape. In a mixed list, of those that have the parameters."""
    answers: list[list[Estimate]] = [[] for _ in found]
    for text in texts:
        errors = []
        for shape, values in zip(found, answers, strict=True):
            try:
                values.append(derived(shape, text))
            except InputError as error:
                errors.append(error)
        if errors and len(errors) == len(found):
            raise max(errors, key=lambda error: "Did you mean" in str(error))
    return answers


def _derived_table(case: Case) -> str:
    rows = [
        estimate_row(f"{k} {name}", *numbers)
        for k, values in enumerate(case.answers)
        for name, *numbers in values
    ]
    return "\n".join(aligned([("", "value", "error", "95% interval"), *rows])) if rows else ""


class DetectPresenter:
    """How `Detections` look."""

    def text(self, case: Case) -> str:
        lines = [f"Warning: {message}" for message in self.warnings(case)]
        if counts := _counts(case):
            on_shapes = sum(shape.n_inliers for shape in case.result)
            skipped = f"; {counts['n_skipped']:,} skipped" if counts["n_skipped"] else ""
            lines += [f"{counts['n']:,} rows used, {on_shapes:,} of them on a shape{skipped}."]
            lines += counts["notes"]
        blocks = str(case.result), _derived_table(case), "\n".join(map(printable, lines))
        return "\n\n".join(filter(None, blocks))

    def document(self, case: Case) -> dict[str, Any]:
        document = case.result.to_document()
        for shape, values in zip(document["shapes"], case.answers, strict=True):
            shape |= as_document(values)
        return document | _counts(case) | {"warnings": _file_warnings(case)}

    def warnings(self, case: Case) -> Sequence[str]:
        shared = _file_warnings(case)
        own = ((k, text) for k, one in enumerate(case.result) for text in one.warnings)
        return [*shared, *(f"shape {k}: {text}" for k, text in own if text not in shared)]

    def records(self, case: Case) -> list[dict[str, Any]]:
        return [
            {"label": k} | record | dict(estimate_cells(case.answers[k]))
            for k, record in enumerate(case.result.records())
        ]

    def rows(self, cases: Sequence[Case], is_cloud: bool) -> Any:
        return labelled_rows(cases, _found, "label", is_cloud)

    def draw(self, cases: Sequence[tuple[str, Case]], figure: Any) -> None:
        from steadfit.plot.fits import panels
        from steadfit.plot.style import literal

        for (title, case), panel in zip(cases, panels(figure, len(cases), (9, 7)), strict=False):
            ax = case.result.plot(panel.add_subplot())
            if case.selection is not None:
                setters = "xlabel", "ylabel", "zlabel"
                ax.set(**dict(zip(setters, map(literal, case.selection.names), strict=False)))
            if title:
                ax.set_title(literal(title), fontsize="medium")


def run(
    shapes: str,
    files: list[str],
    choosing: flags.Choosing,
    writing: flags.Writing,
    asking: Relating,
    finding: Finding,
    methods: flags.Methods,
    steering: flags.Steering,
    reading: flags.Reading,
) -> int:
    """Find the shapes in each file or group, and return the exit status."""
    names, method = chosen_shapes(shapes, steering), chosen_method(methods)
    asked = asked_relations(asking)
    options = fit_options(steering, flags.Curves(), shape_dims(names) or 3)
    batch = Batch(names, expand(files), reading, choosing, options, writing.out is None)
    output = Output(writing, batch.files, DetectPresenter(), [steering.outline])
    settings: dict[str, Any] = flags.given(finding) | {
        "seed": steering.seed,
        "threads": steering.threads,
    }

    def solve(case: Case) -> None:
        chosen = case.selection
        assert chosen is not None
        data = dict(case.streamed or {"x": chosen.x} | chosen.options)
        if "y" in data:  # --x and --y name a shape's columns in turn
            data["x"] = data.get("x", []) + data.pop("y")
        case.result = detect(names, method=method, **(data | settings))
        case.answers = _answers(case.result, asking.derive or ())
        add_relations(case.result, asked, case.answers)

    status = batch.run(solve, output.take)
    output.finish()
    return status

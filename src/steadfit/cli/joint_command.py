"""`steadfit fit --shared`: one fit of all the files and their groups."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit.api.joint import fit_groups
from steadfit.batch.problems import from_lists
from steadfit.cli import flags
from steadfit.cli.answers import answers, as_document
from steadfit.cli.batch import Batch, Case
from steadfit.cli.fit_presenter import found_for_rows
from steadfit.cli.output import Output
from steadfit.cli.rows import labelled_rows
from steadfit.errors import InputError
from steadfit.inputs.selection import Selection, shape_dims
from steadfit.problem.specification import Specification, split_options
from steadfit.results.document import to_document
from steadfit.results.joint import JointFit
from steadfit.results.joint_summary import group_records, joint_notes
from steadfit.results.records import Estimate
from steadfit.results.summary import as_text


@dataclasses.dataclass
class JointPresenter:
    """How a `JointFit` looks. It has one case, which stands for all the `members`."""

    log: str | None
    members: list[Case] = dataclasses.field(default_factory=list)

    def text(self, case: Case) -> str:
        return as_text(case.result, case.answers)

    def document(self, case: Case) -> dict[str, Any]:
        notes = {"notes": joint_notes(case.result)}
        return to_document(case.result) | notes | as_document(case.answers)

    def warnings(self, case: Case) -> Sequence[str]:
        return case.result.warnings

    def records(self, case: Case) -> list[dict[str, Any]]:
        return group_records(case.result, [member.answers for member in self.members])

    def rows(self, cases: Sequence[Case], is_cloud: bool) -> Any:
        import polars as pl

        frames, files = [], list(dict.fromkeys(member.file for member in self.members))
        for number, file in enumerate(files):
            own = [member for member in self.members if member.file == file]
            frame = labelled_rows(own, found_for_rows, "inlier", is_cloud)
            source = pl.lit(number if is_cloud else file).alias("source")
            frames.append(frame.with_columns(source) if len(files) > 1 else frame)
        return pl.concat(frames, how="diagonal_relaxed")

    def draw(self, cases: Sequence[tuple[str, Case]], figure: Any) -> None:
        from steadfit.plot.joint import draw_joint

        draw_joint(cases[0][1].result, figure, self.log)


def _fit(spec: Specification, cases: list[Case], shared: list[str], threads: Any) -> JointFit:
    chosen = [case.selection for case in cases if case.selection is not None]
    first = chosen[0]
    if any(one.table is None for one in chosen):
        raise InputError("--shared takes tables or point clouds, and not images.")
    per_row, options = split_options(first.options, len(first.names) - 1)
    per_row = {name: [one.options[name] for one in chosen] for name in per_row}
    y = None if first.y is None else [one.y for one in chosen]
    problems = from_lists([one.x for one in chosen], y, per_row, shape_dims(spec.model))
    is_many = len({case.file for case in cases}) > 1
    labels = [({"source": case.file} if is_many else {}) | (case.group or {}) for case in cases]
    keys = {name: np.array([label[name] for label in labels], object) for name in labels[0]}
    problems.roster = problems.roster._replace(keys=keys)
    spec = spec._replace(model=first.model or spec.model, options=options)
    return fit_groups(spec, problems, first.facts() | {"_row_numbers": None}, shared, threads)


def _answer(
    fit: JointFit, members: list[Case], asking: flags.Asking
) -> tuple[list[Estimate], list[str]]:
    """Give each group the values that it has of its own. Returns all values, and the warnings."""
    whole = [text for text in asking.derive or () if not np.ndim(fit.derive(text).value)]
    found, doubts = answers(fit, flags.Asking(derive=whole))
    common = list(found)
    own = dataclasses.replace(asking, derive=[t for t in asking.derive or () if t not in whole])
    for member, label in zip(members, fit._group_names, strict=True):
        mine, raised = answers(member.result, own)
        member.answers, doubts = common + mine, doubts + raised
        found += [value._replace(name=f"{value.name} [{label}]") for value in mine]
    return found, doubts


def run_jointly(
    spec: Specification,
    batch: Batch,
    shared: list[str],
    asking: flags.Asking,
    threads: int | None,
    output: Output,
) -> int:
    """Fit all the cases of a batch together, and return the exit status."""
    cases: list[Case] = []
    if status := batch.run(lambda case: None, cases.append):
        return status
    if len(cases) < 2:
        raise InputError("--shared needs groups: several files, or the columns of --by.")
    fit, presenter = _fit(spec, cases, shared, threads), output.presenter
    assert isinstance(presenter, JointPresenter)
    for number, group in zip(fit._members, fit, strict=True):
        selection = cases[number].selection
        assert selection is not None
        presenter.members.append(
            dataclasses.replace(cases[number], result=selection.annotate(group))
        )
    found, doubts = _answer(fit, presenter.members, asking)
    fit = fit._with(_usual_interval=asking.interval or "wald")
    fit = fit._with(warnings=tuple(dict.fromkeys([*fit.warnings, *doubts])))
    names = Selection(None, None, {}, fit._names)
    output.take(Case(", ".join(batch.files), None, cases[0].whole, None, names, None, fit, found))
    output.finish()
    return 0

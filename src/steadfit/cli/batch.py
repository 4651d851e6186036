"""Go through files and their groups. One that fails is reported, and the rest go on."""

import dataclasses
import glob
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.cli.console import complain
from steadfit.cli.flags import Choosing, Reading, given
from steadfit.cli.parsing import column_keys, conditions
from steadfit.errors import FitError, FitWarning, InputError
from steadfit.inputs.selection import Selection, checked_image, select
from steadfit.io import Table, as_table
from steadfit.io.reading import read_with_warnings
from steadfit.io.rows import groups
from steadfit.runtime.progress import tracking
from steadfit.streams.files import open_large

FAILURES = InputError, FitError, MemoryError


@dataclasses.dataclass
class Case:
    """One file, or one group of its rows, and what came of it."""

    file: str
    group: dict[str, Any] | None = None
    whole: Selection | None = None  # of the file
    rows: NDArray[np.intp] | None = None  # the group's, among the file's
    selection: Selection | None = None  # of the group
    streamed: dict[str, Any] | None = None  # for a large file, the arguments that choose its data
    result: Any = None
    answers: list[Any] = dataclasses.field(default_factory=list)  # of --derive and the like
    error: Exception | None = None

    @property
    def group_name(self) -> str:
        """Such as "serum=FI6v3, virus=WT"; "" for a whole file."""
        pairs = (self.group or {}).items()
        return ", ".join(f"{name}={'' if value is None else value}" for name, value in pairs)

    @property
    def name(self) -> str:
        """The file and the group."""
        file = "standard input" if self.file == "-" else self.file
        return f"{file} [{self.group_name}]" if self.group else file


def expand(files: Sequence[str]) -> list[str]:
    """The files, with the wildcards filled in that a shell such as cmd.exe leaves alone."""
    return [
        match
        for name in files
        for match in ([] if os.path.exists(name) else sorted(glob.glob(name))) or [name]
    ]


@dataclasses.dataclass(frozen=True)
class Batch:
    """The inputs of one command."""

    model: Any
    files: list[str]
    reading: Reading
    choosing: Choosing
    options: dict[str, Any]
    may_stream: bool = False  # the command takes a large file in pieces, and writes no rows

    def _read(self, file: str) -> tuple[Table | NDArray[Any], tuple[str, ...]]:
        settings = given(self.reading)
        sheet = settings.get("sheet", "")
        try:
            return read_with_warnings(file, **settings)
        except InputError:
            if not sheet.isdecimal():  # a sheet's name comes before its position
                raise
        settings["sheet"] = int(sheet)
        return read_with_warnings(file, **settings)

    def _chosen(self, table: Table) -> dict[str, Any]:
        flags = self.choosing
        return {
            "x": column_keys(table, flags.x),
            "y": column_keys(table, filter(None, [flags.y])),
            "columns": column_keys(table, filter(None, [flags.columns])),
            "where": conditions(table, flags.where),
        }

    def _cases(self, file: str) -> list[Case]:
        can_stream = self.may_stream and not self.choosing.by
        if can_stream and (large := open_large(file, **given(self.reading))):
            chosen = {name: value for name, value in self._chosen(large.head).items() if value}
            streamed = chosen | self.options | {"data": large}
            return [Case(file, selection=Selection(None, None, {}), streamed=streamed)]
        (data, said), flags = self._read(file), self.choosing
        if not isinstance(data, Table):
            if flags.x or flags.y or flags.columns or flags.by:
                raise InputError("an image has no columns for --x, --y, --columns or --by.")
            region = conditions(as_table({"x": [0.0], "y": [0.0]}), flags.where) or None
            image = checked_image(self.model, data, None, None)
            whole = select(self.model, image, where=region, options=self.options)
            whole = dataclasses.replace(whole, warnings=said)
            return [Case(file, whole=whole, selection=whole)]
        by = column_keys(data, flags.by)
        whole = select(
            self.model, data=data, options=self.options, taken=by or (), **self._chosen(data)
        )
        if by is None:
            return [Case(file, whole=whole, selection=whole)]
        parts = ((group, rows, whole.part(rows)) for group, rows in groups(data, by))
        return [Case(file, group, whole, rows, part) for group, rows, part in parts if len(part.x)]

    def _run_file(
        self, file: str, solve: Callable[[Case], None], finish: Callable[[Case], None]
    ) -> None:
        try:
            cases = self._cases(file)
        except FAILURES as error:
            finish(Case(file, error=error))
            return
        with tracking(cases, "groups") as counted:
            for case in counted:
                try:
                    solve(case)
                except FAILURES as error:
                    case.result, case.error = None, error
                finish(case)

    def run(self, solve: Callable[[Case], None], take: Callable[[Case], None]) -> int:
        """Solve each case and hand it on, failed or not. Returns the exit status."""
        statuses = [0]

        def finish(case: Case) -> None:
            if case.error is not None:
                statuses.append(complain(case.error, case.name))
            take(case)

        with tracking(self.files, "files") as files, warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)  # the results carry them
            for file in files:
                self._run_file(file, solve, finish)
        return max(statuses)

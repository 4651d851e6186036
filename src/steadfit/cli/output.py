"""Print each case as it is solved, and write the files that gather them."""

import dataclasses
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from steadfit.cli.batch import Case
from steadfit.cli.console import tell
from steadfit.cli.flags import Reporting
from steadfit.errors import InputError
from steadfit.inputs.selection import Selection
from steadfit.io.notes import printable
from steadfit.io.table import unique_names
from steadfit.io.writing import (
    CLOUD_SUFFIXES,
    TABLE_SUFFIXES,
    atomically,
    check_target,
    write_table,
)
from steadfit.results.document import dumps

PLOT_SUFFIXES = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
EACH = "{name}"  # in an output's name, asks for one file to a case
MOST_PANELS = 64  # in one picture; more are too small to read
DOTS_PER_INCH = 150
MOST_DOTS = 4000  # across a picture


class Presenter(Protocol):
    """How one command's results look."""

    def text(self, case: Case) -> str:
        """The summary."""

    def document(self, case: Case) -> dict[str, Any]:
        """What --json prints."""

    def warnings(self, case: Case) -> Sequence[str]:
        """What --json also says on standard error."""

    def records(self, case: Case) -> list[dict[str, Any]]:
        """The rows of --table."""

    def rows(self, cases: Sequence[Case], is_cloud: bool) -> Any:
        """The frame of --out, for the cases of one file."""

    def draw(self, cases: Sequence[tuple[str, Case]], figure: Any) -> None:
        """The picture of --plot, with a title for each case."""


def _close_output() -> None:
    """Discard what is yet to be printed, which Python would otherwise try again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Output:
    """The results of one command. Its files are checked before any work is done.

    None may replace one of the `inputs`, nor a `protected` file that the command also reads.
    """

    def __init__(
        self,
        flags: Reporting,
        inputs: Sequence[str],
        presenter: Presenter,
        protected: Sequence[str | Path | None] = (),
    ) -> None:
        self._protected = [*inputs, *(str(name) for name in protected if name)]
        self.flags, self.inputs, self.presenter = flags, inputs, presenter
        self.suffixes = {
            "plot": PLOT_SUFFIXES,
            "out": TABLE_SUFFIXES + CLOUD_SUFFIXES,
            "table": TABLE_SUFFIXES,
        }
        paths = {kind: getattr(flags, kind, None) for kind in self.suffixes}
        self.targets: dict[str, Path] = {kind: p.expanduser() for kind, p in paths.items() if p}
        self._claimed: set[str] = set()
        for kind, path in self.targets.items():
            self._claim(kind, path)
        self._kept: list[Case] = []
        self._records: list[dict[str, Any]] = []
        self._printed = 0

    def _claim(self, kind: str, path: Path) -> Path:
        check_target(path, self.suffixes[kind], self._protected)
        if os.path.realpath(path) in self._claimed:
            raise InputError(f"{path} would be written twice. Give each output its own name.")
        self._claimed.add(os.path.realpath(path))
        return path

    def _is_each(self, kind: str) -> bool:
        return kind != "table" and EACH in self.targets[kind].name

    def _path_for(self, kind: str, case: Case) -> Path:
        """The case's own file, numbered if another has taken the name."""
        words = [Path(case.file).stem, *map(str, (case.group or {}).values())]
        name, pattern = re.sub(r"[^\w.+-]+", "_", "_".join(words))[:150], self.targets[kind]
        paths = (
            pattern.with_name(pattern.name.replace(EACH, f"{name}_{k}" if k > 1 else name))
            for k in range(1, len(self._claimed) + 2)
        )
        return self._claim(kind, next(p for p in paths if os.path.realpath(p) not in self._claimed))

    def _print(self, case: Case) -> None:
        if self.flags.json:
            for message in self.presenter.warnings(case):
                tell(f"Warning: {case.name}: {message}")
            print(dumps({"file": case.file, "group": case.group} | self.presenter.document(case)))
            return
        is_one = len(self.inputs) == 1 and case.group is None
        heading = "" if is_one else "\n" * bool(self._printed) + f"== {printable(case.name)}\n"
        print(heading + self.presenter.text(case))
        self._printed += 1

    def take(self, case: Case) -> None:
        """Print a case, and keep what the files need of it."""
        if case.error is None:
            try:
                self._print(case)
                sys.stdout.flush()
            except BrokenPipeError:  # as after `| head`; the files are still wanted
                if not self.targets:
                    raise
                _close_output()
            except OSError as error:  # such as a full disk
                _close_output()
                raise InputError(f"standard output: {error.strerror}.") from None
        if "table" in self.targets:
            self._records += self._records_of(case)
        kinds = [kind for kind in ("plot", "out") if kind in self.targets and case.selection]
        for kind in kinds:
            if self._is_each(kind) and case.error is None:
                self._write(
                    kind, self._path_for(kind, case), [dataclasses.replace(case, rows=None)]
                )
        gathered = [kind for kind in kinds if not self._is_each(kind)]
        if gathered == ["plot"] and case.selection:  # many large files need not stay in memory
            names = Selection(None, None, {}, case.selection.names)
            case = dataclasses.replace(case, whole=None, selection=names)
        if gathered:
            self._kept.append(case)

    def _records_of(self, case: Case) -> list[dict[str, Any]]:
        found = (
            [{"error": printable(str(case.error))}] if case.error else self.presenter.records(case)
        )
        place = [("file", printable(case.file)), *(case.group or {}).items()]
        names = [name for name, _ in place]
        return [
            dict(
                zip(unique_names([*names, *r]), [*(v for _, v in place), *r.values()], strict=True)
            )
            for r in found
        ]

    def finish(self) -> None:
        """Write the files that gather all cases."""
        if "table" in self.targets and any("error" not in row for row in self._records or [{}]):
            write_table(_frame_of(self._records), self.targets["table"])
        for kind in ("out", "plot"):
            is_wanted = kind in self.targets and not self._is_each(kind)
            if is_wanted and any(case.error is None for case in self._kept):
                self._write(kind, self.targets[kind], self._kept)

    def _write(self, kind: str, path: Path, cases: list[Case]) -> None:
        if kind == "plot":
            self._plot(path, [case for case in cases if case.error is None])
            return
        import polars as pl

        by_file: dict[int, list[Case]] = {}
        for case in cases:
            by_file.setdefault(id(case.whole), []).append(case)
        frames, is_cloud = [], path.suffix.lower() in CLOUD_SUFFIXES
        for same in by_file.values():
            frame = self.presenter.rows(same, is_cloud)
            if len(self.inputs) > 1:
                file = self.inputs.index(same[0].file) if is_cloud else printable(same[0].file)
                name = unique_names([*frame.columns, "file"])[-1]
                frame = frame.with_columns(pl.lit(file).alias(name))
            frames.append(frame)
        tables = [same[0].whole and same[0].whole.table for same in by_file.values()]
        headers = [getattr(table, "las_header", None) for table in tables]
        write_table(pl.concat(frames, how="diagonal_relaxed"), path, headers)

    def _plot(self, path: Path, cases: list[Case]) -> None:
        if len(cases) > MOST_PANELS:
            raise InputError(
                f"{len(cases)} results are too many for one picture. "
                f"For one each, put {EACH} in the name: --plot '{EACH}{path.suffix}'."
            )
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        from steadfit.plot.fonts import font_settings

        titles = [
            "; ".join(filter(None, [Path(c.file).name * (len(self.inputs) > 1), c.group_name]))
            for c in cases
        ]
        names = [name for case in cases if case.selection for name in case.selection.names]
        with rc_context(font_settings("".join(titles + names))), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(layout="constrained")
            self.presenter.draw(list(zip(titles, cases, strict=True)), figure)
            dots = min(DOTS_PER_INCH, MOST_DOTS / figure.get_figwidth())
            with atomically(path) as stream:
                figure.savefig(stream, format=path.suffix[1:].lower(), dpi=dots)


def _frame_of(records: list[dict[str, Any]]) -> Any:
    """Records as a frame with all their keys, the remarks last."""
    import polars as pl

    names = list(dict.fromkeys(name for record in records for name in record)) or ["file"]
    names.sort(key=lambda name: name in ("warnings", "error"))
    columns = {name: [record.get(name) for record in records] for name in names}
    return pl.DataFrame(columns, strict=False).fill_nan(None)

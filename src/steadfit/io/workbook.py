"""Read a table from a sheet of an Excel or OpenDocument workbook."""

from dataclasses import replace

from steadfit.errors import InputError, suggestion
from steadfit.io.cells import Options
from steadfit.io.clocks import settle_clocks
from steadfit.io.frames import cell_text
from steadfit.io.layout import find_layout
from steadfit.io.source import Source, decoding
from steadfit.io.table import Table

LOCKED = "it is a workbook that is locked with a password. Save a copy without one."


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    for name in sorted(names, key=lambda name: name != sheet):
        if isinstance(sheet, str) and name.strip().casefold() == sheet.strip().casefold():
            return name
    if str(sheet).isdecimal() and int(sheet) < len(names):
        return names[int(sheet)]
    raise InputError(
        f"there is no sheet {sheet!r}. Set sheet (--sheet) to one of: "
        f"{', '.join(map(repr, names))}.{suggestion(str(sheet), names)}"
    )


def read_workbook(source: Source, sheet: str | int | None, options: Options) -> Table:
    """Read the given sheet, or the only one that holds numbers. Formulas give their saved value."""
    from python_calamine import CalamineWorkbook, PasswordError

    options = replace(options, separator=None, place="row")
    with decoding("workbook"), source.open() as stream:
        try:
            book = CalamineWorkbook.from_filelike(stream)
        except PasswordError:
            raise InputError(LOCKED) from None
        names = book.sheet_names if sheet is None else [_sheet_name(sheet, book.sheet_names)]
        grids = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in names
        }
    layouts = {}
    for name, grid in grids.items():
        rows = ([cell_text(cell) for cell in row] for row in grid)
        try:
            layouts[name] = find_layout(enumerate(rows, 1), options)
        except InputError:
            continue
    if not layouts:
        raise InputError(
            f"there are no rows of numbers in {', '.join(map(repr, names))}. Check sheet "
            "(--sheet); if the cells are formulas, open and save the workbook to compute them."
        )
    # A cover sheet may hold a date or a count, but it has no header over them.
    tables = {name: found for name, found in layouts.items() if found.has_header} or layouts
    if len(tables) > 1 or any(
        len(f.rows) > len(tables[min(tables)].rows) for f in layouts.values()
    ):
        raise InputError(
            "several sheets hold numbers. "
            f"Set sheet (--sheet) to one of: {', '.join(map(repr, layouts))}."
        )
    name, layout = tables.popitem()
    if len(names) > 1:
        layout.notes.insert(0, f"Read sheet {name!r}; set sheet (--sheet) for another.")
    for column, at in layout.columns.items():
        if not any(row.cells[at].strip() for row in layout.rows):
            advice = "If it holds formulas, open and save the workbook to compute them."
            layout.notes.append(f"Column {column!r} is empty. {advice}")
    return settle_clocks(layout.table(options), options.clock)

"""Text to records: the encoding, the separator and the quoting."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from steadfit.errors import InputError
from steadfit.io.cells import Kind, Options, kind_of
from steadfit.io.layout import WHITESPACE, Layout, find_layout
from steadfit.io.notes import quoted

# Left to choose among all code pages, the detector garbles short headers.
ENCODINGS = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "cp1252",
    "cp1250",
    "cp1251",
    "cp932",
    "cp949",
    "gb18030",
)
# Added to the detector's confidence in cp1252. Tuned on headers: units such as m² are no prose.
WESTERN_LEAD = 0.01
# In order of preference: the earlier ones are less likely to be part of a cell.
SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)
_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}
# Lines tried with each separator, half from each end: more than most preambles have.
TRIAL_LINES = 400
# Six times as many as a spreadsheet has.
MOST_COLUMNS = 100_000
# Control codes that text does not use; instruments do frame their lines with 1 to 4.
_BINARY = re.compile(r"[\x05-\x06\x0e-\x19]")
_SPACED_NUMBERS = re.compile(r"[-+.\deE]*\d(?:[ \t]+[-+]?\d[-+.\deE]*)+")
_REMARK = re.compile(r"^([-+.\deE,; \t]*\d) +# .*", re.MULTILINE)


def _detect(lines: bytes) -> str | None:
    """The likeliest encoding of the lines that are not ASCII; the others say nothing of it."""
    from chardet import detect_all  # slow to import, and most files are ASCII

    guesses = detect_all(
        lines, include_encodings=ENCODINGS, ignore_threshold=True, compat_names=False
    )
    best = max(guesses, key=lambda g: g["confidence"] + WESTERN_LEAD * (g["encoding"] == "cp1252"))
    return best["encoding"]


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text of `data`, and the name of its encoding."""
    advice = "Set encoding (--encoding), for example to big5 or koi8_r"
    lines = (line for line in io.BytesIO(data) if not line.isascii())
    used = encoding or ("utf-8" if data.isascii() else _detect(b"".join(lines)))
    try:
        text = data.decode(used).removeprefix("\ufeff") if used else ""
    except (LookupError, UnicodeError) as error:
        raise InputError(f"cannot be read as {used} ({error}). {advice}.") from None
    if not used or (not encoding and _BINARY.search(text)):
        raise InputError(f"not a known format, nor text in a usual encoding. {advice}.")
    return text, used


def encoding_notes(found: str, given: str | None) -> list[str]:
    """The note that names an encoding which was guessed, and is not UTF-8."""
    if given or found.startswith("utf-8"):
        return []
    return [f"Read as {found}. If names look wrong, set encoding (--encoding)."]


def _split_lines(text: str) -> list[str]:
    """Split at any line end, and drop the NULs and end-of-file mark that old software leaves."""
    return io.StringIO(text.replace("\0", "").rstrip("\x1a"), newline=None).readlines()


def _records(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each record, with the number of the line on which it starts."""
    spaced = separator == WHITESPACE
    texts = (" ".join(line.split()) for line in lines) if spaced else iter(lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=not spaced)
    start = 1
    try:
        for cells in reader:
            # A line break in a quoted cell is sound, unless rows of numbers went in with it.
            swallowed = lines[start : reader.line_num]
            if any(_width(line, separator) > 1 for line in swallowed if '"' not in line):
                raise csv.Error("a quote is not closed")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {start}, {quoted(lines[start - 1])}, cannot be split into cells ({error}). "
            "Check its quotes."
        ) from None


def _width(line: str, separator: str) -> int:
    """Return the number of cells, if `separator` cuts this line cleanly and frees a number."""
    if separator == WHITESPACE:
        cells = line.replace('"', "").split()
    else:
        cells = [cell.strip() for cell in re.sub(r'"[^"]*"', "0", line).split(separator)]
    kinds = [kind_of(cell) for cell in cells]
    for cell, kind in zip(cells, kinds, strict=True):
        # Signs of the wrong separator: "1," of "1, 2", and "5 2" of "1,5 2,5".
        cut_number = kind is Kind.WORD or separator == ","
        if re.fullmatch(r"[-+.\d]+[,;]", cell) or (cut_number and _SPACED_NUMBERS.fullmatch(cell)):
            return 0
    return len(cells) if Kind.NUMBER in kinds else 0


def check_separator(separator: str | None) -> str | None:
    """Return the character that the user means."""
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(
                f"separator (--separator) must be one character, tab or space, not {separator!r}."
            )
    return separator


def _find_separator(lines: Sequence[str], decimal: str | None) -> str:
    """Return the first separator that cuts many lines into equally many cells."""
    if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?\s*', lines[0])):
        return declared[1]
    half = TRIAL_LINES // 2
    trial = [*lines[:half], *lines[half:][-half:]]
    scores = {}
    for separator in SEPARATORS:
        least = 1 if separator == WHITESPACE else 2
        widths = Counter(width for line in trial if (width := _width(line, separator)) >= least)
        scores[separator] = max(widths.values(), default=0)
    best = next(s for s in SEPARATORS if 2 * scores[s] > max(scores.values()) or s == WHITESPACE)
    if best != ",":
        return best
    # 1,5 on every line is two columns, or one with decimal commas.
    filled = [line.strip() for line in trial if line.strip()]
    single = [line for line in filled if "," in line and kind_of(line) is Kind.NUMBER]
    if len(single) < sum("," in line for line in filled) or decimal == ".":
        return best
    if decimal is None and kind_of(filled[0]) is Kind.WORD:
        raise InputError(
            f"{quoted(single[0])} could be one number or two, and no header settles it. "
            "Set decimal=',' (--decimal) for one, or separator=',' (--separator) for two."
        )
    return WHITESPACE if decimal else best


def text_layout(text: str, options: Options) -> tuple[Layout, Options]:
    """Find the table in `text`. The options come back with the separator filled in."""
    lines = _split_lines(text)
    longest = max(lines, key=len, default="")
    if max(len(longest.split()), *map(longest.count, SEPARATORS[:-1])) > MOST_COLUMNS:
        raise InputError(f"a line has over {MOST_COLUMNS:,} columns. Save one row to a point.")
    if " # " in text:
        lines = [_REMARK.sub(r"\1", line) for line in lines]
    separator = options.separator or _find_separator(lines, options.decimal)
    options = replace(options, separator=separator)
    return find_layout(_records(lines, separator), options), options

"""Dates and times as text, to seconds since 1970 UTC."""

import re
from collections.abc import Collection
from datetime import UTC, datetime

_DAY = r"\d{1,4}(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d{1,4}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED_DAY = rf"\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
CLOCK = r"(\d+):([0-5]\d(?:\.\d+)?)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?"
_ZONE = r"z|utc|gmt|([+-])(\d\d):?(\d\d)?"
DATE = re.compile(
    rf"(?:({_DAY}|{_NAMED_DAY}|\d{{4}}-\d\d)(?:$|t|,? +)|(?=\d+:))(?:{CLOCK} ?(?:{_ZONE})?)?",
    re.IGNORECASE,
)

ORDERS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
# A four-digit year in front, or a month's name, needs no order.
_CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")


def _midnight(day: str, order: str) -> float | None:
    parts = re.split(r"[-/., ]+", day)
    if len(parts) == 2:  # 2024-03 is the first of its month.
        parts.append("1")
    for form in (*_CLEAR_FORMATS, *ORDERS[order]):
        try:
            return datetime.strptime(" ".join(parts), form).replace(tzinfo=UTC).timestamp()
        except ValueError:
            continue
    return None


def _seconds(cells: Collection[str], order: str) -> dict[str, float]:
    midnights: dict[str | None, float | None] = {None: 0.0}
    seconds = {}
    for cell in cells:
        if match := DATE.fullmatch(cell.strip()):
            day, hours, minutes, rest, half, sign, zone_hours, zone_minutes = match.groups()
            if day not in midnights:
                midnights[day] = _midnight(day, order)
            if (midnight := midnights[day]) is None:
                continue
            hour = float(hours or 0)
            if half:
                hour = hour % 12 + 12 * (half.lower() == "pm")
            east = 3600 * int(zone_hours or 0) + 60 * int(zone_minutes or 0)
            clock = 3600 * hour + 60 * float(minutes or 0) + float(rest or 0)
            seconds[cell] = midnight + clock + (east if sign == "-" else -east)
    return seconds


def read_dates(cells: Collection[str], order: str | None) -> tuple[dict[str, float], str | None]:
    """Return the seconds of each readable cell, and a cell that could be read two ways, if any."""
    if order or not any(re.match(r"\s*\d\d?[-/.]\d", cell) for cell in cells):
        return _seconds(cells, order or "dmy"), None
    orders = ["dmy", "mdy"]
    if any(re.match(r"\s*\d\d-\d\d-\d\d\b", cell) for cell in cells):
        orders.append("ymd")
    elif all(re.match(r"\s*\d\d?\.", cell) for cell in cells):
        orders.remove("mdy")  # No country writes month.day.year.
    best, *others = sorted((_seconds(cells, order) for order in orders), key=len, reverse=True)
    equals = [other for other in others if len(other) == len(best)]
    return best, next((c for c in best if any(r.get(c) != best[c] for r in equals)), None)

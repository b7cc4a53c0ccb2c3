"""Dates and times of day, as seconds."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from math import nan

import numpy as np

from undula.core.errors import Invalid
from undula.readers.table import Floats, Kind

DAY = 86400.0
EPOCH = datetime(1970, 1, 1)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
ORDERS = ("dmy", "mdy", "ymd")

# A comma may stand for a point: the two are swapped in a file with decimal commas.
_DATE = (
    r"\d{4}([-/.,])\d\d?\2\d\d?|\d\d?([-/.,])\d\d?\3(?:\d{4}|\d\d)|\d{4}-\d\d|"
    r"\d\d?[-. ]+[a-z]{3,9}[-., ]+\d{4}|[a-z]{3,9}[., ]+\d\d?[., ]+\d{4}"
)
_TIME = r"(\d\d?):(\d\d)(?::(\d\d))?([.,]\d+)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?"
MOMENT = re.compile(rf"(?=.)({_DATE})?(?:(?:^|[T_ ,.] ?){_TIME})?", re.IGNORECASE | re.ASCII)


def is_moment(cell: str) -> bool:
    # 1,2,34 is three numbers.
    return bool(MOMENT.fullmatch(cell)) and cell.count(",") < 2


def readings(cells: Sequence[str]) -> Floats:
    """[cells, date orders]: the seconds that each cell means in each order, or NaN."""
    try:
        if cells[0][4:5] == "-":
            epoch = EPOCH if datetime.fromisoformat(cells[0]).tzinfo is None else EPOCH.replace(tzinfo=UTC)
            seconds = [(moment - epoch).total_seconds() for moment in map(datetime.fromisoformat, cells)]
            return np.broadcast_to(np.array(seconds)[:, None], (len(cells), len(ORDERS)))
    except (ValueError, TypeError):
        pass
    return np.array([_reading(cell.strip()) for cell in cells])


def settle(seconds: Floats, example: str, order: str | None, place: str) -> tuple[Floats, Kind]:
    """Choose the date order that reads the most cells."""
    match = MOMENT.fullmatch(example)
    kind: Kind = "date" if not match else "time of day" if not match[1] else "zoned" if match[9] else "date"
    if order:
        return seconds[:, ORDERS.index(order)].copy(), kind
    counts = np.isfinite(seconds).sum(axis=0)
    day_first, month_first, year_first = seconds.T
    if counts[2] > max(counts[:2]):
        return year_first.copy(), kind
    if counts[0] == counts[1] and not np.array_equal(day_first, month_first, equal_nan=True):
        if match and match[3] in (".", ","):
            return day_first.copy(), kind
        if not np.allclose(np.diff(day_first), np.diff(month_first), atol=1e-5, equal_nan=True):
            raise Invalid(
                f"{place}: dates such as {example!r} may have the day or the month first; "
                "give --date-order dmy or --date-order mdy"
            )
        kind = "unordered"
    return (day_first if counts[0] >= counts[1] else month_first).copy(), kind


def _reading(cell: str) -> tuple[float, ...]:
    match = MOMENT.fullmatch(cell) if len(cell) < 64 else None
    if not match:
        return (nan, nan, nan)
    day, _, _, hours, minutes, whole, fraction, half, zone = match.groups()
    seconds = 0.0
    if hours:
        if fraction and not whole:
            hours, minutes, whole = "0", hours, minutes
        hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
        seconds = hour * 3600 + int(minutes) * 60 + int(whole or 0) + float(f"0.{(fraction or '')[1:]}")
        if zone and zone[0] in "+-":
            seconds -= int(zone[0] + "1") * (int(zone[1:3]) * 3600 + int(zone[-2:]) * 60)
    first, second, third = _midnights(day) if day else (0.0, 0.0, 0.0)
    return first + seconds, second + seconds, third + seconds


@lru_cache(maxsize=1024)
def _midnights(text: str) -> tuple[float, ...]:
    parts = re.findall(r"\d+|[a-z]+", text.lower())
    named = "mdy" if parts[0].isalpha() else "dmy" if parts[1].isalpha() else None
    fixed = "ymd" if len(parts[0]) == 4 and not named else named
    return tuple(_midnight(dict(zip(fixed or order, [*parts, "1"], strict=False))) for order in ORDERS)


def _midnight(parts: dict[str, str]) -> float:
    try:
        month = MONTHS.index(parts["m"][:3]) + 1 if parts["m"].isalpha() else int(parts["m"])
        year = int(parts["y"]) if len(parts["y"]) == 4 else 1969 + (int(parts["y"]) - 69) % 100
        return (date(year, month, int(parts["d"])) - EPOCH.date()).days * DAY
    except ValueError:
        return nan

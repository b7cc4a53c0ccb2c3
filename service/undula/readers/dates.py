"""Dates and times of day, as seconds."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, option
from undula.readers import words
from undula.readers.options import CHOICES, ReadOptions
from undula.readers.table import Column, Floats, Kind

DAY = 86400.0
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
ORDERS = CHOICES["date_order"]
_FIELDS = {"hour": 3600, "minute": 60, "second": 1}
MOST_SHAPES = 2000  # Twelve months, am and pm, and fields of each length make some hundreds.

_DATE = (
    r"\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(?:\d{4}|\d\d)|\d{4}-\d\d|"
    r"\d\d?[-. ]+[a-z]{3,9}[-., ]+(?:\d{4}|\d\d)|[a-z]{3,9}[., ]+\d\d?[., ]+\d{4}"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )"
_TIME = (
    r"(?P<first>\d{1,3}):(?P<second>\d\d)(?::(?P<third>\d\d))?(?:[.,](?P<fraction>\d+))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+](?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?"
)
MOMENT = re.compile(
    rf"(?=.)(?:{_WEEKDAY}?(?P<date>{_DATE}))?(?:(?:^|[T_ ,] ?){_TIME})?", re.IGNORECASE | re.ASCII
)
ZEROED = bytes.maketrans(b"123456789", b"000000000")


def is_moment(cell: str) -> bool:
    return len(cell) < 64 and bool(MOMENT.fullmatch(cell))


def readings(cells: Sequence[str]) -> Floats:
    """[cells, date orders]: the seconds that each means in each order; NaN if missing, infinite if no date.

    Where the order makes no difference, there may be one column. Cells that differ only
    in their digits have one shape, and are read together.
    """
    data = "\n".join([*cells, ""]).replace("\u202f", " ").encode("ascii", "replace")
    zeroed, characters = data.translate(ZEROED), np.frombuffer(data, np.uint8)
    if zeroed == (shape := zeroed[: len(cells[0]) + 1]) * len(cells):
        return of_one_shape(shape.decode(), characters.reshape(len(cells), -1))
    shapes = zeroed.split(b"\n")[:-1]
    codes = {shape: code for code, shape in enumerate(dict.fromkeys(shapes))}
    coded = np.fromiter(map(codes.__getitem__, shapes), np.intp, len(shapes))
    ends = np.flatnonzero(characters == ord("\n"))
    groups = np.split(coded.argsort(kind="stable"), np.bincount(coded).cumsum()[:MOST_SHAPES])
    seconds = np.full((len(cells), len(ORDERS)), np.inf)
    for shape, rows in zip(list(codes)[:MOST_SHAPES], groups, strict=False):
        seconds[rows] = of_one_shape(shape.decode(), characters[ends[rows, None] + np.arange(-len(shape), 0)])
    return seconds


def settle(column: Column, options: ReadOptions) -> tuple[Column, str | None]:
    """The column as seconds, and its date order where that is sure. Numbers such as 20240131 are dates too."""
    if column.values.ndim == 1:
        return _compact(column) if column.kind == "number" and not options.time_unit else column, None
    match = MOMENT.fullmatch(column.example)
    if match and not match["date"]:
        return replace(column, values=column.values[:, 0].copy(), kind="time of day"), None
    kind: Kind = "zoned" if match and match["zone"] else "date"
    if column.values.shape[1] == 1:
        return replace(column, values=column.values[:, 0], kind=kind), None
    counts = np.isfinite(column.values).sum(axis=0)
    day_first, month_first, _ = column.values.T
    order = options.date_order or ORDERS[int(counts.argmax())]
    sure = bool(options.date_order) or counts[0] != counts[1] or order == "ymd"
    dotted = match and match[3] == "."  # Nobody writes the month first with points.
    if not sure and not dotted and not np.array_equal(day_first, month_first, equal_nan=True):
        kind = "unordered"
        if not np.allclose(np.diff(day_first), np.diff(month_first), atol=1e-5, equal_nan=True):
            raise Invalid(
                f"{column}: dates such as {column.example!r} may have the day or the month first; "
                f"give {option('date_order')} dmy or {option('date_order')} mdy"
            )
    values = column.values[:, ORDERS.index(order)].copy()
    elsewhere = np.isfinite(column.values[np.isinf(values).argmax()]).any()
    flaw = f"a date that is not {order}" if elsewhere else column.flaw
    return replace(column, values=values, kind=kind, flaw=flaw), order if sure else None


def join_fields(columns: list[Column]) -> list[Column]:
    """Columns named year, month and day are a date, and the hour, minute and second after a date belong to it."""
    joined: list[Column] = []
    rank = len(_FIELDS)
    for column in columns:
        field = words.words(column.name) if column.kind == "number" else ""
        if field == "day" and [words.words(each.name) for each in joined[-2:]] == ["year", "month"]:
            month, year = joined.pop(), joined.pop()
            known = np.isfinite(year.values + month.values + column.values) & (
                abs(year.values) + abs(month.values) < 1e4
            )
            days = _midnights(*(np.where(known, each.values, 1) for each in (year, month, column)))
            column = Column(
                year.number, np.where(known, days, np.nan), "date", kind="date", flaw="no such day"
            )
        elif field in list(_FIELDS)[rank:]:
            rank, date = list(_FIELDS).index(field) + 1, joined.pop()
            # Beside a date that has its time of day already, they only repeat it.
            if not (date.values % (_FIELDS[field] * (24 if field == "hour" else 60)) > 0).any():
                joined.append(replace(date, values=date.values + column.values * _FIELDS[field]))
                continue
            joined.append(date)
        rank = 0 if column.kind in ("date", "unordered") else len(_FIELDS)
        joined.append(column)
    return joined


def running(column: Column, options: ReadOptions) -> Column:
    """Times with no date run on past midnight. 12:34 is minutes and seconds if the header or the option says so."""
    match, values, turn = MOMENT.fullmatch(column.example), column.values, DAY
    if match and not match["third"] and not match["half"]:
        header = words.words(f"{column.name} {column.subtitle}")
        unit = options.time_unit or ("s" if re.search(r"\b(mm?|min) (ss?|sec)\b", header) else None)
        if match["fraction"] or unit == "s":
            values, turn = values if match["fraction"] else values / 60, 3600
        elif not unit and not re.search(r"\b(hh? mm?|h min|hrs? min)\b", header):
            known = values[np.isfinite(values)]
            if len(known) and (
                known.max() >= DAY or (known[0] < 3600 and np.diff(known).min(initial=0) >= 0)
            ):
                raise Invalid(
                    f"{column}: times such as {column.example!r} may be minutes and seconds, or hours and "
                    f"minutes; give the unit of the last part, {option('time_unit')} s or {option('time_unit')} min"
                )
    return replace(column, values=values + turn * np.cumsum(np.diff(values, prepend=0) < -turn / 2))


def of_one_shape(shape: str, characters: NDArray[np.uint8]) -> Floats:
    """`shape` has a 0 for each digit, so that its match says where the fields of every cell are."""
    cell = shape.strip()
    characters = characters[:, shape.find(cell) :]
    if len(cell) >= 64 or not (match := MOMENT.fullmatch(cell)):
        missing = not cell or cell.lower() == "nan" or words.MISSING.fullmatch(cell)
        return np.full((len(characters), 1), np.nan if missing else np.inf)

    digits = np.ascontiguousarray(characters[:, : len(cell)].T) - np.uint8(ord("0"))

    def number(start: int, end: int) -> Any:
        return (
            10.0 ** np.arange(end - start)[::-1] @ digits[start:end].astype(np.float64) if start >= 0 else 0.0
        )

    fields = ("first", "second", "third", "fraction", "zone_hours", "zone_minutes")
    hours, minutes, whole, fraction, zone_hours, zone_minutes = (number(*match.span(name)) for name in fields)
    if match["fraction"] and not match["third"]:
        hours, minutes, whole = 0, hours, minutes
    elif match["half"]:
        hours = hours % 12 + 12 * (match["half"].lower() == "pm")
    offset = (zone_hours * 60 + zone_minutes) * (-60 if (match["zone"] or "").startswith("-") else 60)
    seconds = hours * 3600 + minutes * 60 + whole - offset + fraction / 10.0 ** len(match["fraction"] or "")
    if not match["date"]:
        return np.reshape(seconds, (-1, 1))

    parts = list(re.compile(r"0+|[a-z]+").finditer(cell.lower(), *match.span("date")))
    named = next(
        (order for part, order in zip(parts, ("mdy", "dmy"), strict=False) if part[0].isalpha()), None
    )
    values = [_month(part[0]) if part[0].isalpha() else number(*part.span()) for part in parts] + [1]

    def moments(order: str) -> Any:
        year, month, day = (values[order.index(part)] for part in "ymd")
        if len(parts[order.index("y")][0]) < 4:
            year = 1969 + (year - 69) % 100
        return _midnights(year, month, day) + seconds

    if fixed := named or ("ymd" if len(parts[0][0]) == 4 else None):
        return np.reshape(moments(fixed), (-1, 1))
    year_first = (
        moments("ymd") if len(parts[0][0]) == len(parts[2][0]) == 2 else np.full(len(characters), np.inf)
    )
    return np.column_stack([moments("dmy"), moments("mdy"), year_first])


def _month(name: str) -> int:
    return MONTHS.index(name[:3]) + 1 if name[:3] in MONTHS else 0


def _midnights(year: Any, month: Any, day: Any) -> Floats:
    """Infinite where there is no such day."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64)
    least = months.min()
    starts = (
        np.arange(least, months.max() + 2).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    )
    days = starts[months - least] + day - 1
    real = (month >= 1) & (month <= 12) & (day >= 1) & (days < starts[months - least + 1])
    return np.where(real, days * DAY, np.inf)


def _compact(column: Column) -> Column:
    if not words.says(words.CALENDAR, column.name):
        return column
    for digits in (0, 4, 6):  # Of the time of day, after yyyymmdd.
        day, time = np.divmod(column.values, 10**digits)
        if ((day > 1700_00_00) & (day < 2200_00_00) & (time % 1 == 0)).all():
            time *= 10 ** (6 - digits)
            seconds = _midnights(day // 10_000, day // 100 % 100, day % 100)
            seconds += time // 10_000 * 3600 + time // 100 % 100 * 60 + time % 100
            if np.isfinite(seconds).all() and (time % 100 < 60).all():
                return replace(column, values=seconds, kind="date")
    return column

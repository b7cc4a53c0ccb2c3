"""Tell the columns that hold readings from those that hold time, a row count or a trial's number."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undula.core.errors import Invalid
from undula.readers import words
from undula.readers.clock import regular_steps
from undula.readers.dates import DAY
from undula.readers.options import ReadOptions
from undula.readers.table import Column, Floats, Table, find_column, listed

# The shape of a column is judged on this many rows.
SAMPLE = 20_000


def assign_roles(
    table: Table, options: ReadOptions, variables: Sequence[str]
) -> tuple[Column | None, list[Column], list[Column]]:
    """The time or index column, the trial columns, and the columns of readings."""
    chosen = [_named(table.columns, name, "--columns") for name in options.columns or ()]
    if table.sample_rate:
        return None, [], chosen or table.columns
    wanted = {*chosen, *(find_column(table.columns, name) for name in variables)}
    columns = _join_dates(table.columns)
    rest = [column for column in columns if column not in wanted]
    if dated := [column for column in chosen if column.kind != "number"]:
        raise Invalid(f"--columns names {dated[0]}, which holds dates or times and not readings")

    times = [column for column in rest if _is_time(column, alone=len(columns) == 1)]
    counts = [column for column in rest if column not in times and is_index(column) and column.name]
    if (options.time_column or "").casefold() == "none":
        clock = None
        times = [column for column in times if column.name != "T"]
    elif options.time_column:
        number = _named(table.columns, options.time_column, "--time-column").number
        clock = next((column for column in reversed(columns) if column.number <= number), columns[0])
    elif times:
        clock = max(times, key=lambda column: (round(_rising(column), 1), _is_surely_time(column)))
    elif len(columns) > 1 and not (variables and len(columns) == len(variables)):
        clock = _unnamed_clock([column for column in rest if column not in counts], columns)
        clock = clock or next(iter(counts), None)
    else:
        clock, counts = None, []

    others = [column for column in times if not clock or _is_surely_time(column) or _is_even(column)]
    trials = [column for column in rest if _is_trial(column, clock)]
    spent = {clock, *others, *counts, *trials}
    if clock:
        spent |= {column for column in rest if _repeats(column, clock)}
    readings = [column for column in columns if column not in spent]
    if clock and not options.time_column and not chosen:
        _refuse_second_clock(clock, others, readings)
    return clock, trials, chosen or readings


def is_index(column: Column) -> bool:
    values = _sample(column)
    if column.kind != "number" or len(values) < 2 or words.says(words.TIME, column.name):
        return False
    if len(column.name) == 1 and column.number > 1:  # Further right, i, n and x are more often readings.
        return False
    if words.says(words.INDEX, column.name, column.subtitle):
        return _is_whole(values) and _steady(values) > 0.6
    anonymous = words.words(column.name) in ("", "x") and not words.seconds_in(column.subtitle)
    return anonymous and _is_whole(values) and float(np.mean(np.diff(values) == 1)) > 0.8


def _named(columns: list[Column], name: str, option: str) -> Column:
    column = find_column(columns, name) or next((c for c in columns if str(c.number) == name), None)
    if column is None:
        raise Invalid(f"{option} names {name[:60]!r}, but the columns of numbers are {listed(columns)}")
    return column


def _join_dates(columns: list[Column]) -> list[Column]:
    """A date and the time of day beside it are one column. Alone, a time of day runs on past midnight."""
    joined: list[Column] = []
    for column in columns:
        if column.kind == "time of day" and joined and joined[-1].kind in ("date", "unordered"):
            day = joined.pop()
            column = replace(day, values=day.values + column.values, name=f"{day.name} {column.name}".strip())
        elif column.kind == "time of day":
            midnights = np.cumsum(np.diff(column.values, prepend=0) < -DAY / 2)
            column = replace(column, values=column.values + DAY * midnights)
        joined.append(column)
    return joined


def _is_surely_time(column: Column) -> bool:
    return column.kind != "number" or words.says(words.TIME, column.name, column.subtitle)


def _is_time(column: Column, *, alone: bool) -> bool:
    """By its name. A name that may also be a reading's, such as T, counts only if the column rises."""
    if _is_surely_time(column):
        return True
    if alone or not words.says(words.PERHAPS_TIME, column.name, column.subtitle):
        return False
    steps = np.diff(_sample(column))
    if words.words(column.name) in ("s", "h", "d") and not column.subtitle:
        return column.number == 1 and _is_even(column)
    return not len(steps) or bool((np.mean(steps >= 0) > 0.8 and steps.max() > 0) or _is_even(column, -1))


def _unnamed_clock(candidates: list[Column], columns: list[Column]) -> Column | None:
    """Where no name says so, only a first column that rises steadily is time, and only if it has no name."""
    lead = 0
    while lead < len(columns) - 2 and (
        _is_trial(columns[lead], columns[lead + 1])
        or (is_index(columns[lead]) and _is_even(columns[lead + 1]))
    ):
        lead += 1
    for column in candidates:
        values = _sample(column)
        if len(values) < 3 or column.number < columns[lead].number:
            continue
        steps = np.diff(values)
        anonymous = words.words(column.name) in ("", "x")
        if column is columns[lead]:
            steady, onward = _steady(values) > 0.8, bool(steps.min() >= 0)
            # A named x may be a position that happens to rise, so it must be as regular as a clock.
            if anonymous and steady and (onward or lead) and _steady(values, 0.05) > 0.8:
                return column
            if anonymous and not column.name and onward and steady and len(values) > 50:
                return column
            doubtful = (
                (onward and steady) if column.name else steady or bool(steps.min() > 0 and len(steps) > 6)
            )
        else:
            doubtful = _is_even(column)
        if doubtful and len(values) >= 8:
            raise _ambiguous(column)
    return None


def _refuse_second_clock(clock: Column, others: list[Column], readings: list[Column]) -> None:
    """Signals side by side may each bring a time column, and the columns need not agree."""
    first = min((column.number for column in readings if column.number > clock.number), default=np.inf)
    for column in readings:
        if not clock.name and not column.name and len(column.values) >= 8 and _is_even(column):
            raise _ambiguous(column)
    for column in others:
        between = first < column.number < max(reading.number for reading in readings or [clock])
        if between and not np.isclose(np.ptp(_sample(column)), np.ptp(_sample(clock)), rtol=0.01, atol=0):
            raise Invalid(f"{clock} and {column} are different times; give --time-column and --columns")


def _ambiguous(column: Column) -> Invalid:
    return Invalid(
        f"{column} rises steadily, so it may be time or a signal; "
        f"give --time-column {column.number} if it is time, or else the real time column or 'none'"
    )


def _is_trial(column: Column, clock: Column | None) -> bool:
    """Whole numbers that change rarely: under a name such as 'run', or unnamed before the time column."""
    if column.name:
        placed = words.says(words.TRIAL, column.name)
    else:
        placed = clock is not None and column.number < clock.number and _steady(_sample(clock)) > 0.8
    if not placed or column.kind != "number":
        return False
    values = _sample(column)
    return _is_whole(values) and int(np.count_nonzero(np.diff(values))) <= len(values) / 4


def _repeats(column: Column, clock: Column) -> bool:
    """An unnamed copy of the time column, or an unnamed row count before it."""
    if column.name:
        return False
    same = np.array_equal(column.values[:SAMPLE], clock.values[:SAMPLE], equal_nan=True)
    return same or (column.number < clock.number and is_index(column))


def _sample(column: Column) -> Floats:
    values = column.values[:SAMPLE]
    values = values[np.isfinite(values)]
    return values if len(values) else np.zeros(1)


def _rising(column: Column) -> float:
    steps = np.diff(_sample(column))
    return float(np.mean(steps > 0)) if len(steps) else 0.0


def _steady(values: Floats, tolerance: float = 0.5) -> float:
    """The share of steps that are near the usual one."""
    if len(values) < 2:
        return 0.0
    usual, _ = regular_steps(values)
    return float(np.mean(np.abs(np.diff(values) - usual) < tolerance * usual))


def _is_even(column: Column, direction: int = 1) -> bool:
    values = _sample(column)
    steps = direction * np.diff(values)
    return len(steps) > 1 and bool(steps.min() > 0 and steps.max() < 1.1 * steps.min())


def _is_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())

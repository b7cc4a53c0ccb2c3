"""Tell the columns that hold readings from those that hold time, a row count, a trial's number or a label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers import words
from undula.readers.channels import find, place_of
from undula.readers.grid import usual_step
from undula.readers.options import ReadOptions
from undula.readers.table import Column, Floats, Table, listed
from undula.readers.units import is_unit, split_unit, unit_of

# The shape of a column is judged on this many rows.
SAMPLE = 20_000


@dataclass(frozen=True)
class Roles:
    clock: Column | None  # Of time, or a row count.
    trials: list[Column]
    label: Column | None
    readings: list[Column]


def assign_roles(table: Table, options: ReadOptions, wanted: Sequence[str] = ()) -> Roles:
    """A column that `options.columns` or `wanted` names holds readings, whatever it looks like."""
    chosen = [named(table, name, "columns") for name in options.columns or ()]
    label = table.labels or (
        named(table, options.label_column, "label_column") if options.label_column else None
    )
    columns = [column for column in table.columns if column is not label]
    if table.plain:
        return Roles(None, [], label, chosen or columns)
    if dated := [column for column in chosen if column.kind != "number"]:
        raise Invalid(f"{option('columns')} names {dated[0]}, which holds dates or times and not readings")
    places = find([column.name for column in columns], wanted)
    kept = {*chosen, *(columns[place] for place in places if place is not None)}
    rest = [column for column in columns if column not in kept]

    times = [column for column in rest if _is_time(column, columns)]
    counts = [column for column in rest if column.name and column not in times and is_index(column)]
    if (options.time_column or "").casefold() == "none":
        clock = None
    elif options.time_column:
        clock = named(table, options.time_column, "time_column")
    elif times:
        clock = max(times, key=lambda column: (round(_rising(column), 1), _is_surely_time(column)))
    elif len(columns) > 1 and len(columns) != len(wanted):
        clock = _unnamed_clock([column for column in rest if column not in counts], columns)
        clock = clock or next(iter(counts), None)
    else:
        clock, counts = None, []

    others = [column for column in times if _is_second_time(column, clock)]
    trials = [column for column in rest if _is_trial(column, clock)]
    spent = {
        clock,
        *others,
        *counts,
        *trials,
        *(column for column in rest if clock and _repeats(column, clock)),
    }
    readings = [column for column in columns if column not in spent]
    if clock and not options.time_column and not chosen:
        _refuse_second_clock(clock, others, readings)
    return Roles(clock, trials, label, chosen or readings)


def named(table: Table, name: str, role: str) -> Column:
    by_number = {column.number: column for column in table.columns}
    names = [by_number[at].name if at in by_number else "" for at in range(1, max(by_number) + 1)]
    place = place_of(names, name)
    if place is None or place + 1 not in by_number:
        raise Invalid(
            f"{option(role)} names {name[:60]!r}, but the columns of numbers are {listed(table.columns)}"
        )
    return by_number[place + 1]


def is_index(column: Column) -> bool:
    said = words.says(words.INDEX, column.name, column.subtitle)
    anonymous = words.words(column.name) in ("", "x") and not (
        column.subtitle and words.seconds_in(column.subtitle)
    )
    if column.kind != "number" or not (said or anonymous) or words.says(words.TIME, column.name):
        return False
    if len(column.name) == 1 and column.number > 1:  # Further right, i, n and x are more often readings.
        return False
    values = _sample(column)
    if len(values) < 2 or not _is_whole(values):
        return False
    return _steady(values) > 0.6 if said else float(np.mean(np.diff(values) == 1)) > 0.8


def is_label(column: Column) -> bool:
    return words.says(words.LABEL, column.name) and _is_whole(_sample(column))


def _is_surely_time(column: Column) -> bool:
    return column.kind != "number" or words.says(words.TIME, column.name, column.subtitle)


def _is_time(column: Column, columns: list[Column]) -> bool:
    """By its name. A name that may also be a reading's counts only if the column rises."""
    if (sure := _is_surely_time(column)) or not words.says(words.PERHAPS_TIME, column.name, column.subtitle):
        return sure
    unit = unit_of(column.name, column.subtitle)
    timed = bool(words.seconds_in(unit))
    if len(columns) == 1 or (is_unit(unit) and not timed and len(split_unit(column.name)[0]) < 3):
        return False
    if column.name in ("T", "s", "S", "h", "H", "d", "D") and not timed:  # Temperature, distance, height.
        before = columns[: columns.index(column)]
        return all(map(is_index, before)) and _rises(column) and _steady(_sample(column), 0.05) > 0.8
    return len(column.values) < 2 or _rises(column) or _is_even(column, -1)


def _is_second_time(column: Column, clock: Column | None) -> bool:
    """Beside the clock, a name of one letter is time only if the column keeps pace with it."""
    if _is_surely_time(column) or (clock is None and column.name != "T"):
        return True
    if clock is None or len(column.name) > 1:
        return clock is not None and _rises(column) and _steady(_sample(column)) > 0.8
    return column.name == "t" and _same_span(column, clock)


def _unnamed_clock(candidates: list[Column], columns: list[Column]) -> Column | None:
    """Where no name says so, only a first column that rises steadily is time, and only if it has no name."""
    lead = 0
    while lead < len(columns) - 2 and (
        _is_trial(columns[lead], columns[lead + 1])
        or (is_index(columns[lead]) and _is_even(columns[lead + 1]))
    ):
        lead += 1
    for column in candidates:
        if column is columns[lead] and len(values := _sample(column)) >= 3:
            steps = np.diff(values)
            steady, onward = _steady(values) > 0.8, bool(steps.min() >= 0)
            # A named x may be a position that happens to rise, so it must be as regular as a clock.
            if words.words(column.name) in ("", "x") and (onward or lead) and _steady(values, 0.05) > 0.8:
                return column
            if not column.name and onward and steady and len(values) > 50:
                return column
            climbs = onward and np.count_nonzero(steps) > 6
            if len(values) >= 8 and ((onward and steady) if column.name else steady or climbs):
                raise _ambiguous(column)
        elif column.number > columns[lead].number and len(column.values) >= 8 and _is_even(column):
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
        if between and not _same_span(column, clock):
            raise Invalid(
                f"{clock} and {column} are different times; give {option('time_column')} and {option('columns')}"
            )


def _ambiguous(column: Column) -> Invalid:
    return Invalid(
        f"{column} rises steadily, so it may be time or a signal; "
        f"give {option('time_column')} {column.number} if it is time, or else the real time column or 'none'"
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
    same = column.values[0] == clock.values[0] and np.array_equal(_sample(column), _sample(clock))
    return same or (column.number < clock.number and is_index(column))


def _sample(column: Column) -> Floats:
    values = column.values[:SAMPLE]
    values = values[np.isfinite(values)]
    return values if len(values) else np.zeros(1)


def _same_span(column: Column, clock: Column) -> bool:
    return bool(np.isclose(np.ptp(_sample(column)), np.ptp(_sample(clock)), rtol=0.01, atol=0))


def _rising(column: Column) -> float:
    steps = np.diff(_sample(column))
    return float(np.mean(steps > 0)) if len(steps) else 0.0


def _rises(column: Column) -> bool:
    steps = np.diff(_sample(column))
    return len(steps) > 0 and bool(np.mean(steps >= 0) > 0.8 and steps.max() > 0)


def _steady(values: Floats, tolerance: float = 0.5) -> float:
    """The share of steps that are near the usual one."""
    steps = np.diff(values)
    usual = usual_step(steps)
    return float(np.mean(np.abs(steps - usual) < tolerance * usual)) if usual else 0.0


def _is_even(column: Column, direction: int = 1) -> bool:
    # Most columns of a wide file fail on a few of their values, at little cost.
    few = column.values[: SAMPLE : min(len(column.values), SAMPLE) // 16 + 1].tolist()
    if few != sorted(few, reverse=direction < 0):
        return False
    steps = direction * np.diff(_sample(column))
    return len(steps) > 1 and bool(steps.min() > 0 and steps.max() < 1.1 * steps.min())


def _is_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())

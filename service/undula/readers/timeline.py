"""A table's readings, checked and placed in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from undula.core.errors import Invalid
from undula.readers import words
from undula.readers.clock import IGNORE_TIME, UnevenTime, measure
from undula.readers.options import SECONDS, ReadOptions
from undula.readers.roles import assign_roles, is_index
from undula.readers.table import Column, Table, find_column, listed


@dataclass(frozen=True)
class Timeline:
    readings: list[Column]
    clock: Column | None
    step: float | None  # In the clock's own unit.
    dt: float | None  # In seconds; None for an index column.
    breaks: list[int]  # The rows that start a new stretch.


def lay_out(table: Table, options: ReadOptions, variables: Sequence[str] = (), *, unbroken: bool) -> Timeline:
    clock, trials, readings = assign_roles(table, options, variables)
    if not readings:
        raise Invalid(f"there are no readings, only {listed(table.columns)}; name a signal with --columns")
    if variables:
        readings = match(readings, variables)

    rows = slice(0, len(readings[0].values))
    if clock:
        rows = _without_empty_ends(table, clock)
    table.require_numbers([*([clock] if clock else []), *trials, *readings], rows)
    order = np.arange(rows.start, rows.stop)
    if clock and len(order) > 1 and (np.diff(clock.values[rows]) < 0).all():
        rows, order = slice(rows.stop - 1, rows.start - 1 if rows.start else None, -1), order[::-1]
    readings = [replace(column, values=column.values[rows]) for column in readings]

    step, dt = None, 1 / table.sample_rate if table.sample_rate else None
    breaks = {int(row) + 1: trial for trial in trials for row in np.flatnonzero(np.diff(trial.values[rows]))}
    if breaks and unbroken:
        row = min(breaks)
        raise Invalid(
            f"{table.place(order[row])}: {breaks[row]} starts another recording; save each on its own"
        )
    if clock:
        clock = replace(clock, values=clock.values[rows])
    if clock and len(order) > 1:
        try:
            step, gaps = measure(clock.values)
            if unbroken and len(gaps):
                raise UnevenTime(int(gaps[0]), step)
        except UnevenTime as uneven:
            moved = clock.values[uneven.row] - clock.values[uneven.row - 1]
            raise Invalid(
                f"{table.place(order[uneven.row])}, {clock}: time is uneven, moving by {moved:.6g} where the "
                f"usual step is {uneven.usual:.6g}; {IGNORE_TIME}"
            ) from None
        breaks |= dict.fromkeys(gaps.tolist(), clock)
        dt = None if is_index(clock) and not options.time_unit else step * _seconds(clock, options)
        if dt is not None and not 1e-30 < dt < 1e30:
            raise Invalid(f"{clock} moves by {dt:.6g} s a row, which is no time step; {IGNORE_TIME}")
    return Timeline(readings, clock, step, dt, sorted(breaks))


def match(readings: list[Column], variables: Sequence[str]) -> list[Column]:
    """By name; by position only if the file has no header."""
    if not any(column.name for column in readings):
        if len(readings) != len(variables):
            raise Invalid(
                f"the file has no header and {len(readings)} columns of readings, where {len(variables)} are "
                f"expected ({listed(variables)}); add a header, or choose them with --columns"
            )
        return readings
    found = [find_column(readings, name) for name in variables]
    if missing := [name for name, column in zip(variables, found, strict=True) if column is None]:
        raise Invalid(
            f"no column is named {listed(missing)}; expected {listed(variables)}, and the file has "
            f"{listed([column.name or column for column in readings])}"
        )
    return [column for column in found if column]


def _without_empty_ends(table: Table, clock: Column) -> slice:
    """Oscilloscopes print the time of a few rows before and after the capture, with no readings."""
    readings = [column for column in table.columns if column.kind == "number" and column is not clock]
    held = np.zeros(len(clock.values), dtype=bool)
    for column in readings:
        held |= ~np.isnan(column.values)
    start = int(held.argmax()) if len(readings) > 1 else 0
    stop = len(held) - int(held[::-1].argmax())
    for edge in (range(start), range(stop, len(held))):
        if np.isnan(clock.values[edge.start : edge.stop]).any() or any(table.text(edge, readings)):
            return slice(0, len(held))
    return slice(start, stop)


def _seconds(clock: Column, options: ReadOptions) -> float:
    """The length of the time column's unit."""
    if clock.kind != "number":
        return 1.0
    if options.time_unit:
        return SECONDS[options.time_unit]
    if stated := words.seconds_in(clock.subtitle) or words.seconds_in(clock.name):
        return stated
    first = clock.values[0]
    if "\\x" in clock.name + clock.subtitle or (3e4 < first < 6e4 and words.says(words.CALENDAR, clock.name)):
        raise Invalid(
            f"the unit of {clock} is unclear; give --time-unit, such as us, s, or d for a spreadsheet's dates"
        )
    # Time since 1970 shows its unit by its size.
    return next((unit for unit in (1e-3, 1e-6, 1e-9) if 1e9 < first * unit < 4e9), 1.0)

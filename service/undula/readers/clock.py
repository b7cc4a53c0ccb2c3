"""A table's time column: its dates, its unit, and what its rows stand for."""

import re
from dataclasses import replace

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers import dates, words
from undula.readers.channels import place_of
from undula.readers.delimited import TEXT_ROWS
from undula.readers.options import SECONDS, ReadOptions
from undula.readers.roles import Roles, is_index
from undula.readers.table import Column, Floats, Table


def with_times(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Dates as seconds, each joined with the time of day beside it, and options that read later pieces alike."""

    def is_named(column: Column) -> bool:
        wanted = options.time_column or ""
        return wanted == str(column.number) if wanted.isdecimal() else place_of([column.name], wanted) == 0

    # Dates that are not the time column need not be understood.
    unused = bool(options.time_column) and not any(c.values.ndim == 2 and is_named(c) for c in table.columns)
    settled = replace(options, date_order="dmy") if unused else options
    columns: list[Column] = []
    for column in table.columns:
        column, order = dates.settle(column, settled)
        options = replace(options, date_order=order) if order and not unused else options
        if column.kind == "time of day" and columns and columns[-1].kind in ("date", "unordered"):
            day = columns.pop()
            if options.time_column and (is_named(day) or is_named(column)):
                options = replace(options, time_column=str(day.number))
            name, flaw = f"{day.name} {column.name}".strip(), day.flaw or column.flaw
            column = replace(day, values=day.values + column.values, name=name, flaw=flaw)
        elif column.kind == "time of day" and not unused:
            column = dates.running(column, options)
        columns.append(column)
    return replace(table, columns=columns if unused else dates.join_fields(columns)), options


def seconds_per_unit(clock: Column, table: Table, options: ReadOptions) -> float | None:
    """None for a column that counts rows, months or years, in a file that states no sample rate."""
    if clock.kind != "number":
        return 1.0
    if options.time_unit:
        return SECONDS[options.time_unit]
    if is_index(clock):
        return table.sample_rate and 1 / table.sample_rate
    if stated := words.seconds_in(clock.subtitle) or words.seconds_in(clock.name):
        return stated
    if words.says(words.COUNTED_TIME, clock.name, clock.subtitle):
        return None
    first = clock.values[np.isfinite(clock.values[:64]).argmax()]
    unknown = any(map(_has_other_unit, (clock.name, clock.subtitle)))
    if unknown or (3e4 < first < 6e4 and words.says(words.CALENDAR, clock.name)):
        raise Invalid(
            f"the unit of {clock}{f', {clock.subtitle[:40]!r},' if clock.subtitle else ''} is not known; give "
            f"{option('time_unit')}, such as us, s, or d for a spreadsheet's dates, or {option('time_column')} none"
        )
    if _lacks_colons(clock.values[:20_000]):
        raise Invalid(
            f"{clock} seems to hold times of day with no colons, such as {first:.0f}; write them as 12:34:56, "
            f"or if they are plain numbers, give {option('time_unit')}"
        )
    # Time since 1970 shows its unit by its size.
    return next((unit for unit in (1e-3, 1e-6, 1e-9) if 1e9 < first * unit < 4e9), 1.0)


def refuse_long_format(clock: Column, table: Table) -> None:
    """With a row for each sensor, times repeat as if rounded, while another column runs through the sensors."""
    times = clock.values[:TEXT_ROWS]
    starts = np.flatnonzero(np.diff(times)) + 1
    repeated = 2 < len(starts) < 0.6 * len(times)
    for column in (*table.texts, *(table.columns if repeated else ())):
        cells, worded = column.values[: len(times)], column.values.dtype == object
        if worded and words.says(words.SENSOR, column.name):
            long = 1 < len(set(cells)) <= len(cells) / 4 and np.mean(cells[1:] != cells[:-1]) > 0.3
        else:
            ticks = [tick.tolist() for tick in np.split(cells, starts)[1:-1]] if repeated else [[]]
            sensors = set(ticks[0])
            long = len(sensors) > 1 and (worded or all(value % 1 == 0 for value in sensors))
            long = long and all(len(tick) == len(sensors) and set(tick) == sensors for tick in ticks)
        if long:
            raise Invalid(
                f"there is a row for each value of {column}; pivot the table, so that each has a column"
            )


def is_newest_first(clock: Column) -> bool:
    times = clock.values
    return bool(times[0] > times[-1] and (np.diff(times) <= 0).all())


def lists_edges(table: Table, roles: Roles) -> bool:
    """A logic analyser writes a row only where some channel changes between 0 and 1, and one at the end."""
    levels = [column.values for column in table.columns if column not in (roles.clock, roles.label)]
    if not roles.clock or len(table) < 4 or not all({*values[:8].tolist()} <= {0, 1} for values in levels):
        return False
    return bool(np.isin(levels, (0, 1)).all() and np.diff(levels)[:, :-1].any(axis=0).all())


def without_empty_ends(table: Table, clock: Column) -> slice:
    """Oscilloscopes print the time of a few rows before and after the capture, with no readings."""
    readings = [column.values for column in table.columns if column.kind == "number" and column is not clock]
    if not readings or not np.isnan(readings[0][[0, -1]]).any():
        return slice(0, len(table))
    held = np.isnan(clock.values)
    for values in readings:
        held |= ~np.isnan(values)
    return slice(int(held.argmax()) if len(readings) > 1 else 0, len(held) - int(held[::-1].argmax()))


def _lacks_colons(times: Floats) -> bool:
    """Do the steps come out more even if 60 is followed by 100?"""
    if not ((times % 100 < 60) & (times % 1 == 0) & (times >= 0) & (times < 240_000)).all():
        return False
    plain, carried = np.diff(times), np.diff(times - 40 * (times // 100))
    return (
        int(np.sum(carried == np.median(carried))) > int(np.sum(plain == np.median(plain))) + 1
        if len(plain)
        else False
    )


def _has_other_unit(caption: str) -> bool:
    """Something in brackets, or words after the one for time that are not known to leave it in seconds."""
    if words.says(words.PLAIN_TIME, caption):
        return bool(re.search(r"[(\[][^)\]]*\d", caption[:80]))
    return words.says(words.PERHAPS_TIME, caption) or bool(re.search(r"[(\[]\w", caption[:80]))

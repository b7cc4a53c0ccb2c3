"""A table's readings, checked and placed in time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, option
from undula.readers.account import Account
from undula.readers.channels import Channels, convert, match
from undula.readers.clock import (
    is_newest_first,
    lists_edges,
    refuse_long_format,
    seconds_per_unit,
    with_times,
    without_empty_ends,
)
from undula.readers.formats import read_content
from undula.readers.grid import Grid, Plan, UnevenTime, even_grid
from undula.readers.options import ReadOptions
from undula.readers.roles import Roles, assign_roles, is_label
from undula.readers.sources import Source, about, limit_of, name_of
from undula.readers.table import Column, Table, join, listed
from undula.readers.units import unit_of


@dataclass(frozen=True)
class Timeline:
    """Columns on an even grid."""

    readings: list[Column]
    clock: Column | None
    step: float | None  # In the clock's own unit.
    dt: float | None  # In seconds; None where only rows are counted.
    breaks: list[int]  # The rows that start a new stretch.
    labels: NDArray[Any] | None
    account: str  # What was read, in one line.


@dataclass(frozen=True)
class Purpose:
    channels: Channels | None = None
    separate: bool = False  # Each column is a signal for a model of one channel.
    holes: bool = False  # For a forecaster: what is missing stays NaN.
    unbroken: bool = False  # A break is an error.
    dt: float | None = None


def read_timeline(
    source: Source, options: ReadOptions, channels: Channels | None = None, dt: float | None = None
) -> Timeline:
    """Empty cells and dropped rows are NaN. `dt` is the grid, in seconds, for a file whose step varies."""
    with about(source), np.errstate(all="ignore"):
        (table,) = read_content(source, options)
        if not isinstance(table, Table):
            raise Invalid(
                f"each row is a signal here, and must be a time step; see {option('layout')} columns"
            )
        (timeline,) = lay_out(source, [table], options, Purpose(channels, holes=True, dt=dt))
        return timeline


def lay_out(
    source: Source, tables: Iterable[Table], options: ReadOptions, purpose: Purpose
) -> Iterator[Timeline]:
    """A timeline for each piece of a file. The first piece settles the columns' roles and the step."""
    pieces = iter(tables)
    raw = next(pieces)
    table, options = with_times(raw, options)
    wanted = purpose.channels.names if purpose.channels and not purpose.separate else ()
    roles = assign_roles(table, options, wanted)
    untimed = np.isnan(roles.clock.values) if roles.clock and purpose.holes else np.zeros(1, bool)
    if 0 < untimed.mean() <= 0.1:  # A few rows that cannot be placed count as dropped.
        table = table.take(np.flatnonzero(~untimed))
        roles = assign_roles(table, options, wanted)
    readings, units = _choose(table, roles, options, purpose)
    seconds = seconds_per_unit(roles.clock, table, options) if roles.clock else None
    if roles.clock:
        refuse_long_format(roles.clock, table)
        if is_newest_first(roles.clock) and (rest := list(pieces)):
            table, options = with_times(raw := join([raw, *rest]), options)
    account = Account(name_of(source), table, roles, readings, units, seconds, holes=purpose.holes)
    step = purpose.dt / seconds if purpose.dt and seconds else None
    plan = Plan(
        limit_of(source), len(readings), options.longest_gap, lists_edges(table, roles), purpose.holes, step
    )
    known, dt, carried = {column.number for column in raw.columns}, None, 0
    for following in chain(pieces, [None]):
        later = plan.lead is not None
        timeline, grid, rows = _place(table, roles, readings, units, plan, purpose, skip=int(later))
        if not later:
            plan, dt = replace(plan, step=timeline.step), _dt(timeline, seconds, table)
        account.add(len(rows) - carried, grid, timeline.readings, len(timeline.breaks))
        yield replace(timeline, step=plan.step, dt=dt, account=account.line(dt))
        if following is None:
            return
        # The next piece starts from the row at or before this one's last, so that its grid goes on from there.
        last, share = divmod(len(rows) - 1 if grid.positions is None else float(grid.positions[-1]), 1)
        row, lead, carried = rows[int(last)], 0.0, len(rows) - int(last)
        if roles.clock and share:
            lead = share * float(np.ptp(_by_number(table)[roles.clock.number].values[row : row + 2]))
        plan, raw = replace(plan, lead=lead), join([raw.take(np.arange(row, len(raw))), following])
        table, options = with_times(raw, options)
        if (late := [column for column in raw.columns if column.number not in known]) and not options.columns:
            raise Invalid(
                f"{late[0]} starts far down the file; choose other columns with {option('columns')}"
            )


def _dt(timeline: Timeline, seconds: float | None, table: Table) -> float | None:
    if not timeline.clock:
        return table.sample_rate and 1 / table.sample_rate
    dt = timeline.step and seconds and timeline.step * seconds
    if dt is not None and not 1e-30 < dt < 1e30:
        raise Invalid(f"{timeline.clock} moves by {dt:.6g} s a row, which is no time step; {_ignore_time()}")
    return dt


def _choose(
    table: Table, roles: Roles, options: ReadOptions, purpose: Purpose
) -> tuple[list[Column], list[str]]:
    """The columns of readings in the model's order, and the unit that each is wanted in."""
    readings, channels = roles.readings, purpose.channels
    if not readings:
        raise Invalid(
            f"there are no readings, only {listed(table.columns)}; name a signal with {option('columns')}"
        )
    needed = bool(channels and not purpose.separate and channels.count == len(readings))
    if not (purpose.holes or options.columns or needed):
        taken = channels.names if channels else ()
        readings = [column for column in readings if column.name in taken or not is_label(column)] or readings
    if channels and not purpose.separate:
        ordered = bool(options.columns) or (len(readings) == 1 and not purpose.holes)
        readings = [
            readings[at] for at in match([column.name for column in readings], channels, ordered=ordered)
        ]
    for column in readings:
        column.unit = unit_of(column.name, column.subtitle)
    wanted = list(channels.units) if channels and channels.units else [""] * len(readings)
    return readings, wanted[:1] * len(readings) if purpose.separate else wanted


def _place(
    table: Table,
    roles: Roles,
    readings: list[Column],
    units: list[str],
    plan: Plan,
    purpose: Purpose,
    skip: int,
) -> tuple[Timeline, Grid, range]:
    """One piece on its grid, without the first `skip` rows, and the table's rows that it was made from."""
    columns = _by_number(table)
    clock, trials = roles.clock and columns[roles.clock.number], [columns[c.number] for c in roles.trials]
    span = without_empty_ends(table, clock) if clock else slice(0, len(table))
    table.require_numbers([*filter(None, [clock]), *trials], span)
    table.require_numbers([columns[column.number] for column in readings], span, holes=purpose.holes)
    order = -1 if clock and is_newest_first(clock) else 1
    rows = range(len(table))[span]

    def values(column: Column) -> NDArray[Any]:
        return columns[column.number].values[span][::order]

    cuts = np.zeros(len(rows) - 1, bool)
    for trial in trials:
        cuts |= np.diff(values(trial)) != 0
    grid = Grid(0.0, breaks={row: row for row in (np.flatnonzero(cuts) + 1).tolist()})
    try:
        if clock and not cuts.all():
            grid = even_grid(values(clock), cuts, plan)
        if grid.breaks and purpose.unbroken:
            raise UnevenTime(min(grid.breaks.values()), grid.step)
    except UnevenTime as uneven:
        row, place = uneven.row, table.place(rows[::order][uneven.row])
        if clock is None or cuts[row - 1]:
            trial = next(trial for trial in trials if values(trial)[row] != values(trial)[row - 1])
            raise Invalid(f"{place}: {trial} starts another recording; save each on its own") from None
        moved = float(values(clock)[row] - values(clock)[row - 1])
        raise Invalid(f"{place}, {clock}: {_unevenness(moved, uneven.usual, clock)}") from None

    placed = []
    for column, unit in zip(readings, units, strict=True):
        even = grid.interpolate(values(column), holes=purpose.holes)[skip:]
        placed.append(column.holding(convert(even, str(column), column.unit, unit) if unit else even))
        placed[-1].unit = unit or column.unit
    clock = clock and clock.holding(replace(grid, how="").interpolate(values(clock))[skip:])
    labels = grid.hold(values(roles.label))[skip:] if roles.label else None
    return Timeline(placed, clock, grid.step or None, None, sorted(grid.breaks), labels, ""), grid, rows


def _by_number(table: Table) -> dict[int, Column]:
    return {column.number: column for column in (*table.columns, *filter(None, [table.labels]))}


def _unevenness(moved: float, usual: float, clock: Column) -> str:
    problem, remedy = f"moving by {moved:.6g}", "sort the rows"
    if not usual:
        return f"time is uneven, and moves too seldom to tell the step; {_ignore_time()}"
    if moved > 0:
        problem = f"with a gap of {moved:.6g} where the usual step is {usual:.6g}"
        remedy = f"bridge it with {option('longest_gap')} {np.ceil(moved / usual):.0f}"
    if clock.kind == "unordered":
        problem += f"; if the month comes first, give {option('date_order')} mdy"
    return f"time is uneven, {problem}; save each stretch on its own, {remedy}, or {_ignore_time()}"


def _ignore_time() -> str:
    return f"take the rows as evenly spaced with {option('time_column')} none"

"""The one line that says what was taken from a file."""

from collections.abc import Sequence

import numpy as np

from undula.readers.grid import Grid
from undula.readers.options import SECONDS
from undula.readers.roles import Roles, is_index
from undula.readers.table import Column, Signal, Table, listed
from undula.readers.units import split_unit

_GRIDS = {
    "rounded": "times are rounded or late, so the rows are taken as even",
    "varying": "the step varies, so the rows are interpolated to an even grid",
    "edges": "a row for each edge, so the levels are held on an even grid",
}


class Account:
    """Adds up over the pieces of a table."""

    def __init__(
        self,
        name: str,
        table: Table,
        roles: Roles,
        readings: list[Column],
        units: list[str],
        seconds: float | None,
        *,
        holes: bool,
    ) -> None:
        self.name, self.holes = name, holes
        self.rows = self.dropped = self.missing = self.breaks = 0
        self.notes: dict[str, None] = {}
        unit = next((f", in {unit}" for unit, size in SECONDS.items() if size == seconds), "")
        if roles.clock is None:
            self.time = "" if table.plain else "no time column, "
        elif roles.clock.kind == "number" and (not seconds or (table.sample_rate and is_index(roles.clock))):
            self.time = f"rows counted by {roles.clock}, "
        else:
            self.time = f"time from {roles.clock}{unit if roles.clock.kind == 'number' else ''}, "
        noun = "channel" if table.plain else "column"
        self.columns = [
            f"signals: {listed([_shown(*pair, noun) for pair in zip(readings, units, strict=True)])}"
        ]
        self.columns += [f"labels from {roles.label}"] if roles.label else []
        used = {roles.clock, roles.label, *readings}
        if rest := sorted({*table.columns, *table.texts} - used, key=lambda column: column.number):
            self.columns.append(f"left out: {listed([column.name or column for column in rest], 6)}")

    def add(self, rows: int, grid: Grid, readings: list[Column], breaks: int) -> None:
        self.rows += rows
        self.breaks += breaks
        if grid.how == "dropped" and grid.positions is not None:
            dropped = int(np.count_nonzero(grid.positions % 1))
            self.dropped += dropped
            if len(grid.positions) - dropped < rows:
                self.notes["of rows with one time, the last is kept"] = None
        elif grid.how in _GRIDS:
            self.notes[_GRIDS[grid.how]] = None
        if self.holes:
            self.missing += sum(int(np.isnan(column.values).sum()) for column in readings)

    def line(self, dt: float | None) -> str:
        parts = [_count(self.rows, "row"), self.time + _rate(dt and 1 / dt), *self.columns, *self.notes]
        if self.dropped:
            parts.append(
                f"{_count(self.dropped, 'dropped row')} {'left empty' if self.holes else 'interpolated'}"
            )
        parts += [f"{_count(self.missing, 'value')} missing"] if self.missing else []
        parts += [f"{self.breaks + 1:,} stretches"] if self.breaks else []
        return printable(f"{self.name}: {'; '.join(parts)}")


def account_of_rows(name: str, signals: Sequence[Signal]) -> str:
    lengths = sorted({signal.values.shape[1] for signal in signals})
    samples = f"{lengths[0]:,}" + (f" to {lengths[-1]:,}" if len(lengths) > 1 else "")
    channels = f" in {len(signals[0].values)} channels" if len(signals[0].values) > 1 else ""
    rows = "each row is a signal" + (" with its label" if signals[0].label is not None else "")
    count, rate = _count(len(signals), "signal"), _rate(signals[0].sample_rate)
    return printable(f"{name}: {rows}; {count} of {samples} samples{channels}; {rate}")


def printable(line: str) -> str:
    """Names come from files, and the line goes to a terminal."""
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def _shown(column: Column, wanted: str, noun: str) -> str:
    name = column.name or f"{noun} {column.number}"
    if column.unit and wanted and wanted != column.unit:
        return f"{split_unit(name)[0]} ({column.unit}, as {wanted})"
    return f"{name} ({column.unit})" if column.unit and not split_unit(name)[1] else name


def _rate(rate: float | None) -> str:
    if not rate:
        return "no sample rate"
    return f"{float(f'{rate:.6g}'):,.12g} Hz" if rate >= 1 else f"a row every {1 / rate:,.9g} s"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

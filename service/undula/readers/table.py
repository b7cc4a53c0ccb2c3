"""What every format is read into: a table of columns, or signals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, TooLarge, option

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
# Dates are seconds since 1970: "zoned" ones named their offset, and "unordered" ones fit two date orders.
Kind = Literal["number", "date", "zoned", "unordered", "time of day"]

MOST_NUMBERS = 1 << 24
MOST_COLUMNS = 10_000
MOST_ROW_SIGNALS = 100_000
PART = 1 << 18  # The numbers that a binary format is read by.


@dataclass(frozen=True, eq=False)
class Signal:
    name: str
    values: Floats  # [channels, samples]
    sample_rate: float | None = None
    label: str | None = None
    channel_names: tuple[str, ...] = ()  # Empty when the file names none.
    units: tuple[str, ...] = ()  # Likewise, with "" for a channel that has none.
    group: str | None = None  # The subfolder under its class's folder.
    source: str = ""  # Its file, in labelled data.


class Signals(list[Signal]):
    """`account` says in one line what was read. `labelled` is False where only a path gave the label."""

    clock: "Column | None" = None  # The time column at its first row, where the signals are columns.
    step: float | None = None  # In the clock's own unit.

    def __init__(self, signals: Iterable[Signal], account: str, labelled: bool = True) -> None:
        super().__init__(signals)
        self.account, self.labelled = account, labelled


@dataclass(eq=False, slots=True)
class Column:
    """A value is NaN where the file has none, and infinite where it has something else than a number."""

    number: int
    values: NDArray[Any]
    name: str = ""
    subtitle: str = ""  # What the file says under the name, such as a unit.
    kind: Kind = "number"
    flaw: str = ""  # The cell behind the first infinite value.
    example: str = ""  # A cell of dates or times.
    unit: str = ""

    def __str__(self) -> str:
        return f"column {self.number}" + (f" ({self.name[:60]})" if self.name else "")

    def holding(self, values: NDArray[Any]) -> "Column":
        return Column(
            self.number, values, self.name, self.subtitle, self.kind, self.flaw, self.example, self.unit
        )


@dataclass(frozen=True)
class Table:
    """A file's rows, or some of them."""

    columns: list[Column]
    sample_rate: float | None = None  # As the file states it.
    plain: bool = False  # Every column holds readings, as in a WAV file.
    noun: str = "row"  # Or "line", in a text file.
    lines: Integers | None = None  # Each row's number, unless they count on from `start`.
    start: int = 0
    texts: list[Column] = field(default_factory=list)  # The first rows of the columns of words.
    labels: Column | None = None  # The label column, where it holds words.

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def place(self, row: int) -> str:
        return f"{self.noun} {self.start + row + 1 if self.lines is None else self.lines[row]}"

    def take(self, rows: Integers) -> "Table":
        """These rows, which keep their numbers."""
        return replace(
            self,
            columns=[column.holding(column.values[rows]) for column in self.columns],
            lines=self.start + rows + 1 if self.lines is None else self.lines[rows],
            labels=self.labels and self.labels.holding(self.labels.values[rows]),
        )

    def require_numbers(self, columns: Sequence[Column], rows: slice, *, holes: bool = False) -> None:
        """Report the first cell of these columns that is no finite number, or with `holes`, no hole either."""
        faults = []
        for column in columns:
            values = column.values[rows]
            if not float(values @ values) < _SCPI_OVER_RANGE**2:
                bad = np.isinf(values) | (np.abs(values) == _SCPI_OVER_RANGE)
                bad |= np.isnan(values) & (not holes)
                faults += [(rows.start + int(bad.argmax()), column)] if bad.any() else []
        if not faults:
            return
        row, column = min(faults, key=lambda fault: fault[0])
        expected = "a number" if column.kind == "number" else "a date or time such as 2024-01-31 12:00:00"
        problem = complaint(column.values[row], column.flaw, expected)
        advice = f"mend it, or choose other columns with {option('columns')}"
        if "over range" in problem:
            advice = f"capture it again in a wider range, or choose other columns with {option('columns')}"
        elif self.noun == "line" and row < min(50, len(self) / 2):
            advice += f"; if the numbers start further down, give {option('first_line')}"
        elif self.noun == "line" and self.lines is not None and row >= len(self) - 50:
            advice += f"; if they end above it, give {option('last_line')} {self.lines[row] - 1}"
        raise Invalid(f"{self.place(row)}, {column} {problem}; {advice}")


_SCPI_OVER_RANGE = 9.9e37  # The standard's stand-in for infinity, which bench instruments write.


def complaint(value: float, cell: str, expected: str = "a number") -> str:
    if np.isnan(value):
        return f"is empty or marked as missing, where {expected} is expected"
    if np.isfinite(value) or cell.lower().strip("+-−") in ("", "∞", "inf", "infinity", "overload", "ol"):
        return f"holds {cell or str(value)!r}, which says that the instrument was over range"
    marks = expected == "a number" and cell[-1].isdigit() and any(mark in cell for mark in ".,\xa0\u202f'")
    note = f" (with one decimal mark throughout, see {option('decimal')}, and no thousands separators)"
    return f"holds {cell[:40]!r}, where {expected} is expected{note if marks else ''}"


def join(parts: Sequence[Table]) -> Table:
    """Consecutive rows as one table. A column is empty wherever a part lacks it."""
    if len(parts) == 1:
        return parts[0]
    found = [{column.number: column for column in part.columns} for part in parts]
    columns = []
    for number in sorted({number for held in found for number in held}):
        pieces = [held.get(number) for held in found]
        values = [
            p.values if p else np.full(len(part), np.nan) for p, part in zip(pieces, parts, strict=True)
        ]
        if any(each.ndim == 2 for each in values):  # Dates, with a value for each order that they may be in.
            shaped = [each.reshape(len(each), -1) for each in values]
            orders = max(each.shape[1] for each in shaped)
            values = [np.broadcast_to(each, (len(each), orders)) for each in shaped]
        column = next(filter(None, pieces)).holding(np.concatenate(values))
        column.flaw = next((piece.flaw for piece in pieces if piece and piece.flaw), "")
        columns.append(column)
    lines = [
        np.arange(len(part)) + part.start + 1 if part.lines is None else part.lines
        for part in (parts if parts[0].lines is not None else ())
    ]
    labels = [part.labels for part in parts if part.labels]
    return replace(
        parts[0],
        columns=columns,
        lines=np.concatenate(lines) if lines else None,
        labels=labels[0].holding(np.concatenate([column.values for column in labels])) if labels else None,
    )


def listed(items: Sequence[object], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(str(item)[:80] for item in items[:most]) + more


def check_size(rows: int, columns: int, limit: int) -> None:
    """A number takes 8 bytes here and as little as 1 in a file, so the limit on bytes is not enough."""
    most = max(limit // 4, min(2 * limit, MOST_NUMBERS))
    if rows * columns > most:
        raise TooLarge(f"the file holds over {most:,} numbers, which is the limit")


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLarge(
            f"the file has over {MOST_COLUMNS:,} columns; if each row is a signal, give {option('layout')} rows"
        )


def check_row_count(count: int, limit: int) -> None:
    most = max(limit // 1024, MOST_ROW_SIGNALS)
    if count > most:
        raise TooLarge(f"the file holds over {most:,} signals, which is the limit")

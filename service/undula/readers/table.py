"""What every format is read into: a table of columns, or signals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, TooLarge

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
# Dates are seconds since 1970: "zoned" ones named their offset, and "unordered" ones fit two date orders.
Kind = Literal["number", "date", "zoned", "unordered", "time of day"]

MOST_COLUMNS = 10_000
MOST_ROW_SIGNALS = 100_000


@dataclass(frozen=True, eq=False)
class Signal:
    name: str
    values: Floats  # [channels, samples]
    sample_rate: float | None = None
    label: str | None = None
    channel_names: tuple[str, ...] = ()  # Empty when the file names none.


@dataclass(frozen=True, eq=False)
class Column:
    """`values` is NaN wherever the file has no number, which matters only if the column is used."""

    number: int
    values: Floats
    name: str = ""
    subtitle: str = ""  # What the header says under the name, such as a unit.
    kind: Kind = "number"

    def __str__(self) -> str:
        return f"column {self.number}" + (f" ({self.name[:60]})" if self.name else "")


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    sample_rate: float | None = None  # Set where the format states it, so that no column is time.
    lines: Integers | None = None  # Each row's line in a text file.
    cells: Callable[[int, int], Iterable[list[str]]] | None = None  # The rows from one line to another.

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def text(self, rows: range, columns: Sequence[Column]) -> Iterator[str]:
        """These cells as the file has them."""
        if self.lines is None or self.cells is None:
            yield from (str(column.values[row]) for row in rows for column in columns)
        elif rows:
            for row in self.cells(int(self.lines[rows[0]]), int(self.lines[rows[-1]])):
                yield from ("".join(row[column.number - 1 : column.number]) for column in columns)

    def require_numbers(self, columns: Sequence[Column], rows: slice) -> None:
        """Report the first cell of these columns that holds no finite number."""
        finite = ((np.isfinite(column.values[rows]), column) for column in columns)
        faults = [(rows.start + int(good.argmin()), column) for good, column in finite if not good.all()]
        if not faults:
            return
        row, column = min(faults, key=lambda fault: fault[0])
        advice = "mend it, or choose other columns with --columns"
        text = next(self.text(range(row, row + 1), [column]))
        if self.lines is not None:
            if row < min(50, len(self.lines) / 2):
                advice += "; if the numbers start further down, give --first-line"
            elif row >= len(self.lines) - 50:
                advice += f"; if they end above it, give --last-line {self.lines[row] - 1}"
        expected = "a number" if column.kind == "number" else "a date or time such as 2024-01-31 12:00:00"
        raise Invalid(f"{self.place(row)}, {column} {complaint(text, expected)}; {advice}")


def complaint(text: str, expected: str = "a number") -> str:
    if not text:
        return f"is empty, where {expected} is expected"
    marks = expected == "a number" and text[-1].isdigit() and any(mark in text for mark in ".,\xa0\u202f'")
    note = " (with one decimal mark throughout, see --decimal, and no thousands separators)" if marks else ""
    return f"holds {text[:40]!r}, where {expected} is expected{note}"


def find_column(columns: Sequence[Column], name: str) -> Column | None:
    """By its exact name, or else by its name in any case."""
    exact = [column for column in columns if column.name == name]
    alike = exact or [column for column in columns if column.name.casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def listed(items: Sequence[object]) -> str:
    return ", ".join(str(item)[:80] for item in items[:12]) + (", ..." if len(items) > 12 else "")


def check_size(rows: int, columns: int, limit: int) -> None:
    """A number takes 8 bytes here and as little as 1 in a file, so the limit on bytes is not enough."""
    most = max(limit // 4, 1 << 24)
    if rows * columns > most:
        raise TooLarge(f"the file holds over {most:,} numbers, which is the limit")


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLarge(
            f"the file has over {MOST_COLUMNS:,} columns; if each row is a signal, give --layout rows"
        )


def check_row_count(count: int, limit: int) -> None:
    most = max(limit // 1024, MOST_ROW_SIGNALS)
    if count > most:
        raise TooLarge(f"the file holds over {most:,} signals, which is the limit")

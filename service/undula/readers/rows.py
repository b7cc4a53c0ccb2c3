"""Text in which each row is a signal: the UCR archive's .tsv and .ts, and plain rows."""

import re

import numpy as np

from undula.core.errors import Invalid, Unreadable
from undula.readers.block import Block, is_rising
from undula.readers.options import ReadOptions
from undula.readers.table import Floats, Signal, check_row_count, check_size, complaint
from undula.readers.text import LONGEST_LINE, WHOLE, Dialect, is_number, numbered

SHORTEST = 8
_PADDING = ("", "nan", "?")


def is_ts(data: bytes) -> bool:
    return bool(re.search(rb"(?i)[\r\n]@data\s", data[: 1 << 16]))


def is_ucr(name: str, block: Block) -> bool:
    """Named as the archive's files are, with no header, no time column, and a label first."""
    named = re.search(r"(?i)(\.tsv|_(train|test)(\.txt)?)(\.gz)?$", name)
    if not named or block.names or len(block.kinds) <= SHORTEST or "date" in block.kinds[:2]:
        return False
    rows, dialect = [row for row in block.sample if len(row) > 1], block.dialect
    if len(rows) >= SHORTEST // 2 and any(is_rising([row[at] for row in rows], dialect) for at in (0, 1)):
        steps = [np.diff([dialect.number(row[at]) for row in rows]) for at in (0, 1)]
        if any(step.min() > 0 and step.max() < 1.5 * step.min() for step in steps):
            return False
    if any(is_number(row[0]) and not _label(row[0], dialect).lstrip("-").isdecimal() for row in rows):
        return False
    whole = all(WHOLE.fullmatch(cell) for row in rows for cell in row[:64] if cell)
    if whole and not re.search(r"(?i)_(train|test)\b", name):
        raise Invalid(
            "column 1 may hold each row's label or a signal of whole numbers; "
            "give --layout ucr or --layout columns"
        )
    return True


def read_rows(data: bytes, block: Block, options: ReadOptions, limit: int, *, labelled: bool) -> list[Signal]:
    # A first column of words holds names, or labels.
    skip = int(labelled or block.kinds[0] == "text")
    signals: list[Signal] = []
    size = 0
    for number, line in numbered(data, block.first_line, options.last_line):
        cells = block.dialect.cells(line, LONGEST_LINE)
        if labelled and not cells[0]:
            raise Invalid(f"line {number}, column 1 {complaint('', 'a label')}")
        values = _series(cells[skip:], block.dialect, f"line {number}, column", skip + 1)
        name = cells[0] if skip and not labelled else f"row {len(signals) + 1}"
        signals.append(
            Signal(name, values[None], label=_label(cells[0], block.dialect) if labelled else None)
        )
        check_size(size := size + values.size, 1, limit)
        check_row_count(len(signals), limit)
    return signals


def read_ts(data: bytes, limit: int) -> list[Signal]:
    lines = ((number, line.strip()) for number, line in numbered(data) if not line.startswith(("#", "%")))
    tags = {}
    for _, line in lines:
        tag, *settings = line.lower().split(maxsplit=2) or [""]
        if tag == "@data":
            break
        tags[tag] = settings[:1] == ["true"]
    if tags.get("@timestamps"):
        raise Unreadable("a .ts file with '@timeStamps true' is not read; save evenly spaced values")
    labelled = tags.get("@classlabel") or tags.get("@targetlabel")
    signals: list[Signal] = []
    dialect, size, count = Dialect(","), 0, 0
    for number, line in lines:
        parts = line.split(":")
        label = parts.pop().strip() if labelled else None
        if not parts or label == "":
            raise Invalid(f"line {number} has no label; expected values, a colon and the label")
        check_row_count((count := count + len(parts)) // 4, limit)
        channels = [
            _series(part.split(","), dialect, f"line {number}, channel {channel}, value", 1)
            for channel, part in enumerate(parts, 1)
        ]
        if len(lengths := sorted({len(channel) for channel in channels})) > 1:
            raise Invalid(
                f"line {number} has channels of {lengths[0]} and {lengths[-1]} values; they must agree"
            )
        signals.append(Signal(f"row {len(signals) + 1}", np.stack(channels), label=label))
        check_size(size := size + signals[-1].values.size, 1, limit)
        check_row_count(len(signals), limit)
    if not signals:
        raise Unreadable("no signals follow the line '@data'")
    return signals


def _series(cells: list[str], dialect: Dialect, place: str, first: int) -> Floats:
    """The archive pads its shorter series with NaN."""
    while cells and cells[-1].strip().lower() in _PADDING:
        cells.pop()
    cells = cells or [""]
    values = np.fromiter(map(dialect.number, cells), np.float64, len(cells))
    if not (finite := np.isfinite(values)).all():
        at = int(finite.argmin())
        raise Invalid(f"{place} {at + first} {complaint(cells[at].strip())}")
    return values


def _label(cell: str, dialect: Dialect) -> str:
    """Older files of the archive write the label 1 as 1.0000000e+00."""
    value = dialect.number(cell)
    return str(int(value)) if value.is_integer() and not cell.isdecimal() else cell

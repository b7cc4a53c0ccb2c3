"""Text in which each row is a signal: the UCR archive's .tsv and .ts, and plain rows."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from undula.core.errors import Invalid, Unreadable, option
from undula.readers.block import Block, is_rising
from undula.readers.cells import label_of, read_matrix, read_numbers
from undula.readers.table import Floats, Integers, Signal, check_row_count, check_size, complaint
from undula.readers.text import LONGEST_LINE, WHOLE, Chunk, Dialect, is_number, numbered

SHORTEST = 8
_PADDING = ("", "nan", "?")


def is_ts(head: str) -> bool:
    if "@" not in head:
        return False
    if re.search(r"(?im)^@attribute\s", head):
        raise Unreadable(
            "this is Weka's ARFF, which is not read; save it as CSV, or as a UCR .tsv or .ts file"
        )
    return bool(re.search(r"(?im)^@data\s", head))


def is_ucr(name: str, block: Block) -> bool:
    """Named as the archive's files are, with no header, no time column, and a label first."""
    named = re.search(r"(\.tsv|_(train|test)(\.txt)?)$", name)
    if not named or any(block.names) or len(block.kinds) <= SHORTEST or "date" in block.kinds[:2]:
        return False
    rows, dialect = [row for row in block.sample if len(row) > 1], block.dialect
    if len(rows) >= SHORTEST // 2 and any(is_rising([row[at] for row in rows], dialect) for at in (0, 1)):
        steps = [np.diff([dialect.number(row[at]) for row in rows]) for at in (0, 1)]
        if any(step.min() > 0 and step.max() < 1.5 * step.min() for step in steps):
            return False
    if any(is_number(row[0]) and not label_of(row[0]).lstrip("-").isdecimal() for row in rows):
        return False
    whole = all(WHOLE.fullmatch(cell) for row in rows for cell in row[:64] if cell)
    if whole and not re.search(r"_(train|test)\b", name):
        raise Invalid(
            "column 1 may hold each row's label or a signal of whole numbers; "
            f"give {option('layout')} ucr or {option('layout')} columns"
        )
    return True


def read_rows(text: Iterable[Chunk], block: Block, limit: int, *, labelled: bool) -> list[Signal]:
    # A first column of words holds names, or labels.
    dialect, skip = block.dialect, int(labelled or block.kinds[0] == "text")
    signals: list[Signal] = []
    size = 0
    for chunk in text:
        numbers, lines = chunk.lines()
        check_row_count(len(signals) + len(lines), limit)
        for number, (first, values) in zip(numbers, _rows(numbers, lines, dialect, skip), strict=True):
            if labelled and not first:
                raise Invalid(f"line {number}, column 1 is empty, where a label is expected")
            name = first if skip and not labelled else f"row {len(signals) + 1}"
            signals.append(
                Signal(name, values[None], block.sample_rate, label_of(first) if labelled else None)
            )
            size += len(values)
        check_size(size, 1, limit)
    return signals


def read_ts(text: Iterable[Chunk], limit: int) -> list[Signal]:
    lines = ((number, line.strip()) for number, line in numbered(text) if not line.startswith(("#", "%")))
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
        parts = (line if labelled else line.removesuffix(":")).split(":")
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


def _rows(numbers: Integers, lines: list[str], dialect: Dialect, skip: int) -> Iterator[tuple[str, Floats]]:
    """Each line's first cell, and its values."""
    cut = [line.split(dialect.delimiter, skip) for line in lines]
    if cut and all(len(parts) > skip and '"' not in parts[0] for parts in cut):
        width = len(dialect.cells(cut[0][skip].rstrip(dialect.separator), LONGEST_LINE)) or 1
        matrix = read_matrix("\n".join([*(parts[skip] for parts in cut), ""]), dialect, width)
        if matrix is not None and len(matrix) == len(lines):
            yield from zip((parts[0].strip() for parts in cut), matrix, strict=True)
            return
    for number, line in zip(numbers, lines, strict=True):
        cells = dialect.cells(line, LONGEST_LINE)
        yield cells[0], _series(cells[skip:], dialect, f"line {number}, column", skip + 1)


def _series(cells: list[str], dialect: Dialect, place: str, first: int) -> Floats:
    """The archive pads its shorter series with NaN."""
    while cells and cells[-1].strip().lower() in _PADDING:
        cells.pop()
    cells = cells or [""]
    values = read_numbers(cells, dialect)
    if not (finite := np.isfinite(values)).all():
        at = int(finite.argmin())
        raise Invalid(f"{place} {at + first} {complaint(values[at], cells[at].strip())}")
    return values

"""Parse the block of numbers in delimited text into a table."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from undula.core.errors import Invalid, TooLarge
from undula.readers import dates
from undula.readers.block import Block
from undula.readers.options import ReadOptions
from undula.readers.table import Column, Floats, Integers, Table, check_size, check_width
from undula.readers.text import chunks, is_number, is_value, numbered

Piece = tuple[Integers, dict[int, Floats]]  # Some lines' numbers, and their columns by place.

_QUOTED_DECIMAL = re.compile(r'("[-+]?\d+),(?=[-+\deE]+")')


def read_table(data: bytes, block: Block, options: ReadOptions, limit: int) -> Table:
    check_width(len(block.kinds))
    pieces: list[Piece] = []
    places: set[int] = set()
    rows, allowance = 0, max(limit // 64, 1 << 20)
    for numbers, lines in chunks(data, block.first_line, options.last_line):
        piece = _parse(lines, block)
        if piece is None:
            allowance -= len(lines) * len(block.kinds)
            if allowance < 0:
                break
            piece = _parse_by_cell(numbers, lines, block, limit)
        pieces.append((numbers, piece))
        places.update(piece)
        rows += len(lines)
        check_size(rows, len(places) + 1, limit)

    if allowance < 0:
        if pieces and not options.columns:
            table = _join(data, pieces, block, options)
            table.require_numbers(table.columns, slice(0, rows))
        raise TooLarge(
            f"line {numbers[0]}: too many lines have holes, text or another count of cells for a file of "
            "this size; save only the columns of numbers"
        )
    return _join(data, pieces, block, options)


def _join(data: bytes, pieces: list[Piece], block: Block, options: ReadOptions) -> Table:
    names = _distinct(block.names)
    columns = []
    for place in sorted({place for _, piece in pieces for place in piece}):
        parts = [piece.pop(place) if place in piece else np.full(len(at), np.nan) for at, piece in pieces]
        column = Column(place + 1, np.concatenate(parts), _at(names, place), _at(block.subtitles, place))
        if column.values.ndim == 2:
            example = _at(block.sample[0], place)
            values, kind = dates.settle(column.values, example, options.date_order, str(column))
            column = replace(column, values=values, kind=kind)
        columns.append(column)

    def cells(first: int, last: int) -> Iterator[list[str]]:
        return (block.dialect.cells(line) for _, line in numbered(data, first, last))

    return Table(columns, lines=np.concatenate([numbers for numbers, _ in pieces]), cells=cells)


def _parse(lines: list[str], block: Block) -> dict[int, Floats] | None:
    """The columns of these lines, or None if any line is out of the ordinary."""
    dialect, kinds = block.dialect, block.kinds
    text = "\n".join(lines)
    if dialect.decimal == dialect.separator:
        if "." in text and "date" not in kinds:
            return None
        lines = _QUOTED_DECIMAL.sub(r"\1.", text).split("\n")
    elif dialect.decimal == "," or not text.isascii():
        lines = dialect.with_points(text).split("\n")
    fields = [(str(place), "f8" if kind == "number" else "O") for place, kind in enumerate(kinds)]
    try:
        parsed = np.loadtxt(lines, fields, comments=None, delimiter=dialect.delimiter, quotechar='"', ndmin=1)
    except ValueError:
        return None
    piece = {}
    for place, kind in enumerate(kinds):
        cells = parsed[str(place)]
        if kind in ("number", "date"):
            piece[place] = cells.copy() if kind == "number" else dates.readings(cells.tolist())
        elif any(is_number(cell.strip()) for cell in set(cells.tolist())):
            return None
    return piece if len(parsed) == len(lines) else None


def _parse_by_cell(numbers: Integers, lines: list[str], block: Block, limit: int) -> dict[int, Floats]:
    """The same with NaN for each bad cell, and with any other column in which a number turns up."""
    kinds, number = block.kinds, block.dialect.number
    rows = list(map(block.dialect.cells, lines))
    piece: dict[int, Floats] = {}
    for place, kind in enumerate(kinds):
        if kind in ("number", "date"):
            check_size(len(rows), len(piece) + 1, limit)
            cells = [row[place] if place < len(row) else "" for row in rows]
            piece[place] = dates.readings(cells) if kind == "date" else np.array(list(map(number, cells)))
    others = [place for place in range(len(kinds)) if place not in piece]
    for at, row in enumerate(rows):
        if len(row) > max(len(kinds), len(block.names)) and any(map(is_number, row[len(kinds) :])):
            raise Invalid(
                f"line {numbers[at]} has {len(row)} columns, where others have {len(kinds)}; mend it, or "
                "see --separator, --first-line and --last-line; if each row is a signal, give --layout rows"
            )
        for place in [*others[: len(row)], *range(len(kinds), len(row))]:
            if place < len(row) and is_number(row[place]) and not _is_setting(row, place, kinds):
                if place not in piece:
                    check_size(len(rows), len(piece) + 1, limit)
                    piece[place] = np.full(len(rows), np.nan)
                piece[place][at] = number(row[place])
    return piece


def _is_setting(row: list[str], place: int, kinds: list[str]) -> bool:
    """A number after a caption, beside the first rows of the block."""
    caption = row[place - 1] if place else ""
    return bool(caption) and not is_value(caption) and _at(kinds, place - 1) in ("empty", "")


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [f"{name} [{at}]" if name and counts[name] > 1 else name for at, name in enumerate(names, 1)]


def _at(row: list[str], place: int) -> str:
    return row[place] if place < len(row) else ""

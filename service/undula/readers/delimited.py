"""Parse the block of numbers in delimited text into tables, a chunk at a time."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers.block import Block
from undula.readers.captions import ABOVE
from undula.readers.cells import has_number, read_column, read_regular
from undula.readers.channels import place_of
from undula.readers.options import ReadOptions
from undula.readers.table import Column, Integers, Table, check_size, check_width
from undula.readers.text import Chunk, are_quoted, is_number

TEXT_ROWS = 64  # Of a column of words, to tell what it is.


def read_tables(text: Iterable[Chunk], block: Block, options: ReadOptions, limit: int) -> Iterator[Table]:
    check_width(len(block.kinds))
    counts = Counter(block.names)
    names = [
        f"{name} [{at}]" if name and counts[name] > 1 else name for at, name in enumerate(block.names, 1)
    ]
    label = place_of(names, options.label_column) if options.label_column else None
    width = next((at for at in range(len(block.kinds), 0, -1) if block.kinds[at - 1] != "empty"), 0)
    dated = block.kinds.count("date")
    regular = label is None and set(block.kinds[dated:width]) == {"number"}
    # Quotes can go where no text is kept, and an empty cell is still seen without them.
    bare = label is None and width > 1 and block.dialect.delimiter
    rows = 0
    for chunk in text:
        if bare and '"' in chunk.text and not are_quoted(chunk.text, block.dialect.separator):
            chunk = Chunk(chunk.start, chunk.text.replace('"', ""))
        if regular and (columns := read_regular(chunk.text, block.dialect, dated, width)):
            table = Table(
                columns, block.sample_rate, noun="line", lines=np.arange(len(columns[0].values)) + chunk.start
            )
        elif (lines := chunk.lines())[1]:
            table = _read_cells(*lines, block, label, rows, limit)
        else:
            continue
        if not rows:
            held = {column.number for column in (*table.columns, *table.texts, *filter(None, [table.labels]))}
            for at, (name, subtitle) in enumerate(zip(names, block.subtitles, strict=True), 1):
                if name and at not in held and "=" not in name and not is_number(subtitle):  # Not a setting.
                    table.texts.append(Column(at, np.array([], object)))
        for column in (*table.columns, *table.texts, *filter(None, [table.labels])):
            column.name, column.subtitle = names[column.number - 1], block.subtitles[column.number - 1]
        check_size(rows := rows + len(table), len(table.columns) + 1, limit)
        yield table


def _read_cells(
    numbers: Integers, lines: list[str], block: Block, label: int | None, before: int, limit: int
) -> Table:
    """Also reads any column of words or of nothing in which numbers turn up, since it may start late."""
    cells_at, width = _split(numbers, lines, block)
    check_size(before + len(lines), width // 4, limit)
    columns: list[Column] = []
    texts, labels = [], None
    for place, kind in enumerate(block.kinds):
        valued = kind in ("number", "date")
        if place >= width and not valued:
            continue
        cells = cells_at(place)
        if place == label:
            distinct = {cell: cell.strip() for cell in set(cells)}
            labels = Column(place + 1, np.array(list(map(distinct.get, cells)), object))
        # Numbers beside the first rows alone are settings.
        elif valued or has_number(cells if before else cells[min(ABOVE, len(cells) // 2) :]):
            check_size(before + len(lines), len(columns) + 2, limit)
            columns.append(read_column(place + 1, cells, block.dialect, dated=kind == "date"))
        elif not before and kind == "text":
            texts.append(Column(place + 1, np.array(cells[:TEXT_ROWS], object)))
    if not columns:
        raise Invalid(f"there are no readings beside {option('label_column')}")
    return Table(columns, block.sample_rate, noun="line", lines=numbers, texts=texts, labels=labels)


def _split(numbers: Integers, lines: list[str], block: Block) -> tuple[Callable[[int], list[str]], int]:
    """A function from a place to its column's cells, and the most cells that a line fills."""
    dialect, width, rows = block.dialect, len(block.kinds), None
    text = dialect.separator.join(lines)
    if '"' in text:
        try:
            stripped = map(str.strip, lines, repeat(" "))
            rows = list(csv.reader(stripped, delimiter=dialect.separator, skipinitialspace=True))
        except csv.Error:
            rows = []
        if len(rows) != len(lines):  # A quote that is never closed ends with its line.
            rows = list(map(dialect.cells, lines))
    elif dialect.delimiter and len(counts := set(map(str.count, lines, repeat(dialect.separator)))) == 1:
        flat, each = text.split(dialect.separator), counts.pop() + 1
        if each <= width:
            return lambda place: flat[place::each] if place < each else [""] * len(lines), each
    rows = rows or [line.split(dialect.delimiter) for line in lines]
    longest = max(map(len, rows))
    for number, row in zip(numbers, rows if longest > width else (), strict=False):
        if any(is_number(cell.strip()) for cell in row[width:]):
            raise Invalid(
                f"line {number} has {len(row)} columns, where others have {width}; mend it, or see "
                f"{option('separator')}, {option('first_line')} and {option('last_line')}; if each row is a "
                f"signal, give {option('layout')} rows"
            )
    return lambda place: [row[place] if place < len(row) else "" for row in rows], min(longest, width)

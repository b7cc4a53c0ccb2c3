"""A column of text in a CSV or Parquet file."""

import csv
import io
import json
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

from undula.core.errors import Invalid, UndulaError, Unreadable, excerpt, option
from undula.readers.prose.json_lines import text_in
from undula.readers.prose.lines import PART, Record, bad_byte, printable
from undula.readers.sources import need

SEPARATORS = ",;\t|"
TITLE_LINES = 20  # that may come before the header
LONGEST_CELL = 2**26  # characters; so a quote that is never closed cannot take in all of a large file


def header_in(line: str, field: str) -> tuple[str, list[str], int] | None:
    """The separator, the columns' names and the place of `field`, if this line is a header that has it."""
    found = []
    for separator in SEPARATORS:
        try:
            names = [
                name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
        except csv.Error:
            continue
        folded = [name.casefold() for name in names]
        if field.strip().casefold() in folded:
            column = names.index(field) if field in names else folded.index(field.strip().casefold())
            found.append((separator, names, column))
    return max(found, key=lambda header: len(header[1]), default=None)


def csv_records(prefix: str, lines: Iterator[str], field: str) -> Iterator[Record]:
    above: list[str] = []
    for header in islice(lines, TITLE_LINES):
        above.append(header)
        if found := header_in(header, field):
            break
    else:
        first = excerpt(printable("".join(above).strip()).partition("\n")[0].strip())
        raise Invalid(f"there is no column {field!r}; {option('field')} names one of {first!r}", "no_field")
    separator, names, column = found
    if len(names) == 1:
        separator = "\x1f"  # one column has no separator, so its commas need no quotes
    keys = [
        printable(name) if name and name not in names[:at] else f"column {at + 1}"
        for at, name in enumerate(names)
    ]
    number = len(above) + 1
    for original, cells in _rows(lines, separator, len(names)):
        name, number = f"{prefix}line {number}", number + max(original.count("\n"), 1)
        if not original.strip().strip(separator + '" ') or original == header:
            continue
        if error := bad_byte(name, original) or _misfit(name, cells, column, len(names)):
            yield Record(name, error, original, json.dumps({"input": printable(original)}), header)
        else:
            fields = json.dumps(dict(zip(keys, cells, strict=False)), ensure_ascii=False)
            yield Record(name, cells[column], original, fields, header)


def _misfit(name: str, cells: list[str], column: int, width: int) -> UndulaError | None:
    if len(cells) > column and not any(cell.strip() for cell in cells[width:]):
        return None
    advice = "a cell that holds the separator or a line end needs quotes, which must be closed"
    return Unreadable(f"{name} does not have the header's {width} cells; {advice}")


def _rows(lines: Iterator[str], separator: str, width: int) -> Iterator[tuple[str, list[str]]]:
    """Each row as it is written, and its cells. A stray quote spoils no line but its own."""
    again: deque[str] = deque()
    taken: list[str] = []

    def source() -> Iterable[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    while True:
        taken.clear()
        try:
            cells = next(csv.reader(source(), delimiter=separator, strict=True, skipinitialspace=True), None)
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            # In a file that is written with no quoting, as most TSV is, a text may open with a quote.
            cells = taken[0].rstrip("\r\n").split(separator)
            cells = cells if len(cells) == width else []
        if cells is None:
            return
        yield "".join(taken), cells


def parquet_records(prefix: str, stream: BinaryIO, field: str) -> Iterator[Record]:
    """A row has no spelling of its own, so it is written as a JSON object."""
    for number, row in enumerate(_parquet_rows(stream), 1):
        name = f"{prefix}row {number}"
        text = text_in(name, row, field)
        if isinstance(text, UndulaError) and text.code == "no_field" and "." not in field:
            raise text
        fields = json.dumps(_finite(row), ensure_ascii=False, default=str)
        yield Record(name, text, fields + "\n", fields)


def _parquet_rows(stream: BinaryIO) -> Iterator[dict[str, Any]]:
    parquet, arrow = need("pyarrow.parquet", "Parquet"), need("pyarrow", "Parquet")
    try:
        # Its index is at its end, so what comes through a pipe must be held whole.
        source = stream if stream.seekable() else io.BytesIO(stream.read())
        for batch in parquet.ParquetFile(source, buffer_size=PART, pre_buffer=False).iter_batches(256):
            yield from batch.to_pylist()
    except (arrow.ArrowException, ValueError) as error:
        raise Unreadable(f"the Parquet data is damaged or cut short ({excerpt(str(error))})") from None


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

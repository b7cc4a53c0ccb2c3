"""Cells of text to values."""

import re
from collections import Counter
from collections.abc import Sequence
from math import inf, isnan

import numpy as np
import simdjson
from numpy.lib.stride_tricks import sliding_window_view

from undula.readers import dates, words
from undula.readers.table import Column, Floats
from undula.readers.text import Dialect, is_number, is_value

ALMOST_NUMBER = re.compile(r"[-+−(<>$€£]?(?:[.,]?\d|∞)")
_POINT = Dialect(",")
_HOLES = dict.fromkeys(("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "?", "-"), "nan")
_SOME_NUMBER = re.compile(r"(?m)^ *[-+−]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)? *$")


def kind_of(cells: Sequence[str]) -> str:
    """What a sample of a column mostly holds: "number", "date", "text" or "empty"."""
    if all(map(is_number, cells)):
        return "number"
    counts = Counter(map(_kind_of_cell, cells))
    if 2 * (counts["number"] + counts["date"]) >= len(cells):
        return "date" if counts["date"] > counts["number"] else "number"
    return "text" if counts["text"] > counts["empty"] else "empty"


def has_number(cells: Sequence[str]) -> bool:
    return any(cells) and bool(_SOME_NUMBER.search("\n".join(set(cells))))


def read_column(number: int, cells: Sequence[str], dialect: Dialect, *, dated: bool = False) -> Column:
    values = dates.readings(cells) if dated else read_numbers(cells, dialect)
    column = Column(number, values, kind="date" if dated else "number")
    bad = np.isinf(values).all(axis=1) if dated else np.isinf(values)
    column.flaw = cells[int(bad.argmax())].strip() if bad.any() else ""
    column.example = cells[int(np.isfinite(values[:64]).any(axis=1).argmax())].strip() if dated else ""
    return column


def read_numbers(cells: Sequence[str], dialect: Dialect) -> Floats:
    """NaN for a cell that is empty or marked as missing. Infinite for the first that is something else,
    after which the values mean nothing.
    """
    text = "\n".join(cells)
    if (pointed := dialect.with_points(text)) != text:
        cells = pointed.split("\n")
    if "_" not in text:  # Python reads 1_0 as ten.
        for spelled in (cells, map(_HOLES.get, cells, cells)):
            try:
                return np.fromiter(map(float, spelled), np.float64, len(cells))
            except ValueError:
                pass
    known = dict.fromkeys(cells, inf)
    for cell in known:
        value, bare = _POINT.number(cell), cell.strip()
        if isnan(value) and bare and bare.lower() != "nan" and not words.MISSING.fullmatch(bare):
            break
        known[cell] = value
    return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))


def read_regular(text: str, dialect: Dialect, dated: int, width: int) -> list[Column] | None:
    """The columns of lines that start with so many dates, spelled alike, and then hold only numbers. Or None."""
    columns = []
    if dated:
        first = text[: text.find("\n")].split(dialect.separator, dated)
        length = sum(map(len, first[:-1])) + dated
        if len(first) <= dated or not text.isascii() or length > 128:
            return None
        data = np.frombuffer(bytearray(text + " " * length, "ascii"), np.uint8)
        starts = np.append(0, np.flatnonzero(data == ord("\n"))[:-1] + 1)
        windows = sliding_window_view(data, length, writeable=True)
        heads = windows[starts]
        shapes = heads.tobytes().translate(dates.ZEROED)
        if shapes != shapes[:length] * len(starts):
            return None
        for number, shape in enumerate(shapes[: length - 1].decode().split(dialect.separator), 1):
            values, heads = dates.of_one_shape(shape, heads), heads[:, len(shape) + 1 :]
            if not np.isfinite(values).any(axis=1).all():
                return None
            columns.append(Column(number, values, kind="date", example=first[number - 1].strip()))
        windows[starts] = 0x80
        text = data[:-length].tobytes().translate(None, b"\x80").decode()
    matrix = read_matrix(text, dialect, width - dated)
    return None if matrix is None else columns + [Column(*pair) for pair in enumerate(matrix.T, dated + 1)]


def read_matrix(text: str, dialect: Dialect, width: int) -> Floats | None:
    """[lines, width], if the lines hold nothing but numbers. As one JSON list they parse several times faster."""
    if not text.isascii() or dialect.separator == dialect.decimal:
        return None
    data, separator = text.encode(), dialect.separator.encode()
    if separator == b" ":
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        data = data.replace(b"\n ", b"\n").lstrip(b" ")
    if data[: data.find(b"\n")].endswith(separator):
        data = data.replace(separator + b"\n", b"\n")
    mark = dialect.decimal.encode()
    skeleton = data.translate(None, b"0123456789+-eE" + mark + (b"" if separator == b" " else b" "))
    rows = len(skeleton) // width
    if not rows or skeleton != (separator * (width - 1) + b"\n") * rows:
        return None
    data = data.translate(bytes.maketrans(separator + b"\n" + mark, b",,."))
    data = b"".join((b"[", memoryview(data)[:-1], b"]"))
    if b"+" in data:
        data = data.replace(b",+", b",").replace(b"[+", b"[")
    try:
        values = np.frombuffer(simdjson.Parser().parse(data).as_buffer(of_type="d"))  # type: ignore[union-attr]
    except (ValueError, RuntimeError):
        return None
    return values.reshape(rows, width) if len(values) == rows * width else None


def label_of(cell: str) -> str:
    """Older files of the UCR archive write the label 1 as 1.0000000e+00."""
    value = _POINT.number(cell.replace(",", "."))
    return str(int(value)) if value.is_integer() and not cell.isdecimal() else cell


def _kind_of_cell(cell: str) -> str:
    if is_value(cell):
        return "number" if is_number(cell) else "date"
    if not cell or words.MISSING.fullmatch(cell):
        return "empty"
    return "number" if ALMOST_NUMBER.match(cell) else "text"

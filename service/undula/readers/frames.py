"""Typed columns as a table: data frames, without importing their libraries, and Parquet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, Unreadable
from undula.readers.binary import read_array, seekable
from undula.readers.cells import has_number, kind_of, read_column
from undula.readers.channels import place_of
from undula.readers.delimited import TEXT_ROWS
from undula.readers.options import ReadOptions
from undula.readers.sources import UNLIMITED, need
from undula.readers.table import PART, Column, Signal, Table, check_size, check_width
from undula.readers.text import Dialect

Named = Sequence[tuple[Any, Any]]  # Each column's name and values.


def read_frame(frame: Any, options: ReadOptions) -> Table | list[Signal]:
    """A data frame or series of pandas, polars or Arrow, a dict of columns, or an array."""
    if hasattr(frame, "to_frame"):
        frame = frame.to_frame()
    if hasattr(frame, "column_names"):
        named = list(zip(frame.column_names, frame.columns, strict=True))
    elif hasattr(frame, "items"):
        named = list(frame.items())
    elif hasattr(frame, "columns"):
        named = [(name, frame[name]) for name in frame.columns]
    else:
        try:
            content = read_array(np.asarray(frame), options, UNLIMITED)
        except ValueError:
            raise Invalid("its rows differ in length; expected a path, a data frame or an array") from None
        return replace(content, plain=not options.time_column) if isinstance(content, Table) else content
    if [name for name, _ in named] == list(range(len(named))):
        named = [("", values) for _, values in named]
    index = None if isinstance(frame, Mapping) else getattr(frame, "index", None)
    levels = [index.get_level_values(level) for level in range(index.nlevels)] if index is not None else []
    # A plain row count is no column of the user's. The others go last, so that columns keep their numbers.
    named += [(level.name or "time", level) for level in levels if level.name or level.dtype.kind not in "iu"]
    return _table(named, options)


def read_parquet(stream: IO[bytes], options: ReadOptions, limit: int) -> Iterator[Table]:
    arrow, parquet = need("pyarrow", "Parquet"), need("pyarrow.parquet", "Parquet")
    stream, start = seekable(stream), 0
    try:
        file = parquet.ParquetFile(stream)
        fields = [field for field in file.schema_arrow if not arrow.types.is_nested(field.type)]
        check_width(len(fields))
        check_size(file.metadata.num_rows, len(fields), limit)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups) // 8, 1, limit)
        # As a dictionary, a text that is stored once stays one text.
        names = [field.name for field in fields]
        file = parquet.ParquetFile(stream, read_dictionary=names, pre_buffer=False, buffer_size=1 << 16)
        for batch in file.iter_batches(PART // max(len(names), 1), columns=names, use_threads=False):
            batch.validate(full=True)  # a damaged dictionary may point past its own end
            shown = ["" if name.startswith("__index_level_") else name for name in batch.column_names]
            table = _table(list(zip(shown, batch.columns, strict=True)), options)
            check_size(start + len(table), len(names), limit)
            yield replace(table, start=start)
            start += len(table)
    except (arrow.ArrowException, OSError, ValueError) as error:
        raise Unreadable(f"the Parquet data cannot be read: {str(error)[:200]}") from None


def _table(named: Named, options: ReadOptions) -> Table:
    check_width(len(named))
    names = [str(name) for name, _ in named]
    label = place_of(names, options.label_column) if options.label_column else None
    columns, texts, labels = [], [], None
    arrays = [_array(values) for _, values in named]
    if any(array.ndim != 1 or len(array) != len(arrays[0]) or not len(array) for array in arrays):
        raise Invalid("expected columns of one length, each with a value in every row")
    for place, (name, values) in enumerate(zip(names, arrays, strict=True)):
        column = Column(place + 1, values, name)
        if values.dtype.kind in "fiub":
            column.values = values.astype(np.float64, copy=False)
        elif values.dtype.kind == "M":
            column.values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            column.kind = "zoned" if _zone(named[place][1]) else "date"
        elif values.dtype.kind == "m":
            column.values, column.subtitle = values / np.timedelta64(1, "s"), "time (s)"
        else:
            distinct = {cell: str(cell)[:200].strip().replace("\n", " ") for cell in _hashable(values)}
            cells = [distinct.get(cell, "") for cell in values] if distinct else [""] * len(values)
            kind = kind_of([cell for cell in cells[:TEXT_ROWS] if cell] or [""])
            if place == label:
                labels = column.holding(np.array(cells, object))
                continue
            if kind != "date" and not has_number(cells):
                texts.append(column.holding(np.array(cells[:TEXT_ROWS], object)))
                continue
            dialect = Dialect("\t", "," if options.decimal == "comma" else ".")
            column = replace(read_column(place + 1, cells, dialect, dated=kind == "date"), name=name)
        columns.append(column)
    if not columns:
        raise Unreadable("no column of numbers was found")
    return Table(columns, texts=texts, labels=labels)


def _array(values: Any) -> NDArray[Any]:
    if hasattr(values, "dictionary"):
        choices = np.append(np.asarray(values.dictionary.to_pylist(), object), [None])
        return choices.take(np.asarray(values.indices.fill_null(-1), np.intp))
    return np.asarray(values, "datetime64[ns]" if _zone(values) else None)


def _zone(values: Any) -> Any:
    kind = getattr(values, "dtype", None) or getattr(values, "type", None)
    return getattr(kind, "tz", None) or getattr(kind, "time_zone", None)


def _hashable(values: NDArray[Any]) -> set[Any]:
    """The distinct cells that are not missing; none, where they are lists or the like."""
    try:
        return {
            cell for cell in set(values) if cell is not None and str(cell)[:8] not in ("nan", "<NA>", "NaT")
        }
    except TypeError:
        return set()

"""Files that hold several arrays or sheets: spreadsheets, MATLAB, EDF and TDMS."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from undula.core.errors import Invalid, TooLarge, UndulaError, Unreadable, option
from undula.readers import words
from undula.readers.binary import at_rate, read_array
from undula.readers.captions import RATE
from undula.readers.channels import place_of
from undula.readers.options import ReadOptions
from undula.readers.rows import SHORTEST
from undula.readers.sources import need
from undula.readers.table import Column, Signal, Table, check_size, check_width, listed
from undula.readers.text import is_number


class _Channel(NamedTuple):
    name: str
    length: int
    rate: float | None
    unit: str
    values: Any  # Anything that [:] reads.


def read_sheet(data: bytes, options: ReadOptions, limit: int) -> bytes:
    """As tab-separated text, in which titles, headers and units are found as in any other."""
    with _library("spreadsheet"):
        if data.startswith(b"PK"):
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            if not any(member.filename.startswith(("xl/", "content.xml")) for member in members):
                raise Unreadable(
                    "this is a zip archive, and no spreadsheet; unpack it, and give what it holds"
                )
            if sum(member.file_size for member in members) > limit:
                raise TooLarge(
                    f"the file is over the limit of {limit:,} bytes, which also holds once unzipped"
                )
        book = need("python_calamine", "a spreadsheet").CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = book.sheet_names
        if options.sheet and (place := place_of(names, options.sheet)) is None:
            raise Invalid(f"{option('sheet')} is {options.sheet[:40]!r}, but the sheets are {listed(names)}")
        filled, counts = {}, {}
        for name in [names[place]] if options.sheet else names:
            sheet = book.get_sheet_by_name(name)
            check_size(sheet.total_height + 1, sheet.total_width + 1, limit)
            rows = sheet.to_python(skip_empty_area=False)
            # A sheet of notes or settings has few rows with numbers.
            counts[name] = sum(any(is_number(_cell(cell)) for cell in row[:64]) for row in rows[:1000])
            filled[name] = rows
    tables = [name for name, count in counts.items() if count >= min(max(counts.values()), SHORTEST)]
    if len(tables) > 1:
        raise Invalid(f"the sheets {listed(tables)} may each be the table; choose one with {option('sheet')}")
    rows = filled[tables[0]] if tables else []
    return "".join("\t".join(map(_cell, row)) + "\n" for row in rows).encode(errors="replace")


def read_matlab(data: bytes, options: ReadOptions, limit: int) -> Table | list[Signal]:
    if b"MATLAB 7.3" in data[:16]:
        raise Unreadable("MATLAB's format 7.3 is not read; save it again with save(..., '-v7')")
    with _library("MATLAB"):
        variables = dict(
            _variables("", need("scipy.io", "MATLAB files").loadmat(io.BytesIO(data), simplify_cells=True))
        )
    arrays = {name: array for name, array in variables.items() if array.size > 1}
    check_size(sum(array.size for array in arrays.values()), 1, limit)
    rates = {
        float(value.item())
        for name, value in variables.items()
        if value.size == 1 and (said := RATE.fullmatch(words.words(name.rpartition(".")[2])))
        if said["unit"] in (None, "hz") and 1e-30 < value.item() < 1e30
    }
    rate = rates.pop() if len(rates) == 1 else None
    if len(arrays) == 1 and (array := next(iter(arrays.values()))).ndim > 1:
        return at_rate(read_array(array, options, limit), rate)
    channels = []
    for name, array in arrays.items():
        if array.ndim == 1:
            channels.append(_Channel(name, len(array), rate, "", array))
        elif array.ndim == 2:
            check_width(len(channels) + min(array.shape))
            rows = enumerate(array if len(array) < array.shape[1] else array.T, 1)
            channels += [_Channel(f"{name}_{at}", len(row), rate, "", row) for at, row in rows]
    return _aligned(channels, options, limit)


def read_edf(data: bytes, options: ReadOptions, limit: int) -> Table:
    edfio = need("edfio", "EDF files")
    with _library("EDF"):
        edf = (edfio.read_bdf if data.startswith(b"\xff") else edfio.read_edf)(
            data, header_encoding="latin-1"
        )
        if not edf.signals:
            raise Unreadable("the EDF file holds only annotations, and no signals")
        if not edf.is_continuous:
            raise Unreadable("the EDF+ recording has interruptions; save each stretch on its own")
        check_size(sum(len(signal.digital) for signal in edf.signals), 1, limit)
        channels = [
            _Channel(s.label, len(s.digital), s.sampling_frequency, s.physical_dimension, s.data)
            for s in edf.signals
        ]
        return _aligned(channels, options, limit)


def read_tdms(data: bytes, options: ReadOptions, limit: int) -> Table:
    with _library("TDMS"), need("nptdms", "TDMS files").TdmsFile.open(io.BytesIO(data)) as file:
        groups, channels = file.groups(), []
        for group in groups:
            for channel in group.channels():
                if len(channel) and channel.dtype.kind in "fiubM":
                    name = channel.name if len(groups) == 1 else f"{group.name}/{channel.name}"
                    step, unit = (
                        channel.properties.get("wf_increment"),
                        channel.properties.get("unit_string", ""),
                    )
                    channels.append(
                        _Channel(name, len(channel), 1 / step if step else None, str(unit), channel)
                    )
        return _aligned(channels, options, limit)


def _aligned(channels: list[_Channel], options: ReadOptions, limit: int) -> Table:
    """The channels as columns. Where they differ in length or rate, the options choose among them."""
    if not channels:
        raise Unreadable("no array of numbers was found")
    check_width(len(channels))
    names = [channel.name for channel in channels]
    wanted = [*(options.columns or ()), *filter(None, [options.time_column, options.label_column])]
    places = {place_of(names, name) for name in wanted if options.columns} - {None}
    shapes = {channel[1:3] for at, channel in enumerate(channels) if at in places or not places}
    if len(shapes) > 1:
        each = [
            f"{name} ({length:,} samples{f' at {rate:g} Hz' if rate else ''})"
            for name, length, rate, *_ in channels
        ]
        raise Invalid(f"the channels differ: {listed(each)}; choose some that agree with {option('columns')}")
    length, rate = shape = shapes.pop()
    kept = [(number, channel) for number, channel in enumerate(channels, 1) if channel[1:3] == shape]
    check_size(length, len(kept), limit)
    columns = []
    for number, channel in kept:
        values = channel.values[:]
        dated = values.dtype.kind == "M"
        values = (
            (values - np.datetime64(0, "s")) / np.timedelta64(1, "s") if dated else values.astype(np.float64)
        )
        columns.append(Column(number, values, channel.name, channel.unit, "zoned" if dated else "number"))
    if any(len(column.values) != length for column in columns) or not length:
        raise Unreadable("the file is cut short: its channels hold fewer numbers than it says")
    return Table(columns, rate if rate and 1e-30 < rate < 1e30 else None)


def _variables(prefix: str, struct: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _variables(f"{prefix}{name}.", value)
        elif isinstance(value, int | float | np.ndarray) and np.asarray(value).dtype.kind in "fiub":
            yield from [] if name.startswith("__") else [(prefix + name, np.asarray(value))]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return " ".join(str(value)[:200].replace('"', "'").split())


@contextmanager
def _library(format_name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UndulaError, MemoryError):
        raise
    except Exception as error:  # A damaged file makes these libraries raise all manner of errors.
        raise Unreadable(f"the {format_name} data cannot be read: {str(error)[:200]}") from None

"""JSON lists of numbers, and .npy bodies, to arrays."""

import functools
import io
import threading
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
import simdjson
from numpy.typing import NDArray
from pydantic import FailFast, FiniteFloat, TypeAdapter, ValidationError
from pydantic_core import to_json

from undula.api.decoding import Raw, is_nested, items, shown
from undula.core.errors import Invalid, TooLarge, Unreadable, excerpt

NPY = b"\x93NUMPY"
PIECE = 2**18  # bytes parsed in one go; a parser keeps about ten times its longest input
LONGEST_HEADER = 256  # bytes; NumPy's for three axes never has more
MOST_CHANNELS = 4096
_FLOATS = TypeAdapter(Annotated[list[FiniteFloat], FailFast()])


class _Parser(threading.local):
    def __init__(self) -> None:
        self.parse: Any = simdjson.Parser().parse


_parser = _Parser()


def flat_list(text: bytes) -> NDArray[np.float64] | None:
    """The numbers, if `text` is one list of nothing else.

    simdjson names no fault, but makes no Python floats: 512 numbers take it a third of pydantic's time.
    """
    if text.rfind(b"[") != 0:  # it would flatten lists of lists
        return None
    try:
        return np.frombuffer(_parser.parse(text).as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return None


def read_numbers(where: str, raw: Raw, most: int) -> NDArray[np.float64]:
    """A flat list, a piece at a time."""
    if raw[0] != ord("[") or raw[-1] != ord("]"):
        raise Invalid(f"{where} is {shown(raw)}; expected a list of numbers", "not_a_number")
    parts, count, start = [], 0, 1
    while start < len(raw):
        piece = bytes(raw[start : min(start + PIECE, len(raw) - 1)])
        whole = start + len(piece) == len(raw) - 1
        piece = piece if whole else piece.rpartition(b",")[0]
        values = flat_list(text := b"[%s]" % piece)
        parts.append(values := _slowly(where, text, count) if values is None else values)
        if not len(values) and (count or not whole):
            raise Invalid(
                f"{where}[{count}] is {shown(raw[start:])}; expected a finite number", "not_a_number"
            )
        count, start = count + len(values), start + len(piece) + 1
        if count > most:
            raise TooLarge(f"{where} has more than {most:,} samples, the limit", "too_long")
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _slowly(where: str, text: bytes, first: int) -> NDArray[np.float64]:
    """Names what is no number. It also reads integers beyond 64 bits."""
    try:
        return np.array(_FLOATS.validate_json(text, strict=True))
    except ValidationError as error:
        fault = error.errors()[0]
    if fault["loc"]:
        came = shown(to_json(fault["input"]))
        raise Invalid(
            f"{where}[{first + int(fault['loc'][0])}] is {came}; expected a finite number", "not_a_number"
        )
    # A string may be what failed: it can hold a lone surrogate, or the comma at which the piece was cut.
    if (quote := text.find(b'"')) >= 0:
        index = first + text.count(b",", 0, quote)
        raise Invalid(
            f"{where}[{index}] is {shown(text[quote:-1])}; expected a finite number", "not_a_number"
        )
    raise Unreadable(f"{where}{f', from its number {first} on' if first else ''}: {fault['msg']}")


def read_waveform(where: str, raw: Raw, most: int) -> NDArray[np.float64]:
    """[channels, samples], from a list of numbers or a list for each channel."""
    if not is_nested(raw):
        return read_numbers(where, raw, most)[None]
    channels = [read_numbers(name, channel, most) for name, channel in items(raw, where, MOST_CHANNELS)]
    for index, channel in enumerate(channels):
        if len(channel) != len(channels[0]):
            message = f"{where}[{index}] has {len(channel)} samples, but {where}[0] has {len(channels[0])}"
            raise Invalid(message, "ragged")
    return np.array(channels)


def read_npy(body: bytes) -> Iterator[tuple[NDArray[Any], bool]]:
    """Each array of numbers that `numpy.save` wrote, one after another, without a copy; and if it is the last."""
    start = 0
    while start < len(body):
        numbers = start + 10 + min(int.from_bytes(body[start + 8 : start + 10], "little"), LONGEST_HEADER + 1)
        try:
            shape, order, dtype = _npy_header(body[start:numbers])
            values = np.ndarray(shape, dtype, body, numbers, None, order)
        except Exception as error:  # the header is a Python literal, whose parser raises many kinds
            raise Unreadable(
                f"the .npy array at byte {start} cannot be read: {excerpt(str(error))}"
            ) from None
        start = numbers + values.nbytes
        yield values, start == len(body)


@functools.lru_cache(256)  # parsing one takes longer than classifying its waveform
def _npy_header(header: bytes) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype[Any]]:
    if np.lib.format.read_magic(file := io.BytesIO(header)) != (1, 0):
        raise ValueError("expected version 1.0 of the format")
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "iuf" or not 1 <= len(shape) <= 3 or min(shape) < 0:
        raise ValueError(f"expected numbers with 1 to 3 axes, not {dtype} of shape {shape}")
    return shape, "F" if fortran else "C", dtype

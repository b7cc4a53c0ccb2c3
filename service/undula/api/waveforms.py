"""One waveform's JSON to an array."""

import re
import struct

import msgspec
import numpy as np
import simdjson
from msgspec import Raw
from numpy.typing import NDArray

from undula.api.decoding import NESTED, excerpt
from undula.core.errors import Invalid, TooLarge
from undula.tasks.classify.model import Classifier

SHORT = 2**20  # bytes; a parser keeps about ten times its longest input, so a longer one gets its own
_parser = simdjson.Parser()
_numbers = msgspec.json.Decoder(list[float]).decode
_channels = msgspec.json.Decoder(list[list[float]]).decode


def flat_list(text: bytes) -> NDArray[np.float64] | None:
    """The numbers, if `text` is one list of nothing else. simdjson makes no Python floats, but names no fault."""
    if text.rfind(b"[") != 0:  # it would flatten lists of lists
        return None
    parser = _parser if len(text) <= SHORT else simdjson.Parser()
    try:
        return np.frombuffer(parser.parse(text).as_buffer(of_type="d"))  # type: ignore[union-attr]
    except (ValueError, TypeError, RuntimeError, MemoryError):
        return None


def read_waveform(model: Classifier, where: str, raw: Raw) -> NDArray[np.float64]:
    """[channels, samples], from a list of numbers or a list for each channel."""
    most = model.settings.max_samples
    if len(raw) > most and bytes(raw).count(b",") >= most * model.preparation.channels:
        raise TooLarge(f"{where} has more than {most:,} samples, the limit", "too_long")
    if (values := flat_list(bytes(raw))) is not None:
        return values[None]
    try:
        channels = _channels(raw) if NESTED.match(raw) else [_numbers(raw)]
    except msgspec.ValidationError as error:
        raise _not_numbers(where, raw, error) from None
    except (msgspec.DecodeError, UnicodeError):
        raise Invalid(f"{where} is {excerpt(raw)}; expected a list of numbers", "not_a_number") from None
    samples = len(channels[0])
    for index, channel in enumerate(channels):
        if len(channel) != samples:
            raise Invalid(
                f"{where}[{index}] has {len(channel)} samples, but {where}[0] has {samples}", "ragged"
            )
    # Three times as fast as np.array on a list of floats.
    packed = b"".join([struct.pack(f"{samples}d", *channel) for channel in channels])
    return np.frombuffer(packed).reshape(len(channels), samples)


def _not_numbers(where: str, raw: Raw, error: msgspec.ValidationError) -> Invalid:
    try:
        for index in re.findall(r"\[(\d+)\]", str(error).partition("$")[2]):
            where, raw = f"{where}[{index}]", msgspec.json.decode(raw, type=list[Raw])[int(index)]
    except msgspec.DecodeError:  # a row cut from a flat tensor, through a string or a list
        return Invalid(f"{where} holds something other than numbers", "not_a_number")
    expected = "a list of numbers" if "Expected `array`" in str(error) else "a finite number"
    return Invalid(f"{where} is {excerpt(raw)}; expected {expected}", "not_a_number")

"""WAV, FLAC and .npy."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, Unreadable, option
from undula.readers.options import ReadOptions
from undula.readers.table import PART, Column, Floats, Signal, Table, check_row_count, check_size, check_width


def read_sound(stream: IO[bytes], options: ReadOptions, limit: int) -> Iterator[Table]:
    """Whole-number samples are scaled to between -1 and 1, so the bit depth makes no difference."""
    import soundfile

    start = 0
    try:
        with soundfile.SoundFile(_SoundSource(seekable(stream))) as sound:
            check_size(sound.frames, sound.channels, limit)
            while len(samples := sound.read(PART // sound.channels, always_2d=True)):
                yield Table(_columns(samples), float(sound.samplerate), plain=True, start=start)
                start += len(samples)
    except soundfile.LibsndfileError as error:
        raise Unreadable(f"the sound cannot be read: {error.error_string}") from None
    if not start:
        raise Unreadable("the sound file holds no samples")


def read_npy(stream: IO[bytes], options: ReadOptions, limit: int) -> Iterator[Table | list[Signal]]:
    """np.load would allocate whatever size the header claims."""
    npy = np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):
            read = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
            shape, fortran, dtype = read(stream)
    except Exception:  # The header is Python source, and its parser raises all manner of errors.
        raise Unreadable("the .npy header is damaged") from None
    _check(shape, dtype)
    shape = tuple(map(int, shape))

    def parts(total: int, size: int) -> Iterator[Floats]:
        for start in range(0, total, size):
            wanted = min(size, total - start) * dtype.itemsize
            if len(data := stream.read(wanted)) < wanted:
                raise Unreadable("the .npy file is cut short: it holds fewer numbers than its header says")
            check_size(start + wanted // dtype.itemsize, 1, limit)
            yield np.frombuffer(data, dtype).astype(np.float64)

    if fortran or len(shape) == 3 or options.layout in ("rows", "ucr"):
        flat = np.concatenate(list(parts(math.prod(shape), PART)))
        yield read_array(flat.reshape(shape, order="F" if fortran else "C"), options, limit)
        return
    check_width(width := math.prod(shape[1:]))
    for at, part in enumerate(parts(math.prod(shape), PART // width * width)):
        yield Table(_columns(part.reshape(-1, width)), start=at * (PART // width))


def read_array(array: NDArray[Any], options: ReadOptions, limit: int) -> Table | list[Signal]:
    _check(array.shape, array.dtype)
    array = array.astype(np.float64, copy=False)
    if options.layout == "ucr":
        raise Invalid(f"{option('layout')} ucr is for text; put arrays in a folder for each class")
    if options.layout != "rows":
        if array.ndim == 3:
            raise Invalid(
                f"the shape is {array.shape}; if that is signals, channels, samples, give {option('layout')} rows"
            )
        check_width(math.prod(array.shape[1:]))
        return Table(_columns(array.reshape(len(array), -1)))
    array = array.reshape(len(array) if array.ndim > 1 else 1, -1, array.shape[-1])
    check_row_count(len(array), limit)
    if not (finite := np.isfinite(array)).all():
        row, channel, sample = np.unravel_index(finite.argmin(), array.shape)
        raise Invalid(f"row {row + 1}, channel {channel + 1}, sample {sample + 1} is not a finite number")
    return [Signal(f"row {row}", values) for row, values in enumerate(array, 1)]


def at_rate(content: Table | list[Signal], rate: float | None) -> Table | list[Signal]:
    if isinstance(content, Table):
        return replace(content, sample_rate=rate)
    return [replace(signal, sample_rate=rate) for signal in content]


def seekable(stream: IO[bytes]) -> IO[bytes]:
    return stream if stream.seekable() else io.BytesIO(stream.read())


def _check(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "fiub":
        raise Unreadable(f"the array holds {str(dtype)[:80]}; expected plain real numbers")
    if not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise Unreadable(f"the array's shape is {str(shape)[:80]}; expected one to three axes, none empty")


def _columns(array: Floats) -> list[Column]:
    return [Column(number, values) for number, values in enumerate(array.T, 1)]


class _SoundSource:
    """A recorder that is cut off leaves the length of its data at 0, which is read here as "all the rest"."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.tell = stream, stream.tell
        head = stream.read(4096)
        # Another chunk may follow data that is really empty.
        unclosed = re.match(rb"(?s)RIF[FX].*?data(.{4})(?!LIST|id3 )", head)
        self.length = unclosed.start(1) if unclosed and not any(unclosed[1]) else None
        stream.seek(0)

    def readinto(self, buffer: Any) -> int:
        start = self.stream.tell()
        data = self.stream.read(len(buffer))
        buffer[: len(data)] = data
        for at in range(self.length - start, self.length - start + 4) if self.length else ():
            if 0 <= at < len(data):
                buffer[at : at + 1] = b"\xff"
        return len(data)

    def seek(self, offset: int, whence: int = 0, /) -> int:
        """A damaged header sends libsndfile out of bounds, and its callbacks cannot raise."""
        try:
            return self.stream.seek(offset, whence)
        except (ValueError, OverflowError, OSError):
            return self.stream.tell()

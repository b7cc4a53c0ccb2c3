"""WAV and .npy."""

import io
import math
import warnings

import numpy as np

from undula.core.errors import Invalid, Unreadable
from undula.readers.table import Column, Floats, Signal, Table, check_row_count, check_size, check_width


def is_wav(data: bytes) -> bool:
    return data[:4] in (b"RIFF", b"RIFX", b"RF64") and data[8:12] == b"WAVE"


def is_npy(data: bytes) -> bool:
    return data.startswith(b"\x93NUMPY")


def read_wav(data: bytes, limit: int) -> Table:
    """Whole-number samples are scaled to between -1 and 1, so the bit depth makes no difference."""
    import soundfile

    try:
        with soundfile.SoundFile(_Seekable(data)) as sound:
            check_size(sound.frames, sound.channels, limit)
            samples, rate = sound.read(sound.frames, always_2d=True), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise Unreadable(f"the WAV data cannot be read: {error.error_string}") from None
    if not len(samples):
        raise Unreadable("the WAV file holds no samples")
    return Table(_columns(samples), float(rate))


def read_npy(data: bytes, limit: int, *, rows: bool) -> Table | list[Signal]:
    array = _array(data, limit)
    if not rows:
        if array.ndim == 3:
            raise Invalid(
                f"the shape is {array.shape}; if that is signals, channels, samples, give --layout rows"
            )
        array = array.reshape(len(array), -1)
        check_width(array.shape[1])
        return Table(_columns(array))
    array = array.reshape(len(array) if array.ndim > 1 else 1, -1, array.shape[-1])
    check_row_count(len(array), limit)
    if not (finite := np.isfinite(array)).all():
        row, channel, sample = np.unravel_index(finite.argmin(), array.shape)
        raise Invalid(f"row {row + 1}, channel {channel + 1}, sample {sample + 1} is not a finite number")
    return [Signal(f"row {row}", values) for row, values in enumerate(array, 1)]


def _array(data: bytes, limit: int) -> Floats:
    """np.load would allocate whatever size the header claims."""
    stream, npy = io.BytesIO(data), np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):
            read = npy.read_array_header_1_0 if npy.read_magic(stream)[0] == 1 else npy.read_array_header_2_0
            shape, fortran, dtype = read(stream)
    except Exception:  # The header is Python source, and its parser raises all manner of errors.
        raise Unreadable("the .npy header is damaged") from None
    if dtype.kind not in "fiub":
        raise Unreadable(f"the array holds {str(dtype)[:80]}; expected plain real numbers")
    if not 1 <= len(shape) <= 3 or min(shape) < 1:
        raise Unreadable(f"the array's shape is {str(shape)[:80]}; expected one to three axes, none empty")
    count = math.prod(shape)
    if count * dtype.itemsize > len(data) - stream.tell():
        raise Unreadable("the .npy file is cut short: it holds fewer numbers than its header says")
    check_size(count, 1, limit)
    flat = np.frombuffer(data, dtype, count, stream.tell()).astype(np.float64)
    return flat.reshape([int(length) for length in shape], order="F" if fortran else "C")


def _columns(array: Floats) -> list[Column]:
    return [Column(number, values) for number, values in enumerate(array.T, 1)]


class _Seekable(io.BytesIO):
    """A damaged header sends libsndfile out of bounds, and its callbacks cannot raise."""

    def seek(self, offset: int, whence: int = 0, /) -> int:
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return self.tell()

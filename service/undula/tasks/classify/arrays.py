"""Whatever a Python caller holds waveforms in, as arrays. The client and a local model both go through here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, UndulaError, excerpt

LARGEST = np.float64(np.finfo(np.float32).max)

Names = Callable[[], Sequence[str]]  # of a model's channels; the client has to ask for them


def check_numbers(values: NDArray[Any], where: str, first: int = 0) -> None:
    """Of [count, channels, samples], whose samples count from `first`."""
    # The sum of squares is the quicker test, and nearly always enough.
    if values.dtype.kind == "f" and not (
        np.vdot(values, values) <= LARGEST or np.abs(values).max() <= LARGEST
    ):
        row, channel, sample = np.argwhere(~(np.abs(values) <= LARGEST))[0]
        where += f"[{channel}]" if values.shape[1] > 1 else ""
        came = f"{where}[{first + sample}] is {values[row, channel, sample]}"
        raise Invalid(f"{came}; expected a finite number within ±3.4e38", "not_a_number")


def column_names(waveform: Any) -> tuple[str, ...]:
    """Of a data frame that has names, and not just numbers."""
    names = tuple(getattr(waveform, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def _by_name(frame: Any, where: str, wanted: Sequence[str]) -> Any:
    from undula.readers.channels import find

    places = find(names := column_names(frame), wanted)
    if not wanted or len(wanted) == len(names) == 1:
        return frame
    if None in places:
        came, expected = (excerpt(", ".join(each)) for each in (names, wanted))
        raise Invalid(f"{where} has the columns {came}; expected {expected}", "channels")
    return frame[[names[place] for place in places if place is not None]]


def as_waveform(waveform: Any, where: str = "waveform", names: Names = tuple) -> NDArray[Any]:
    """[channels, samples]. A data frame's columns are its channels, and are matched by name."""
    if column_names(waveform):
        waveform = _by_name(waveform, where, names())
    try:
        values = np.asarray(waveform).T if hasattr(waveform, "columns") else np.asarray(waveform)
    except ValueError:
        raise Invalid(f"{where} has channels of unequal lengths; expected one length", "ragged") from None
    if values.dtype == object and values.ndim in (1, 2):
        for place, value in np.ndenumerate(values):
            if not isinstance(value, Real) or isinstance(value, bool):
                where += "".join(f"[{at}]" for at in place)
                raise Invalid(f"{where} is {excerpt(repr(value))}; expected a finite number", "not_a_number")
        values = values.astype(np.float64)
    if values.dtype.kind not in "iuf" or values.ndim not in (1, 2):
        came = f"of shape {list(values.shape)}" if values.ndim > 2 else excerpt(repr(waveform))
        raise Invalid(
            f"{where} is {came}; expected numbers, as [samples] or [channels, samples]", "not_a_number"
        )
    return np.atleast_2d(values)


def as_stacks(waveforms: Iterable[Any], names: Names = tuple) -> Iterator[NDArray[Any] | UndulaError]:
    """[count, channels, samples] for each run of waveforms of one shape. A data frame has a waveform in each row."""
    if hasattr(waveforms, "__array__"):
        waveforms = whole = np.asarray(waveforms)
        if whole.dtype.kind in "iuf" and whole.ndim in (2, 3) and len(whole):
            yield whole if whole.ndim == 3 else whole[:, None]
            return
    if not isinstance(waveforms, Iterable):
        raise Invalid(f"waveforms is {excerpt(repr(waveforms))}; expected a list or an array of waveforms")
    run: list[NDArray[Any]] = []
    for index, waveform in enumerate(waveforms):
        try:
            values: NDArray[Any] | UndulaError = as_waveform(waveform, f"waveforms[{index}]", names)
        except UndulaError as error:
            values = error
        if run and (
            isinstance(values, UndulaError) or (values.shape, values.dtype) != (run[0].shape, run[0].dtype)
        ):
            yield np.array(run)
            run = []
        if isinstance(values, UndulaError):
            yield values
        else:
            run.append(values)
    if run:
        yield np.array(run)

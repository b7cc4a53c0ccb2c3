"""Whatever a Python caller holds waveforms in, as arrays. The client and a local model both go through here."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, UndulaError, excerpt


def as_waveform(waveform: Any, where: str = "waveform") -> NDArray[Any]:
    """[channels, samples]. A data frame's columns are its channels."""
    try:
        values = np.asarray(waveform).T if hasattr(waveform, "columns") else np.asarray(waveform)
    except ValueError:
        raise Invalid(f"{where} has channels of unequal lengths; expected one length", "ragged") from None
    if values.dtype == object and all(type(value) in (int, float) for value in values.flat):
        values = values.astype(np.float64)
    if values.dtype.kind not in "iuf" or values.ndim not in (1, 2):
        came = f"of shape {list(values.shape)}" if values.ndim > 2 else excerpt(repr(waveform))
        raise Invalid(
            f"{where} is {came}; expected numbers, as [samples] or [channels, samples]", "not_a_number"
        )
    return np.atleast_2d(values)


def as_stacks(waveforms: Iterable[Any]) -> Iterator[NDArray[Any] | UndulaError]:
    """[count, channels, samples] for each run of waveforms of one shape. A data frame has a waveform in each row."""
    if hasattr(waveforms, "__array__"):
        waveforms = whole = np.asarray(waveforms)
        if whole.dtype.kind in "iuf" and whole.ndim in (2, 3) and len(whole):
            yield whole if whole.ndim == 3 else whole[:, None]
            return
    run: list[NDArray[Any]] = []
    for index, waveform in enumerate(waveforms):
        try:
            values: NDArray[Any] | UndulaError = as_waveform(waveform, f"waveforms[{index}]")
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

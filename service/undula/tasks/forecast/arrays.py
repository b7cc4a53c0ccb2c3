"""Whatever a Python caller holds readings in, as an array. The client and a local model both go through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, excerpt

MONTHS = 0.1  # by this share their lengths differ, and they are still one time step


def as_readings(readings: Any, name: str, variables: Sequence[str], axes: int = 2) -> NDArray[np.float64]:
    """[rows, variables], or with one axis a single reading. NaN and None are missed values.

    A data frame's columns, and the keys of a mapping or a series, are matched to the variables by name.
    """
    keys = list(readings.keys()) if hasattr(readings, "keys") and np.ndim(readings) in (0, axes) else []
    if any(isinstance(key, str) for key in keys):
        if missing := [variable for variable in variables if variable not in keys]:
            raise Invalid(f"{name} lacks {missing}; it has {excerpt(str(keys))}", "wrong_count")
        readings = np.transpose([readings[variable] for variable in variables])
    expected = f"expected a list of {len(variables)}, for {', '.join(variables)}"
    try:
        values = np.asarray(readings, np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise Invalid(f"{name} is not numbers in even rows ({excerpt(str(error))})", "not_finite") from None
    if axes == 2 and values.ndim and not len(values):
        raise Invalid(f"`{name}` is empty; expected at least one entry", "empty")
    if values.ndim == axes - 1 and len(variables) == 1:
        values = values[..., None]
    where = f"{name}[0]" if axes == 2 else name
    if values.ndim != axes:
        raise Invalid(f"{name} has the shape {list(values.shape)}; for {where}, {expected}", "wrong_count")
    if values.shape[-1] != len(variables):
        raise Invalid(f"{where} has {values.shape[-1]} values; {expected}", "wrong_count")
    if np.isinf(values).any():
        place = "".join(f"[{index}]" for index in np.argwhere(np.isinf(values))[0])
        raise Invalid(f"{name}{place} is infinite; expected a finite number, or a missed value", "not_finite")
    return values


def check_times(frame: Any, name: str, dt: float | None) -> None:
    """Rows are taken as successive steps, so a data frame's dates must not say otherwise."""
    if not hasattr(frame, "dtypes") or not hasattr(frame, "index"):
        return
    columns = [frame.index, *(column for _, column in frame.items() if np.ndim(frame) == 2)]
    dated = [column for column in columns if column.dtype.kind == "M"]
    if not dated or len(frame) < 2:
        return
    steps = np.diff(np.asarray(dated[0], "datetime64[ns]")) / np.timedelta64(1, "s")
    step = dt or float(np.median(np.abs(steps)))
    even = np.abs(steps - step) < step / 2
    if not (even.all() and abs(np.median(steps) - step) <= MONTHS * step):
        row = int(even.argmin())
        raise Invalid(
            f"{name} moves by {steps[row]:.6g} s at row {row + 1}; expected a row every {step:.6g} s, oldest first, "
            "with NaN for a missed one, as `sort_index` and `asfreq` give",
            "wrong_dt",
        )


def as_inputs(
    inputs: Any, name: str, names: Sequence[str], axes: int = 2, beside: Any = None
) -> NDArray[np.float64] | None:
    """None if there are none. A data frame or a mapping of readings may hold the inputs `beside` them."""
    if inputs is None and names and hasattr(beside, "keys") and all(each in beside.keys() for each in names):  # noqa: SIM118
        inputs = beside
    if inputs is None:
        return None
    if not names:
        raise no_inputs(name)
    return as_readings(inputs, name, names, axes)


def no_inputs(name: str) -> Invalid:
    return Invalid(f"`{name}` was given, and this model was trained without inputs", "wrong_count")


def as_observed(
    variables: Sequence[str],
    names: Sequence[str],
    values: Any,
    readings: Any,
    inputs: Any,
    planned_inputs: Any,
    dt: float | None,
) -> dict[str, NDArray[np.float64] | None]:
    """The arrays of an `observe` message: one reading in `values`, or a block in `readings`."""
    check_one_of(values, readings)
    check_times(readings, "readings", dt)
    name, given, axes = ("values", values, 1) if readings is None else ("readings", readings, 2)
    return {
        name: as_readings(given, name, variables, axes),
        "inputs": as_inputs(inputs, "inputs", names, axes, given),
        "planned_inputs": as_inputs(planned_inputs, "planned_inputs", names),
    }


def check_one_of(values: Any, readings: Any) -> None:
    if (values is None) == (readings is None):
        raise Invalid("expected exactly one of `values`, for a reading, and `readings`, for a block of them")

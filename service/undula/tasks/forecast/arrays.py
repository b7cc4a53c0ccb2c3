"""Whatever a Python caller holds readings in, as an array. The client and a local model both go through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, excerpt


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

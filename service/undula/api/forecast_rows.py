"""Rows of readings in JSON, to arrays. Null is a missed value."""

import json
import sys
from typing import Annotated, Any

import numpy as np
from pydantic import FailFast, FiniteFloat, TypeAdapter

from undula.api.decoding import LONGEST_FIELD, Raw, items, shown, value
from undula.core.errors import Invalid, TooLarge, excerpt
from undula.tasks.forecast.arrays import no_inputs
from undula.tasks.forecast.details import Floats

_ROWS = TypeAdapter(Annotated[list[Annotated[list[FiniteFloat | None], FailFast()]], FailFast()])
PIECE = 2**18  # bytes parsed in one go, which is a few milliseconds


def read_rows(name: str, raw: Raw, names: list[str], most: int) -> Floats:
    """A piece at a time, each cut after a row. Where that fails, the rows are read one by one, to name the fault."""
    parts, start, count, end = [], 1, 0, len(raw) - 1
    while names and raw[0] == ord("[") and raw[-1] == ord("]") and count <= most:
        piece = bytes(raw[start : min(start + PIECE, end)])
        last = start + len(piece) == end
        piece = piece if last else piece[: piece.rfind(b",", 0, piece.rfind(b"[")) + 1][:-1]
        try:
            parts.append(_array(_ROWS.validate_json(b"[%s]" % piece, strict=True), names))
        except ValueError:
            break
        start, count = start + len(piece) + 1, count + len(parts[-1])
        if last and count <= most:
            return np.concatenate(parts)
    if not names:
        raise no_inputs(name)
    return np.array(
        [
            as_row(where, value(where, row) if len(row) <= LONGEST_FIELD else shown(row), names)
            for where, row in items(raw, name, most)
        ]
    )


def as_rows(name: str, rows: Any, names: list[str], most: int) -> Floats:
    if not names:
        raise no_inputs(name)
    if not isinstance(rows, list) or not rows:
        raise Invalid(
            f"`{name}` is {_as_json(rows)}; expected a list of rows", "empty" if rows == [] else None
        )
    if len(rows) > most:
        raise TooLarge(f"`{name}` has more than {most:,} entries, the limit for a message", "too_many")
    try:
        return _array(_ROWS.validate_python(rows, strict=True), names)
    except ValueError:
        return np.array([as_row(f"{name}[{index}]", row, names) for index, row in enumerate(rows)])


def as_row(name: str, values: Any, names: list[str]) -> Floats:
    if not names:
        raise no_inputs(name)
    if not isinstance(values, list) or len(values) != len(names):
        came = f"has {len(values)} values" if isinstance(values, list) else f"is {_as_json(values)}"
        raise Invalid(
            f"{name} {came}; expected a list of {len(names)}, for {', '.join(names)}", "wrong_count"
        )
    for index, number in enumerate(values):
        if number is not None and not (type(number) in (int, float) and abs(number) <= sys.float_info.max):
            message = (
                f"{name}[{index}] is {_as_json(number)}; expected a finite number, or null for a missed value"
            )
            raise Invalid(message, "not_finite")
    return np.array(values, np.float64)


def _array(rows: list[list[float | None]], names: list[str]) -> Floats:
    if (array := np.array(rows, np.float64)).shape[1:] != (len(names),):
        raise ValueError
    return array


def _as_json(found: Any) -> str:
    return excerpt(json.dumps(found))

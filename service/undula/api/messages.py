"""A session's JSON messages. Each is small enough to read whole."""

import functools
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from undula.api.decoding import Fields
from undula.core.errors import Invalid, Unreadable, excerpt, explain
from undula.core.results import Result


class Checkpoint(Fields):
    pass


class Resume(Fields):
    token: str


class Messages:
    """A message's `type` is the name of its class, in lower case."""

    def __init__(self, *kinds: type[BaseModel]) -> None:
        self._kinds = {kind.__name__.lower(): kind for kind in kinds}
        self._fields = {name: list(kind.model_fields) for name, kind in self._kinds.items()}

    def read(self, frame: str | bytes) -> BaseModel:
        if isinstance(frame, bytes):
            raise Unreadable("the frame is binary; expected JSON in a text frame", "binary_frame")
        try:
            fields = from_json(frame)
        except ValueError as error:
            raise Unreadable(f"the message is not valid JSON: {error}") from None
        if not isinstance(fields, dict):
            raise Invalid(f"the message is {excerpt(frame)}; expected an object")
        name = fields.pop("type", None)
        if not isinstance(name, str) or name not in self._kinds:
            came = "missing" if name is None else f'"{excerpt(str(name))}"'
            raise Invalid(f"`type` is {came}; expected one of {list(self._kinds)}", "unknown_type")
        # pydantic would describe every one of a hundred thousand unknown fields.
        for field in fields:
            if field not in self._fields[name]:
                known = ["type", *self._fields[name]]
                raise Invalid(f"unknown field `{excerpt(field)}`; the fields are {known}")
        try:
            return self._kinds[name].model_validate(fields)
        except ValidationError as error:
            raise Invalid(explain(error)) from None


def write(reply: Result) -> bytes:
    """As pydantic would. orjson makes no Python floats of an array, which is a tenth more readings a second."""
    return orjson.dumps(reply, _plain, orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # one that is not contiguous
        return value.tolist()
    kind: Any = type(value)
    fields = vars(value).copy()
    for name in _omitted(kind):
        if fields[name] is None:
            del fields[name]
    return fields


@functools.cache
def _omitted(kind: type[Result]) -> list[str]:
    return [name for name, field in kind.model_fields.items() if field.exclude_if]

"""A session's JSON messages. Each is small enough to read whole."""

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from undula.api.decoding import Fields
from undula.core.errors import Invalid, Unreadable, excerpt, explain


class Checkpoint(Fields):
    pass


class Resume(Fields):
    token: str


class Messages:
    """A message's `type` is the name of its class, in lower case."""

    def __init__(self, *kinds: type[BaseModel]) -> None:
        self._kinds = {kind.__name__.lower(): kind for kind in kinds}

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
        kind = self._kinds[name]
        # pydantic would describe every one of a hundred thousand unknown fields.
        if unknown := next((field for field in fields if field not in kind.model_fields), None):
            raise Invalid(
                f"unknown field `{excerpt(unknown)}`; the fields are {['type', *kind.model_fields]}"
            )
        try:
            return kind.model_validate(fields)
        except ValidationError as error:
            raise Invalid(explain(error)) from None

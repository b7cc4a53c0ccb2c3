"""JSON bodies to typed requests. A field that may be large stays raw until its turn."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import core_schema

from undula.api.splitting import members, stripped
from undula.core.errors import EXCERPT, Invalid, TooLarge, Unreadable, excerpt, explain

Raw: TypeAlias = memoryview
First = Annotated[
    int, Field(ge=0, le=2**53, description="The index by which errors name the first of a list")
]
MOST_FIELDS = 32
LONGEST_FIELD = 2**14  # bytes of JSON, for one that is read at once
_KEY = re.compile(rb'("(?:[^"\\]|\\.){0,256}+")[ \t\r\n]{0,256}:')


class Fields(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Request(Fields):
    model: str | None = None


Shape = TypeVar("Shape", bound=BaseModel)


@dataclass(frozen=True)
class Later:
    """Marks a field that stays `Raw`. The documentation shows it as `kind`."""

    kind: Any

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.any_schema()

    def __get_pydantic_json_schema__(self, _: Any, handler: Any) -> Any:
        return handler(TypeAdapter(self.kind).core_schema)


@functools.cache
def _kept_raw(shape: type[BaseModel]) -> frozenset[str]:
    fields = shape.model_fields.items()
    return frozenset(
        name for name, field in fields if any(isinstance(mark, Later) for mark in field.metadata)
    )


def decode(shape: type[Shape], body: bytes | Raw) -> Shape:
    text = stripped(memoryview(body))
    if not text:
        raise Unreadable("the body is empty; expected a JSON object")
    if text[0] != ord("{"):
        kind = Invalid if text[0] == ord("[") or _is_json(text) else Unreadable
        raise kind(f"the JSON is {shown(text)}; expected an object")
    if (found := members(text, MOST_FIELDS)) is None:
        raise Invalid(f"there are over {MOST_FIELDS} fields; the fields are {list(shape.model_fields)}")
    given, later = {}, _kept_raw(shape)
    for member in found:
        if not (key := _KEY.match(member)) or not (raw := stripped(member[key.end() :])):
            raise Unreadable(
                f"the body is not valid JSON: expected a name, a colon and a value at {shown(member)}"
            )
        name = value("a field's name", memoryview(key[1]))
        if name in later or name not in shape.model_fields:
            given[name] = raw
        elif len(raw) > LONGEST_FIELD:
            raise TooLarge(f"`{name}` has {len(raw):,} bytes; the limit is {LONGEST_FIELD:,}")
        else:
            given[name] = value(f"`{name}`", raw)
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        unknown = [excerpt(name) for name in given if name not in shape.model_fields]
        if unknown and shape.model_config.get("extra") == "forbid":
            raise Invalid(
                f"unknown field `{unknown[0]}`; the fields are {list(shape.model_fields)}"
            ) from None
        raise Invalid(explain(error)) from None


def value(name: str, raw: Raw) -> Any:
    """Python's own parser takes NaN and lone surrogates, as it writes them. They reach their item's own check."""
    try:
        return json.loads(str(raw, "utf-8"))
    except (ValueError, RecursionError) as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise Unreadable(f"{name} is not valid JSON in UTF-8: {why}") from None


def _is_json(text: Raw) -> bool:
    try:
        value("", text[:LONGEST_FIELD])
    except Unreadable:
        return False
    return True


def one_of(request: BaseModel, single: str, several: str) -> None:
    if (getattr(request, single) is None) == (getattr(request, several) is None):
        raise Invalid(f"expected exactly one of the fields `{single}` and `{several}`")


def items(raw: Raw, name: str, limit: int, first: int = 0) -> Iterator[tuple[str, Raw]]:
    """Each element of the list `name`, with the name that an error gives it."""
    if raw[0] != ord("["):
        raise Invalid(f"`{name}` is {shown(raw)}; expected a list")
    if (found := members(raw, limit)) is None:
        raise TooLarge(f"`{name}` has more than {limit:,} entries, the limit for a request", "too_many")
    if not found:
        raise Invalid(f"`{name}` is empty; expected at least one entry", "empty")
    return ((f"{name}[{index}]", item) for index, item in enumerate(found, first))


def is_nested(raw: Raw) -> bool:
    return raw[0] == ord("[") and bytes(stripped(raw[1:])[:1]) == b"["


def shown(raw: Raw | bytes) -> str:
    return excerpt(str(raw[: 4 * EXCERPT], "utf-8", "replace"))

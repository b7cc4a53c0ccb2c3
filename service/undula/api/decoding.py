"""JSON bodies to typed requests. Items stay raw until their turn, so each can fail alone."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw

from undula.core.errors import Invalid, TooLarge, Unreadable

Shape = TypeVar("Shape", bound=msgspec.Struct)

ABSENT = Raw()
NESTED = re.compile(rb"\[\s*\[")
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity', re.DOTALL)
_REPAIRED = re.compile(rb'"\\u0000(NaN|-?Infinity)"')
_MOST_REPAIRS = 100_000


class Request(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    model: str | None = None


class Decoder(Generic[Shape]):
    def __init__(self, shape: type[Shape]) -> None:
        self._decode = msgspec.json.Decoder(shape).decode
        self._fields = [field.encode_name for field in msgspec.structs.fields(shape)]

    def __call__(self, body: bytes, *, repair: bool = True) -> Shape:
        try:
            return self._decode(body)
        except msgspec.ValidationError as error:
            unknown = (
                f"; the fields are {self._fields}"
                if re.match("Object contains unknown[^$]*$", str(error))
                else ""
            )
            raise Invalid(f"{str(error)[:300]}{unknown}") from None
        except RecursionError:
            raise Unreadable("the JSON is nested too deeply; expected lists at most three deep") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            if repair and (b"NaN" in body or b"Infinity" in body or b"\\u" in body):
                return self(_STRING_OR_CONSTANT.sub(_repair, body, _MOST_REPAIRS), repair=False)
            raise Unreadable(f"the body is not valid JSON: {error}" if body else _EMPTY) from None


_EMPTY = "the body is empty; expected a JSON object"


def _repair(match: re.Match[bytes]) -> bytes:
    """Python writes NaN and lone surrogates, which JSON lacks. Spelled so, they reach their item's own check."""
    token = match.group()
    if not token.startswith(b'"'):
        return b'"\\u0000%s"' % token
    try:
        return json.dumps(json.loads(token), ensure_ascii=False).encode(errors="surrogatepass")
    except ValueError:
        return token


def one_of(request: msgspec.Struct, single: str, several: str) -> None:
    if bool(getattr(request, single)) == bool(getattr(request, several)):
        raise Invalid(f"expected exactly one of the fields `{single}` and `{several}`")


def items(raw: Raw, name: str, limit: int) -> Iterator[tuple[str, Raw]]:
    """Each element of the list `name`, with the name that an error gives it."""
    if memoryview(raw)[0] != ord("["):
        raise Invalid(f"`{name}` is {excerpt(raw)}; expected a list")
    try:
        if len(raw) > 2**20:
            msgspec.json.decode(raw, type=_at_most(limit))
        found = msgspec.json.decode(raw, type=list[Raw])
    except msgspec.ValidationError:
        found = None
    if found is None or len(found) > limit:
        raise TooLarge(f"`{name}` has more than {limit:,} entries, the limit for a request", "too_many")
    if not found:
        raise Invalid(f"`{name}` is empty; expected at least one entry", "empty")
    return ((f"{name}[{index}]", item) for index, item in enumerate(found))


@functools.cache
def _at_most(limit: int) -> type[Any]:
    """A list type that fails at one entry too many, where `list` would build millions before being counted."""
    entries = [(f"entry{index}", Raw, None) for index in range(limit)]
    return msgspec.defstruct("AtMost", entries, array_like=True, forbid_unknown_fields=True)


def is_string(raw: Raw) -> bool:
    return memoryview(raw)[0] == ord('"') and not _REPAIRED.fullmatch(raw)


def excerpt(raw: Raw) -> str:
    if constant := _REPAIRED.fullmatch(raw):
        return constant[1].decode()
    return bytes(memoryview(raw)[:40]).decode(errors="replace") + ("…" if len(raw) > 40 else "")

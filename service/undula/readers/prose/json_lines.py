"""A field of each JSON Lines record, and the record written back with a score."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from undula.core.errors import Invalid, UndulaError, Unreadable, excerpt, option
from undula.readers.prose.lines import Record, bad_byte, printable

_ABSENT = object()
_BEFORE_KEY, _COLON = re.compile(r'[\s,]*(?=")'), re.compile(r"\s*:\s*")


def records(prefix: str, lines: Iterable[str], field: str) -> Iterator[Record]:
    """An empty line is no record."""
    for number, line in enumerate(lines, 1):
        if not (fields := line.strip().lstrip("\ufeff")):
            continue
        name = f"{prefix}line {number}"
        record = bad_byte(name, fields) or _parse(name, fields)
        if isinstance(record, UndulaError):
            yield Record(name, record, line, json.dumps({"input": printable(line)}))
        else:
            yield Record(name, text_in(name, record, field), line, fields)


def _parse(name: str, line: str) -> dict[str, Any] | UndulaError:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        return Unreadable(f"{name} is not a JSON object ({error})")
    return record if isinstance(record, dict) else Unreadable(f"{name} is not a JSON object")


def has_text(line: str, field: str) -> bool:
    record = _parse("", line)
    return isinstance(record, dict) and isinstance(_find(record, field), str)


def text_in(name: str, record: dict[str, Any], field: str) -> str | UndulaError:
    if isinstance(value := _find(record, field), str):
        return value
    if value is _ABSENT:
        advice = f"{option('field')} names one of {excerpt(repr(list(record)))}"
        return Invalid(f"{name} has no field {field!r}; {advice}", "no_field")
    return Invalid(f"{name} has {excerpt(json.dumps(value, default=str))} in {field!r}; expected text")


def _find(value: Any, path: str) -> Any:
    """`a.b.0` is a key of that name, or else the first item of `b` in `a`."""
    if isinstance(value, dict) and path in value:
        return value[path]
    step, nested, rest = path.partition(".")
    if isinstance(value, dict):
        value = value.get(step, _ABSENT)
    elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        value = value[int(step)]
    else:
        return _ABSENT
    return _find(value, rest) if nested else value


def members(fields: str) -> dict[str, slice]:
    """Where the value of each of a valid object's keys is written."""
    decoder, found, at = json.JSONDecoder(), {}, 1
    while before := _BEFORE_KEY.match(fields, at):
        key, at = decoder.raw_decode(fields, before.end())
        colon = _COLON.match(fields, at)
        assert colon
        _, at = decoder.raw_decode(fields, colon.end())
        found[key] = slice(colon.end(), at)
    return found


def with_member(fields: str, key: str, value: str) -> str:
    """The object with one more member, and the rest of it exactly as it was written."""
    head = fields.removesuffix("}").rstrip()
    return f"{head}{'' if head == '{' else ', '}{json.dumps(key)}: {value}}}"

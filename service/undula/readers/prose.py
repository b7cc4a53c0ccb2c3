"""Text to score or to train on, streamed: whole, by line, or by a field of each JSON Lines record."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from undula.core.errors import Invalid, UndulaError, Unreadable
from undula.readers.sources import open_bytes

PART = 2**16  # characters read at a time
_JSON_LINES = {".jsonl", ".ndjson"}


def whole(path: Path) -> Iterator[str]:
    """The text exactly as the file has it, in parts that never run past the end of a line."""
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig", newline="\n") as file:
        try:
            while part := file.readline(PART):
                yield part
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 30, 0) : error.end + 10]
            raise Unreadable(f"{path} is not UTF-8, near {near!r}; save it as UTF-8") from None


def lines(path: Path) -> Iterator[tuple[str, Iterator[str]]]:
    """Each line's name, and its parts without the line end."""
    parts = whole(path)

    def line(part: str) -> Iterator[str]:
        while not part.endswith("\n") and (following := next(parts, "")):
            yield part[:-1]
            part = part[-1] + following  # in case a CRLF was cut in two
        yield part.removesuffix("\r\n") if part.endswith("\r\n") else part.removesuffix("\n")

    for number, first in enumerate(parts, 1):
        current = line(first)
        yield f"line {number}", current
        for _ in current:  # what the reader left of it
            pass


def records(path: Path, field: str) -> Iterator[tuple[str, str, str | UndulaError]]:
    """Each record's name, its line and its text. An empty line is no record."""
    for name, parts in lines(path):
        if not (line := "".join(parts).strip()):
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            record = error
        if not isinstance(record, dict):
            problem = f" ({record})" if isinstance(record, Exception) else ""
            yield name, json.dumps({"input": line}), Unreadable(f"{name} is not a JSON object{problem}")
        elif not isinstance(record.get(field), str):
            yield (
                name,
                line,
                Invalid(f"{name} has no text in the field {field!r}; its fields are {list(record)[:20]}"),
            )
        else:
            yield name, line, record[field]


def with_field(line: str, field: str, value: Any) -> bytes:
    """The record with one more field, and the rest of it exactly as it was written."""
    head = line.removesuffix("}").rstrip()
    return f'{head}{"" if head == "{" else ", "}"{field}": '.encode() + to_json(value) + b"}\n"


def read_corpus(paths: Iterable[Path], field: str | None = None) -> str:
    """All the text of these files, each file and record ending its line."""
    texts = []
    for path in paths:
        if field or _JSON_LINES & {suffix.lower() for suffix in path.suffixes}:
            for name, _, text in records(path, field or "text"):
                if isinstance(text, UndulaError):
                    raise Invalid(f"{path}: {text}; --field names the one to read")
                try:
                    text.encode()
                except UnicodeEncodeError:
                    raise Invalid(f"{path}: {name} has a lone surrogate; expected valid Unicode") from None
                texts.append(text)
        else:
            texts.append("".join(whole(path)))
    return "".join(text.replace("\r\n", "\n").removesuffix("\n") + "\n" for text in texts if text)

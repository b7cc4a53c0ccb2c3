"""A multipart upload to a file and its options, read away from the event loop."""

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

from python_multipart import create_form_parser
from python_multipart.multipart import Field, File

from undula.api import openapi
from undula.api.endpoint import Call
from undula.core.errors import Invalid, Unreadable
from undula.readers import ReadOptions

Content = TypeVar("Content")
Number = TypeVar("Number", int, float)

MOST_PARTS = 32
# Reading takes several times a file's size in memory, so large files take turns. Small ones do not wait for them.
_small, _large = ThreadPoolExecutor(1, "upload"), ThreadPoolExecutor(1, "upload")
_EXPECTED = (
    "expected multipart/form-data with one file in the field `file`, as `curl -F file=@capture.csv` sends"
)


class Upload(NamedTuple):
    name: str
    data: bytes
    options: dict[str, str]  # from the query and the form

    def take_number(self, name: str, kind: type[Number], most: float = 1e300) -> Number | None:
        if (text := self.options.pop(name, None)) is None:
            return None
        try:
            if 0 < kind(text) <= most:
                return kind(text)
        except ValueError:
            pass
        raise Invalid(f"`{name}` is {text[:40]!r}; expected a number above 0, up to {most:g}")


async def read(call: Call, reader: Callable[[Upload], Content]) -> Content:
    lane = _small if len(call.body) < 2**20 else _large
    return await asyncio.get_running_loop().run_in_executor(lane, lambda: reader(_parse(call)))


def _parse(call: Call) -> Upload:
    parts: list[Field | File] = []

    def keep(part: Field | File) -> None:
        parts.append(part)
        if len(parts) > MOST_PARTS:
            raise Unreadable(f"the form has over {MOST_PARTS} fields; {_EXPECTED}")

    content_type = call.headers.get(b"content-type", b"")
    if not content_type.lower().startswith(b"multipart/form-data"):
        raise Unreadable(f"the body is not a form; {_EXPECTED}")
    try:
        parser = create_form_parser(
            {"Content-Type": content_type}, keep, keep, {"MAX_MEMORY_FILE_SIZE": math.inf}
        )
        parser.write(call.body)
        parser.finalize()
    except (ValueError, LookupError):
        raise Unreadable(f"the form is malformed; {_EXPECTED}") from None
    call.body = b""
    files = [part for part in parts if isinstance(part, File)]
    if [file.field_name for file in files] != [b"file"]:
        raise Invalid(
            f"the form has {len(files)} files, under {[_text(f.field_name) for f in files]}; {_EXPECTED}"
        )
    options = dict(parse_qsl(_text(call.scope["query_string"])))
    options |= {
        _text(part.field_name): _text(part.value) for part in parts if isinstance(part, Field) and part.value
    }
    with files[0].file_object as file:
        file.seek(0)
        return Upload(_text(files[0].file_name) or "the file", file.read(), options)


def _text(value: bytes | None) -> str:
    return (value or b"")[:4096].decode(errors="replace")


def operation(answer: Any, *options: str) -> dict[str, Any]:
    names = ["model", *options, *(option.name for option in fields(ReadOptions))]
    form = {
        "type": "object",
        "required": ["file"],
        "properties": {"file": {"type": "string", "format": "binary"}},
    }
    return {
        "parameters": [{"name": name, "in": "query", "schema": {"type": "string"}} for name in names],
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}},
        "responses": {"200": {"description": "The answer", **openapi.content(answer)}},
    }

"""A multipart upload to a file and its options."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from typing import Any

from python_multipart import create_form_parser
from python_multipart.multipart import Field, File

from undula.api import openapi
from undula.api.call import Call
from undula.core.errors import Invalid, TooLarge, Unreadable, excerpt
from undula.core.work import Value, Work
from undula.readers import ReadOptions
from undula.readers.sources import Uploaded

MOST_PARTS = 32
SMALL_FILE = 2**20  # bytes, once unpacked
_large_files = ThreadPoolExecutor(1, "upload")
_EXPECTED = (
    "expected multipart/form-data with one file in the field `file`, as `curl -F file=@capture.csv` sends"
)


def read(call: Call, file: Uploaded, reader: Callable[[Uploaded], Value]) -> Work[Value]:
    """Reading takes several times a file's size in memory, so large files take turns. Small ones do not wait."""
    if len(file.data) <= SMALL_FILE < file.limit:
        try:
            return reader(replace(file, limit=SMALL_FILE, hurried=True))
        except TooLarge:
            pass
    lane, call.lane = call.lane, _large_files
    yield ()
    content = reader(file)
    call.lane = lane
    return content


def parse(call: Call) -> tuple[Uploaded, dict[str, str]]:
    """The file, and the options from the query and the form."""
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
        names = excerpt(str([_text(file.field_name) for file in files]))
        raise Invalid(f"the form has {len(files)} files, under {names}; {_EXPECTED}")
    options = {name: text for name, text in call.query().items() if text}
    options |= {
        _text(part.field_name): _text(part.value) for part in parts if isinstance(part, Field) and part.value
    }
    with files[0].file_object as file:
        file.seek(0)
        name = _text(files[0].file_name)[:255] or "the file"
        return Uploaded(name, file.read(), call.service.settings.max_body_bytes), options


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

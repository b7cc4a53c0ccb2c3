"""An upload to a file and its options."""

import csv
import io
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from python_multipart import create_form_parser
from python_multipart.multipart import Field, File

from undula.api import openapi
from undula.api.call import Call
from undula.core.errors import Invalid, TooLarge, Unreadable, excerpt
from undula.core.options import Options
from undula.core.work import Value, Work
from undula.readers.options import CHOICES, COUNTS, HELP
from undula.readers.sources import Uploaded

MOST_PARTS = 32
SMALL_FILE = 2**20  # bytes, once unpacked
_large_files = ThreadPoolExecutor(1, "upload")
_EXPECTED = (
    "expected multipart/form-data with one file in the field `file`, as `curl -F file=@capture.csv` sends, "
    "or a body of the type text/csv"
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

    content_type, limit = call.headers.get(b"content-type", b""), call.service.settings.max_body_bytes
    options = {name: text for name, text in call.query().items() if text}
    if content_type.lower().startswith(b"text/csv"):
        return Uploaded("the body", call.body, limit), options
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
    options |= {
        _text(part.field_name): _text(part.value) for part in parts if isinstance(part, Field) and part.value
    }
    with files[0].file_object as file:
        file.seek(0)
        name = _text(files[0].file_name)[:255] or "the file"
        return Uploaded(name, file.read(), limit), options


def _text(value: bytes | None) -> str:
    return (value or b"")[:4096].decode(errors="replace")


class Example(NamedTuple):
    """A table that a model takes."""

    model: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    options: Mapping[str, object] = {}

    def as_csv(self) -> str:
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
            filter(None, [self.header, *self.rows])
        )
        return text.getvalue()


def operation(answer: Any, own: Sequence[type[Options]], example: Example | None) -> dict[str, Any]:
    """The console makes its fields for a file's options from these parameters."""
    schemas: dict[str, dict[str, Any]] = {"model": {"type": "string"}}
    for options in own:
        for name, schema in openapi.schema(options, "validation")["properties"].items():
            schemas[name] = schema.pop("anyOf", [{}])[0] | schema  # a query has no null
    for name, meaning in HELP.items():
        kind = {"type": "integer", "minimum": COUNTS[name]} if name in COUNTS else {"type": "string"}
        schemas[name] = kind | {"description": meaning} | ({"enum": CHOICES[name]} if name in CHOICES else {})
    parameters = [
        {"name": name, "in": "query", "description": schema.pop("description", ""), "schema": schema}
        for name, schema in schemas.items()
    ]
    table: dict[str, Any] = {"schema": {"type": "string"}}
    if example:
        table["example"], given = example.as_csv(), {"model": example.model, **example.options}
        parameters = [
            each | {"example": given[each["name"]]} if each["name"] in given else each for each in parameters
        ]
    form = {
        "type": "object",
        "required": ["file"],
        "properties": {"file": {"type": "string", "format": "binary"}},
    }
    bodies = {"text/csv": table, "multipart/form-data": {"schema": form}}
    return {
        "parameters": parameters,
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": {"description": "The answer", **openapi.content(answer)}},
    }

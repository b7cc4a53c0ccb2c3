"""POST /classify/file."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from typing import Any
from urllib.parse import parse_qsl

from python_multipart import create_form_parser
from python_multipart.multipart import Field, File

from undula import readers
from undula.api import openapi
from undula.api.endpoint import SMALL_BODY, Call, Route
from undula.api.service import Service, header
from undula.errors import Invalid, TooLarge, Unreadable
from undula.tasks.classify.model import Classifier

MOST_PARTS = 32
# Reading takes several times a file's size in memory, so large files take turns. Small ones do not wait for them.
_small, _large = ThreadPoolExecutor(1, "upload"), ThreadPoolExecutor(1, "upload")
_EXPECTED = (
    "expected multipart/form-data with one file in the field `file`, as `curl -F file=@capture.csv` sends"
)


async def classify_file(call: Call) -> Any:
    """Label each signal in a file

    Delimited text (also gzipped), .npy, WAV, or UCR .tsv or .ts. The options may be form fields or query
    parameters, and are needed only where an error asks for one.
    """
    lane = _small if len(call.body) < 16 * SMALL_BODY else _large
    model, signals = await asyncio.get_running_loop().run_in_executor(lane, _read, call)
    return model.identity | {"results": await model.classify_signals(signals)}


def _read(call: Call) -> tuple[Classifier, list["readers.Signal"]]:
    name, data, options = _form(call)
    model, rate = call.model(Classifier, options.pop("model", None)), options.pop("sample_rate", None)
    limits = model.settings
    signals = readers.read_signals(
        data,
        name,
        readers.from_query(options),
        channels=model.preparation.channels,
        limit=limits.max_body_bytes,
    )
    if len(signals) > limits.max_items:
        raise TooLarge(f"{name} has {len(signals):,} signals; the limit is {limits.max_items:,}", "too_many")
    return model, [replace(signal, sample_rate=_rate(rate)) for signal in signals] if rate else signals


def _rate(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise Invalid(f"`sample_rate` is {text[:40]!r}; expected a number of hertz above 0")


def _form(call: Call) -> tuple[str, bytes, dict[str, str]]:
    parts: list[Field | File] = []

    def keep(part: Field | File) -> None:
        parts.append(part)
        if len(parts) > MOST_PARTS:
            raise Unreadable(f"the form has over {MOST_PARTS} fields; {_EXPECTED}")

    content_type = header(call.scope, b"content-type")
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
    files = [part for part in parts if isinstance(part, File)]
    if [file.field_name for file in files] != [b"file"]:
        raise Invalid(
            f"the form has {len(files)} files, under {[_text(f.field_name) for f in files]}; {_EXPECTED}"
        )
    options = dict(parse_qsl(_text(call.scope["query_string"])))
    options |= {
        _text(part.field_name): _text(part.value) for part in parts if isinstance(part, Field) and part.value
    }
    files[0].file_object.seek(0)
    return _text(files[0].file_name) or "the file", files[0].file_object.read(), options


def _text(value: bytes | None) -> str:
    return (value or b"")[:4096].decode(errors="replace")


def _docs(service: Service) -> dict[str, Any]:
    names = ["model", "sample_rate", *(option.name for option in fields(readers.ReadOptions))]
    form = {
        "type": "object",
        "required": ["file"],
        "properties": {"file": {"type": "string", "format": "binary"}},
    }
    return {
        "parameters": [{"name": name, "in": "query", "schema": {"type": "string"}} for name in names],
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}},
        "responses": {"200": {"description": "The answer", **openapi.content(openapi.Results)}},
    }


ROUTES = [Route("POST", "/classify/file", classify_file, docs=_docs)]

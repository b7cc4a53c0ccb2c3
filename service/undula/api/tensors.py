"""The Open Inference Protocol's tensors, as JSON and in its binary extension."""

import math
import re
import struct
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from undula.api.decoding import Decoder
from undula.api.endpoint import Call, Reply
from undula.core.errors import Invalid, Unreadable

HEADER_LENGTH = b"inference-header-content-length"
NUMBERS = {"FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in [("INT", "i"), ("UINT", "u")]
    for size in (1, 2, 4, 8)
}


class Parameters(msgspec.Struct):
    """The protocol lets clients add their own, so others are let through."""

    binary_data_size: int | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0
    sample_rate: Annotated[float, msgspec.Meta(gt=0)] | None = None


class Input(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    shape: Annotated[
        list[Annotated[int, msgspec.Meta(ge=1, le=2**40)]], msgspec.Meta(min_length=1, max_length=3)
    ]
    datatype: str
    data: Raw = msgspec.field(default_factory=Raw)
    parameters: Parameters = msgspec.field(default_factory=Parameters)


class Wanted(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    parameters: Parameters = msgspec.field(default_factory=Parameters)


class Inference(msgspec.Struct, forbid_unknown_fields=True):
    inputs: tuple[Input]
    outputs: Annotated[list[Wanted], msgspec.Meta(max_length=8)] = []
    id: str | None = None
    parameters: Parameters = msgspec.field(default_factory=Parameters)


_request = Decoder(Inference)


def read(call: Call) -> tuple[Inference, memoryview | None]:
    """The request, and its input's bytes if it is binary."""
    declared = call.headers.get(HEADER_LENGTH) or b"%d" % len(call.body)
    if not (declared.isdigit() and len(declared) < 19 and int(declared) <= len(call.body)):
        raise Unreadable(
            f"Inference-Header-Content-Length must be a count of at most the body's {len(call.body)} bytes"
        )
    request, tail = _request(call.body[: int(declared)]), memoryview(call.body)[int(declared) :]
    (tensor,) = request.inputs
    size = tensor.parameters.binary_data_size
    if (size is None) != bool(tensor.data):
        raise Invalid(f"input {tensor.name!r} must have exactly one of `data` and `binary_data_size`")
    if (size or 0) != len(tail):
        raise Invalid(f"{len(tail)} bytes follow the JSON, but `binary_data_size` is {size}")
    return request, None if size is None else tail


def binary_numbers(tensor: Input, data: memoryview) -> NDArray[Any]:
    dtype = np.dtype(NUMBERS[tensor.datatype])
    if len(data) != (size := math.prod(tensor.shape) * dtype.itemsize):
        raise Invalid(
            f"a {tensor.datatype} tensor of shape {tensor.shape} has {size} bytes, but {len(data)} came"
        )
    return np.frombuffer(data, dtype)


def binary_strings(data: memoryview, count: int) -> Iterator[bytes]:
    start = 0
    for index in range(count):
        end = start + 4 + int.from_bytes(data[start : start + 4], "little")
        if end > len(data):
            raise Invalid(f"the bytes end within element {index} of {count}")
        yield bytes(data[start + 4 : end])
        start = end
    if start != len(data):
        raise Invalid(f"{len(data) - start} bytes are left after the {count} elements that the shape gives")


def flat_rows(raw: Raw, rows: int, width: int) -> Iterator[Raw]:
    """A flat list of numbers, as one list for each row."""
    text = bytes(raw).strip()
    if text[:1] != b"[" or text.count(b",") + 1 != rows * width:
        raise Invalid(f"`data` is not the list of {rows * width} numbers that the shape gives")
    row, start = re.compile(rb"(?:[^,]*+,){%d}+[^,]*+" % (width - 1)), 1
    for _ in range(rows):
        match = row.match(text, start, len(text) - 1)
        assert match is not None
        yield Raw(b"[%s]" % match.group())
        start = match.end() + 1


def reply(request: Inference, head: dict[str, Any], outputs: dict[str, tuple[str, Any]]) -> Reply:
    """`outputs` has each one's datatype and values: an array, or a list of strings."""
    described, binary = [], []
    for wanted in request.outputs or map(Wanted, outputs):
        datatype, values = outputs[wanted.name]
        array = np.asarray(values, NUMBERS.get(datatype, object))
        entry = {"name": wanted.name, "datatype": datatype, "shape": array.shape}
        choice = wanted.parameters.binary_data
        if request.parameters.binary_data_output if choice is None else choice:
            binary.append(array.tobytes() if datatype in NUMBERS else b"".join(map(_prefixed, values)))
            described.append(entry | {"parameters": {"binary_data_size": len(binary[-1])}})
        else:
            described.append(entry | {"data": array.ravel().tolist()})
    text = msgspec.json.encode(
        head | ({} if request.id is None else {"id": request.id}) | {"outputs": described}
    )
    if not binary:
        return Reply(text)
    headers = ((b"content-type", b"application/octet-stream"), (HEADER_LENGTH, b"%d" % len(text)))
    return Reply(b"".join([text, *binary]), headers)


def _prefixed(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<I", len(data)) + data

"""The Open Inference Protocol's tensors, as JSON and in its binary extension."""

import math
import struct
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, PositiveFloat
from pydantic_core import to_json

from undula.api.call import Call, Reply
from undula.api.decoding import Fields, Later, Raw, decode, items
from undula.core.errors import Invalid, Unreadable, excerpt

HEADER_LENGTH = b"inference-header-content-length"
NUMBERS = {"FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}"
    for name, code in [("INT", "i"), ("UINT", "u")]
    for size in (1, 2, 4, 8)
}


class Parameters(Fields):
    model_config = ConfigDict(extra="ignore")  # the protocol lets clients add their own

    binary_data_size: int | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0
    sample_rate: PositiveFloat | None = None
    novelty_limit: PositiveFloat | None = None


class Wanted(Fields):
    name: str
    parameters: Parameters | None = None


class Input(Wanted):
    shape: Annotated[list[Annotated[int, Field(ge=1, le=2**40)]], Field(min_length=1, max_length=3)]
    datatype: str
    data: Annotated[Raw | None, Later(list[Any])] = None


class Inference(Fields):
    inputs: Annotated[Raw, Later(tuple[Input])]
    outputs: Annotated[list[Wanted], Field(max_length=8)] | None = None
    id: str | None = None
    model_name: str | None = None  # KServe's client repeats the path's
    parameters: Parameters | None = None


class Asked(NamedTuple):
    request: Inference
    tensor: Input
    binary: memoryview | None  # the tensor's bytes, if it is binary


NO_PARAMETERS = Parameters()


def read(call: Call) -> Asked:
    body = memoryview(call.body)
    declared = call.headers.get(HEADER_LENGTH) or b"%d" % len(body)
    if not (declared.isdigit() and len(declared) < 19 and int(declared) <= len(body)):
        raise Unreadable(
            f"Inference-Header-Content-Length must be a count of at most the body's {len(body)} bytes"
        )
    request, tail = decode(Inference, body[: int(declared)]), body[int(declared) :]
    ((_, raw),) = items(request.inputs, "inputs", 1)
    tensor = decode(Input, raw)
    size = (tensor.parameters or NO_PARAMETERS).binary_data_size
    if (size is None) == (tensor.data is None):
        raise Invalid(
            f"input {excerpt(tensor.name)!r} must have exactly one of `data` and `binary_data_size`"
        )
    if (size or 0) != len(tail):
        raise Invalid(f"{len(tail)} bytes follow the JSON, but `binary_data_size` is {excerpt(str(size))}")
    return Asked(request, tensor, None if size is None else tail)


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


def reply(request: Inference, head: dict[str, Any], outputs: dict[str, tuple[str, Any]]) -> Reply:
    """`outputs` has each one's datatype and values: an array, or a list of strings."""
    described, binary = [], []
    for wanted in request.outputs or (Wanted(name=name) for name in outputs):
        datatype, values = outputs[wanted.name]
        array = np.asarray(values, NUMBERS.get(datatype, object))
        entry = {"name": wanted.name, "datatype": datatype, "shape": array.shape}
        choice = (wanted.parameters or NO_PARAMETERS).binary_data
        if (request.parameters or NO_PARAMETERS).binary_data_output if choice is None else choice:
            binary.append(array.tobytes() if datatype in NUMBERS else b"".join(map(_prefixed, values)))
            described.append(entry | {"parameters": {"binary_data_size": len(binary[-1])}})
        else:
            described.append(entry | {"data": array.ravel().tolist()})
    text = to_json(
        head | ({} if request.id is None else {"id": request.id}) | {"outputs": described},
        inf_nan_mode="null",
    )
    if not binary:
        return Reply(text)
    headers = ((b"content-type", b"application/octet-stream"), (HEADER_LENGTH, b"%d" % len(text)))
    return Reply(b"".join([text, *binary]), headers)


def _prefixed(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<I", len(data)) + data

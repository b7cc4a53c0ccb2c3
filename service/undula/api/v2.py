"""The Open Inference Protocol, for classifiers and language models."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np

from undula.api import openapi, status, tensors
from undula.api.decoding import NESTED, items
from undula.api.endpoint import Call, Reply, Route
from undula.api.perplexity import read_text
from undula.api.service import Service
from undula.api.tensors import Inference
from undula.api.waveforms import read_waveform
from undula.core.errors import Invalid, NotFound, TooLarge, UndulaError
from undula.core.model import Model
from undula.tasks.classify.model import Block, Classifier
from undula.tasks.perplexity.model import Scorer

_SCORES = {"perplexity": "FP64", "log_likelihood": "FP64", "token_count": "INT64", "bits_per_byte": "FP64"}


def _model(call: Call) -> Classifier | Scorer:
    path = call.scope["path_params"]
    model = call.model(Model, path["model"])  # type: ignore[type-abstract]
    if not isinstance(model, Classifier | Scorer):
        raise NotFound(f"model {model.name!r} is for {model.task}: use /{model.task}", "unknown_model")
    if path.get("version", model.version) != model.version:
        raise NotFound(f"model {model.name!r} is served at version {model.version} only", "unknown_model")
    return model


def _signature(model: Classifier | Scorer) -> dict[str, list[dict[str, Any]]]:
    def tensor(name: str, datatype: str, *shape: int) -> dict[str, Any]:
        return {"name": name, "datatype": datatype, "shape": [-1, *shape]}

    if isinstance(model, Scorer):
        return {
            "inputs": [tensor("texts", "BYTES")],
            "outputs": [tensor(*score) for score in _SCORES.items()],
        }
    return {
        "inputs": [tensor("waveforms", "FP32", model.preparation.channels, model.describe()["length"] or -1)],
        "outputs": [tensor("label", "BYTES"), tensor("probabilities", "FP32", len(model.labels))],
    }


async def server_metadata(call: Call) -> Any:
    """Name the server"""
    return {"name": "undula", "version": version("undula"), "extensions": ["binary_tensor_data"]}


async def model_metadata(call: Call) -> Any:
    """List a model's inputs and outputs"""
    model = _model(call)
    return {"name": model.name, "versions": [model.version], "platform": "onnxruntime_onnx"} | _signature(
        model
    )


async def model_ready(call: Call) -> Any:
    """Check that a model is loaded"""
    return {"name": _model(call).name, "ready": True}


async def infer(call: Call) -> Reply:
    """Run a model on a tensor

    A tensor has no place for an error, so one bad row fails the request. A null label is an empty string.
    """
    model = _model(call)
    request, binary = tensors.read(call)
    (tensor,), signature = request.inputs, _signature(model)
    expected, offered = signature["inputs"][0], [output["name"] for output in signature["outputs"]]
    datatypes = ["BYTES"] if isinstance(model, Scorer) else list(tensors.NUMBERS)
    if tensor.name != expected["name"] or tensor.datatype not in datatypes:
        came = f"{tensor.name[:80]!r} of {tensor.datatype[:20]}"
        raise Invalid(f"the input is {came}; expected {expected['name']!r} of {', '.join(datatypes)}")
    if any(wanted.name not in offered or wanted.parameters.classification for wanted in request.outputs):
        raise Invalid(f"expected outputs among {offered}, without the classification extension")
    if isinstance(model, Scorer):
        outputs = await _score(model, request, binary)
    else:
        outputs = await _classify(model, request, binary)
    return tensors.reply(request, {"model_name": model.name, "model_version": model.version}, outputs)


def _counted(count: int, limit: int) -> int:
    if count > limit:
        raise TooLarge(f"the tensor has {count:,} rows; the limit is {limit:,}", "too_many")
    return count


async def _classify(model: Classifier, request: Inference, binary: memoryview | None) -> dict[str, Any]:
    labels, probabilities = [], []
    async for verdicts in model.batcher.map(_blocks(model, request, binary)):
        assert not isinstance(verdicts, UndulaError)
        labels += [label or "" for label in verdicts.labels]
        probabilities.append(verdicts.probabilities)
    return {"label": ("BYTES", labels), "probabilities": ("FP32", np.concatenate(probabilities))}


def _blocks(model: Classifier, request: Inference, binary: memoryview | None) -> Iterator[Block]:
    (tensor,), rate, limit = request.inputs, request.parameters.sample_rate, model.settings.max_items
    if len(tensor.shape) == 1:
        raise Invalid(f"the shape is {tensor.shape}; expected [batch, channels, length] or [batch, length]")
    count, shape = _counted(tensor.shape[0], limit), (1, *tensor.shape[1:])[-2:]
    if binary is not None:
        values = tensors.binary_numbers(tensor, binary).reshape(count, *shape)
        step = max(min(4 * model.rows, 2**16 // math.prod(shape)), 1)
        for start in range(0, count, step):
            yield model.check(values[start : start + step], "waveforms", rate, first=start)
        return
    nested = NESTED.match(tensor.data)
    rows = [raw for _, raw in items(tensor.data, "data", limit)] if nested else None
    if rows is not None and len(rows) != count:
        raise Invalid(f"`data` has {len(rows)} rows, but the shape is {tensor.shape}")
    for index, raw in enumerate(rows or tensors.flat_rows(tensor.data, count, math.prod(shape))):
        row = read_waveform(model, f"waveforms[{index}]", raw)
        if row.shape != shape and (nested or row.size != math.prod(shape)):
            raise Invalid(
                f"waveforms[{index}] has the shape {list(row.shape)}, but the tensor's is {tensor.shape}"
            )
        yield model.check(row.reshape(1, *shape), f"waveforms[{index}]", rate)


async def _score(model: Scorer, request: Inference, binary: memoryview | None) -> dict[str, Any]:
    (tensor,), limit = request.inputs, model.settings.max_items
    count = _counted(math.prod(tensor.shape), limit)
    texts: list[str | UndulaError]
    if binary is not None:
        # Bytes that are not UTF-8 become lone surrogates, which the scorer refuses by position.
        texts = [data.decode(errors="surrogateescape") for data in tensors.binary_strings(binary, count)]
    else:
        entries = list(items(tensor.data, "data", limit))
        for _ in tensor.shape[1:] if NESTED.match(tensor.data) else ():
            entries = list(
                islice((entry for name, raw in entries for entry in items(raw, name, limit)), count + 1)
            )
        texts = [read_text(name, raw) for name, raw in entries]
    if len(texts) != count:
        raise Invalid(f"`data` has {len(texts)} texts, but the shape is {tensor.shape}")
    results = []
    async for result in model.score(
        model.within_limit((f"texts[{i}]", text) for i, text in enumerate(texts))
    ):
        if isinstance(result, UndulaError):
            raise result
        results.append(result)
    return {name: (datatype, [result[name] for result in results]) for name, datatype in _SCORES.items()}


def _docs(service: Service) -> dict[str, Any]:
    example = {"inputs": [{"name": "texts", "shape": [1], "datatype": "BYTES", "data": ["The tide turned."]}]}
    return openapi.operation(Inference, [dict[str, Any]], {"for a language model": example})


ROUTES = [
    Route("GET", "/v2", server_metadata),
    Route("GET", "/v2/health/live", status.live, public=True),
    Route("GET", "/v2/health/ready", status.ready, public=True),
    *(
        route
        for path in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}")
        for route in (
            Route("GET", path, model_metadata),
            Route("GET", f"{path}/ready", model_ready),
            Route("POST", f"{path}/infer", infer, docs=_docs),
        )
    ),
]

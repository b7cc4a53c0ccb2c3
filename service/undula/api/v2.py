"""The Open Inference Protocol, for classifiers and language models."""

import math
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.api import openapi, status, tensors
from undula.api.call import Call, Reply
from undula.api.decoding import is_nested, items
from undula.api.numbers import read_numbers, read_waveform
from undula.api.perplexity import read_text
from undula.api.routes import Route
from undula.api.tensors import NO_PARAMETERS, Asked, Inference
from undula.core.errors import Invalid, NotFound, TooLarge, UndulaError, excerpt
from undula.core.model import AnyModel
from undula.core.results import only
from undula.core.work import Work
from undula.tasks.classify.blocks import SignalOptions, Verdicts
from undula.tasks.classify.model import Classifier
from undula.tasks.perplexity.model import Scorer

_SCORES = {
    "perplexity": "FP64",
    "log_likelihood": "FP64",
    "token_count": "INT64",
    "bits_per_byte": "FP64",
    "percentile": "FP64",
    "flag": "BYTES",
}


def _model(call: Call) -> Classifier | Scorer:
    path = call.scope["path_params"]
    model = call.any_model(path["model"])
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
        "outputs": [
            tensor("label", "BYTES"),
            tensor("probabilities", "FP32", len(model.labels)),
            tensor("novelty", "FP32"),
        ],
    }


def server_metadata(call: Call) -> Any:
    """Name the server"""
    return {"name": "undula", "version": version("undula"), "extensions": ["binary_tensor_data"]}


def live(call: Call) -> Any:
    """Check that the process answers"""
    return {"live": True}


def ready(call: Call) -> Any:
    """Check that a model is loaded and warmed up"""
    status.ready(call)
    return {"ready": True}


def model_config(call: Call) -> Any:
    """Describe a model as Triton's tools expect"""
    model = _model(call)
    sides: dict[str, Any] = {
        side.removesuffix("s"): [
            {
                "name": tensor["name"],
                "data_type": "TYPE_" + tensor["datatype"].replace("BYTES", "STRING"),
                "dims": tensor["shape"][1:] or [1],
            }
            | ({} if tensor["shape"][1:] else {"reshape": {"shape": []}})
            for tensor in listed
        ]
        for side, listed in _signature(model).items()
    }
    return {
        "name": model.name,
        "platform": "onnxruntime_onnx",
        "max_batch_size": model.limits.max_items,
    } | sides


def model_metadata(call: Call) -> Any:
    """List a model's inputs and outputs"""
    model = _model(call)
    return {"name": model.name, "versions": [model.version], "platform": "onnx_onnxv1"} | _signature(model)


def model_ready(call: Call) -> Any:
    """Check that a model is loaded"""
    return {"name": _model(call).name, "ready": True}


def infer(call: Call) -> Work[Reply]:
    """Run a model on a tensor

    A tensor has no place for an error, so one bad row fails the request. A null label is an empty string.
    """
    model = _model(call)
    request, tensor, _ = asked = tensors.read(call)
    signature = _signature(model)
    expected, offered = signature["inputs"][0], [output["name"] for output in signature["outputs"]]
    datatypes = ["BYTES"] if isinstance(model, Scorer) else list(tensors.NUMBERS)
    if tensor.name != expected["name"] or tensor.datatype not in datatypes:
        came = f"{excerpt(tensor.name)!r} of {tensor.datatype[:20]}"
        raise Invalid(f"the input is {came}; expected {expected['name']!r} of {', '.join(datatypes)}")
    if any(
        wanted.name not in offered or (wanted.parameters or NO_PARAMETERS).classification
        for wanted in request.outputs or ()
    ):
        raise Invalid(f"expected outputs among {offered}, without the classification extension")
    outputs = yield from _score(model, asked) if isinstance(model, Scorer) else _classify(model, asked)
    return tensors.reply(request, {"model_name": model.name, "model_version": model.version}, outputs)


def _counted(count: int, limit: int) -> int:
    if count > limit:
        raise TooLarge(f"the tensor has {count:,} rows; the limit is {limit:,}", "too_many")
    return count


def _classify(model: Classifier, asked: Asked) -> Work[dict[str, Any]]:
    found: list[Verdicts] = []

    def take(outcome: Verdicts | UndulaError) -> None:
        if isinstance(outcome, UndulaError):
            raise outcome
        found.append(outcome)

    given = (asked.request.parameters or NO_PARAMETERS).model_dump(include=set(SignalOptions.model_fields))
    yield from model.judging(model.door.blocks(_stacks(model, asked), SignalOptions.of(given)), take)
    return {
        "label": ("BYTES", [label or "" for verdicts in found for label in verdicts.labels]),
        "probabilities": ("FP32", np.concatenate([verdicts.probabilities for verdicts in found])),
        "novelty": ("FP32", np.concatenate([verdicts.novelty for verdicts in found])),
    }


def _stacks(model: Classifier, asked: Asked) -> Iterator[NDArray[Any]]:
    tensor, limits = asked.tensor, model.limits
    if len(tensor.shape) == 1:
        raise Invalid(f"the shape is {tensor.shape}; expected [batch, channels, length] or [batch, length]")
    count, shape = _counted(tensor.shape[0], limits.max_items), (1, *tensor.shape[1:])[-2:]
    if asked.binary is not None:
        yield tensors.binary_numbers(tensor, asked.binary).reshape(count, *shape)
        return
    assert tensor.data is not None
    if not is_nested(tensor.data):
        # As doubles they may take no more room than a body may.
        values = read_numbers("data", tensor.data, limits.max_body_bytes // 8)
        if len(values) != (size := math.prod(tensor.shape)):
            raise Invalid(f"`data` is not the list of {size} numbers that the shape gives")
        yield values.reshape(count, *shape)
        return
    rows = [raw for _, raw in items(tensor.data, "data", limits.max_items)]
    if len(rows) != count:
        raise Invalid(f"`data` has {len(rows)} rows, but the shape is {tensor.shape}")
    for index, raw in enumerate(rows):
        row = read_waveform(f"waveforms[{index}]", raw, limits.max_samples)
        if row.shape != shape:
            raise Invalid(
                f"waveforms[{index}] has the shape {list(row.shape)}, but the tensor's is {tensor.shape}"
            )
        yield row[None]


def _score(model: Scorer, asked: Asked) -> Work[dict[str, Any]]:
    tensor, limit = asked.tensor, model.limits.max_items
    count = _counted(math.prod(tensor.shape), limit)
    texts: list[str | UndulaError]
    if asked.binary is not None:
        # Bytes that are not UTF-8 become lone surrogates, which the scorer refuses by position.
        texts = [
            data.decode(errors="surrogateescape") for data in tensors.binary_strings(asked.binary, count)
        ]
    else:
        assert tensor.data is not None
        entries = list(items(tensor.data, "data", limit))
        for _ in tensor.shape[1:] if is_nested(tensor.data) else ():
            entries = list(
                islice((entry for name, raw in entries for entry in items(raw, name, limit)), count + 1)
            )
        texts = [read_text(name, raw, model.limits.max_text_bytes) for name, raw in entries]
    if len(texts) != count:
        raise Invalid(f"`data` has {len(texts)} texts, but the shape is {tensor.shape}")
    named = model.within_limit((f"texts[{index}]", text) for index, text in enumerate(texts))
    scores = [only([result]) for result in (yield from model.scoring(named))]
    outputs = {name: (kind, [getattr(score, name) for score in scores]) for name, kind in _SCORES.items()}
    return outputs | {"flag": ("BYTES", [score.flag or "" for score in scores])}


def _docs(path: str, models: list[AnyModel], body: bool = False) -> dict[str, Any]:
    """Its example is for one model, since the path's and the body's must agree."""
    served = (model for model in models if isinstance(model, Scorer | Classifier))
    fitting = sorted(served, key=lambda model: not isinstance(model, Scorer))  # a text is the shorter example
    if not fitting:
        return openapi.operation(Inference, dict[str, Any], {}) if body else {}
    model = fitting[0]
    (tensor,) = _signature(model)["inputs"]
    shape = [1, *(size if size > 0 else max(model.limits.min_samples, 4096) for size in tensor["shape"][1:])]
    data: Any = (
        ["The tide turned."] if isinstance(model, Scorer) else np.sin(np.arange(math.prod(shape)) / 50)
    )
    example = {
        "inputs": [
            tensor | {"shape": shape, "data": data if isinstance(data, list) else data.round(2).tolist()}
        ]
    }
    parameters = {"parameters": openapi.path_parameters(path, model=model.name, version=model.version)}
    return parameters | (openapi.operation(Inference, dict[str, Any], {model.name: example}) if body else {})


ROUTES = [
    Route("GET", "/v2", server_metadata),
    Route("GET", "/v2/health/live", live, public=True),
    Route("GET", "/v2/health/ready", ready, public=True),
    *(
        route
        for path in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}")
        for route in (
            Route("GET", path, model_metadata, docs=partial(_docs, path)),
            Route("GET", f"{path}/config", model_config, docs=partial(_docs, path)),
            Route("GET", f"{path}/ready", model_ready, docs=partial(_docs, path)),
            Route("POST", f"{path}/infer", infer, docs=partial(_docs, path, body=True)),
        )
    ),
]

"""POST /classify and /classify/file."""

import functools
import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from undula import readers
from undula.api import classify_live, forms, openapi
from undula.api.call import Call
from undula.api.decoding import First, Later, Raw, Request, decode, items, one_of
from undula.api.numbers import NPY, PIECE, flat_list, read_npy, read_waveform
from undula.api.previews import PreviewOptions, with_previews
from undula.api.routes import Route
from undula.core.errors import Invalid, TooLarge, UndulaError
from undula.core.model import AnyModel
from undula.core.results import Results, sendable
from undula.core.work import Work
from undula.readers.sources import Uploaded
from undula.tasks.classify import files
from undula.tasks.classify.blocks import SignalOptions
from undula.tasks.classify.model import Classifier
from undula.tasks.classify.results import Classification, FileResults, Stacks

ENVELOPE = 256  # bytes; what surrounds one waveform is remembered, if it is this short

Waveform = list[float] | list[list[float]]


class ClassifyOptions(SignalOptions):
    """Fields of a JSON body, or the query of a binary one."""

    model: str | None = None
    first: First = 0
    stacked: bool = Field(default=False, description="Answer many waveforms compactly, as the client asks")


class ClassifyRequest(ClassifyOptions, Request):
    waveform: Annotated[Raw | None, Later(Waveform)] = None
    waveforms: Annotated[Raw | None, Later(list[Waveform])] = None


@functools.lru_cache(256)
def _around_one(envelope: bytes) -> ClassifyRequest | None:
    try:
        request = decode(ClassifyRequest, envelope)
    except UndulaError:
        return None  # it is raised again, for the whole body
    return (
        request
        if request.waveforms is None and request.waveform and bytes(request.waveform) == b"[]"
        else None
    )


def _decode(body: bytes) -> tuple[ClassifyRequest, NDArray[np.float64] | None]:
    """Where the body's only list is `waveform`, its numbers are lifted out, so that they are read just once."""
    start, end = body.find(b"[", 0, ENVELOPE), body.rfind(b"]", -ENVELOPE)
    if 0 < start < end < PIECE and (values := flat_list(body[start : end + 1])) is not None:  # noqa: SIM102
        if request := _around_one(body[: start + 1] + body[end:]):
            return request, values[None]
    request = decode(ClassifyRequest, body)
    one_of(request, "waveform", "waveforms")
    return request, None


def classify(call: Call) -> Work[Any]:
    """Label one waveform, or many

    A waveform is a list of numbers, or a list for each channel. `label` is null for one that is like nothing
    the model was trained on. A model that was trained on windows takes any length, and adds `segments`. `results`
    has an answer or an error for each of `waveforms`, in order. The body may also be arrays as `numpy.save` writes
    them, with the other fields in the query. To follow a sensor, open a WebSocket at `/classify?model=NAME`.
    """
    if call.body.startswith(NPY):
        return _binary(call)
    request, values = _decode(call.body)
    model = call.model(Classifier, request.model)
    most = model.limits.max_samples
    if request.waveform is not None:
        values = read_waveform("waveform", request.waveform, most) if values is None else values
        return model.classifying_one(model.door.check(values[None], "waveform", request))

    def stack(where: str, raw: Raw) -> NDArray[Any] | UndulaError:
        try:
            return read_waveform(where, raw, most)[None]
        except UndulaError as error:
            return error

    assert request.waveforms is not None
    entries = items(request.waveforms, "waveforms", model.limits.max_items, request.first)
    return _many(model, (stack(*entry) for entry in entries), request)


def _binary(call: Call) -> Work[Any]:
    options = call.options(ClassifyOptions)
    model, stacks, count = call.model(Classifier, options.model), [], 0
    for array, last in read_npy(call.body):
        stacks.append(
            stack := array[None, None] if array.ndim == 1 else array[None] if array.ndim == 2 else array
        )
        if last and not count and array.ndim < 3:
            return model.classifying_one(model.door.check(stack, "waveform", options))
        if not len(stack):
            raise Invalid("an array holds no waveform; expected at least one", "empty")
        if (count := count + len(stack)) > (limit := model.limits.max_items):
            raise TooLarge(f"the body has more than {limit:,} waveforms, the limit for a request", "too_many")
    return _many(model, iter(stacks), options)


def _many(
    model: Classifier, stacks: Iterator[NDArray[Any] | UndulaError], options: ClassifyOptions
) -> Work[Any]:
    blocks = model.door.blocks(stacks, options, options.first)
    if options.stacked:
        return (yield from model.stacking(blocks))
    results = yield from model.classifying(blocks)
    return model.identity | {"results": sendable(results)}


def classify_file(call: Call) -> Work[Any]:
    """Label each signal in a file

    Delimited text (also gzipped), .npy, WAV, or UCR .tsv or .ts. The options may be form fields or query
    parameters, and are needed only where an error asks for one. `preview=N` adds an outline of each signal, in at
    most N points a channel, for a plot.
    """
    file, options = forms.parse(call)
    model = call.model(Classifier, options.pop("model", None))
    points = PreviewOptions.of({"preview": options.pop("preview", None)}).preview
    asked, reading = files.split_options(options)

    def read(file: Uploaded) -> "readers.Signals":
        return readers.read_signals(file, reading, files.channels_of(model.details))

    signals = yield from forms.read(call, file, read)
    if len(signals) > (limit := model.limits.max_items):
        raise TooLarge(f"{file.name} has {len(signals):,} signals; the limit is {limit:,}", "too_many")
    answer = yield from files.classifying_signals(model, signals, asked)
    return with_previews(answer, signals, points) if points else answer


def _example_length(model: Classifier) -> int:
    return model.preparation.length if model.preparation.lengths == "exact" else 128


def _examples(models: list[AnyModel]) -> Iterator[tuple[Classifier, list[float]]]:
    for model in models:
        if isinstance(model, Classifier) and (length := _example_length(model)) <= 4096:
            yield model, [round(math.sin(8 * math.pi * sample / length), 2) for sample in range(length)]


def _docs(models: list[AnyModel]) -> dict[str, Any]:
    examples = {}
    for model, wave in _examples(models):
        channels = model.preparation.channels
        examples[model.name] = {"model": model.name, "waveform": [wave] * channels if channels > 1 else wave}
    return openapi.operation(ClassifyRequest, Classification | Results[Classification] | Stacks, examples)


def _file_docs(models: list[AnyModel]) -> dict[str, Any]:
    tables = (
        forms.Example(model.name, model.channel_names(), [[x] * model.preparation.channels for x in wave])
        for model, wave in _examples(models)
    )
    return forms.operation(FileResults, [SignalOptions, PreviewOptions], next(tables, None))


ROUTES = [
    Route("POST", "/classify", classify, docs=_docs),
    Route("POST", "/classify/file", classify_file, docs=_file_docs, aside=True),
    classify_live.ROUTE,
]

"""POST /classify."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from undula.api import openapi
from undula.api.decoding import ABSENT, Decoder, Request, items, one_of
from undula.api.endpoint import Call, Route
from undula.api.service import Service
from undula.api.waveforms import SHORT, flat_list, read_waveform
from undula.core.errors import UndulaError
from undula.tasks.classify.model import Block, Classifier


class ClassifyRequest(Request):
    waveform: Raw = ABSENT
    waveforms: Raw = ABSENT
    sample_rate: Annotated[float, msgspec.Meta(gt=0)] | None = None


class Answer(openapi.Identified):
    label: str | None
    probabilities: dict[str, float]


_request = Decoder(ClassifyRequest)
_LIFTED = Raw(b"[]")


def _decode(body: bytes) -> tuple[ClassifyRequest, NDArray[np.float64] | None]:
    """Where the body's only list is `waveform`, its numbers are lifted out, so that they are read just once."""
    start, end = body.find(b"["), body.rfind(b"]")
    if end - start < SHORT and (values := flat_list(body[start : end + 1])) is not None:
        try:
            if (request := _request(body[: start + 1] + body[end:])).waveform == _LIFTED:
                return request, values[None]
        except UndulaError:
            pass  # it is raised again below, with its place in the whole body
    return _request(body), None


async def classify(call: Call) -> Any:
    """Label one waveform, or many

    A waveform is a list of numbers, or a list for each channel. `label` is null for one that is like nothing
    the model was trained on. `results` has an answer or an error for each of `waveforms`, in order.
    """
    request, values = _decode(call.body)
    one_of(request, "waveform", "waveforms")
    model, rate = call.model(Classifier, request.model), request.sample_rate
    if request.waveform:
        values = read_waveform(model, "waveform", request.waveform) if values is None else values
        return model.identity | await model.classify_one(model.check(values[None], "waveform", rate))

    def checked(where: str, raw: Raw) -> Block | UndulaError:
        try:
            return model.check(read_waveform(model, where, raw)[None], where, rate)
        except UndulaError as error:
            return error

    entries = items(request.waveforms, "waveforms", model.settings.max_items)
    return model.identity | {"results": await model.classify(checked(*entry) for entry in entries)}


def _docs(service: Service) -> dict[str, Any]:
    examples = {}
    for model in service.registry.models.values():
        if isinstance(model, Classifier) and (length := model.describe()["length"] or 128) <= 4096:
            wave = [round(math.sin(8 * math.pi * sample / length), 2) for sample in range(length)]
            channels = model.preparation.channels
            examples[model.name] = {
                "model": model.name,
                "waveform": [wave] * channels if channels > 1 else wave,
            }
    waveform = list[Any]
    return openapi.operation(
        ClassifyRequest, [Answer, openapi.Results], examples, waveform=waveform, waveforms=list[waveform]
    )


ROUTES = [Route("POST", "/classify", classify, docs=_docs)]

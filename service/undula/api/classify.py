"""POST /classify."""

import math
from typing import Annotated, Any

import msgspec
from msgspec import Raw

from undula.api import openapi
from undula.api.decoding import ABSENT, Decoder, Request, items, one_of
from undula.api.endpoint import Call, Route
from undula.api.service import Service
from undula.api.waveforms import read_waveform
from undula.errors import UndulaError
from undula.tasks.classify.model import Block, Classifier


class ClassifyRequest(Request):
    waveform: Raw = ABSENT
    waveforms: Raw = ABSENT
    sample_rate: Annotated[float, msgspec.Meta(gt=0)] | None = None


class Answer(openapi.Identified):
    label: str | None
    probabilities: dict[str, float]


_request = Decoder(ClassifyRequest)


async def classify(call: Call) -> Any:
    """Label one waveform, or many

    A waveform is a list of numbers, or a list for each channel. `label` is null for one that is like nothing
    the model was trained on. `results` has an answer or an error for each of `waveforms`, in order.
    """
    request = _request(call.body)
    one_of(request, "waveform", "waveforms")
    model = call.model(Classifier, request.model)

    def block(where: str, raw: Raw) -> Block:
        return model.check(read_waveform(model, where, raw)[None], where, request.sample_rate)

    if request.waveform:
        return model.identity | await model.classify_one(block("waveform", request.waveform))

    def checked(where: str, raw: Raw) -> Block | UndulaError:
        try:
            return block(where, raw)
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

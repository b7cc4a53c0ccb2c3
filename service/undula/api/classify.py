"""POST /classify."""

import math
import re
import struct
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Raw

from undula.api import openapi
from undula.api.decoding import ABSENT, Decoder, Request, excerpt, items, one_of
from undula.api.endpoint import Call, Route
from undula.api.service import Service
from undula.errors import Invalid, TooLarge, UndulaError
from undula.tasks.classify.model import Block, Classifier


class ClassifyRequest(Request):
    waveform: Raw = ABSENT
    waveforms: Raw = ABSENT
    sample_rate: Annotated[float, msgspec.Meta(gt=0)] | None = None


class Answer(openapi.Identified):
    label: str | None
    probabilities: dict[str, float]


_request = Decoder(ClassifyRequest)
_numbers = msgspec.json.Decoder(list[float]).decode
_channels = msgspec.json.Decoder(list[list[float]]).decode
_NESTED = re.compile(rb"\[\s*\[")


async def classify(call: Call) -> Any:
    """Label one waveform, or many

    A waveform is a list of numbers, or a list for each channel. `label` is null for one that is like nothing
    the model was trained on. `results` has an answer or an error for each of `waveforms`, in order.
    """
    request = _request(call.body)
    one_of(request, "waveform", "waveforms")
    model = call.model(Classifier, request.model)
    if request.waveform:
        return model.identity | await model.classify_one(_block(model, "waveform", request.waveform, request))

    def checked(where: str, raw: Raw) -> Block | UndulaError:
        try:
            return _block(model, where, raw, request)
        except UndulaError as error:
            return error

    entries = items(request.waveforms, "waveforms", model.settings.max_items)
    return model.identity | {"results": await model.classify(checked(*entry) for entry in entries)}


def _block(model: Classifier, where: str, raw: Raw, request: ClassifyRequest) -> Block:
    most = model.settings.max_samples
    if len(raw) > most and bytes(raw).count(b",") >= most * model.preparation.channels:
        raise TooLarge(f"{where} has more than {most:,} samples, the limit", "too_long")
    nested = _NESTED.match(raw)
    try:
        channels = _channels(raw) if nested else [_numbers(raw)]
    except msgspec.ValidationError as error:
        raise _not_numbers(where, raw, error) from None
    samples = len(channels[0])
    for index, channel in enumerate(channels):
        if len(channel) != samples:
            raise Invalid(
                f"{where}[{index}] has {len(channel)} samples, but {where}[0] has {samples}", "ragged"
            )
    # Three times as fast as np.array on a list of floats.
    packed = b"".join([struct.pack(f"{samples}d", *channel) for channel in channels])
    return model.check(np.frombuffer(packed).reshape(1, len(channels), samples), where, request.sample_rate)


def _not_numbers(where: str, raw: Raw, error: msgspec.ValidationError) -> Invalid:
    for index in re.findall(r"\[(\d+)\]", str(error).partition("$")[2]):
        where, raw = f"{where}[{index}]", msgspec.json.decode(raw, type=list[Raw])[int(index)]
    expected = "a list of numbers" if "Expected `array`" in str(error) else "a finite number"
    return Invalid(f"{where} is {excerpt(raw)}; expected {expected}", "not_a_number")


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

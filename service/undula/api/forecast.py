"""POST /forecast."""

from typing import Any

import msgspec
import numpy as np
import orjson
from msgspec import Raw

from undula.api import openapi
from undula.api.decoding import Decoder, Request, excerpt, items
from undula.api.endpoint import Call, Reply, Route
from undula.api.service import Service
from undula.core.errors import Invalid
from undula.tasks.forecast.detectors import DEFAULT
from undula.tasks.forecast.model import Forecaster

HORIZON = 50
LONGEST_READING = 2**14  # bytes of JSON


class ForecastRequest(Request):
    observations: Raw
    horizon: int = HORIZON
    trigger: str = DEFAULT
    dt: float | None = None


class Answer(openapi.Identified):
    forecast: list[list[float]]
    reencoded_at: list[int]
    ignored_at: list[int]


_request = Decoder(ForecastRequest)
_values = msgspec.json.Decoder(list[float | None]).decode


async def forecast(call: Call) -> Reply:
    """Forecast from a run of readings

    Each observation has a value for each of the model's variables, or null for one that was missed. The first row
    of `forecast` is one step after the last observation. Steps count from 0, the first observation. For a forecast
    after every reading, open a WebSocket at `/forecast?model=NAME&horizon=50`.
    """
    request = _request(call.body)
    model = call.model(Forecaster, request.model)
    model.check_dt(request.dt)
    rows = items(request.observations, "observations", model.settings.max_observations)
    observations = np.array([reading(name, raw, model.details.variables) for name, raw in rows], np.float64)
    return Reply(
        encode(model.identity | await model.forecast(observations, request.horizon, request.trigger))
    )


def encode(answer: dict[str, Any]) -> bytes:
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


def reading(name: str, raw: Raw, variables: list[str]) -> list[float | None]:
    try:
        values = _values(raw) if len(raw) <= LONGEST_READING else None
    except msgspec.ValidationError:
        values = None
    if values is not None and len(values) == len(variables):
        return values
    expected = f"expected a list of {len(variables)}, for {', '.join(variables)}"
    if values is not None:
        raise Invalid(f"{name} has {len(values)} values; {expected}", "wrong_count")
    if len(raw) > LONGEST_READING or not bytes(raw).startswith(b"["):
        raise Invalid(f"{name} is {excerpt(raw)}; {expected}", "wrong_count")
    index, value = next(
        pair for pair in enumerate(msgspec.json.decode(raw, type=list[Raw])) if _unfit(pair[1])
    )
    message = f"{name}[{index}] is {excerpt(value)}; expected a finite number, or null for a missed value"
    raise Invalid(message, "not_finite")


def _unfit(value: Raw) -> bool:
    try:
        _values(b"[%s]" % bytes(value))
    except msgspec.ValidationError:
        return True
    return False


def _docs(service: Service) -> dict[str, Any]:
    examples = {
        name: {"model": name, "observations": model.details.example[: model.details.delays + 2], "horizon": 5}
        for name, model in service.registry.models.items()
        if isinstance(model, Forecaster)
    }
    return openapi.operation(ForecastRequest, [Answer], examples, observations=list[list[float | None]])


ROUTES = [Route("POST", "/forecast", forecast, docs=_docs)]

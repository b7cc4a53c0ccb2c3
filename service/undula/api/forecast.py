"""POST /forecast and /forecast/readings, and the WebSocket at /forecast."""

import json
import sys
from typing import Annotated, Any

import numpy as np
from pydantic import PositiveInt

from undula import readers
from undula.api import forms, openapi
from undula.api.call import Call
from undula.api.decoding import LONGEST_FIELD, Fields, Later, Raw, Request, decode, items, shown, value
from undula.api.messages import Checkpoint, Messages, Resume
from undula.api.routes import Conversation, Route, SocketRoute
from undula.core.errors import Invalid, excerpt
from undula.core.model import AnyModel
from undula.core.options import Options
from undula.core.results import Result
from undula.core.work import Work
from undula.readers.sources import Uploaded
from undula.tasks.forecast.detectors import DEFAULT
from undula.tasks.forecast.files import read_for
from undula.tasks.forecast.model import HORIZON, Forecaster
from undula.tasks.forecast.results import Forecast, Readings


class ForecastOptions(Options):
    """Fields of a request, or the query of a WebSocket."""

    model: str | None = None
    horizon: int = HORIZON
    trigger: str = DEFAULT
    dt: float | None = None


class ForecastRequest(ForecastOptions, Request):
    observations: Annotated[Raw, Later(list[list[float | None]])]


class _Thinning(Options):
    every: PositiveInt | None = None


class Observe(Fields):
    values: Any
    step: int | None = None


class Advance(Fields):
    steps: int


_messages = Messages(Observe, Advance, Checkpoint, Resume)


def forecast(call: Call) -> Work[Forecast]:
    """Forecast from a run of readings

    Each observation has a value for each of the model's variables, or null for one that was missed. The first row
    of `forecast` is one step after the last observation. Steps count from 0, the first observation. For a forecast
    after every reading, open a WebSocket at `/forecast?model=NAME&horizon=50`.
    """
    request = decode(ForecastRequest, call.body)
    model = call.model(Forecaster, request.model)
    model.check_dt(request.dt)
    rows = [
        reading(name, value(name, raw) if len(raw) <= LONGEST_FIELD else shown(raw), model.details.variables)
        for name, raw in items(request.observations, "observations", model.limits.max_observations)
    ]
    return model.forecasting(np.array(rows, np.float64), request.horizon, request.trigger)


def reading(name: str, values: Any, variables: list[str]) -> list[float | None]:
    if not isinstance(values, list) or len(values) != len(variables):
        came = f"has {len(values)} values" if isinstance(values, list) else f"is {_as_json(values)}"
        raise Invalid(
            f"{name} {came}; expected a list of {len(variables)}, for {', '.join(variables)}", "wrong_count"
        )
    for index, number in enumerate(values):
        if number is not None and not (type(number) in (int, float) and abs(number) <= sys.float_info.max):
            message = (
                f"{name}[{index}] is {_as_json(number)}; expected a finite number, or null for a missed value"
            )
            raise Invalid(message, "not_finite")
    return values


def _as_json(found: Any) -> str:
    return excerpt(json.dumps(found))


def forecast_readings(call: Call) -> Work[Readings]:
    """Read a recording as a forecaster's observations

    Columns are matched to the model's variables by name, and the time step must be the model's once `every` has
    thinned it. The answer holds the newest rows since the last gap, ready for `/forecast`.
    """
    file, options = forms.parse(call)
    model = call.model(Forecaster, options.pop("model", None))
    every = _Thinning.of({"every": options.pop("every", None)}).every

    def read(file: Uploaded) -> Any:
        return read_for(model, [file], readers.from_query(options), every).segments[-1]

    rows = yield from forms.read(call, file, read)
    return Readings(**model.identity, observations=rows[-model.limits.max_observations :])


def converse(model: Forecaster, options: ForecastOptions) -> Conversation:
    stream = model.stream(horizon=options.horizon, trigger=options.trigger, dt=options.dt)

    def reply(frame: str | bytes) -> Work[Result]:
        match _messages.read(frame):
            case Observe(values=values, step=step):
                row = np.array(reading("values", values, stream.variables), np.float64)
                return (yield from stream.observing(row, step))
            case Advance(steps=steps):
                return (yield from stream.advancing(steps))
            case Resume(token=token):
                return stream.resumed(token)
        return stream.saved()

    return Conversation(stream.ready(), reply)


def _docs(models: list[AnyModel]) -> dict[str, Any]:
    examples = {
        model.name: {
            "model": model.name,
            "observations": model.details.example[: model.details.delays + 2],
            "horizon": 5,
        }
        for model in models
        if isinstance(model, Forecaster)
    }
    return openapi.operation(ForecastRequest, Forecast, examples)


ROUTES = [
    Route("POST", "/forecast", forecast, docs=_docs),
    Route(
        "POST",
        "/forecast/readings",
        forecast_readings,
        docs=lambda _: forms.operation(Readings, "every"),
        aside=True,
    ),
    SocketRoute("/forecast", Forecaster, ForecastOptions, converse),
]

"""POST /forecast and /forecast/readings, and the WebSocket at /forecast."""

from itertools import repeat
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from undula import readers
from undula.api import forms, openapi, previews
from undula.api.call import Call
from undula.api.decoding import Fields, Later, Raw, Request, decode
from undula.api.forecast_rows import as_row, as_rows, read_rows
from undula.api.messages import Checkpoint, Messages, Resume
from undula.api.routes import Conversation, Route, SocketRoute
from undula.core.model import AnyModel
from undula.core.options import Options
from undula.core.results import Result
from undula.core.work import Work
from undula.readers.sources import Uploaded
from undula.tasks.forecast.arrays import check_one_of
from undula.tasks.forecast.files import read_for
from undula.tasks.forecast.model import Forecaster
from undula.tasks.forecast.results import Forecast, Readings, SessionOptions

Rows = list[list[float | None]]


class ForecastOptions(SessionOptions):
    model: str | None = None


class ForecastRequest(ForecastOptions, Request):
    observations: Annotated[Raw, Later(Rows)]
    inputs: Annotated[Raw | None, Later(Rows)] = None
    planned_inputs: Annotated[Raw | None, Later(Rows)] = None


class _FileOptions(Options):
    every: PositiveInt | None = Field(default=None, description="Keep one row in so many")
    whole: bool = Field(
        default=False, description="Adds `log`: the rows before the last break too, with their times"
    )


class Observe(Fields):
    values: Any = None
    readings: Any = None
    inputs: Any = None
    planned_inputs: Any = None
    step: int | None = None


class Advance(Fields):
    steps: int
    planned_inputs: Any = None


_messages = Messages(Observe, Advance, Checkpoint, Resume)


def forecast(call: Call) -> Work[Forecast]:
    """Forecast from a run of readings, and list their alarms

    Each observation has a value for each of the model's variables, or null for one that was missed. The first row
    of `forecast` is one step after the last observation. Steps count from 0, the first observation. A driven model
    takes a row of `inputs` for each observation, and may take one of `planned_inputs` for each step. For a forecast
    after every reading, open a WebSocket at `/forecast?model=NAME&horizon=50`.
    """
    request = decode(ForecastRequest, call.body)
    model = call.model(Forecaster, request.model)
    details, limits = model.details, model.limits
    observations = read_rows("observations", request.observations, details.variables, limits.max_observations)
    inputs, planned = (
        None if raw is None or bytes(raw[:5]) == b"null" else read_rows(name, raw, details.inputs, most)
        for name, raw, most in [
            ("inputs", request.inputs, limits.max_observations),
            ("planned_inputs", request.planned_inputs, limits.max_horizon),
        ]
    )
    return model.forecasting(observations, inputs, planned, request)


def forecast_readings(call: Call) -> Work[Readings]:
    """Read a recording as a forecaster's observations

    Columns are matched to the model's variables and inputs by name, and the time step must be the model's once
    `every` has thinned it. The answer holds the newest rows since the last break, ready for `/forecast`.
    """
    file, options = forms.parse(call)
    model = call.model(Forecaster, options.pop("model", None))
    own = _FileOptions.of({name: options.pop(name, None) for name in _FileOptions.model_fields})

    def read(file: Uploaded) -> Readings:
        recordings, count = (
            read_for(model, [file], readers.from_query(options), own.every),
            len(model.details.variables),
        )
        rows, planned = recordings.segments[-1][-model.limits.max_observations :], recordings.planned
        total = sum(map(len, recordings.segments))
        return Readings(
            **model.identity,
            observations=rows[:, :count],
            inputs=rows[:, count:] if recordings.inputs else None,
            planned_inputs=None if planned is None else planned[: model.limits.max_horizon],
            read=recordings.account
            + (
                f"; these are the last {len(rows):,} of {total:,} rows"
                * (len(rows) < total and not own.whole)
            ),
            log=previews.whole_log(recordings) if own.whole else None,
        )

    return forms.read(call, file, read)


def converse(model: Forecaster, options: ForecastOptions) -> Conversation:
    stream, limits = model.streaming(options), model.limits

    def planned(rows: Any) -> Any:
        return None if rows is None else as_rows("planned_inputs", rows, stream.inputs, limits.max_horizon)

    def observe(message: Observe) -> Work[Result]:
        check_one_of(message.values, message.readings)
        values, readings, inputs, most = (
            message.values,
            message.readings,
            message.inputs,
            limits.max_observations,
        )
        if readings is None:
            values = as_row("values", values, stream.variables)
            inputs = None if inputs is None else as_row("inputs", inputs, stream.inputs)
        else:
            readings = as_rows("readings", readings, stream.variables, most)
            inputs = None if inputs is None else as_rows("inputs", inputs, stream.inputs, most)
        return stream.observing(message.step, values, readings, inputs, planned(message.planned_inputs))

    def reply(frame: str | bytes) -> Work[Result]:
        match message := _messages.read(frame):
            case Observe():
                return (yield from observe(message))
            case Advance():
                return (yield from stream.advancing(message.steps, planned(message.planned_inputs)))
            case Resume():
                return stream.resumed(message.token)
        return stream.saved()

    return Conversation(stream.ready(), reply)


def _example(model: Forecaster) -> dict[str, Any]:
    details, count = model.details, model.details.readings_needed + 2
    example = {"model": model.name, "observations": details.example[:count], "horizon": 5}
    return (
        example | {"inputs": details.logged.example_inputs[:count]}
        if details.logged and details.inputs
        else example
    )


def _docs(models: list[AnyModel]) -> dict[str, Any]:
    examples = {model.name: _example(model) for model in models if isinstance(model, Forecaster)}
    return openapi.operation(ForecastRequest, Forecast, examples)


def _file_docs(models: list[AnyModel]) -> dict[str, Any]:
    table = None
    if model := next((model for model in models if isinstance(model, Forecaster)), None):
        details, example = model.details, _example(model)
        rows = [
            [*row, *inputs]
            for row, inputs in zip(example["observations"], example.get("inputs", repeat(())), strict=False)
        ]
        table = forms.Example(model.name, [*details.variables, *details.inputs], rows, {"every": 1})
    return forms.operation(Readings, [_FileOptions], table)


ROUTES = [
    Route("POST", "/forecast", forecast, docs=_docs),
    Route("POST", "/forecast/readings", forecast_readings, docs=_file_docs, aside=True),
    SocketRoute("/forecast", Forecaster, ForecastOptions, converse),
]

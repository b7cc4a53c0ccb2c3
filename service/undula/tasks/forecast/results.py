"""What a forecaster and its sessions are asked, and what they answer."""

from typing import Annotated, Literal

from pydantic import Field, PlainSerializer, PositiveFloat

from undula.core.options import Options
from undula.core.results import Answer, Matrix, Result, TimeAxis, Vector, omitted
from undula.tasks.forecast.live.detectors import DEFAULT

HORIZON = 50


class SessionOptions(Options):
    """Fields of a request, the query of a WebSocket, or keywords in Python."""

    horizon: int | None = Field(
        default=None, description=f"Steps to forecast: {HORIZON}, or as many as are planned. 0 only monitors"
    )
    trigger: str = DEFAULT
    dt: PositiveFloat | None = Field(
        default=None, description="Your time step, to be checked against the model's"
    )
    interval: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Adds `lower` and `upper`, which hold this share of the true values",
    )
    include_noise: bool = Field(
        default=False, description="Widens a simulated system's interval to hold readings"
    )
    sensitivity: float = Field(default=1.0, ge=1e-6, le=1e6, description="Multiplies the alarm statistics")


class Alarm(Result):
    """Steps for which some variable was in alarm."""

    start: int
    end: int | None = Field(description="The first step after it; null while it lasts")
    variables: list[str]


class Forecast(Answer):
    forecast: Matrix = Field(description="A row for each step, from the one after the last observation")
    lower: Matrix | None = omitted()
    upper: Matrix | None = omitted()
    reencoded_at: list[int]
    ignored_at: list[int] = Field(description="Observations with a value that was off scale or stuck")
    alarms: list[Alarm]


# Written through a Python function, at whose call other threads get a turn.
_Column = Annotated[Vector, PlainSerializer(lambda values: values.tolist())]


class Log(Result):
    """A whole file, for a plot. Of a very long one, the newest rows."""

    names: list[str] = Field(description="Of the variables and then the inputs, with their units")
    columns: list[_Column]
    starts: list[int] = Field(description="The rows that start an unbroken stretch")
    first: int = Field(description="How many earlier rows are left out")
    time: TimeAxis | None
    times: _Column | None


class Readings(Answer):
    observations: Matrix
    inputs: Matrix | None = omitted()
    planned_inputs: Matrix | None = omitted()
    read: str = Field(description="What was read, and which rows these are")
    log: Log | None = omitted()


class Ready(Answer):
    type: Literal["ready"] = "ready"
    variables: list[str]
    inputs: list[str]
    dt: float | None
    horizon: int
    trigger: str
    readings_needed: int


class Observation(Result):
    """The reply to a reading, or to a block of them. Its last three fields are only for a block."""

    type: Literal["forecast"] = "forecast"
    step: int
    state: Vector | None
    forecast: Matrix | None  # None where there is none to trust, and `reason` says why
    lower: Matrix | None = omitted()
    upper: Matrix | None = omitted()
    drift: float
    reencoded: bool
    ignored: bool
    readings_needed: int
    alarm: list[str]
    residuals: list[float | None]
    reason: str | None = omitted()
    alarms: list[Alarm] | None = omitted()
    reencoded_at: list[int] | None = omitted()
    ignored_at: list[int] | None = omitted()


class Trajectory(Result):
    type: Literal["trajectory"] = "trajectory"
    step: int
    states: Matrix
    reencoded_at: list[int]


class Resumed(Result):
    type: Literal["resumed"] = "resumed"
    step: int
    trigger: str

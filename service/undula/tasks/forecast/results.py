"""What a forecaster and its sessions answer."""

from typing import Literal

from pydantic import Field

from undula.core.results import Answer, Matrix, Result, Vector, omitted


class Forecast(Answer):
    forecast: Matrix = Field(description="A row for each step, from the one after the last observation")
    reencoded_at: list[int]
    ignored_at: list[int]


class Readings(Answer):
    observations: Matrix


class Ready(Answer):
    type: Literal["ready"] = "ready"
    variables: list[str]
    dt: float | None
    horizon: int
    trigger: str
    readings_needed: int


class Observation(Result):
    type: Literal["forecast"] = "forecast"
    step: int
    state: Vector | None
    forecast: Matrix | None  # None where there is none to trust, and `reason` says why
    drift: float
    reencoded: bool
    ignored: bool
    readings_needed: int
    reason: str | None = omitted()


class Trajectory(Result):
    type: Literal["trajectory"] = "trajectory"
    step: int
    states: Matrix
    reencoded_at: list[int]


class Resumed(Result):
    type: Literal["resumed"] = "resumed"
    step: int
    trigger: str

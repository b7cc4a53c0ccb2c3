"""The forecaster as it is served: what each message does to a session, in bounded slices of work."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undula.core.bundle import Bundle
from undula.core.devices import Device
from undula.core.errors import BadBundle, Invalid, option
from undula.core.limits import Limits
from undula.core.model import Measure, Model
from undula.core.runtime import Runtime
from undula.core.work import Work
from undula.tasks.forecast.arrays import as_readings
from undula.tasks.forecast.details import Details, Floats
from undula.tasks.forecast.detectors import DEFAULT, TRIGGERS
from undula.tasks.forecast.dynamics import Dynamics
from undula.tasks.forecast.engine import Done, Engine, Job, Standing
from undula.tasks.forecast.results import Forecast
from undula.tasks.forecast.session import Layout, Session, position
from undula.tasks.forecast.stream import Stream

ENCODER = "encode.onnx"
SLICE_READINGS = 16
SLICE_STEPS = 128
HORIZON = 50
REENCODINGS = Measure("reencodings", "Re-encodings", ("trigger",))
DT_TOLERANCE = 0.01


@dataclass(slots=True)
class Outcome:
    """Some readings taken in, and then some steps run free."""

    observed: Session
    advanced: Session
    standing: Standing
    reason: str | None  # why `states` stops short
    states: Floats
    drift: float = 0.0  # at the last reading
    alarms_at: list[int] = field(default_factory=list)
    ignored_at: list[int] = field(default_factory=list)
    reencoded_at: list[int] = field(default_factory=list)

    def trusted(self) -> Floats:
        if self.reason:
            raise Invalid(self.reason, "no_forecast")
        return self.states


class Forecaster(Model[Job, Done]):
    task = "forecast"
    threads = 1
    overhead = 3000  # a step for one session takes about as long as for fifty more

    def __init__(self, bundle: Bundle, device: Device, limits: Limits) -> None:
        super().__init__(bundle, device, limits)
        self.details = details = bundle.details(Details)
        if missing := set(TRIGGERS) - set(details.triggers):
            raise BadBundle(f"bundle {bundle.name!r} has no calibration for the triggers {sorted(missing)}")
        self.layout = Layout(details, self.version)
        self.dynamics = Dynamics(details, self.runtime, Runtime(bundle.file(ENCODER), device))
        self.engine = Engine(self.dynamics, self.layout)
        self.nothing = np.empty((0, len(details.variables)))
        self._reading_cost = 4 + len(details.variables) * details.delays

    def forecast(
        self,
        observations: ArrayLike,
        *,
        horizon: int = HORIZON,
        trigger: str = DEFAULT,
        dt: float | None = None,
    ) -> Forecast:
        """From [steps, variables] readings, with NaN or None for a missed value."""
        self.check_dt(dt)
        readings = as_readings(observations, "observations", self.details.variables)
        return self.finish(self.forecasting(readings, horizon, trigger))

    def stream(self, *, horizon: int = HORIZON, trigger: str = DEFAULT, dt: float | None = None) -> Stream:
        """A live session."""
        return Stream(self, horizon, trigger, dt)

    def describe(self) -> dict[str, Any]:
        details = self.details
        ranges = dict(zip(details.variables, zip(details.low, details.high, strict=True), strict=True))
        return {
            "variables": details.variables,
            "dt": details.dt,
            "readings_needed": details.delays,
            "ranges": ranges,
            "spreads": dict(zip(details.variables, details.spread, strict=True)),
            "triggers": TRIGGERS,
            "example": details.example,
        }

    def run(self, items: list[Job]) -> list[Done]:
        return self.engine.run(items)

    def cost(self, item: Job) -> float:
        return 1 + item.steps + self._reading_cost * len(item.readings)

    def example(self) -> Work[Any]:
        return self.follow(
            self.layout.new(DEFAULT), np.array(self.details.example[: self.details.delays]), 50
        )

    def check_dt(self, dt: float | None) -> None:
        own = self.details.dt
        if dt is not None and not (own and math.isclose(dt, own, rel_tol=DT_TOLERANCE)):
            has = f"has {own:.6g}" if own else "was trained on readings without one"
            raise Invalid(f"the time step is {dt:.6g}, and model {self.name!r} {has}", "wrong_dt")

    def check_steps(self, name: str, steps: int) -> None:
        limit = self.limits.max_horizon
        if not 1 <= steps <= limit:
            raise Invalid(f"{option(name)} is {steps}; expected 1 to {limit:,}", "bad_horizon")

    def position(self, session: Session) -> tuple[int, str]:
        """The step of the last reading or advance, and the trigger."""
        step, trigger = position(session)
        return step, TRIGGERS[trigger]

    def forecasting(self, observations: Floats, horizon: int, trigger: str = DEFAULT) -> Work[Forecast]:
        """A whole session at once."""
        self.check_steps("horizon", horizon)
        outcome = yield from self.follow(self.layout.new(trigger), observations, horizon)
        return Forecast(
            **self.identity,
            forecast=outcome.trusted(),
            reencoded_at=outcome.alarms_at + outcome.reencoded_at,
            ignored_at=outcome.ignored_at,
        )

    def follow(self, session: Session, readings: Floats, steps: int) -> Work[Outcome]:
        """Takes in `readings`, then runs `steps` free. The last slice of readings shares a job with the first steps."""
        alarms_at: list[int] = []
        ignored_at: list[int] = []
        for start in range(0, max(len(readings), 1), SLICE_READINGS):
            part, last = readings[start : start + SLICE_READINGS], start + SLICE_READINGS >= len(readings)
            (done,) = yield [Job(session, part, min(steps, SLICE_STEPS) * last)]
            session, first = done.observed, done.standing.step + 1 - len(part)
            alarms_at += (step for step, alarm in enumerate(done.alarms, first) if alarm)
            ignored_at += (step for step, ignored in enumerate(done.ignored, first) if ignored)
        standing, drift = done.standing, done.drift[-1] if done.drift else 0.0

        slices, rolled = [done], done.trusted
        while rolled < steps and done.trusted == SLICE_STEPS:
            job = Job(done.advanced, self.nothing, min(steps - rolled, SLICE_STEPS))
            (done,) = yield [job]
            slices.append(done)
            rolled += done.trusted
        reason = standing.reason or (self._left(done, standing.step, rolled) if rolled < steps else None)
        states = np.concatenate([part.states for part in slices])[:rolled]
        fired = np.concatenate([part.reencoded for part in slices])[:rolled].nonzero()[0] + (
            standing.step + 1
        )
        if count := len(alarms_at) + len(fired):
            self.observer.count(REENCODINGS, count, self.position(session)[1])
        return Outcome(
            session, done.advanced, standing, reason, states, drift, alarms_at, ignored_at, fired.tolist()
        )

    def _left(self, done: Done, step: int, rolled: int) -> str:
        units = self.dynamics.units
        variable = int(units.inside(done.states[done.trusted]).argmin())
        return (
            f"the forecast of {self.details.variables[variable]} leaves the training range, "
            f"{units.range_of(variable)}, at step {step + rolled + 1}, which is {rolled + 1} ahead"
        )

"""The forecaster as it is served: what each message does to a session, in bounded slices of work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undula.core.bundle import Bundle
from undula.core.errors import BadBundle, Invalid
from undula.core.model import Model
from undula.core.runtime import Runtime
from undula.serving.settings import Settings
from undula.tasks.forecast.details import Details, Floats
from undula.tasks.forecast.detectors import DEFAULT, TRIGGERS
from undula.tasks.forecast.dynamics import Dynamics
from undula.tasks.forecast.engine import Done, Engine, Job, Standing
from undula.tasks.forecast.session import LAST_STEP, Layout, Session, position

ENCODER = "encode.onnx"
SLICE_READINGS = 16
SLICE_STEPS = 128
LONGEST_BRIDGE = 1000  # skipped steps; after more, the past says too little to be worth following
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

    def __init__(self, bundle: Bundle, runtime: Runtime, settings: Settings) -> None:
        super().__init__(bundle, runtime, settings)
        self.details = details = bundle.details(Details)
        if missing := set(TRIGGERS) - set(details.triggers):
            raise BadBundle(f"bundle {bundle.name!r} has no calibration for the triggers {sorted(missing)}")
        self.layout = Layout(details, self.version)
        self.dynamics = Dynamics(details, runtime, Runtime(bundle.file(ENCODER), runtime.device))
        self.engine = Engine(self.dynamics, self.layout)
        self.nothing = np.empty((0, len(details.variables)))
        self._reading_cost = 4 + len(details.variables) * details.delays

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

    def warm_up_items(self) -> list[Job]:
        return [Job(self.layout.new(DEFAULT), np.array(self.details.example[: self.details.delays]), 50)] * 8

    def check_dt(self, dt: float | None) -> None:
        own = self.details.dt
        if dt is not None and not (own and math.isclose(dt, own, rel_tol=DT_TOLERANCE)):
            has = f"has {own:.6g}" if own else "was trained on readings without one"
            raise Invalid(f"the time step is {dt:.6g}, and model {self.name!r} {has}", "wrong_dt")

    def check_steps(self, name: str, steps: int) -> None:
        limit = self.settings.max_horizon
        if not 1 <= steps <= limit:
            raise Invalid(f"`{name}` is {steps}; expected 1 to {limit:,}", "bad_horizon")

    def position(self, session: Session) -> tuple[int, str]:
        """The step of the last reading or advance, and the trigger."""
        step, trigger = position(session)
        return step, TRIGGERS[trigger]

    async def forecast(self, observations: Floats, horizon: int, trigger: str = DEFAULT) -> dict[str, Any]:
        """A whole session at once."""
        self.check_steps("horizon", horizon)
        session = self.layout.new(trigger)
        self.batcher.check_room()
        outcome = await self.follow(session, observations, horizon)
        return {
            "forecast": outcome.trusted(),
            "reencoded_at": outcome.alarms_at + outcome.reencoded_at,
            "ignored_at": outcome.ignored_at,
        }

    async def observe(
        self, session: Session, values: Sequence[float | None], horizon: int, step: int | None = None
    ) -> tuple[Session, dict[str, Any]]:
        readings = np.array([values], np.float64)
        if step is not None:
            session, readings = self._bridge(session, readings, step)
        outcome = await self.follow(session, readings, horizon)
        standing = outcome.standing
        answer = {
            "step": standing.step,
            "state": standing.state,
            "forecast": None if outcome.reason else outcome.states,
            "drift": outcome.drift,
            "reencoded": bool(outcome.alarms_at),
            "ignored": bool(outcome.ignored_at),
            "readings_needed": standing.readings_needed,
        }
        return outcome.observed, answer | {"reason": outcome.reason} if outcome.reason else answer

    async def advance(self, session: Session, steps: int) -> tuple[Session, dict[str, Any]]:
        self.check_steps("steps", steps)
        outcome = await self.follow(session, self.nothing, steps)
        states, step = outcome.trusted(), outcome.standing.step + steps
        return outcome.advanced, {"step": step, "states": states, "reencoded_at": outcome.reencoded_at}

    def _bridge(self, session: Session, reading: Floats, step: int) -> tuple[Session, Floats]:
        last, _ = self.position(session)
        if not last < step <= LAST_STEP:
            raise Invalid(f"`step` is {step}; expected {last + 1} or later, up to 2^53", "bad_step")
        skipped = step - last - 1
        if last < 0 or skipped > LONGEST_BRIDGE:
            return self.layout.forget(session, step - 1), reading
        return session, np.vstack([np.full((skipped, reading.shape[1]), np.nan), reading])

    async def follow(self, session: Session, readings: Floats, steps: int) -> Outcome:
        """Takes in `readings`, then runs `steps` free. The last slice of readings shares a job with the first steps."""
        alarms_at: list[int] = []
        ignored_at: list[int] = []
        for start in range(0, max(len(readings), 1), SLICE_READINGS):
            part, last = readings[start : start + SLICE_READINGS], start + SLICE_READINGS >= len(readings)
            (done,) = await self.batcher.submit(
                [Job(session, part, min(steps, SLICE_STEPS) * last)], admitted=True
            )
            session, first = done.observed, done.standing.step + 1 - len(part)
            alarms_at += (step for step, alarm in enumerate(done.alarms, first) if alarm)
            ignored_at += (step for step, ignored in enumerate(done.ignored, first) if ignored)
        standing, drift = done.standing, done.drift[-1] if done.drift else 0.0

        slices, rolled = [done], done.trusted
        while rolled < steps and done.trusted == SLICE_STEPS:
            job = Job(done.advanced, self.nothing, min(steps - rolled, SLICE_STEPS))
            (done,) = await self.batcher.submit([job], admitted=True)
            slices.append(done)
            rolled += done.trusted
        reason = standing.reason or (self._left(done, standing.step, rolled) if rolled < steps else None)
        states = np.concatenate([part.states for part in slices])[:rolled]
        fired = np.concatenate([part.reencoded for part in slices])[:rolled].nonzero()[0] + (
            standing.step + 1
        )
        if count := len(alarms_at) + len(fired):
            self.batcher.observer.count("reencodings", self.position(session)[1], count)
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

"""One session and its messages, in process or behind a socket."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from undula.core.errors import Invalid
from undula.core.results import Saved
from undula.core.work import Work
from undula.readers.recordings import LONGEST_BRIDGE
from undula.tasks.forecast.arrays import as_inputs, as_observed
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.detectors import TRIGGERS
from undula.tasks.forecast.model import Forecaster
from undula.tasks.forecast.results import Observation, Ready, Resumed, SessionOptions, Trajectory
from undula.tasks.forecast.session import LAST_STEP, Session, position


class Stream:
    """The session changes only once a message has succeeded. For one thread at a time."""

    def __init__(self, forecaster: Forecaster, options: SessionOptions) -> None:
        self._forecaster, self._options, self._horizon = forecaster, options, forecaster.horizon_of(options)
        self._session, details = forecaster.layout.new(options.trigger), forecaster.details
        self.model, self.version = forecaster.name, forecaster.version
        self.variables, self.inputs, self.dt = details.variables, details.inputs, details.dt

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """There is no connection to close. The client's stream has one."""

    def observe(
        self,
        values: ArrayLike | None = None,
        step: int | None = None,
        *,
        readings: ArrayLike | None = None,
        inputs: ArrayLike | None = None,
        planned_inputs: ArrayLike | None = None,
    ) -> Observation:
        """One reading, or a block of `readings`, with NaN or None for a missed value."""
        arrays = as_observed(self.variables, self.inputs, values, readings, inputs, planned_inputs, self.dt)
        return self._forecaster.finish(self.observing(step, **arrays))

    def advance(self, steps: int, *, planned_inputs: ArrayLike | None = None) -> Trajectory:
        """Runs on with no readings."""
        return self._forecaster.finish(
            self.advancing(steps, as_inputs(planned_inputs, "planned_inputs", self.inputs))
        )

    def checkpoint(self) -> str:
        """A token that `resume` takes, in this process or on a server."""
        return self.saved().token

    def resume(self, token: str) -> int:
        """Returns the step that the session is then at."""
        return self.resumed(token).step

    def ready(self) -> Ready:
        return Ready(
            **self._forecaster.identity,
            variables=self.variables,
            inputs=self.inputs,
            dt=self.dt,
            horizon=self._horizon,
            trigger=self._options.trigger,
            readings_needed=self._forecaster.details.readings_needed,
        )

    def observing(
        self,
        step: int | None,
        values: Floats | None = None,
        readings: Floats | None = None,
        inputs: Floats | None = None,
        planned_inputs: Floats | None = None,
    ) -> Work[Observation]:
        forecaster, block = self._forecaster, values is None
        if values is not None:
            readings, inputs = values[None], None if inputs is None else inputs[None]
        assert readings is not None
        if planned_inputs is not None:
            forecaster.check_steps("horizon", self._horizon, planned_inputs, least=0)
        session, rows = self._bridge(forecaster.rows(readings, inputs), step)
        outcome = yield from forecaster.follow(session, rows, self._horizon, self._options, planned_inputs)
        taken, events = outcome.taken, outcome.events
        self._session, standing = taken.observed, taken.standing
        return Observation(
            step=standing.step,
            state=None if standing.refusal else taken.state,
            forecast=None if outcome.reason else outcome.states,
            lower=outcome.lower,
            upper=outcome.upper,
            drift=standing.drift,
            reencoded=standing.drift >= 1,
            ignored=standing.step in events.ignored_at[-1:],
            readings_needed=standing.needed,
            alarm=events.alarm,
            residuals=[None if math.isnan(residual) else residual for residual in taken.residuals],
            reason=outcome.reason,
            alarms=events.alarms if block else None,
            reencoded_at=events.reencoded_at if block else None,
            ignored_at=events.ignored_at if block else None,
        )

    def advancing(self, steps: int, planned: Floats | None) -> Work[Trajectory]:
        forecaster = self._forecaster
        forecaster.check_steps("steps", steps, planned)
        self._check_room(position(self._session)[0] + steps)
        nothing = forecaster.follower.nothing
        outcome = yield from forecaster.follow(
            self._session, nothing, steps, self._options, planned, advance=True
        )
        states, self._session = outcome.trusted(), outcome.advanced or self._session
        return Trajectory(step=position(self._session)[0], states=states, reencoded_at=outcome.reencoded_at)

    def saved(self) -> Saved:
        return Saved(step=position(self._session)[0], token=self._forecaster.layout.to_token(self._session))

    def resumed(self, token: str) -> Resumed:
        self._session = self._forecaster.layout.from_token(token)
        step, trigger = position(self._session)
        return Resumed(step=step, trigger=TRIGGERS[trigger])

    def _bridge(self, rows: Floats, step: int | None) -> tuple[Session, Floats]:
        """The rows from the session's next step on, of which these are from `step`."""
        last, _ = position(self._session)
        if step is not None and not last < step <= LAST_STEP:
            raise Invalid(f"`step` is {step}; expected {last + 1} or later, up to 2^53", "bad_step")
        skipped = 0 if step is None else step - last - 1
        self._check_room(last + skipped + len(rows))
        if not skipped:
            return self._session, rows
        if last < 0 or skipped > LONGEST_BRIDGE:
            return self._forecaster.layout.forget(self._session, last + skipped), rows
        return self._session, np.vstack([np.full((skipped, rows.shape[1]), np.nan), rows])

    def _check_room(self, step: int) -> None:
        if step > LAST_STEP:
            raise Invalid(f"the session would reach step {step}; steps count up to 2^53", "bad_step")

"""One session and its messages, in process or behind a socket."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from undula.core.errors import Invalid
from undula.core.results import Saved
from undula.core.work import Work
from undula.tasks.forecast.arrays import as_readings
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.results import Observation, Ready, Resumed, Trajectory
from undula.tasks.forecast.session import LAST_STEP, Session

if TYPE_CHECKING:
    from undula.tasks.forecast.model import Forecaster

LONGEST_BRIDGE = 1000  # skipped steps; after more, the past says too little to be worth following


class Stream:
    """The session changes only once a message has succeeded. For one thread at a time."""

    def __init__(self, forecaster: "Forecaster", horizon: int, trigger: str, dt: float | None) -> None:
        forecaster.check_steps("horizon", horizon)
        forecaster.check_dt(dt)
        self._forecaster, self._horizon, self._session = forecaster, horizon, forecaster.layout.new(trigger)
        self.model, self.version = forecaster.name, forecaster.version
        self.variables, self.dt = forecaster.details.variables, forecaster.details.dt

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """There is no connection to close. The client's stream has one."""

    def observe(self, values: ArrayLike, step: int | None = None) -> Observation:
        """One reading, with NaN or None for a missed value."""
        return self._forecaster.finish(self.observing(as_readings(values, "values", self.variables, 1), step))

    def advance(self, steps: int) -> Trajectory:
        """Runs on with no readings."""
        return self._forecaster.finish(self.advancing(steps))

    def checkpoint(self) -> str:
        """A token that `resume` takes, in this process or on a server."""
        return self.saved().token

    def resume(self, token: str) -> int:
        """Returns the step that the session is then at."""
        return self.resumed(token).step

    def ready(self) -> Ready:
        forecaster = self._forecaster
        return Ready(
            **forecaster.identity,
            variables=self.variables,
            dt=self.dt,
            horizon=self._horizon,
            trigger=forecaster.position(self._session)[1],
            readings_needed=forecaster.details.delays,
        )

    def observing(self, values: Floats, step: int | None) -> Work[Observation]:
        session, readings = (
            (self._session, values[None]) if step is None else self._bridge(values[None], step)
        )
        outcome = yield from self._forecaster.follow(session, readings, self._horizon)
        self._session, standing = outcome.observed, outcome.standing
        return Observation(
            step=standing.step,
            state=None if standing.state is None else np.array(standing.state),
            forecast=None if outcome.reason else outcome.states,
            drift=outcome.drift,
            reencoded=bool(outcome.alarms_at),
            ignored=bool(outcome.ignored_at),
            readings_needed=standing.readings_needed,
            reason=outcome.reason,
        )

    def advancing(self, steps: int) -> Work[Trajectory]:
        self._forecaster.check_steps("steps", steps)
        outcome = yield from self._forecaster.follow(self._session, self._forecaster.nothing, steps)
        states, self._session = outcome.trusted(), outcome.advanced
        return Trajectory(
            step=outcome.standing.step + steps, states=states, reencoded_at=outcome.reencoded_at
        )

    def saved(self) -> Saved:
        step, _ = self._forecaster.position(self._session)
        return Saved(step=step, token=self._forecaster.layout.to_token(self._session))

    def resumed(self, token: str) -> Resumed:
        self._session = self._forecaster.layout.from_token(token)
        step, trigger = self._forecaster.position(self._session)
        return Resumed(step=step, trigger=trigger)

    def _bridge(self, reading: Floats, step: int) -> tuple[Session, Floats]:
        last, _ = self._forecaster.position(self._session)
        if not last < step <= LAST_STEP:
            raise Invalid(f"`step` is {step}; expected {last + 1} or later, up to 2^53", "bad_step")
        skipped = step - last - 1
        if last < 0 or skipped > LONGEST_BRIDGE:
            return self._forecaster.layout.forget(self._session, step - 1), reading
        return self._session, np.vstack([np.full((skipped, reading.shape[1]), np.nan), reading])

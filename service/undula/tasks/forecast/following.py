"""Any number of readings and steps for one session, in bounded slices of work."""

from dataclasses import dataclass, field

import numpy as np

from undula.core.errors import Invalid
from undula.core.work import Work
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.engine import Done, Job
from undula.tasks.forecast.live.records import TOO_FEW, Records
from undula.tasks.forecast.results import Alarm, SessionOptions
from undula.tasks.forecast.session import Layout, Session
from undula.tasks.forecast.uncertainty import Uncertainty

SLICE = 256  # readings or steps of a small model: a few milliseconds


@dataclass(slots=True)
class Events:
    """What the readings set off."""

    reencoded_at: list[int] = field(default_factory=list)
    ignored_at: list[int] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)  # those that lasted into these readings too
    alarm: list[str] = field(default_factory=list)  # at the last reading
    in_alarm: dict[str, int] = field(default_factory=dict)  # for how many readings each variable was

    def add(self, variables: list[str], last: int, notes: Records, marks: Records) -> None:
        def names(flags: Records) -> list[str]:
            return [name for name, flag in zip(variables, flags.tolist(), strict=True) if flag]

        first = last + 1 - len(notes)
        self.reencoded_at += (notes["fired"].nonzero()[0] + first).tolist()
        self.ignored_at += (notes["ignored"].nonzero()[0] + first).tolist()
        if self.alarms and self.alarms[-1].end is None:
            self.alarms.pop()
        self.alarm, closing = names(marks["alarm"][-1]), notes["ended"].copy()
        closing[-1] |= bool(self.alarm)
        for row in closing.nonzero()[0].tolist():
            end = first + row if notes["ended"][row] else None
            self.alarms.append(
                Alarm(start=notes["alarm_start"][row], end=end, variables=names(marks["named"][row]))
            )
        for name, count in zip(variables, marks["alarm"].sum(axis=0).tolist(), strict=True):
            if count:
                self.in_alarm[name] = self.in_alarm.get(name, 0) + count


@dataclass(slots=True)
class Outcome:
    """Some readings taken in, and then some steps run free."""

    taken: Done  # the last slice of readings
    events: Events
    states: Floats
    reencoded: list[Records]  # after which steps, in slices
    reason: str | None = None  # why `states` stops short
    lower: Floats | None = None
    upper: Floats | None = None
    advanced: Session | None = None

    def trusted(self) -> Floats:
        if self.reason:
            raise Invalid(self.reason, "no_forecast")
        return self.states

    @property
    def reencoded_at(self) -> list[int]:
        steps: list[int] = (
            np.concatenate(self.reencoded).nonzero()[0] + self.taken.standing.step + 1
        ).tolist()
        return steps


class Follower:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.details, self.uncertainty = layout, layout.details, Uncertainty(layout)
        details, variables = self.details, len(self.details.variables)
        self.nothing = np.empty((0, variables + len(details.inputs)))
        # In steps of a small network in a batch. The rest is for the products with a long window, and with P.
        self.step_cost: float = 1 + details.delays * self.nothing.shape[1] * (variables + 8) / 4000
        tracked = layout.dtype["track"]["P"].shape[0]
        self.reading_cost: float = (2 + tracked) * self.step_cost + variables * tracked**2 / 500
        self._readings = max(min(SLICE, int(64 * SLICE / self.reading_cost)), 1)

    def follow(
        self,
        session: Session,
        rows: Floats,
        steps: int,
        options: SessionOptions,
        planned: Floats | None = None,
        advance: bool = False,
    ) -> Work[Outcome]:
        """Takes in `rows`, then runs `steps` free. A short run shares a job with the last slice of readings."""
        events, done = Events(), None
        short = steps * self.step_cost <= SLICE and not (advance or options.interval)
        for start in range(0, max(len(rows), 1), self._readings):
            part, run = rows[start : start + self._readings], short and start + self._readings >= len(rows)
            (done,) = yield [Job(session, part, steps * run, planned if run else None, options.sensitivity)]
            session = done.observed
            if done.events:
                events.add(self.details.variables, done.standing.step, *done.events)
        assert done
        outcome = Outcome(done, events, done.states, [done.reencoded])
        if steps and done.standing.refusal:
            outcome.reason = self._refusal(done)
        elif steps and not short:
            yield from self._run(outcome, steps, options, planned, advance)
        elif done.trusted < steps:
            self._cut(outcome, done.trusted)
        elif options.interval:
            outcome.lower = outcome.upper = outcome.states
        return outcome

    def _run(
        self, outcome: Outcome, steps: int, options: SessionOptions, planned: Floats | None, advance: bool
    ) -> Work[None]:
        observed, uncertainty = outcome.taken.observed, self.uncertainty
        sessions = [observed, *(uncertainty.sigma_points(observed) if advance or options.interval else ())]
        length = max(min(SLICE, int(64 * SLICE / self.step_cost / len(sessions))), 1)
        states, variances = [], []
        for start in range(0, steps, length):
            count, part = (
                min(length, steps - start),
                None if planned is None else planned[start : start + length],
            )
            own, *points = dones = yield [
                Job(one, self.nothing, count, part, goes_on=True) for one in sessions
            ]
            states.append(own.states)
            outcome.reencoded.append(own.reencoded)
            if own.trusted < count:
                outcome.states = np.concatenate(states)
                return self._cut(outcome, start + own.trusted)
            variances.append(uncertainty.variances(own.states, [point.states for point in points]))
            sessions = [done.advanced for done in dones]
        outcome.states, variance = np.concatenate(states), np.concatenate(variances)
        if advance:
            outcome.advanced = uncertainty.widened(sessions[0], variance)
        elif options.interval:
            outcome.lower, outcome.upper = uncertainty.bounds(
                observed, outcome.states, variance, options.interval, options.include_noise
            )

    def _cut(self, outcome: Outcome, trusted: int) -> None:
        details, step = self.details, outcome.taken.standing.step + trusted + 1
        with np.errstate(all="ignore"):
            beyond = np.abs(outcome.states[trusted] - np.add(details.low, details.high) / 2)
            variable = int(
                np.argmax(beyond / np.maximum(np.subtract(details.high, details.low), details.spread))
            )
        outcome.states = outcome.states[:trusted]
        outcome.reason = (
            f"the forecast of {details.variables[variable]} leaves the training range, "
            f"{details.range_of(variable)}, at step {step}, which is {trusted + 1} ahead"
        )

    def _refusal(self, done: Done) -> str:
        off_scale = np.frombuffer(done.observed, self.layout.dtype)["sensors"]["off_scale"][0]
        if count := int(off_scale[variable := int(off_scale.argmax())]):
            return (
                f"{self.details.variables[variable]} is far outside the training range, "
                f"{self.details.range_of(variable)}, so it had to be ignored in the last {_readings(count)}"
            )
        if done.standing.refusal == TOO_FEW:
            return f"too few usable readings: a forecast needs {_readings(done.standing.needed)} more"
        return "too few usable readings: the estimate has become too uncertain to forecast from"


def _readings(count: int) -> str:
    return f"{count} reading{'s' * (count != 1)}"

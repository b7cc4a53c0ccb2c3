"""One batch of sessions' work: each takes in some readings, then runs free for some steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from undula.tasks.forecast.details import Flags, Floats, Records
from undula.tasks.forecast.dynamics import Dynamics
from undula.tasks.forecast.filter import Filter
from undula.tasks.forecast.session import Layout, Session, position

MOST_VARIANCE = 0.25  # in spreads; a vaguer estimate gives no forecast


class Job(NamedTuple):
    session: Session
    readings: Floats  # [count, variables]; NaN is a missed value
    steps: int


class Standing(NamedTuple):
    """Where a session stands after its readings."""

    step: int
    state: list[float] | None
    readings_needed: int
    reason: str | None  # why nothing can be forecast from here


class Done(NamedTuple):
    observed: Session  # after the readings
    standing: Standing
    drift: list[float]  # for each reading, as are the next two
    alarms: list[bool]
    ignored: list[bool]
    advanced: Session  # after the steps too
    states: Floats
    reencoded: Flags
    trusted: int  # how many of `states` stay within the range


class Engine:
    def __init__(self, dynamics: Dynamics, layout: Layout) -> None:
        self.dynamics, self.layout, self.filter = dynamics, layout, Filter(dynamics)
        self.details, self.units = dynamics.details, dynamics.units

    def run(self, jobs: list[Job]) -> list[Done]:
        order = sorted(range(len(jobs)), key=lambda index: position(jobs[index].session)[1])
        # A rollout that leaves the range may overflow. It is cut where it left, and no other row sees it.
        with np.errstate(all="ignore"):
            results = dict(zip(order, self._run([jobs[index] for index in order]), strict=True))
        return [results[index] for index in range(len(jobs))]

    def _run(self, jobs: list[Job]) -> Iterator[Done]:
        sessions, variables = self.layout.stack(job.session for job in jobs), len(self.details.variables)
        counts, steps = [len(job.readings) for job in jobs], [job.steps for job in jobs]

        readings = np.empty((len(jobs), max(counts), variables))
        for row, job in enumerate(jobs):
            readings[row, : len(job.readings)] = job.readings
        drift, (alarms, ignored) = np.zeros(readings.shape[:2]), np.zeros((2, *readings.shape[:2]), np.bool_)
        for part, rows, start, stop in _stretches(sessions, counts):
            for at in range(start, stop):
                report = self.filter.observe(part, readings[rows, at])
                drift[rows, at], alarms[rows, at], ignored[rows, at] = report
            self.filter.settle(part)
        observed, standings = self.layout.unstack(sessions), self.standings(sessions)
        reports = zip(drift.tolist(), alarms.tolist(), ignored.tolist(), strict=True)

        steps = [0 if standing.reason else count for count, standing in zip(steps, standings, strict=True)]
        states = np.zeros((len(jobs), max(steps), variables))
        fired = np.zeros(states.shape[:2], np.bool_)
        for part, rows, start, stop in _stretches(sessions, steps):
            states[rows, start:stop], fired[rows, start:stop] = self.dynamics.roll(part, stop - start)
        trusted = (
            np.logical_and.accumulate(self.units.inside(states).all(axis=2), axis=1).sum(axis=1).tolist()
        )
        states, advanced = self.units.rounded(states), self.layout.unstack(sessions)

        for row, (report_of, count, length) in enumerate(zip(reports, counts, steps, strict=True)):
            drifts, alarmed, left_out = (values[:count] for values in report_of)
            rollout = states[row, :length], fired[row, :length], min(trusted[row], length)
            yield Done(observed[row], standings[row], drifts, alarmed, left_out, advanced[row], *rollout)

    def standings(self, sessions: Records) -> list[Standing]:
        tracks = sessions["track"]
        state, needed = tracks["state"][:, 0], self.details.delays - tracks["filled"]
        variance = tracks["covariance"].diagonal(0, 1, 2)[:, : state.shape[1]]
        sound = (self.units.inside(state) & (variance < MOST_VARIANCE)).all(axis=1) & (needed == 0)
        columns = sessions["step"].tolist(), state.tolist(), needed.tolist(), sound.tolist()
        return [
            Standing(step, values, 0, None)
            if trusted
            else Standing(step, None, max(missing, 1), self._reason(sessions[row], missing))
            for row, (step, values, missing, trusted) in enumerate(zip(*columns, strict=True))
        ]

    def _reason(self, session: Records, missing: int) -> str:
        if count := int(session["ignored"]):
            variable = int(session["wild"])
            return (
                f"{self.details.variables[variable]} is far outside the training range, "
                f"{self.units.range_of(variable)}, so the last {_readings(count)} had to be ignored"
            )
        if missing:
            return (
                f"too few usable readings: a forecast needs {_readings(missing)} more, with no value missing"
            )
        return "too few usable readings: the estimate has become too uncertain to forecast from"


def _stretches(
    sessions: Records, lengths: list[int]
) -> Iterator[tuple[Records, slice | NDArray[np.intp], int, int]]:
    """Work of unequal lengths, as stretches in each of which the same sessions take part."""
    start, shortest = 0, min(lengths)
    for stop in sorted(set(lengths) - {0}):
        if stop == shortest:
            yield sessions, slice(None), start, stop
        else:
            rows = np.flatnonzero(np.array(lengths) >= stop)
            yield (part := sessions[rows]), rows, start, stop
            sessions[rows] = part
        start = stop


def _readings(count: int) -> str:
    return f"{count} reading{'s' * (count != 1)}"

"""One batch of sessions' work: each takes in some readings, then runs free for some steps."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from undula.core.runtime import Tensors
from undula.tasks.forecast.details import Flags, Floats
from undula.tasks.forecast.filtering import Filtering
from undula.tasks.forecast.graphs import CARRIED, Graphs
from undula.tasks.forecast.live.answers import present
from undula.tasks.forecast.live.records import LARGEST, Records
from undula.tasks.forecast.session import Layout, Session

Run = tuple[Floats, Flags, int, Session | None]  # the last four fields of `Done`


class Job(NamedTuple):
    session: Session
    rows: Floats  # [count, variables + inputs]; NaN is a missed value
    steps: int = 0
    planned: Floats | None = None  # [steps, inputs]; without it, the last hold
    sensitivity: float = 1.0
    goes_on: bool = False  # the session after the steps is wanted too


class Standing(NamedTuple):
    """Where a session stands after its readings; as `SUMMARY`."""

    step: int
    trigger: int
    ahead: int
    needed: int
    refusal: int
    drift: float
    eventful: bool


class Done(NamedTuple):
    observed: Session  # after the readings
    standing: Standing
    state: Floats
    residuals: list[float]  # of the last reading; NaN where there is none
    events: tuple[Records, Records] | None  # a note and marks for each reading, unless all are blank
    states: Floats
    reencoded: Flags
    trusted: int  # how many of `states` stay within the range
    advanced: Session | None  # after the steps too


class Engine:
    def __init__(self, graphs: Graphs, layout: Layout) -> None:
        self.graphs, self.layout, details = graphs, layout, layout.details
        self._filtering = Filtering(graphs.predictor, layout)
        self._variables, self._latent = len(details.variables), not details.logged
        self._stride, self._whole = details.stride, np.dtype(f"V{layout.dtype.itemsize}")
        self._no_run: Run = np.empty((0, self._variables)), np.empty(0, np.bool_), 0, None

    def run(self, jobs: list[Job]) -> list[Done]:
        sessions = self.layout.stack([job.session for job in jobs])
        starts = [0, *accumulate([len(job.rows) for job in jobs])]
        summaries, states, residuals, notes, marks = self._filtering.run(
            sessions, [job.rows for job in jobs], starts, [job.sensitivity for job in jobs]
        )
        observed: list[Session] = np.frombuffer(sessions, self._whole).tolist()
        standings = list(map(Standing._make, summaries.tolist()))

        groups: dict[tuple[int, int, int], list[int]] = {}
        for at, (job, standing) in enumerate(zip(jobs, standings, strict=True)):
            if job.steps and not standing.refusal:
                key = standing.trigger * self._latent, standing.ahead % self._stride, job.steps * job.goes_on
                groups.setdefault(key, []).append(at)
        runs = [self._no_run] * len(jobs)
        for (trigger, skipped, _), members in groups.items():
            chosen = sessions if len(members) == len(jobs) else sessions[members]
            rolled = self._roll(chosen, [jobs[at] for at in members], trigger, skipped)
            for at, run in zip(members, rolled, strict=True):
                runs[at] = run
        return [
            Done(
                session, standing, state, last, (notes[a:b], marks[a:b]) if standing.eventful else None, *run
            )
            for session, standing, state, last, a, b, run in zip(
                observed, standings, states, residuals.tolist(), starts, starts[1:], runs, strict=False
            )
        ]

    def _roll(self, sessions: Floats, jobs: list[Job], trigger: int, skipped: int) -> list[Run]:
        """All run as far as the furthest. One that leaves the range may overflow, and no other row sees it."""
        layout, records = self.layout, self.layout.records(sessions)
        count, steps, goes_on = len(jobs), max([job.steps for job in jobs]), jobs[0].goes_on
        if self._latent:
            planned, (rolled, fired) = None, self._leap(records, trigger, skipped, steps, goes_on)
        else:
            windows = records["track"]["window"]
            planned, fired = self._planned(windows, jobs, steps), np.zeros((count, steps), np.bool_)
            outputs = self.graphs.delays.run({"window": windows.reshape(count, -1), "planned": planned})
            rolled = outputs["readings"].swapaxes(0, 1)
        states, trusted = rolled.copy(), np.empty(count, np.int64)
        present(layout.plans, layout.columns, sessions, states, trusted)
        advanced = self._move_on(records, rolled, planned) if goes_on else [None] * count
        return [
            (states[at, : job.steps], fired[at, : job.steps], min(sound, job.steps), advanced[at])
            for at, (job, sound) in enumerate(zip(jobs, trusted.tolist(), strict=True))
        ]

    def _leap(
        self, records: Records, trigger: int, skipped: int, steps: int, goes_on: bool
    ) -> tuple[Floats, Flags]:
        """A Koopman network's states, and after which it re-encoded. The first leap began `skipped` steps ago."""
        track, count, stride = records["track"], len(records), self._stride
        if goes_on:
            outputs = self._leap_on(records, trigger, skipped + steps)
        else:
            window, ages = track["window"].reshape(count, -1), self._ages(track, -(-steps // stride))
            inputs = {"window": window, "memory": track["memory"], "ages": ages}
            outputs = self.graphs.rollout(trigger, False).run(inputs)
        states = outputs["readings"].swapaxes(0, 1).reshape(count, -1, self._variables)
        fired = np.zeros(states.shape[:2], np.bool_)
        fired[:, stride - 1 :: stride] = outputs["fired"][..., 0].T
        return states[:, skipped : skipped + steps], fired[:, skipped : skipped + steps]

    def _ages(self, track: Records, leaps: int) -> NDArray[np.int64]:
        ages: NDArray[np.int64] = (
            track["progress"]["age"] + np.arange(0, leaps * self._stride, self._stride)[:, None]
        )
        return np.minimum(ages, self.layout.details.memory - 1, out=ages)

    def _leap_on(self, records: Records, trigger: int, steps: int) -> Tensors:
        """A session carries its latent as it was after its last whole leap. A part of one is run again next time."""
        track, carried, fresh = records["track"], records["carried"], records["head"]["ahead"] == 0
        if fresh.any():
            carried[fresh, :2], carried[fresh, 2:CARRIED] = 0, np.nan
            windows = track["window"][fresh].reshape(np.count_nonzero(fresh), -1)
            carried[fresh, CARRIED:] = self.graphs.encoder.run({"window": windows})["latent"]
        parts = []
        for leaps, whole in (steps // self._stride, True), (int(steps % self._stride > 0), False):
            if leaps:
                inputs = {"carried": carried, "memory": track["memory"], "ages": self._ages(track, leaps)}
                parts.append(self.graphs.rollout(trigger, True).run(inputs))
            if leaps and whole:
                carried[:], track["memory"] = parts[0]["left"], parts[0]["remembered"]
                track["progress"]["age"] = self._ages(track, leaps + 1)[-1]
        return {name: np.concatenate([part[name] for part in parts]) for name in ("readings", "fired")}

    def _planned(self, windows: Floats, jobs: list[Job], steps: int) -> Floats:
        """[step, session, input], in spreads. What is not given holds its last value."""
        planned, columns = (
            windows[None, :, 0, self._variables :].repeat(steps, 0),
            self.layout.columns[self._variables :],
        )
        for at, job in enumerate(jobs):
            if job.planned is not None:
                with np.errstate(over="ignore"):
                    given = np.vstack([planned[0, at], (job.planned - columns["centre"]) / columns["spread"]])
                known = np.maximum.accumulate(np.arange(len(given))[:, None] * (np.abs(given) < LARGEST))
                planned[: job.steps, at] = np.take_along_axis(given, known, 0)[1:]
        return planned

    def _move_on(self, records: Records, rolled: Floats, planned: Floats | None) -> list[Session | None]:
        """All but the covariance, which is for `Uncertainty`."""
        track, head, steps = records["track"], records["head"], rolled.shape[1]
        rows, window = np.maximum(rolled, self.layout.columns["floor"][: self._variables]), track["window"]
        rows = rows if planned is None else np.concatenate([rows, planned.swapaxes(0, 1)], axis=2)
        window[:] = np.concatenate([rows[:, ::-1], window], axis=1)[:, : window.shape[1]]
        # The rows that stood in for a short history stay as they are from here on.
        track["progress"]["filled"] = np.maximum(track["progress"]["filled"], window.shape[1])
        records["sensors"]["estimate"] = records["sensors"]["last"] = window[:, 0, : self._variables]
        head["step"], head["ahead"], head["rival"] = head["step"] + steps, head["ahead"] + steps, 0
        advanced: list[Session | None] = np.frombuffer(records, self._whole).tolist()
        return advanced

"""One batch of sessions' work: each takes in some readings, then runs free for some steps."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from undula.tasks.forecast.details import Flags, Floats
from undula.tasks.forecast.graphs import Graphs
from undula.tasks.forecast.live.readings import present, take
from undula.tasks.forecast.live.records import LARGEST, MARK, NOTE, SUMMARY, Records
from undula.tasks.forecast.session import Layout, Session

_NO_READINGS = np.empty((1, 0))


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
    needed: int
    refusal: int
    drift: float
    eventful: bool


class Done(NamedTuple):
    observed: Session  # after the readings
    standing: Standing
    state: Floats
    residuals: list[float | None]  # of the last reading
    events: tuple[Records, Records] | None  # a note and marks for each reading, unless all are blank
    states: Floats
    reencoded: Flags
    trusted: int  # how many of `states` stay within the range
    advanced: Session | None  # after the steps too


class Engine:
    def __init__(self, graphs: Graphs, layout: Layout) -> None:
        self.graphs, self.layout, details = graphs, layout, layout.details
        self._variables, self._inputs, self._latent = (
            len(details.variables),
            len(details.inputs),
            not details.logged,
        )
        self._size = self._inputs + details.delays * (self._variables + self._inputs)
        self._memory = details.memory - 1, 2 * details.latent
        self._copies = (1 + layout.dtype["track"]["P"].shape[0]) * (2 if layout.plans["learns_noise"] else 1)
        self._no_run = np.empty((0, self._variables)), np.empty(0, np.bool_), 0, None

    def run(self, jobs: list[Job]) -> list[Done]:
        sessions = self.layout.stack([job.session for job in jobs])
        starts = [0, *accumulate([len(job.rows) for job in jobs])]
        summaries, notes, marks, shown = self._observe(sessions, jobs, starts)
        records, standings = self.layout.records(sessions), list(map(Standing._make, summaries.tolist()))
        if self._latent:
            self.layout.afresh(records, records["head"]["ahead"] == 0)
        observed = [Session(session.tobytes()) for session in sessions]

        groups: dict[tuple[int, int], list[int]] = {}
        for at, (job, standing) in enumerate(zip(jobs, standings, strict=True)):
            if job.steps and not standing.refusal:
                groups.setdefault((standing.trigger * self._latent, job.steps * job.goes_on), []).append(at)
        runs: list[tuple[Floats, Flags, int, Session | None]] = [self._no_run] * len(jobs)
        for (trigger, _), members in groups.items():
            chosen = sessions if len(members) == len(jobs) else sessions[members]
            for at, run in zip(
                members, self._roll(chosen, [jobs[at] for at in members], trigger), strict=True
            ):
                runs[at] = run
        residuals_of = [[None if value != value else value for value in row] for row in shown[1].tolist()]
        return [
            Done(
                session,
                standing,
                state,
                residuals,
                (notes[a:b], marks[a:b]) if standing.eventful else None,
                *run,
            )
            for session, standing, state, residuals, a, b, run in zip(
                observed, standings, shown[0], residuals_of, starts, starts[1:], runs, strict=False
            )
        ]

    def _observe(
        self, sessions: Floats, jobs: list[Job], starts: list[int]
    ) -> tuple[Records, Records, Records, Floats]:
        """The filter and the network take turns, for as long as any session has readings left."""
        layout, count, most = self.layout, len(jobs), len(jobs) * self._copies if starts[-1] else 0
        given = (
            *(layout.plans, layout.columns, layout.Q, sessions),
            np.concatenate(
                [job.rows for job in jobs], out=np.empty((starts[-1], self._variables + self._inputs))
            ),
            np.array(starts),
            np.array([job.sensitivity for job in jobs], np.float64),
        )
        states, ages = np.empty((most, self._size)), np.empty(most, np.int64)
        remembered = np.empty((most, *self._memory), np.float32)
        summaries, notes = np.zeros(count, SUMMARY), np.empty(starts[-1], NOTE)
        marks, shown = np.empty((starts[-1], self._variables), MARK), np.zeros((2, count, self._variables))
        filled = states, remembered, ages, summaries, notes, marks, shown
        moved, expected, memories = _NO_READINGS, _NO_READINGS, remembered
        for t in range(max([len(job.rows) for job in jobs]) + 1):
            if not (posed := take(t, *given, moved, expected, memories, *filled)):
                continue
            if self._latent:
                inputs = {"state": states[:posed], "memory": remembered[:posed], "age": ages[:posed]}
                moved, memories = self.graphs.predictor.run(inputs).values()
                expected = moved
            else:
                outputs = self.graphs.predictor.run({"state": states[:posed]})
                moved, expected = outputs["reading"], outputs["expected"]
        return summaries, notes, marks, shown

    def _roll(
        self, sessions: Floats, jobs: list[Job], trigger: int
    ) -> list[tuple[Floats, Flags, int, Session | None]]:
        """All run as far as the furthest. One that leaves the range may overflow, and no other row sees it."""
        layout, count, steps = self.layout, len(jobs), max([job.steps for job in jobs])
        records = layout.records(sessions)
        track = records["track"]
        inputs = {"window": track["window"].reshape(count, -1)}
        if self._latent:
            ages = np.minimum(track["progress"]["age"] + np.arange(steps)[:, None], self._memory[0])
            inputs |= {"carried": records["carried"], "memory": track["memory"], "ages": ages}
        else:
            inputs["planned"] = self._planned(track["window"], jobs, steps)
        outputs = self.graphs.rollout(trigger).run(inputs)
        fired = outputs["fired"][..., 0].T if self._latent else np.zeros((count, 0), np.bool_)
        states, trusted = np.empty((count, steps, self._variables)), np.empty(count, np.int64)
        present(layout.plans, layout.columns, sessions, outputs["readings"], states, trusted)
        if jobs[0].goes_on:
            self._move_on(records, inputs, outputs)
        return [
            (
                run[: job.steps],
                flags[: job.steps],
                min(sound, job.steps),
                sessions[at].tobytes() if job.goes_on else None,
            )
            for at, (job, run, flags, sound) in enumerate(
                zip(jobs, states, fired, trusted.tolist(), strict=True)
            )
        ]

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

    def _move_on(self, records: Records, inputs: dict[str, Floats], outputs: dict[str, Floats]) -> None:
        """All but the covariance, which is `Spread`'s."""
        track, head, steps = records["track"], records["head"], len(outputs["readings"])
        rows = np.maximum(outputs["readings"], self.layout.columns["floor"][: self._variables])
        if self._latent:
            records["carried"], track["memory"] = outputs["left"], outputs["remembered"]
            track["progress"]["age"] = np.minimum(track["progress"]["age"] + steps, self._memory[0])
        else:
            rows = np.concatenate([rows, inputs["planned"]], axis=2)
        window = track["window"]
        window[:] = np.concatenate([rows[::-1].swapaxes(0, 1), window], axis=1)[:, : window.shape[1]]
        # The rows that stood in for a short history stay as they are from here on.
        track["progress"]["filled"] = np.maximum(track["progress"]["filled"], window.shape[1])
        records["sensors"]["estimate"], head["rival"] = window[:, 0, : self._variables], 0
        records["sensors"]["last"] = window[:, 0, : self._variables]
        head["step"] += steps
        head["ahead"] += steps

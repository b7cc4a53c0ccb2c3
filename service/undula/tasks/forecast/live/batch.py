"""A batch of sessions takes its readings. Each goes on until it needs the network, which then answers all at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from undula.core.compiling import compiled, entry
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live import answers, kalman, reading, sensors, views
from undula.tasks.forecast.live.records import AGE, STARTED, Record, Records

Singles = NDArray[np.float32]
Counts = NDArray[np.int64]

ROUNDING = 1e-12  # in spreads: an update by an exact reading gives that reading, but for this


class Batch(NamedTuple):
    sessions: Floats
    rows: Floats  # all their readings; session b has yet to take rows[next[b] : ends[b]]
    next: Counts
    ends: Counts
    sensitivities: Floats
    asked: Counts  # the first of the states on which each waits, or -1


class Questions(NamedTuple):
    """The network's inputs."""

    states: Floats
    memories: Singles
    ages: Counts


class Predictions(NamedTuple):
    """Its outputs."""

    moved: Floats
    expected: Floats  # by the alarms
    memories: Singles


class Report(NamedTuple):
    summaries: Records  # for each session, as are the next two
    states: Floats
    residuals: Floats
    notes: Records  # for each reading, as are the marks
    marks: Records


@entry
def take(
    plans: Records,
    columns: Records,
    Q: Floats,
    batch: Batch,
    questions: Questions,
    predictions: Predictions,
    guesses: Floats,
    foreseen: Predictions,
    report: Report,
) -> int:
    """Returns how many `questions` it has asked; the next call brings their `predictions`. After 0, `report` is whole.

    `guesses` may have the likely state before each of the batch's rows, and `foreseen` the predictions from those.
    """
    plan, posed = plans[0], 0
    scratch = np.empty((reading.SCRATCH, plan.width))
    for b in range(len(batch.sessions)):
        session, summary = batch.sessions[b], report.summaries[b]
        for at in range(batch.next[b], batch.ends[b]):
            row, known, first = batch.rows[at], predictions, batch.asked[b]
            if first < 0:
                count = _pose(plan, columns, session, row, scratch[0], questions, posed) - posed
                guessed = count == 1 and len(guesses) > 0 and _same(questions.states[posed], guesses[at])
                if count and not guessed:
                    batch.asked[b], posed = posed, posed + count
                    break
                known, first = foreseen, at
            batch.asked[b], batch.next[b] = -1, at + 1
            _predict(plan, columns, Q, session, known, first, scratch[reading.EXPECTED])
            note, marks, residuals = report.notes[at], report.marks[at], report.residuals[b]
            summary.drift = reading.correct(
                plan, columns, Q, session, row, batch.sensitivities[b], scratch, residuals, note, marks
            )
            summary.eventful |= note.fired or note.ignored or note.alarm_start >= 0
    for b in range(0 if posed else len(batch.sessions)):
        answers.summarise(plan, columns, batch.sessions[b], report.summaries[b], report.states[b])
    return posed


@compiled
def _pose(
    plan: Record,
    columns: Records,
    session: Floats,
    row: Floats,
    inputs: Floats,
    questions: Questions,
    at: int,
) -> int:
    """Writes the states from which to predict `row`, from `at` on. Returns the place after the last."""
    sensors.hold_inputs(plan, columns, views.track(plan, session, views.OWN).window[0], row, inputs)
    for which in range(2 if views.heads(session)[0].rival else 1):
        track = views.track(plan, session, which)
        if track.progress[STARTED]:
            first, at = at, kalman.pose(plan, track, inputs, questions.states, at)
            for copy in range(first, at):
                questions.ages[copy] = track.progress[AGE]
                views.copy(track.memory, questions.memories[copy].reshape(-1))
    return at


@compiled
def _predict(
    plan: Record, columns: Records, Q: Floats, session: Floats, known: Predictions, at: int, expected: Floats
) -> None:
    """Moves the tracks on, by the answers to what `_pose` wrote from `at` on."""
    for which in range(2 if views.heads(session)[0].rival else 1):
        track = views.track(plan, session, which)
        if track.progress[STARTED]:
            if which == views.OWN:
                views.copy(known.expected[at], expected)
            if plan.oldest:
                views.copy(known.memories[at].reshape(-1), track.memory)
            track.progress[AGE] = min(track.progress[AGE] + 1, plan.oldest)
            at = kalman.predict(plan, columns, views.sensors(plan, session), Q, track, known.moved, at)


@compiled
def _same(state: Floats, guess: Floats) -> bool:
    alike = 0
    for k in range(len(state)):
        alike += abs(state[k] - guess[k]) < ROUNDING
    return alike == len(state)

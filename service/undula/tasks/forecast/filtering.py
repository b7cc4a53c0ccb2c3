"""The compiled filter and the network take turns, for as long as any session of a batch has readings left."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from undula.core.runtime import Runtime, Tensors
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.batch import Batch, Predictions, Questions, Report, take
from undula.tasks.forecast.live.records import MARK, NOTE, SUMMARY
from undula.tasks.forecast.session import Layout

# Guessing pays for itself within so many readings of a session. So many sessions share each call well without it.
FEW = 8


class Filtering:
    def __init__(self, predictor: Runtime, layout: Layout) -> None:
        self._predictor, self._layout, details = predictor, layout, layout.details
        self._variables, self._width = len(details.variables), len(layout.columns)
        self._size = len(details.inputs) + details.delays * self._width
        self._memory = details.memory - 1, 2 * details.latent
        self._exact = not layout.plans["learns_noise"][0]
        # The state and a nudged copy for each of its uncertain entries; and as many for a rival.
        self._copies = (1 + layout.dtype["track"]["P"].shape[0]) * (1 if self._exact else 2)
        self._nothing = np.empty((0, 0))
        self._unknown = Predictions(self._nothing, self._nothing, np.empty((0, 0, 0), np.float32))

    def run(
        self, sessions: Floats, rows: list[Floats], starts: list[int], sensitivities: list[float]
    ) -> Report:
        """Changes `sessions`. Each has its `rows`, which joined together begin at its place in `starts`."""
        layout, count, total, ends = self._layout, len(sessions), starts[-1], np.array(starts)
        joined = np.concatenate(rows, out=np.empty((total, self._width)))
        batch = Batch(
            sessions,
            joined,
            ends[:-1].copy(),
            ends[1:],
            np.array(sensitivities, float),
            np.array([-1] * count),
        )
        most = count * self._copies if total else 0
        questions = Questions(
            np.empty((most, self._size)),
            np.empty((most, *self._memory), np.float32),
            np.empty(most, np.int64),
        )
        report = Report(
            np.zeros(count, SUMMARY),
            np.empty((count, self._variables)),
            np.zeros((count, self._variables)),
            np.empty(total, NOTE),
            np.empty((total, self._variables), MARK),
        )
        guesses, foreseen, predictions = self._nothing, self._unknown, self._unknown
        if self._exact and count < FEW <= min(map(len, rows)):
            guesses = np.concatenate(
                list(map(self._guess, layout.records(sessions)["track"]["window"], rows))
            )
            foreseen = self._predict(questions._replace(states=guesses), total)
        while asked := take(
            layout.plans, layout.columns, layout.Q, batch, questions, predictions, guesses, foreseen, report
        ):
            predictions = self._predict(questions, asked)
        return report

    def _guess(self, window: Floats, rows: Floats) -> Floats:
        """The state before each row, if the filter takes them all as they are: the network need not wait for it.

        A noisy log's filter does, but for a value that is missed, left out or shifted.
        """
        columns = self._layout.columns
        with np.errstate(all="ignore"):
            history = np.concatenate([(rows[::-1] - columns["centre"]) / columns["spread"], window])
        states = sliding_window_view(history.ravel(), self._variables + self._size)[:: self._width]
        return np.ascontiguousarray(states[::-1, self._variables :])

    def _predict(self, questions: Questions, count: int) -> Predictions:
        states, memories, ages = questions
        if self._layout.details.logged:
            outputs = self._predictor.run({"state": states[:count]})
            return Predictions(outputs["reading"], outputs["expected"], self._unknown.memories)
        inputs: Tensors = {"state": states[:count], "memory": memories[:count], "age": ages[:count]}
        moved, remembered = self._predictor.run(inputs).values()
        return Predictions(moved, moved, remembered)

"""Learns a lifting, and a memory, for a log. Each is kept only if it forecasts held-out rows better."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor

from undula.tasks.forecast.details import Flags, Floats
from undula_training.forecaster.autoregression import REMEMBERED, Config, Lifted
from undula_training.forecaster.linear import Choice, Regression, Shape, fit, span
from undula_training.forecaster.log import NEGLIGIBLE, Folds, Log, Predictor, evenly, loss
from undula_training.forecaster.recipe import settling
from undula_training.run import Run
from undula_training.stage import Stage

MINUTES = 6.0  # the budget at which every stage has its whole number of steps
LAGS = (1, 2, 4, 8, 16, 32)
FEWEST_LAGS = 4  # for a long log. They average its noise away, which a trial is too brief to learn
MOST_FEATURES = 40
WIDTHS = (48, 32, 24, 16, 12)
NUMBERS_A_WEIGHT = 3  # in the log, at least
SHORT = (
    2500  # numbers in a log. One fold of so few is a poor judge, so each gets a network, and all are served
)
BLOCKS = 15  # of a longer log. Every fifth is held out, as each part may show the system in another state
BATCH = 128
GAIN = 0.05  # what a learned part must gain, in the units of `loss`
CLOSE = 0.4  # near enough to go on with: more lags, or a memory, start slower and may end better
FLOOR = 0.03  # whitening magnifies no direction of the state by more than 1 / FLOOR


class Lesson(NamedTuple):
    length: int  # of a run
    steps: int
    rate: float


def predictors(network: Lifted) -> list[Predictor]:
    def predict(member: int, states: Floats) -> Floats:
        with torch.no_grad():
            return np.asarray(network.each(torch.from_numpy(states))[member].numpy())

    return [partial(predict, member) for member in range(network.config.members)]


class EachMember(SOAP):  # type: ignore[misc]
    """Preconditions each member's weights alone, so that none learns from the rows that it is judged on."""

    def __init__(self, network: Lifted, rate: float) -> None:
        self._parts = [
            (part, whole, at) for whole in network.parameters() for at, part in enumerate(whole.data)
        ]
        super().__init__(
            [part for part, _, _ in self._parts], lr=rate, weight_decay=0, precondition_frequency=20
        )

    def step(self, closure: Any = None) -> Any:
        for part, whole, at in self._parts:
            part.grad = None if whole.grad is None else whole.grad[at]
        return super().step(closure)


class Learner:
    def __init__(self, run: Run, log: Log, linear: Choice, horizon: int, minutes: float) -> None:
        self.run, self.log, self.minutes, self.numbers = run, log, minutes, len(log) * log.variables
        self.gains: dict[str, float] = {}  # of each part that was tried, as a share of the squared error
        self.judged: list[Predictor] = []  # for each fold, once a network is kept
        folds, blocks = (range(5), 5) if self.numbers <= SHORT else ([2], BLOCKS)
        block = np.arange(len(log)) * blocks // len(log)
        self.folds = Folds(log, [block % 5 == at for at in folds])
        self.horizon = max(min(horizon, len(log) // blocks * 2 // 3), 1)
        self._longest = max(min(MOST_FEATURES // int(log.moving.sum()), log.stretch // 4, len(log) // 20), 1)
        self._rows = max(span(linear), min(self._longest + REMEMBERED - 1, log.stretch // 3), self._longest)
        self._origins = self.folds.origins(
            self._rows, self.horizon, 200 if len(folds) > 1 else 1500, inside=True
        )
        self._rival = fit(log, linear, self.folds.rests)
        # A comparison rests on the runs that share no row, and the best of many wins by about this much by luck.
        self._luck = float(np.sqrt(self.horizon / sum(rows.sum() for rows in self.folds.held_out)) / 4)

    def learn(self, given: int | None) -> Lifted | None:
        """None, unless it beats the linear model."""
        counts = [
            lags for lags in ([given] if given else LAGS) if lags <= self._longest and self._hidden(lags)
        ]
        if not counts or not any(map(len, self._origins)):
            return None
        if (linear := self._score(self._rival)) < 2 * np.log(2 * NEGLIGIBLE):
            return None
        trial, first, second, *more = self._lessons()
        trials = {
            lags: self._fit(f"trial of {lags} lags", self._new(lags), trial, linear, validations=1)
            for lags in counts
        }
        self.gains["lifting"] = _gain(linear, best := min(trials.values()))
        # A whole training may gain as much again as the trial did. Where the log is mostly noise, that is nothing.
        progress = self._score(predictors(self._new(min(trials, key=trials.__getitem__)))) - best
        # A short log is quick to train on, and shows its gain only in long runs, so there it is enough to be close.
        if best > linear + CLOSE if self.numbers <= SHORT else progress < max(GAIN, best - linear):
            return None

        if self.numbers <= SHORT:
            network = self._new(min(lags for lags, score in trials.items() if score <= best + GAIN))
        else:
            close = (lags for lags, score in trials.items() if score <= best + CLOSE or lags <= FEWEST_LAGS)
            network = self._new(max(close))
        self._fit("lifting", network, first, linear)
        # The memory gets the same start and the same lessons as the network that goes on without it.
        remembering = Lifted(replace(network.config, remember=True)).double()
        remembering.load_state_dict(copy.deepcopy(network.state_dict()), strict=False)
        best = self._fit("longer runs", network, second, linear)
        self.gains["lifting"] = _gain(linear, best)
        if not given and remembering.config.span <= self._rows and best < linear + CLOSE:
            score = self._fit("longer runs, with memory", remembering, second, linear)
            self.gains["memory"] = _gain(best, score)
            if score < best - GAIN:
                network, best = remembering, score
        self.gains["lifting"] = _gain(linear, best)
        if best > linear - GAIN - self._luck:
            return None
        # The choice is made, and the errors of the network that made it are kept. Now the held-out rows may teach too.
        self.judged = predictors(copy.deepcopy(network))
        for lesson in more:
            self._fit(
                f"runs of {lesson.length}, on all rows",
                network,
                lesson,
                linear,
                [np.ones(len(self.log), np.bool_)],
            )
        return network

    def _lessons(self) -> list[Lesson]:
        """A trial first. A short log soon overfits, and only long runs teach it much that a linear model lacks."""
        if self.numbers <= SHORT:
            lessons = [
                Lesson(4, 80, 2e-2),
                Lesson(4, 200, 1e-2),
                Lesson(64, min(len(self.log) // 3, 300), 2e-2),
            ]
        else:
            steps = min(self.numbers // 2, 6000)
            lessons = [
                Lesson(4, min(steps // 4, 600), 1e-2),
                Lesson(4, steps, 5e-3),
                Lesson(16, steps // 4, 2e-3),
            ]
            lessons += [Lesson(8, steps // 2, 3e-3), Lesson(32, steps // 6, 1e-3)]
        effort = self.minutes / MINUTES
        return [
            Lesson(min(length, self.horizon), round(steps * effort) + 1, rate)
            for length, steps, rate in lessons
        ]

    def _score(self, predictors: Sequence[Predictor]) -> float:
        errors = self.folds.errors(predictors, self._origins, self._rows, self.horizon)
        parts = errors if len(errors) > 1 else np.array_split(errors[0], min(BLOCKS // 5, len(errors[0])))
        return float(loss(parts)[self.log.moving[: self.log.variables]].mean())

    def _hidden(self, lags: int) -> int:
        """The widest that the log has enough numbers for; 0 if there is none."""
        ends = self.log.size(lags) + self.log.variables
        return next(
            (width for width in WIDTHS if NUMBERS_A_WEIGHT * width * (width + ends) <= self.numbers), 0
        )

    def _new(self, lags: int) -> Lifted:
        log, angles = self.log, np.flatnonzero(self.log.turn)
        origins = evenly(log.origins(lags), 20_000)
        states, size = log.states(origins, lags), log.size(lags)

        # Angles come as differences from their newest values, which come as sines and cosines.
        mixing = np.diag(np.r_[log.moving[log.variables :], np.tile(log.moving, lags)].astype(float))
        radians = np.zeros((size, len(angles)))
        for at, newest in enumerate(log.inputs + angles):
            mixing[newest, newest :: log.width] -= 1
            radians[newest, at] = 2 * np.pi / log.turn[angles[at]]
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(states @ mixing, rowvar=False)))
        kept = variances > 1e-12
        whitening = mixing @ axes[:, kept] / np.sqrt(variances[kept] + FLOOR**2)

        linears = Regression(log, Shape("joint", lags, 0), self.folds.rests).solve(1e-6)
        fixed = {
            "base": np.array([linear.weights for linear in linears]),
            "bias": np.array([linear.bias[None] for linear in linears]),
            "whitening": whitening,
            "centre": (states @ whitening).mean(axis=0),
            "radians": radians,
            "scale": np.nanstd(log.truth(origins, 1)[:, 0] - linears[0](states), axis=0)
            * log.moving[: log.variables],
        }
        torch.manual_seed(self.run.seed)
        sizes: dict[str, Any] = {
            "features": int(kept.sum()),
            "hidden": self._hidden(lags),
            "members": len(linears),
        }
        network = Lifted(
            Config(log.variables, log.inputs, lags, lags, angles=angles.tolist(), **sizes)
        ).double()
        network.load_state_dict(
            {name: torch.from_numpy(value) for name, value in fixed.items()}, strict=False
        )
        return network

    def _fit(
        self,
        name: str,
        network: Lifted,
        lesson: Lesson,
        linear: float,
        parts: Sequence[Flags] = (),
        validations: int = 6,
    ) -> float:
        """Leaves `network` with its best weights, and returns their score. It prints errors over the linear one's."""
        log, lags, steps = self.log, network.config.span, lesson.length
        origins = [log.origins(lags, steps, rows) for rows in parts or self.folds.rests]
        if not all(map(len, origins)):
            return self._score(predictors(network))
        batch = BATCH if len(origins) == 1 else BATCH // 4

        def of_runs(rng: np.random.Generator, _: int) -> Tensor:
            chosen = np.concatenate([rng.choice(rows, batch) for rows in origins])
            windows, truth = (
                torch.from_numpy(values).unflatten(0, (-1, batch))
                for values in (log.windows(chosen, lags, steps), log.truth(chosen, steps))
            )
            readings = network.run(
                windows[:, :, steps:].flatten(2), windows[:, :, :steps, log.variables :].flip(2)
            )
            errors: Tensor = (readings - truth.nan_to_num()) * truth.isfinite()
            # As in validation, each variable and step counts by its own size.
            return (errors.square().mean(1) + (NEGLIGIBLE / 10) ** 2).log().mean() / 2

        stage = Stage(
            name,
            loss=of_runs,
            validate=lambda: float(np.exp(self._score(predictors(network)) - linear)),
            optimizer=EachMember(network, lesson.rate),
            steps=lesson.steps,
            schedule=settling,
            validations=validations,
        )
        return float(np.log(self.run.fit(network, stage)) + linear)


def _gain(before: float, after: float) -> float:
    return round(float(1 - np.exp(after - before)), 4)

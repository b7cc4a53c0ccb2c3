"""The best linear model on delays, by ridge regression and blocked cross-validation.

It is itself a Koopman model: its latent is the state, and its operator is the companion matrix of these weights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from undula.tasks.forecast.details import Flags, Floats
from undula_training.forecaster.log import Folds, Log, evenly, loss

# What predicts a variable: its own past by weights that all share, its own past, or every variable's.
Structure = Literal["shared", "own", "joint"]

LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
RIDGES = (1e-10, 1e-7, 1e-5, 1e-3, 1e-2, 3e-2, 1e-1, 0.3, 1.0)  # each as a share of the features' mean square
FOLDS = 5
MOST_ROWS = 12_000  # in one regression; more change its weights too little to be worth their time
MOST_FEATURES = 520
LARGEST_STATE = 4096  # values; a session holds them, and each step multiplies them all
LONGEST_LEVEL = 128  # rows whose mean is the level, for a model of fewer lags

SAME = 0.002  # a difference in `loss` that is as nothing
BARRED = 100.0  # and one that nothing makes up for

# What a choice must gain, in the units of `loss`, to be worth its risk.
PER_DOUBLING = 0.004  # of the lags
UNSHARED = (
    0.05  # weights of a variable's own, which are fitted to fewer examples and picked among more rivals
)
JOINT = 0.03
FIXED_LEVEL = 0.05  # levels move more over a plant's life than within one log
TREND = 0.05  # and trends end
WATCHING = 0.1  # for each doubling of the lags that alarms watch by: the more there are, the more of a fault they hide
DRIFTING = 0.2  # the share of a variable's variance that lies between the folds, if its level is not steady


class Shape(NamedTuple):
    structure: Structure
    lags: int
    level: int  # the model works on deviations from the mean of so many rows; 0 is from a fixed level
    trend: bool = False  # a constant is added at each step to a level that is followed

    @property
    def span(self) -> int:
        return max(self.lags, self.level)


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Floats  # [state, variables]
    bias: Floats

    def __call__(self, states: Floats) -> Floats:
        return states[:, : len(self.weights)] @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class Trial:
    shape: Shape
    ridge: float
    loss: Floats  # for each variable
    first_loss: Floats  # of the first step alone


Choice = Sequence[Trial]  # one for each variable


def span(choice: Choice) -> int:
    return max(trial.shape.span for trial in choice)


def fit(log: Log, choice: Choice, parts: Sequence[Flags]) -> list[Linear]:
    """A model from each set of rows."""
    weights = np.zeros((len(parts), log.size(span(choice)), log.variables))
    bias = np.zeros((len(parts), log.variables))
    for trial in dict.fromkeys(choice):
        mine = np.array([other is trial for other in choice])
        for at, model in enumerate(Regression(log, trial.shape, parts).solve(trial.ridge)):
            weights[at, : len(model.weights), mine], bias[at, mine] = model.weights.T[mine], model.bias[mine]
    return [Linear(*pair) for pair in zip(weights, bias, strict=True)]


class Regression:
    """The normal equations of one shape, for each of several sets of rows."""

    def __init__(self, log: Log, shape: Shape, parts: Sequence[Flags]) -> None:
        self.log, self.shape, self.parts = log, shape, len(parts)
        origins = evenly(log.origins(shape.span), MOST_ROWS)
        # An angle has no level of its own: a turn more or less must change nothing.
        self._follows = np.r_[log.turn > 0, np.zeros(log.inputs, np.bool_)] | bool(shape.level)
        self._level = shape.level or shape.lags
        sums = np.vstack([np.zeros(log.width), log.table.cumsum(axis=0)])
        level = (sums[origins] - sums[origins - self._level]) / self._level * self._follows

        moving, variables = np.flatnonzero(log.moving), log.variables
        targets, inputs = moving[moving < variables], moving[moving >= variables]
        self._groups = [targets] if shape.structure == "joint" else list(targets[:, None])
        # Rows that are in the same parts are multiplied out once.
        kinds, kind = np.unique(np.array(parts)[:, origins], axis=1, return_inverse=True)
        self._places, self._grams = [], []
        for group in self._groups:
            lag, column = np.array(
                [(0, at) for at in inputs]
                + [(lag, at) for lag in range(1, shape.lags + 1) for at in (*group, *inputs)]
                + [(0, at) for at in group]
            ).T
            self._places.append((lag * log.width + column - variables)[: -len(group)])
            grams = []
            for rows in (kind == at for at in range(kinds.shape[1])):
                values = log.table.take(origins[rows, None] * log.width + (column - lag * log.width))
                values = np.column_stack(
                    [np.full(len(values), shape.trend or not shape.level), values - level[rows][:, column]]
                )
                grams.append(values.T @ values)
            self._grams.append(np.tensordot(kinds.astype(float), grams, 1))
        if shape.structure == "shared":
            self._grams = [np.sum(self._grams, axis=0)]

    def solve(self, ridge: float) -> list[Linear]:
        log, solutions = self.log, []
        for gram, places in zip(self._grams, self._places, strict=False):
            count = len(places) + 1
            left, right = gram[:, :count, :count].copy(), gram[:, :count, count:]
            diagonal = np.einsum("pii->pi", left)
            # The Minnesota prior: the further back a reading is, the smaller its weight is likely to be.
            ages = np.maximum((places + log.variables) // log.width, 1)
            diagonal[:, 1:] += ridge * diagonal[:, 1:].mean(axis=1, keepdims=True) * ages / ages.mean()
            diagonal += 1e-18  # for features that are zero throughout
            solutions.append(np.linalg.solve(left, right))

        weights = np.zeros((self.parts, log.size(self.shape.span), log.variables))
        bias = np.zeros((self.parts, log.variables))
        for at, (group, places) in enumerate(zip(self._groups, self._places, strict=True)):
            solution = solutions[at % len(solutions)]
            bias[:, group], weights[:, places[:, None], group] = solution[:, 0], solution[:, 1:]
        # What the lags leave of a column's whole weight goes to its level.
        lagged = weights[:, log.inputs :].reshape(self.parts, -1, log.width, log.variables)
        rest = np.eye(log.width, log.variables) - lagged.sum(axis=1)
        rest[:, log.variables :] -= weights[:, : log.inputs]
        lagged[:, : self._level] += (rest * (self._follows & log.moving)[:, None] / self._level)[:, None]
        for constant in np.flatnonzero(~log.moving[: log.variables]):
            lagged[:, 0, constant, constant] = 1
        return [Linear(*pair) for pair in zip(weights, bias, strict=True)]


class Search:
    """Every shape, judged by free runs in each fifth of the log after a fit to the other four."""

    def __init__(self, log: Log, horizon: int, lags: int | None = None) -> None:
        self.log, self.horizon, self._moving = log, horizon, log.moving[: log.variables]
        self.longest = lags or max(
            min(log.stretch // 4, len(log) // 4, LARGEST_STATE // log.width, LAGS[-1]), 1
        )
        fold = np.arange(len(log)) * FOLDS // len(log)
        self.folds = Folds(log, [fold == at for at in range(FOLDS)])
        readings = log.table[:, : log.variables]
        levels = np.array([readings[rows].mean(axis=0) for rows in self.folds.held_out])
        self.drifting = levels.var(axis=0) > DRIFTING * readings.var(axis=0)
        self._origins = self.folds.origins(
            self.longest, horizon, int(np.clip(2400 // log.variables, 100, 600))
        )
        self.trials = [trial for shapes in self._families(lags) for trial in self._try(shapes)]

    def _families(self, given: int | None) -> Iterator[list[Shape]]:
        """Shapes that differ in their lags alone."""
        log, moving = self.log, int(self._moving.sum())
        structures: list[Structure] = ["own", "joint", "shared"] if moving > 1 else ["own"]
        long = min(self.longest, LONGEST_LEVEL)
        for structure in structures[: 2 if log.inputs or log.turn.any() else 3]:
            most = max(
                min(MOST_FEATURES, len(log) // 4) // (log.inputs + (moving if structure == "joint" else 1)), 1
            )
            counts = [lags for lags in LAGS if lags <= min(most, self.longest)]
            if given:
                counts = [given] * (given <= most or structure == "own")
            yield [Shape(structure, lags, 0) for lags in counts]
            yield [Shape(structure, lags, lags) for lags in counts]
            yield [Shape(structure, lags, long) for lags in counts if lags < long]
            if self.drifting.any() and structure == "own":
                yield [Shape(structure, lags, lags, trend=True) for lags in counts]

    def _try(self, shapes: list[Shape]) -> Iterator[Trial]:
        """From the ridge that suited fewer lags, weaker ones and then stronger, for as long as some variable gains."""
        start = 2
        for shape in shapes:
            regression, losses = Regression(self.log, shape, self.folds.rests), dict[int, Floats]()
            for ridges in range(start, -1, -1), range(start + 1, len(RIDGES)):
                for at in ridges:
                    folds = self.folds.errors(
                        regression.solve(RIDGES[at]), self._origins, shape.span, self.horizon
                    )
                    yield (
                        trial := Trial(shape, RIDGES[at], loss(folds), loss([each[:, :1] for each in folds]))
                    )
                    best = np.min(list(losses.values()), axis=0) if losses else np.inf
                    own = trial.loss[self._moving]
                    losses[at] = own if shape.structure == "own" else own.mean(keepdims=True)
                    # The weakest ridges are all alike, so it takes a loss to end the way up, and a gain to go down.
                    if (losses[at] > best + (SAME if at > start else -SAME)).all():
                        break
            start = min(losses, key=lambda at: losses[at].mean() - SAME * at / len(RIDGES))

    def best(self, longest: int = LAGS[-1]) -> Choice:
        """For forecasts. Cross-validation would let a fixed level know where a drift leads, so that is ruled out."""
        fixed = np.where(self.drifting & (not self.log.inputs), np.inf, FIXED_LEVEL)
        trials = [trial for trial in self.trials if trial.shape.span <= longest] or self.trials
        return self._pick(trials, [trial.loss + (0 if trial.shape.level else fixed) for trial in trials])

    def watcher(self, best: Choice) -> Choice:
        """For alarms. It holds a steady variable to its level, which a model that followed would soon accept anew."""
        structure, longest = "joint" if best[0].shape.structure == "joint" else "own", span(best)
        trials = [
            trial
            for trial in self.trials
            if trial.shape.structure == structure and trial.shape.span <= longest and not trial.shape.trend
        ]
        # An input may be what moves a level.
        drifting = self.drifting & [bool(trial.shape.level) for trial in best]
        costs = [
            trial.first_loss
            + WATCHING * np.log2(trial.shape.span)
            + BARRED * (drifting != bool(trial.shape.level))
            for trial in trials
        ]
        return self._each(trials, np.array(costs)) if trials else best

    def backcasts(self, longest: int) -> list[Floats]:
        """Each variable's best autoregression of at most so many lags that follows its level."""
        trials = [
            trial for trial in self.trials if trial.shape == Shape("own", trial.shape.lags, trial.shape.lags)
        ]
        trials, count = [trial for trial in trials if trial.shape.lags <= longest], self.log.variables
        if self.log.inputs or not trials:
            return [np.empty(0)] * count
        choice = self._each(trials, np.array([trial.loss + _price(trial.shape) for trial in trials]))
        (model,) = fit(self.log, choice, [np.ones(len(self.log), np.bool_)])
        return [model.weights[at::count, at][: trial.shape.lags] for at, trial in enumerate(choice)]

    def _pick(self, trials: Sequence[Trial], losses: Sequence[Floats]) -> Choice:
        """One trial for all variables, or each one's best by its own past."""
        costs = np.array(losses) + [[_price(trial.shape)] for trial in trials]
        together = costs[:, self._moving].mean(axis=1)
        apart = np.where([[trial.shape.structure == "own"] for trial in trials], costs, np.inf)
        if together.min() < apart.min(axis=0)[self._moving].mean():
            return [trials[together.argmin()]] * self.log.variables
        return self._each(trials, apart)

    def _each(self, trials: Sequence[Trial], costs: Floats) -> Choice:
        """A constant has no use for a trial, so it goes with another variable's."""
        best = costs.argmin(axis=0)
        return [trials[at] for at in np.where(self._moving, best, best[self._moving.argmax()])]


def _price(shape: Shape) -> float:
    freedom = {"shared": 0.0, "own": UNSHARED, "joint": UNSHARED + JOINT}[shape.structure]
    return float(freedom + TREND * shape.trend + PER_DOUBLING * np.log2(shape.lags * shape.span) / 2)

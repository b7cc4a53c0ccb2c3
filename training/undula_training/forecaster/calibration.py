"""What held-out errors tell a forecaster: its intervals, its alarms' limits, and how few readings it can start from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.tasks.forecast.details import Channel, Errors, Floats
from undula.tasks.forecast.live import alarms
from undula.tasks.forecast.live.sensors import SETTLED
from undula.tasks.forecast.uncertainty import normal_quantile
from undula_training.forecaster.log import Folds, Predictor, loss
from undula_training.forecaster.record import Record

LEAST_ERROR = 1e-4  # in spreads: a log's models are not told apart below it
LEAST_TOLERANCE = 3e-3  # in spreads: a network errs by so much at some states that were not held out
CONSTANT = 0.01  # of its own size: a change in a constant column that is as nothing
SHARES = 0.5, 0.8, 0.9, 0.95, 0.99
LONGEST_HORIZON = 200
RARE = 0.999  # a quantile of healthy readings, which must set nothing off
HEADROOM = 1.25  # above it, for the readings that the log did not happen to hold
SHORT_START = 0.15  # a loss, for coming before the window is full, that needs no allowance


def by_horizon(errors: Floats) -> Errors:
    """From [run, step, variable], with NaN where there is no truth."""
    errors, steps = np.abs(errors), errors.shape[1]
    horizons = np.unique(np.geomspace(1, steps, 2 * steps.bit_length()).round().astype(int))
    # Each horizon takes in the steps near it, which steadies a quantile of few runs.
    near = [errors[:, round(h / 1.12) - 1 : round(h * 1.12)].reshape(-1, errors.shape[2]) for h in horizons]
    sizes = np.array([_quantile(part, 0.9) for part in near]) / normal_quantile(0.9)
    scaled = np.concatenate(
        [errors[:, h - 1] / np.maximum(size, 1e-12) for h, size in zip(horizons, sizes, strict=True)]
    )
    quantiles = np.array([_quantile(scaled, share) for share in SHARES])
    quantiles *= normal_quantile(0.9) / np.maximum(quantiles[SHARES.index(0.9)], 1e-12)
    return Errors(
        horizons=horizons.tolist(), sizes=_short(sizes), shares=list(SHARES), quantiles=_short(quantiles)
    )


@dataclass(frozen=True)
class Judged:
    """A model as each fold's held-out rows saw it."""

    folds: Folds
    predictors: Sequence[Predictor]
    lags: int

    def errors(self, steps: int, count: int, known: int = 0) -> list[Floats]:
        origins = self.folds.origins(self.lags, steps, count)
        return self.folds.errors(self.predictors, origins, self.lags, steps, known)

    def innovations(self) -> Floats:
        """Of consecutive rows, as far as there are any."""
        log, parts = self.folds.log, []
        for predict, rows in zip(self.predictors, self.folds.held_out, strict=True):
            origins = log.origins(self.lags, 1, rows)[-4000:]
            parts += [
                log.errors(predict, part, self.lags, 1)[:, 0]
                for part in np.array_split(origins, 8)
                if len(part)
            ]
        return np.concatenate(parts)

    def intervals(self) -> Errors:
        log = self.folds.log
        steps = max(min(LONGEST_HORIZON, (log.stretch - self.lags) // 4), 1)
        return by_horizon(
            np.concatenate(self.errors(steps, int(np.clip(20_000 // log.variables, 500, 4000))))
        )

    def readings_needed(self, steps: int) -> int:
        """The fewest with which the next reading, and a whole forecast, are nearly as good as with all."""

        whole = self._losses(steps, 0)
        for known in (count for count in (1, 2, 4, 8, 16, 32, 48, 64, 128, 256) if count < self.lags):
            if (self._losses(steps, known) - whole).mean(axis=1).max() < SHORT_START:
                return known
        return self.lags

    def early_errors(self, steps: int, known: int) -> float:
        """How many times larger they are with only so many readings, in the variable that loses most."""
        return float(np.exp((self._losses(steps, known) - self._losses(steps, 0)).max() / 2))

    def _losses(self, steps: int, known: int) -> Floats:
        parts = self.errors(steps, 600, known)
        return np.array([loss([errors[:, :1] for errors in parts]), loss(parts)])

    def gains(self) -> Floats:
        """How much of a variable's innovation is in its next forecast: for a level in noise, the Kalman gain."""
        log = self.folds.log
        states = log.states(np.concatenate(self.folds.origins(self.lags, 1, 200)), self.lags)
        nudges, predict = 1e-3 * np.eye(log.variables, states.shape[1], log.inputs), self.predictors[0]
        moves = [
            (predict(states + nudge) - predict(states))[:, at].mean() / 1e-3
            for at, nudge in enumerate(nudges)
        ]
        return np.asarray(np.clip(moves, 0, 1))


def channels(
    record: Record, residuals: Floats, gains: Floats, backcasts: Sequence[Floats], clean: bool
) -> list[Channel]:
    """`residuals` are the held-out innovations of the model that the alarms watch."""
    constant = record.constant[: len(gains)]
    usual = np.maximum(
        root_mean_square(residuals), np.where(constant, CONSTANT, LEAST_TOLERANCE if clean else LEAST_ERROR)
    )
    limits = []
    for chart, deviation in enumerate(alarms.DEVIATIONS):
        levels = [np.zeros(len(usual))]
        for residual in residuals / usual:
            levels.append(
                np.where(np.isnan(residual), levels[-1], alarms.smoothed(levels[-1], chart, residual))
            )
        sizes = np.maximum(levels, 0) if chart == len(alarms.DEVIATIONS) - 1 else np.abs(levels)
        limit = alarms.LIMIT * np.maximum(root_mean_square(sizes), deviation)
        # A short log holds few independent values of a slow chart. As for Student's t, fewer mean a wider limit.
        independent = len(residuals) * alarms.WEIGHTS[chart] / 2
        limits.append(np.maximum(limit, HEADROOM * _quantile(sizes, RARE)) * (1 + 2 / independent))
    return [
        Channel(
            usual=float(usual[at]),
            limits=_short(np.transpose(limits))[at],
            stuck_after=None if constant[at] else max(3 * _longest_repeat(record.fitted, at), 2 * SETTLED),
            gain=1.0 if clean or constant[at] else round(float(gains[at]), 3),
            backcast=backcasts[at].tolist() if backcasts else [],
            turn=float(record.turn[at]),
            wraps_at=record.wraps_at[at],
        )
        for at in range(len(usual))
    ]


def tolerance(innovations: Floats, clean: bool) -> Floats:
    """What must be added to a normal's deviation for the log's own rare errors to be no sign of a jump."""
    if clean:  # there a jump costs the state, so not even the worst error may pass for one
        return np.asarray(np.maximum(_quantile(np.abs(innovations), 1) / 2, LEAST_TOLERANCE))
    excess = (_quantile(np.abs(innovations), RARE) / 2.5) ** 2 - root_mean_square(innovations) ** 2
    return np.asarray(np.sqrt(np.maximum(excess, LEAST_ERROR**2)))


def correlation(innovations: Floats) -> Floats:
    """Shrunk a little towards none, so that no variable is taken to tell another exactly."""
    scaled = np.nan_to_num(innovations / np.maximum(root_mean_square(innovations), 1e-12))
    matrix = 0.95 * scaled.T @ scaled / len(scaled)
    np.fill_diagonal(matrix, 1)
    return np.asarray(matrix.round(4))


def root_mean_square(values: Floats) -> Floats:
    return np.asarray(
        np.sqrt(np.nansum(np.square(values), axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1))
    )


def _quantile(values: Floats, share: float) -> Floats:
    known = (column[~np.isnan(column)] for column in values.T)
    return np.array([np.quantile(column, share) if len(column) else 1.0 for column in known])


def _longest_repeat(segments: Sequence[Floats], at: int) -> int:
    values = np.concatenate([segment[:, at] for segment in segments])
    values = values[~np.isnan(values)]
    return int(np.diff(np.flatnonzero(np.r_[True, np.diff(values) != 0, True])).max())


def _short(table: Floats) -> list[list[float]]:
    return [[float(f"{value:.4g}") for value in row] for row in table]

"""A user's log as one standardised table, and the windows and rollouts that are cut from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from undula.tasks.forecast.details import Flags, Floats

Rows = NDArray[np.intp]
Predictor = Callable[[Floats], Floats]  # from states to the next readings

PLENTY = 0.3  # of the rows; with fewer, a stricter choice of rows loses more than it gains
NEGLIGIBLE = 1e-4  # an error, in spreads, that nothing need improve on
WORST = 1e3  # an error in spreads; a rollout that blows up must not hide how the others compare


@dataclass(frozen=True, eq=False)
class Log:
    """The state from which row t is predicted is its own inputs, then whole rows t - 1, t - 2 and so on.

    So the state of a model with few lags is the start of the state of one with many.
    """

    table: (
        Floats  # [rows, variables + inputs], in spreads from the mean; angles are unwrapped, and holes filled
    )
    seen: Flags  # [rows, variables]
    before: Rows  # how many rows come before each, with no break
    after: Rows  # and how many from it on
    turn: Floats  # for each variable, a whole turn; 0 unless it is an angle
    backcasts: list[Floats] = field(default_factory=list)  # for each variable, once they are fitted

    @classmethod
    def of(cls, segments: Sequence[Floats], variables: int, turn: Floats) -> "Log":
        seen = ~np.isnan(np.concatenate(segments)[:, :variables])
        whole = np.asarray(seen.all(axis=1))
        # Interpolation lets a filled value tell of the next, so the row after a hole is never a target.
        # Where that leaves too few, as when one sensor is logged less often, values are held as inputs are.
        interpolated = variables if (whole[1:] & whole[:-1]).mean() >= PLENTY else 0
        table = np.concatenate([_filled(segment, interpolated) for segment in segments])
        before = np.concatenate([np.arange(len(segment)) for segment in segments])
        after = np.concatenate([np.arange(len(segment), 0, -1) for segment in segments])
        return cls(table, seen if interpolated else np.ones_like(seen), before, after, turn)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def variables(self) -> int:
        return int(self.seen.shape[1])

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    @property
    def inputs(self) -> int:
        return self.width - self.variables

    @property
    def stretch(self) -> int:
        """Half of all rows are in segments at least this long."""
        return int(np.median(self.before + self.after))

    @property
    def moving(self) -> Flags:
        return np.asarray(np.ptp(self.table, axis=0) > 0)

    def size(self, lags: int) -> int:
        return self.inputs + lags * self.width

    def origins(self, lags: int, steps: int = 1, within: Flags | None = None) -> Rows:
        """The rows at which a rollout of `steps` can start, and stay `within` those rows."""
        rows = np.flatnonzero((self.before >= lags) & (self.after >= steps))
        if within is not None:
            outside = np.r_[0, np.cumsum(~within)]
            rows = rows[outside[rows + steps] == outside[rows]]
        holes = np.r_[0, np.cumsum(~self.seen.all(axis=1))]
        for whole in (min(lags, 16), min(lags, 4), 1):
            chosen = rows[holes[rows + 1] == holes[rows - whole]]
            if len(chosen) >= PLENTY * len(rows):
                break
        return np.asarray(chosen)

    def states(self, origins: Rows, lags: int) -> Floats:
        return self.windows(origins, lags, 1).reshape(len(origins), -1)[:, self.variables :]

    def windows(self, origins: Rows, lags: int, steps: int) -> Floats:
        """[origin, steps + lags, column], newest first."""
        return self.table.take(origins[:, None] + np.arange(steps - 1, -lags - 1, -1), axis=0)

    def truth(self, origins: Rows, steps: int) -> Floats:
        """[origin, step, variable], with NaN for a hole."""
        rows = origins[:, None] + np.arange(steps)
        return np.where(self.seen[rows], self.table[rows, : self.variables], np.nan)

    def roll(self, predict: Predictor, windows: Floats, steps: int) -> Floats:
        """Overwrites the first `steps` readings of `windows` with a free run. Returns [origin, step, variable]."""
        flat, size = windows.reshape(len(windows), -1), self.size(windows.shape[1] - steps)
        with np.errstate(all="ignore"):
            for row in reversed(range(steps)):
                start = row * self.width + self.variables
                windows[:, row, : self.variables] = predict(flat[:, start : start + size])
        return windows[:, steps - 1 :: -1, : self.variables]

    def errors(self, predict: Predictor, origins: Rows, lags: int, steps: int, known: int = 0) -> Floats:
        """Of free runs. With only `known` readings, the earlier ones are padded, as when a session starts."""
        windows = self.windows(origins, lags, steps)
        if known:
            windows[:, steps + known :] = windows[:, steps : steps + known].mean(axis=1, keepdims=True)
            for at, weights in enumerate(self.backcasts):
                for row in range(steps + known, steps + lags) if 0 < len(weights) <= known else ():
                    windows[:, row, at] = windows[:, row - len(weights) : row, at] @ weights[::-1]
        forecasts, truth = self.roll(predict, windows, steps), self.truth(origins, steps)
        return np.where(np.isnan(truth), np.nan, np.fmax(np.fmin(truth - forecasts, WORST), -WORST))


class Folds:
    """Sets of rows that are held out in turn."""

    def __init__(self, log: Log, held_out: Sequence[Flags]) -> None:
        self.log, self.held_out, self.rests = log, held_out, [~rows for rows in held_out]

    def origins(self, lags: int, steps: int, count: int, inside: bool = False) -> list[Rows]:
        """Each fold's share of `count` from all through the log. Runs from them stay `inside` it, if asked."""
        origins = [self.log.origins(lags, steps, rows if inside else None) for rows in self.held_out]
        share = [count * rows.mean() for rows in self.held_out]
        return [
            evenly(at[rows[at]], int(most))
            for at, rows, most in zip(origins, self.held_out, share, strict=True)
        ]

    def errors(
        self, predictors: Sequence[Predictor], origins: Sequence[Rows], lags: int, steps: int, known: int = 0
    ) -> list[Floats]:
        """In each fold, by the model that did not see it."""
        pairs = ((predict, rows) for predict, rows in zip(predictors, origins, strict=True) if len(rows))
        return [self.log.errors(predict, rows, lags, steps, known) for predict, rows in pairs]


def loss(parts: Sequence[Floats]) -> Floats:
    """For each variable, the log of the mean squared error, averaged over parts and steps.

    So a gain of 10% is a difference of about 0.1, in a quiet part or a lively one. Step h weighs 1 / √h: the next
    reading matters more than any other one, and less than all that follow.
    """
    logs = []
    for errors in parts:
        squares = np.nansum(np.square(errors), axis=0) / np.maximum((~np.isnan(errors)).sum(axis=0), 1)
        logs.append(np.average(np.log(squares + NEGLIGIBLE**2), 0, np.arange(1, len(squares) + 1) ** -0.5))
    return np.asarray(np.average(logs, 0, [len(errors) for errors in parts]))


def evenly(rows: Rows, count: int) -> Rows:
    """Spread by the golden ratio, which unlike a fixed stride falls in step with no season."""
    if len(rows) <= count:
        return rows
    return np.asarray(rows[np.unique((np.arange(count) * (5**0.5 - 1) / 2 % 1 * len(rows)).astype(int))])


def _filled(segment: Floats, interpolated: int) -> Floats:
    filled, steps = np.zeros_like(segment), np.arange(len(segment))
    for index, column in enumerate(segment.T):
        if len(known := np.flatnonzero(~np.isnan(column))):
            held = known[np.maximum(np.searchsorted(known, steps, "right") - 1, 0)]
            filled[:, index] = (
                np.interp(steps, known, column[known]) if index < interpolated else column[held]
            )
    return filled

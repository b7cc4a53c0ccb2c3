"""Trains the forecaster of a log: the linear model first, then whatever beats it."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from undula.core.errors import Invalid, option
from undula.tasks.forecast.details import BACKCAST_LAGS, MARGIN, Floats, Logged
from undula_training.checkpoint import Checkpoint
from undula_training.forecaster import calibration
from undula_training.forecaster.autoregression import Autoregression, Config, Lifted
from undula_training.forecaster.calibration import Judged
from undula_training.forecaster.lifting import MINUTES, Learner
from undula_training.forecaster.linear import LARGEST_STATE, Choice, Linear, Search, fit, span
from undula_training.forecaster.log import Log
from undula_training.forecaster.record import EXAMPLE_ROWS, Record
from undula_training.run import Run

LONGEST_HORIZON = 100  # over which models are compared
TRACKED = 48  # values with a covariance; the filter's cost grows with their square
CLEAN = 3e-3  # in spreads: a log whose every one-step error is smaller has no noise to learn from
LEVEL_ROWS = 16  # at least, whose mean tells a new level
BACKUP_ROWS = 32  # of the linear model that stands in for a network beyond its range
SLOW_STEPS = 40  # a log that takes longer to change is oversampled


class Trained:
    def __init__(self, run: Run, record: Record, delays: int | None, minutes: float | None) -> None:
        self.record, self.log = record, (log := record.log())
        if delays and delays > (most := max(min(LARGEST_STATE // log.width, log.stretch // 4), 1)):
            raise Invalid(
                f"{option('delays')} is {delays}; expected at most {most} for so many rows and columns"
            )
        self._describe(run)
        horizon = max(min(LONGEST_HORIZON, len(log) // 8, log.stretch // 2), 1)
        search = Search(log, horizon, delays)
        best = search.best()
        self.linear, self.linear_rows = fit(log, best, [np.ones(len(log), np.bool_)])[0], span(best)
        run.say(f"linear model: {_described(best)}")

        learner = Learner(run, log, best, horizon, minutes or MINUTES)
        lifted = learner.learn(delays)
        self.kept = {
            "linear": _described(best),
            "lifting": bool(lifted),
            "memory": bool(lifted and lifted.config.remember),
            "gains": learner.gains,
        }
        if lifted:
            best = search.best(max(BACKUP_ROWS, lifted.config.span))
            judged = watched = Judged(learner.folds, learner.judged, lifted.config.span)
            needed = judged.lags
        watcher = search.watcher(best)
        if not lifted:
            if span(best) > BACKUP_ROWS:
                log.backcasts.extend(
                    search.backcasts(
                        BACKCAST_LAGS if BACKUP_ROWS < (season(log) or 0) <= BACKCAST_LAGS else BACKUP_ROWS
                    )
                )
            judged = Judged(search.folds, fit(log, best, search.folds.rests), span(best))
            watched = Judged(search.folds, fit(log, watcher, search.folds.rests), span(watcher))
            needed = delays or max(judged.readings_needed(horizon), watched.readings_needed(1))
        self._early: dict[str, Any] = {}
        # With a backcast there is a fair forecast long before the best, so it is given, with wider bounds.
        if (
            not delays
            and (enough := max(map(len, log.backcasts), default=0))
            and needed > max(enough, BACKUP_ROWS)
        ):
            settled, needed = needed, max(enough, BACKUP_ROWS)
            factor = max(judged.early_errors(horizon, needed), watched.early_errors(1, needed), 1)
            self._early = {"settles_after": settled, "early_errors": factor}
        network = self._assemble(best, watcher, lifted, delays)
        self.checkpoint = Checkpoint("forecast", asdict(network.config), network.state_dict(), {})
        self.checkpoint.details = self._details(network.config.delays, needed, judged, watched)

    def _describe(self, run: Run) -> None:
        record, log = self.record, self.log
        names = np.array([*record.recordings.variables, *record.recordings.inputs])
        if record.constant.any():
            run.say(f"Constant, and so forecast to stay as they are: {', '.join(names[record.constant])}")
        if record.turn.any():
            run.say(f"Angles: {', '.join(names[: log.variables][record.turn > 0])}")
        if holes := np.count_nonzero(np.isnan(np.concatenate(record.fitted)[:, : log.variables])):
            run.say(f"Missed values: {holes:,}")
        moves = np.diff(log.table[:, : log.variables], axis=0)[log.before[1:] > 0]
        # A trend moves slowly too, but by steps that are not alike, so it is not oversampled.
        smooth = np.diff(moves, axis=0).std() < moves.std() / 4
        if smooth and (steps := 1 / max(np.sqrt(np.square(moves).mean(axis=0)).max(), 1e-6)) > SLOW_STEPS:
            better = f"{option('every')} {record.details.every * round(steps / 12)}"
            run.say(f"The readings take {steps:.0f} rows to change much; {better} would forecast further")

    def _assemble(
        self, best: Choice, watcher: Choice, lifted: Lifted | None, delays: int | None
    ) -> Autoregression:
        log = self.log
        fixed = (
            np.array([not trial.shape.level for trial in best])
            & log.moving[: log.variables]
            & (log.turn == 0)
        )
        level_rows = max(span(best), delays or LEVEL_ROWS) * bool(fixed.any() and not log.inputs)
        config = lifted.config if lifted else Config(log.variables, log.inputs, 1)
        rows = max(span(best), span(watcher), config.span, level_rows)
        network = Autoregression(replace(config, delays=rows, level_rows=level_rows)).double()
        network.lifted = lifted

        def padded(model: Linear) -> Floats:
            return np.pad(model.weights, [(0, log.size(rows) - len(model.weights)), (0, 0)]).T

        forecaster, watching = (
            fit(log, choice, [np.ones(len(log), np.bool_)])[0] for choice in (best, watcher)
        )
        low, high = log.table.min(axis=0), log.table.max(axis=0)
        reach = np.where(
            log.moving & (np.pad(log.turn, (0, log.inputs)) == 0), (0.5 + MARGIN) * (high - low), 1e30
        )
        newest = np.r_[log.variables : log.width, : log.width]
        lagged = forecaster.weights[log.inputs :].reshape(-1, log.width, log.variables)[:, : log.variables]
        weights = {
            "forecaster.weight": padded(forecaster),
            "forecaster.bias": forecaster.bias,
            "watcher.weight": padded(watching),
            "watcher.bias": watching.bias,
            "middle": (low + high)[newest] / 2,
            "reach": reach[newest],
            "rest": np.eye(log.variables) - lagged.sum(axis=0),
        }
        if level_rows:
            weights["averaging"] = np.tile(np.diag(fixed / level_rows), (level_rows, 1))
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()}, strict=False)
        return network

    def _details(self, delays: int, needed: int, judged: Judged, watched: Judged) -> dict[str, object]:
        record, log, count = self.record, self.log, self.log.variables
        innovations = judged.innovations()
        sizes = calibration.root_mean_square(innovations)
        clean = bool(sizes.max() < CLEAN and judged.lags * count <= TRACKED)
        needed = max(needed, judged.lags * clean)
        example = record.example(max(EXAMPLE_ROWS, needed + 2))
        logged = Logged(
            channels=calibration.channels(
                record, watched.innovations(), judged.gains(), log.backcasts, clean
            ),
            inputs=list(record.recordings.inputs),
            input_mean=record.mean[count:].tolist(),
            input_spread=record.spread[count:].tolist(),
            example_inputs=example[:, count:].tolist() if log.inputs else [],
            units=list(record.recordings.units),
            readings_needed=needed,
            tracked=judged.lags if clean else max(min(TRACKED // count, judged.lags), 1),
            correlation=calibration.correlation(innovations).tolist(),
            season=season(log),
            clean=clean,
            **self._early,
        )
        least = np.where(record.constant[:count], calibration.CONSTANT, calibration.LEAST_ERROR)
        calibrated = {
            "delays": delays,
            "example": example[:, :count].tolist(),
            "model_error": np.maximum(sizes, calibration.LEAST_ERROR).tolist(),
            "tolerance": np.maximum(calibration.tolerance(innovations, clean), least).tolist(),
            "errors": judged.intervals(),
            "logged": logged,
        }
        return record.details.model_copy(update=calibrated).plain()


def season(log: Log) -> int | None:
    """The lag at which the log is most like itself, if likeness falls and then rises again."""
    readings = log.table[-20_000:, : log.variables][:, log.turn == 0]
    lags = range(1, min(log.stretch // 3, 600, len(readings) // 3))
    unlike = np.array([(readings[lag:] - readings[:-lag]).var(axis=0).sum() for lag in lags])
    dips = np.flatnonzero(unlike < 0.8 * np.maximum.accumulate(unlike))
    if not len(dips):
        return None
    # Its multiples are as alike, but for chance.
    near = dips[unlike[dips] <= 1.1 * unlike[dips].min()]
    first = near[near < 1.2 * near[0] + 1]
    return int(first[unlike[first].argmin()]) + 1


def _described(choice: Choice) -> str:
    shapes = [trial.shape for trial in choice]
    fewest, most = min(shape.lags for shape in shapes), max(shape.lags for shape in shapes)
    whose = {
        "shared": "each variable, with the same weights",
        "own": "each variable",
        "joint": "all variables",
    }
    following = sum(bool(shape.level) for shape in shapes)
    level = f"following the level of {following} of them" if following else "about a fixed level"
    level = "following the level" if following == len(shapes) else level
    return f"{f'{fewest} to ' * (fewest < most)}{most} lags of {whose[shapes[0].structure]}, {level}"

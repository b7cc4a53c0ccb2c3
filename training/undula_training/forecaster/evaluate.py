"""Measures a forecaster through the code that serves it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from undula.core.errors import Invalid
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.following import Outcome
from undula.tasks.forecast.live.detectors import DEFAULT
from undula.tasks.forecast.model import Forecaster
from undula.tasks.forecast.results import SessionOptions
from undula_training.forecaster.log import Rows, evenly
from undula_training.forecaster.systems import SYSTEMS

HORIZONS = (1, 5, 10, 20, 50, 100)
STEPS = (200, 500, 1000)
SETTLING = 32  # readings that the filter sees before the first forecast, beside those that make its state
ORIGINS = 500
SHARE = 0.9  # of the interval whose coverage is measured


def forecasts(
    model: Forecaster, histories: Floats | Sequence[Floats], steps: int, trigger: str = DEFAULT
) -> tuple[Floats, list[Outcome]]:
    """A forecast after each history."""
    session, options = model.layout.new(trigger), SessionOptions()
    outcomes = model.finish_all([model.follow(session, history, steps, options) for history in histories])
    pairs = zip(histories, outcomes, strict=True)
    return np.stack([_padded(history[-1], outcome, steps) for history, outcome in pairs]), outcomes


def _padded(last: Floats, outcome: Outcome, steps: int) -> Floats:
    """Where the service would give no forecast, the last trusted value is repeated."""
    return np.pad(np.vstack([last, outcome.states]), [(0, steps - len(outcome.states)), (0, 0)], "edge")[1:]


def errors_by_steps(states: Floats, truth: Floats, scale: float) -> dict[str, dict[str, float]]:
    errors = np.abs(states - truth) / scale
    return {
        "mse": {str(steps): float(np.square(errors[:, :steps]).mean()) for steps in STEPS},
        "mcae": {str(steps): float(errors[:, :steps].mean(axis=(0, 2)).sum()) for steps in STEPS},
    }


def fresh_runs(system: str, count: int, seed: int) -> Floats:
    return SYSTEMS[system].simulate(
        SYSTEMS[system].starts(count, np.random.default_rng([seed, 2])), STEPS[-1]
    )


def on_runs(model: Forecaster, runs: Floats, trigger: str = DEFAULT) -> dict[str, Any]:
    """From the first state of each of a built-in system's runs."""
    assert model.details.system
    truth = runs[:, 1:]
    states, outcomes = forecasts(model, runs[:, :1], truth.shape[1], trigger)
    late = np.square(states - truth)[:, 500:].mean(axis=(0, 1)) / truth[:, 500:].var(axis=(0, 1))
    steps = sum(len(outcome.states) for outcome in outcomes)
    return errors_by_steps(states, truth, SYSTEMS[model.details.system].scale) | {
        "late_error_over_variance": float(late.max()),
        "firing_rate": sum(len(outcome.reencoded_at) for outcome in outcomes) / max(steps, 1),
        "trigger": trigger,
        "forecasts": len(runs),
        "failed": sum(outcome.reason is not None for outcome in outcomes),
    }


def on_recordings(
    model: Forecaster,
    segments: Sequence[Floats],
    horizon: int,
    first: int = 0,
    linear: Callable[[Rows, int], Floats] | None = None,
) -> dict[str, Any]:
    """Forecasts from many points of the segments, each with all the readings before it and its true inputs.

    Rows count through all the segments, and none before `first` is scored. `linear` gives a rival's errors in spreads.
    """
    details, rows, count = model.details, np.concatenate(segments), len(model.details.variables)
    origins, horizon, before = _origins(model, segments, horizon, first)
    outcomes = _streamed(model, rows, origins, horizon, before)
    # Each rival forecasts from what had been read by then.
    known = np.maximum.accumulate(np.arange(len(rows))[:, None] * ~np.isnan(rows[:, :count]))
    held = np.where(np.isnan(held := np.take_along_axis(rows[:, :count], known, 0)), details.mean, held)
    truth = rows[origins[:, None] + np.arange(horizon), :count]
    pairs = zip(held[origins - 1], outcomes, strict=True)
    predicted = {
        "error_over_variance": np.stack([_padded(last, outcome, horizon) for last, outcome in pairs]),
        "repeating_the_last_value": held[origins - 1, None],
        "the_training_mean": np.array(details.mean),
    }
    if (season := details.logged and details.logged.season) and season <= before[origins].min():
        predicted["repeating_the_last_season"] = held[origins[:, None] - season + np.arange(horizon) % season]

    turn = model.layout.columns["turn"][:count]
    errors = {name: (truth - states) / details.spread for name, states in predicted.items()}
    errors |= {"the_linear_model": linear(origins, horizon)} if linear else {}
    for each in errors.values():
        each -= turn * np.rint(each / np.where(turn > 0, turn, np.inf))
    # The divisor is the variance in training: a column that has settled has next to none of its own.
    scored = ~np.isnan(truth) & np.greater(details.high, details.low)
    if not scored[:, 0].any():
        raise Invalid("the rows to be scored hold no value of a variable that changes")
    horizons = *(steps for steps in HORIZONS if steps < horizon), horizon
    scores: dict[str, Any] = {
        name: {str(steps): float(np.square(each[:, :steps][scored[:, :steps]]).mean()) for steps in horizons}
        for name, each in errors.items()
    }
    own = errors["error_over_variance"] * details.spread
    sizes = np.sqrt(np.nansum(np.square(own), axis=(0, 1)) / np.maximum((~np.isnan(own)).sum(axis=(0, 1)), 1))
    scores["rmse"] = dict(zip(details.variables, sizes.tolist(), strict=True))
    inside = [
        ((outcome.lower - outcome.states <= error) & (error <= outcome.upper - outcome.states))[seen]
        for outcome, error, seen in zip(outcomes, own, scored, strict=True)
        if outcome.lower is not None and outcome.upper is not None
    ]
    scores |= {"within_90%_interval": float(np.concatenate(inside).mean())} if inside else {}
    return scores | {
        "forecasts": len(origins),
        "failed": sum(outcome.reason is not None for outcome in outcomes),
    }


def _origins(
    model: Forecaster, segments: Sequence[Floats], horizon: int, first: int
) -> tuple[Rows, int, Rows]:
    """Also the horizon that there is room for, and how many rows of its segment come before each row."""
    details = model.details
    before = np.concatenate([np.arange(len(segment)) for segment in segments])
    after = np.concatenate([np.arange(len(segment), 0, -1) for segment in segments])
    usable = (before >= details.readings_needed) & (np.arange(len(before)) >= first)
    if not usable.any():
        longest, needed = max(map(len, segments)), details.readings_needed
        raise Invalid(
            f"the recording has stretches of {longest} rows; the model needs more than {needed} in a row"
        )
    horizon = min(horizon, int(after[usable].max()))
    usable &= after >= horizon
    # Once the window is full and the filter has settled, unless that would leave few rows.
    settled = min(details.delays + SETTLING, int(np.median(before[usable])))
    return evenly(np.flatnonzero(usable & (before >= settled)), ORIGINS), horizon, before


def _streamed(model: Forecaster, rows: Floats, origins: Rows, horizon: int, before: Rows) -> list[Outcome]:
    """One session goes through each segment, and all the forecasts from it are then made together."""
    details, works, session, taken = model.details, [], model.layout.new(DEFAULT), 0
    options = SessionOptions(interval=SHARE if details.errors else None, include_noise=True)
    for origin in origins.tolist():
        if (start := origin - min(int(before[origin]), details.delays + 8 * SETTLING)) >= taken:
            session, taken = model.layout.new(DEFAULT), start
        outcome = model.finish(model.follow(session, rows[taken:origin], 0, SessionOptions()))
        session, taken = outcome.taken.observed, origin
        planned = rows[origin : origin + horizon, len(details.variables) :] if details.inputs else None
        works.append(model.follow(session, rows[:0], horizon, options, planned))
    return [outcome for at in range(0, len(works), 32) for outcome in model.finish_all(works[at : at + 32])]


def evaluate(
    model: Forecaster, segments: Sequence[Floats] | None = None, horizon: int = HORIZONS[-1]
) -> dict[str, Any]:
    """On recordings, or else on fresh runs of the model's built-in system."""
    if segments is not None:
        return on_recordings(model, segments, horizon)
    if model.details.system not in SYSTEMS:
        raise Invalid(f"{model.name!r} was trained on recordings; give a file after the bundle")
    return on_runs(model, fresh_runs(model.details.system, 600, 0))

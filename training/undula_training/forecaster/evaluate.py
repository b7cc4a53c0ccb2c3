"""Measures a forecaster through the code that serves it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from undula.core.errors import Invalid
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.detectors import DEFAULT
from undula.tasks.forecast.model import Forecaster, Outcome
from undula_training.forecaster.data import Windows, usual_length
from undula_training.forecaster.systems import SYSTEMS

HORIZONS = (1, 5, 10, 20, 50, 100)
STEPS = (200, 500, 1000)
HISTORY = 32  # readings that the filter sees before a forecast, beside those that make the first state
ORIGINS = 1000


def forecasts(
    model: Forecaster, histories: Floats | Sequence[Floats], steps: int, trigger: str = DEFAULT
) -> tuple[Floats, list[Outcome]]:
    """A forecast after each history. Where the service would give none, the last trusted value is repeated."""

    session = model.layout.new(trigger)
    outcomes = model.finish_all([model.follow(session, history, steps) for history in histories])
    padded = [
        np.pad(np.vstack([history[-1], outcome.states]), [(0, steps - len(outcome.states)), (0, 0)], "edge")[
            1:
        ]
        for history, outcome in zip(histories, outcomes, strict=True)
    ]
    return np.stack(padded), outcomes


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
    model: Forecaster, segments: Sequence[Floats], horizon: int = HORIZONS[-1], origins: int = ORIGINS
) -> dict[str, Any]:
    """From many points of the segments. Each variable's squared error counts over its own variance in them."""
    delays, length = model.details.delays, usual_length(segments)
    if length <= delays:
        raise Invalid(
            f"the recording has stretches of {length} rows; the model needs more than {delays} in a row"
        )
    horizon = min(horizon, max((length - delays) * 2 // 3, 1))
    history = delays + min(HISTORY, (length - delays - horizon) // 4)
    windows = Windows(segments, history + horizon)
    histories, truth = np.split(windows.evenly(origins), [history], axis=1)
    states, outcomes = forecasts(model, histories, horizon)
    if not (varying := np.ptp(windows.rows, axis=0) > 0).any():
        raise Invalid("no column changes in the rows to be scored, so they have no variance to compare with")
    variance = windows.rows.var(axis=0)[varying]

    def by_horizon(predicted: Floats) -> dict[str, float]:
        errors = (np.square(predicted - truth)[..., varying] / variance).mean(axis=(0, 2))
        return {
            str(steps): float(errors[:steps].mean())
            for steps in (*(h for h in HORIZONS if h < horizon), horizon)
        }

    return {
        "error_over_variance": by_horizon(states),
        "repeating_the_last_value": by_horizon(histories[:, -1:]),
        "forecasts": len(truth),
        "failed": sum(outcome.reason is not None for outcome in outcomes),
    }


def evaluate(
    model: Forecaster, segments: Sequence[Floats] | None = None, horizon: int | None = None
) -> dict[str, Any]:
    """On a recording's segments; or with none, on fresh runs of the built-in system that the model learned."""
    if segments is not None:
        return on_recordings(model, segments, horizon or HORIZONS[-1])
    if model.details.system not in SYSTEMS:
        raise Invalid(f"{model.name!r} was trained on recordings; give a file after the bundle")
    return on_runs(model, fresh_runs(model.details.system, 600, 0))


def report(scores: dict[str, Any]) -> str:
    lines = [f"{scores['forecasts']:,} forecasts, of which {scores['failed']:,} were refused or cut short"]
    if "mse" in scores:
        lines += [f"{'steps':>7}{'MSE':>11}{'MCAE':>11}"]
        lines += [
            f"{steps:>7}{mse:>11.2e}{scores['mcae'][steps]:>11.2e}" for steps, mse in scores["mse"].items()
        ]
        return "\n".join(
            [*lines, f"{scores['trigger']} re-encoded at {scores['firing_rate']:.0%} of the steps"]
        )
    errors, repeating = scores["error_over_variance"], scores["repeating_the_last_value"]
    lines += [
        "Squared error over variance, up to each horizon:",
        f"{'horizon':>7}{'model':>11}{'last value':>12}",
    ]
    lines += [f"{steps:>7}{error:>11.3g}{repeating[steps]:>12.3g}" for steps, error in errors.items()]
    # Repeating the mean scores 1, and beats repeating the last value of mere noise.
    for rival, theirs in [
        ("repeating the last value", repeating),
        ("a constant", dict.fromkeys(errors, 1.0)),
    ]:
        if beaten := [steps for steps, error in errors.items() if error > 0.9 * theirs[steps]]:
            where = "any horizon" if len(beaten) == len(errors) else f"horizon {', '.join(beaten)}"
            lines.append(f"The model is no better than {rival} at {where}.")
    return "\n".join(lines)

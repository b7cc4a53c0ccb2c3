"""The shipped forecasters on noisy live readings: false alarms, jumps caught, and what filtering gains."""

import argparse

import numpy as np
from harness import table

from undula.cli.common import load_model
from undula.tasks.forecast.model import Forecaster
from undula_training.forecaster.evaluate import forecasts
from undula_training.forecaster.systems import SYSTEMS

NOISES = (0, 0.01, 0.05, 0.1)
TRIGGERS = ("cusum", "ewma")


def noisy(model, runs, noise, rng):
    return runs + noise * np.array(model.details.spread) * rng.standard_normal(runs.shape)


def false_alarms(model, readings, trigger):
    _, outcomes = forecasts(model, readings, 1, trigger)
    return 1000 * sum(len(outcome.alarms_at) for outcome in outcomes) / (readings.size / readings.shape[2])


def caught(model, readings, jumps, trigger):
    _, outcomes = forecasts(
        model, [run[: at + 3] for run, at in zip(readings, jumps, strict=True)], 1, trigger
    )
    return np.mean(
        [max(outcome.alarms_at, default=0) >= at for outcome, at in zip(outcomes, jumps, strict=True)]
    )


def gain(model, runs, readings, trigger):
    """The squared error over the next 20 steps when starting from the last reading alone, over the filter's."""
    ends = np.resize(np.arange(20, 200, 16), len(runs))
    truth = np.stack([run[end : end + 20] for run, end in zip(runs, ends, strict=True)])
    histories = [run[:end] for run, end in zip(readings, ends, strict=True)]
    alone, filtered = (
        np.square((forecasts(model, given, 20, trigger)[0] - truth) / model.details.spread).mean()
        for given in ([history[-1:] for history in histories], histories)
    )
    return alone / filtered


def rows(name, folder, seed, count):
    model, system, rng = load_model(Forecaster, folder + name), SYSTEMS[name], np.random.default_rng(seed)
    long = system.simulate(system.starts(count // 40, rng), 999)
    before, after = (system.simulate(system.starts(count, rng), steps) for steps in (220, 2))
    jumps, jumping = rng.choice([21, 37, 53, 85], count), before.copy()
    for run, at, fresh in zip(jumping, jumps, after, strict=True):
        run[at : at + 3] = fresh
    half = before[: count // 3]
    for trigger in TRIGGERS:
        alarms = [false_alarms(model, noisy(model, long, noise, rng), trigger) for noise in NOISES]
        flagged = [caught(model, noisy(model, jumping, noise, rng), jumps, trigger) for noise in NOISES]
        yield [
            name,
            trigger,
            " / ".join(f"{rate:.2f}" for rate in alarms),
            " / ".join(f"{100 * share:.1f}" for share in flagged),
            f"{gain(model, half, noisy(model, half, 0.05, rng), trigger):.0f}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--models", default="", help="a folder of bundles, with its final slash")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument(
        "--jumps", type=int, default=2000, help="false alarms count 25 times as many readings"
    )
    given = parser.parse_args()
    print("At noise of " + " / ".join(f"{noise:.0%}" for noise in NOISES) + " of each variable's spread\n")
    table(
        [
            "System",
            "Trigger",
            "False alarms in 1,000 readings",
            "Jumps flagged within 3 readings, %",
            "Gain at 5%",
        ],
        [row for name in given.systems for row in rows(name, given.models, given.seed, given.jumps)],
    )

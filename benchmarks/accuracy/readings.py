"""The shipped forecasters on noisy live readings: false alarms, jumps caught, intervals, and what filtering gains."""

import argparse

import numpy as np

import undula
from benchmarks.harness import table
from undula.tasks.forecast.results import SessionOptions
from undula_training.forecaster.evaluate import forecasts
from undula_training.forecaster.systems import SYSTEMS

NOISES = (0, 0.01, 0.05, 0.1)
TRIGGERS = ("cusum", "ewma")


def noisy(model, runs, noise, rng):
    return runs + noise * np.array(model.details.spread) * rng.standard_normal(runs.shape)


def false_alarms(model, readings, trigger):
    """In 1,000 readings: how often the trigger fired, and how many were in alarm."""
    events = [outcome.events for outcome in forecasts(model, readings, 1, trigger)[1]]
    alarmed = sum((alarm.end or readings.shape[1]) - alarm.start for each in events for alarm in each.alarms)
    return np.array([sum(len(each.reencoded_at) for each in events), alarmed]) * 1000 / readings[..., 0].size


def caught(model, readings, jumps, trigger):
    _, outcomes = forecasts(
        model, [run[: at + 3] for run, at in zip(readings, jumps, strict=True)], 1, trigger
    )
    return np.mean(
        [max(each.events.reencoded_at, default=0) >= at for each, at in zip(outcomes, jumps, strict=True)]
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


def held(model, later, readings, include_noise):
    """The share of the next 50 values of `later` that are within the 90% interval, after 50 to 450 readings."""
    ends, options = (
        np.resize(np.arange(50, 500, 100), len(later)),
        SessionOptions(interval=0.9, include_noise=include_noise),
    )
    session = model.layout.new(options.trigger)
    outcomes = model.finish_all(
        [model.follow(session, run[:end], 50, options) for run, end in zip(readings, ends, strict=True)]
    )
    truths = (run[end : end + 50] for run, end in zip(later, ends, strict=True))
    pairs = zip(outcomes, truths, strict=True)
    return np.mean(
        [(each.lower <= truth) & (truth <= each.upper) for each, truth in pairs if not each.reason]
    )


def listed(values, form):
    return " / ".join(format(value, form) for value in values)


def main(names, folder, seed, count):
    alarms, intervals = [], []
    for name in names:
        model, system, rng = undula.load(folder + name), SYSTEMS[name], np.random.default_rng(seed)
        long = system.simulate(system.starts(count // 40, rng), 999)
        before, after = (system.simulate(system.starts(count, rng), steps) for steps in (220, 2))
        jumps, jumping = rng.choice([21, 37, 53, 85], count), before.copy()
        for run, at, fresh in zip(jumping, jumps, after, strict=True):
            run[at : at + 3] = fresh
        some = before[: count // 3]
        for trigger in TRIGGERS:
            fired, alarmed = np.transpose(
                [false_alarms(model, noisy(model, long, noise, rng), trigger) for noise in NOISES]
            )
            flagged = [
                100 * caught(model, noisy(model, jumping, noise, rng), jumps, trigger) for noise in NOISES
            ]
            gained = gain(model, some, noisy(model, some, 0.05, rng), trigger)
            alarms.append(
                [
                    name,
                    trigger,
                    listed(fired, ".2f"),
                    listed(alarmed, ".2f"),
                    listed(flagged, ".1f"),
                    f"{gained:,.0f}",
                ]
            )
        runs = system.simulate(system.starts(count // 10, rng), 500)
        readings = [noisy(model, runs, noise, rng) for noise in NOISES]
        shares = [(held(model, runs, each, False), held(model, each, each, True)) for each in readings]
        intervals.append([name, *(listed(100 * part, ".0f") for part in np.transpose(shares))])
    print(f"At noise of {listed(NOISES, '.0%')} of each variable's spread\n")
    counts = [
        "False jumps in 1,000 readings",
        "Readings in alarm, of 1,000",
        "Jumps flagged within 3 readings, %",
    ]
    table(["System", "Trigger", *counts, "Gain at 5%"], alarms)
    table(["System", "True values in the 90% interval, %", "Readings, with `include_noise`"], intervals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--models", default="", help="a folder of bundles, with its final slash")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument(
        "--jumps", type=int, default=2000, help="false alarms count 25 times as many readings"
    )
    given = parser.parse_args()
    main(given.systems, given.models, given.seed, given.jumps)

"""The shipped forecasters from one starting state: error by trigger and beside simpler methods, and long runs."""

import argparse
import itertools
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.harness import table
from undula.core import loading
from undula.core.bundle import GRAPH, SHIPPED, Bundle
from undula.tasks.forecast.live.detectors import TRIGGERS
from undula.tasks.forecast.model import Forecaster
from undula.tasks.forecast.results import SessionOptions
from undula_training.forecaster.evaluate import errors_by_steps, fresh_runs, on_runs
from undula_training.forecaster.systems import SYSTEMS


def load(bundle):
    return loading.load(Forecaster, bundle)


def always(bundle):
    triggers = bundle.manifest.details["triggers"] | {"periodic": {"longest_gap": 1}}
    return bundle.changed(details=bundle.manifest.details | {"stride": 1, "triggers": triggers})


def forgetful(bundle):
    """With Wv at zero the memory adds nothing."""
    graph = onnx.load_from_string(bundle.files[GRAPH])
    (projection,) = (tensor for tensor in graph.graph.initializer if tensor.name == "projection")
    weights = numpy_helper.to_array(projection).copy()
    weights[:, 2 * len(weights) :] = 0
    projection.CopyFrom(numpy_helper.from_array(weights, projection.name))
    return always(bundle.changed(bundle.files | {GRAPH: graph.SerializeToString()}))


def cubic_map(before, after, starts, steps):
    """Fits `after` as a cubic in `before` by least squares, and rolls it out. Runs that diverge stop moving."""
    mean, deviation = before.mean(axis=0), before.std(axis=0)
    terms = np.array(list(itertools.combinations_with_replacement(range(before.shape[1] + 1), 3)))

    def features(states):
        return np.column_stack([np.ones(len(states)), (states - mean) / deviation])[:, terms].prod(axis=2)

    weights = np.linalg.lstsq(features(before), after)[0]
    states, failed = [starts], np.zeros(len(starts), bool)
    low, high = before.min(axis=0) - deviation, before.max(axis=0) + deviation
    for _ in range(steps):
        moved = features(states[-1]) @ weights
        failed |= ((moved < low) | (moved > high)).any(axis=1)
        states.append(np.where(failed[:, None], states[-1], moved))
    return np.stack(states[1:], axis=1), int(failed.sum())


def accuracy(name, bundle, seed):
    system, runs = SYSTEMS[name], fresh_runs(name, 600, seed)
    model, without = load(bundle), load(forgetful(bundle))
    measured = {trigger: on_runs(model, runs, trigger) for trigger in ("cusum", "ewma", "periodic", "none")}
    measured["always"] = on_runs(load(always(bundle)), runs, "periodic")
    measured["always, no memory"] = on_runs(without, runs, "periodic")
    lessons = fresh_runs(name, 200, seed + 1)[:, :301]
    before, after = (part.reshape(-1, runs.shape[2]) for part in (lessons[:, :-1], lessons[:, 1:]))
    states, failed = cubic_map(before, after, runs[:, 0], 1000)
    measured["cubic map"] = errors_by_steps(states, runs[:, 1:], system.scale) | {"failed": failed}
    measured["constant"] = errors_by_steps(before.mean(axis=0), runs[:, 1:], system.scale) | {"failed": 0}
    for method, scores in measured.items():
        yield [
            name,
            method,
            " / ".join(f"{error:.1e}" for error in scores["mse"].values()),
            " / ".join(f"{error:.3g}" for error in scores["mcae"].values()),
            f"{scores['firing_rate']:.0%}" if "firing_rate" in scores else "",
            scores["failed"],
        ]


def long_runs(model, starts, trigger):
    """Each variable's swing at the end of 10,000 steps, or NaN for a run that left the range."""
    session, swings = model.layout.new(trigger), []
    for part in np.array_split(starts, 4):
        for outcome in model.finish_all(
            [model.follow(session, start[None], 10_000, SessionOptions()) for start in part]
        ):
            swings.append(
                np.full(starts.shape[1], np.nan) if outcome.reason else np.ptp(outcome.states[-500:], axis=0)
            )
    return np.array(swings)


def seeds(name, bundle, seed):
    """A few starts beside a separatrix make most of the mean, so it moves with the seed."""
    model = load(bundle)
    errors = [on_runs(model, fresh_runs(name, 600, seed + at))["mse"] for at in range(8)]
    columns = ([each[steps] for each in errors] for steps in ("200", "1000"))
    return [
        name,
        *(" / ".join(f"{value:.1e}" for value in np.quantile(column, [0, 0.5, 1])) for column in columns),
    ]


def stability(name, bundle, seed):
    model, runs = load(bundle), fresh_runs(name, 600, seed + 2)
    for trigger in TRIGGERS[:1]:
        swings = long_runs(model, runs[:, 0], trigger) / np.ptp(runs[:, -500:], axis=1)
        late = on_runs(model, runs, trigger)["late_error_over_variance"]
        yield [
            name,
            trigger,
            f"{late:.1e}",
            np.isnan(swings).any(axis=1).sum(),
            (swings < 0.4).any(axis=1).sum(),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=list(SYSTEMS))
    parser.add_argument("--models", type=Path, default=SHIPPED)
    parser.add_argument("--seed", type=int, default=2027)
    given = parser.parse_args()
    bundles = {name: Bundle.read(given.models / name) for name in given.systems}
    table(
        ["System", "Method", "MSE at 200 / 500 / 1,000 steps", "MCAE", "Fires", "Failed runs of 600"],
        [row for name, bundle in bundles.items() for row in accuracy(name, bundle, given.seed)],
    )
    table(
        [
            "System",
            "Trigger",
            "Worst error over variance, steps 500-1,000",
            "Left the range",
            "Stopped oscillating",
        ],
        [row for name, bundle in bundles.items() for row in stability(name, bundle, given.seed)],
    )
    table(
        ["System", "MSE at 200 steps: best / median / worst of 8 seeds", "At 1,000"],
        [seeds(name, bundle, given.seed) for name, bundle in bundles.items()],
    )

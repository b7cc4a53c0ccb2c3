"""The shipped forecasters from one starting state: error by trigger and beside simpler methods, and long runs."""

import argparse
import asyncio
import itertools
from pathlib import Path

import msgspec
import numpy as np
import onnx
from harness import table
from onnx import numpy_helper

from undula.core.bundle import GRAPH, SHIPPED, Bundle
from undula.serving.settings import Settings
from undula.tasks.forecast.live.detectors import TRIGGERS
from undula.tasks.forecast.model import Forecaster
from undula_training.forecaster.evaluate import errors_by_steps, fresh_runs, on_runs
from undula_training.forecaster.systems import SYSTEMS


def load(bundle):
    return Forecaster.load(bundle, Settings(threads=1))


def always(bundle):
    details = bundle.manifest.details
    triggers = details["triggers"] | {"periodic": {"longest_gap": 1}}
    manifest = msgspec.structs.replace(bundle.manifest, details=details | {"triggers": triggers})
    return Bundle(bundle.name, manifest, bundle.files)


def forgetful(bundle):
    """With Wv at zero the memory adds nothing."""
    graph = onnx.load_from_string(bundle.files[GRAPH])
    (projection,) = (tensor for tensor in graph.graph.initializer if tensor.name == "projection")
    weights = numpy_helper.to_array(projection).copy()
    weights[:, 2 * len(weights) :] = 0
    projection.CopyFrom(numpy_helper.from_array(weights, projection.name))
    return Bundle(bundle.name, bundle.manifest, bundle.files | {GRAPH: graph.SerializeToString()})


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


def accuracy(name, bundle, paper, seed):
    system, runs = SYSTEMS[name], fresh_runs(name, 600, seed)
    model, without = load(bundle), load(forgetful(bundle))
    measured = {trigger: on_runs(model, runs, trigger) for trigger in TRIGGERS}
    measured["always"] = on_runs(load(always(bundle)), runs, "periodic")
    measured |= {f"{trigger}, no memory": on_runs(without, runs, trigger) for trigger in TRIGGERS[:2]}
    if paper:
        model = load(Bundle.read(paper / name))
        measured |= {f"`paper`, {trigger}": on_runs(model, runs, trigger) for trigger in ("cusum", "none")}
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


async def long_runs(model, starts, trigger):
    """Each variable's swing at the end of 10,000 steps, or NaN for a run that left the range."""

    async def swing(start):
        outcome = await model.follow(model.layout.new(trigger), start[None], 10_000)
        return np.full(len(start), np.nan) if outcome.reason else np.ptp(outcome.states[-500:], axis=0)

    parts = [await asyncio.gather(*map(swing, part)) for part in np.array_split(starts, 8)]
    return np.concatenate(parts)


def stability(name, bundle, seed):
    model, runs = load(bundle), fresh_runs(name, 2000, seed + 2)
    for trigger in TRIGGERS[:2]:
        swings = asyncio.run(long_runs(model, runs[:, 0], trigger)) / np.ptp(runs[:, -500:], axis=1)
        late = on_runs(model, runs[:600], trigger)["late_error_over_variance"]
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
    parser.add_argument(
        "--paper", type=Path, help="a folder of the same systems, trained with --preset paper"
    )
    parser.add_argument("--seed", type=int, default=2027)
    given = parser.parse_args()
    bundles = {name: Bundle.read(given.models / name) for name in given.systems}
    table(
        ["System", "Method", "MSE at 200 / 500 / 1,000 steps", "MCAE", "Fires", "Failed runs of 600"],
        [row for name, bundle in bundles.items() for row in accuracy(name, bundle, given.paper, given.seed)],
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

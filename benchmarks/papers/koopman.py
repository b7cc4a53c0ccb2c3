"""The Koopman paper's claims on Duffing: its memory against four rivals, and its triggers against none and periodic.

python -m benchmarks.papers.koopman bundles/koopman        papers.koopman_training makes that folder

The triggers are the paper's, not those that Undula serves. Each judges the drifts so far, [run, step], newest last.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from scipy.stats import ranksums

from benchmarks.harness import table
from benchmarks.peers.latent_steps import NETWORKS
from undula.tasks.forecast.details import Details
from undula_training.forecaster.evaluate import errors_by_steps, fresh_runs
from undula_training.forecaster.koopman import Config
from undula_training.forecaster.systems import SYSTEMS

WARM_UP = 20  # steps whose drifts give the usual mean and deviation


def standard(drifts):
    usual = drifts[:, :WARM_UP]
    return (drifts[:, WARM_UP:] - usual.mean(1, keepdims=True)) / (usual.std(1, keepdims=True) + 1e-30)


def cusum(drifts, latent):
    scores = standard(drifts)
    return np.abs(scores.sum(1)) > 2.576 * np.sqrt(scores.shape[1])


def ewma(drifts, latent):
    scores = standard(drifts)[:, :-31:-1]  # older ones weigh under a billionth
    return np.abs(scores @ 0.5 ** np.arange(1, scores.shape[1] + 1)) > 2.5 * np.sqrt(0.5 / 1.5)


def window(drifts, latent):
    before = drifts[:, -11:-1]
    return drifts.shape[1] > 10 and drifts[:, -1] > before.mean(1) + 2 * before.std(1)


def two_sample(drifts, latent):
    return drifts.shape[1] >= 30 and np.abs(ranksums(drifts[:, -15:], drifts[:, -30:-15], axis=1)[0]) > 2


def every(gap):
    return lambda drifts, latent: drifts.shape[1] % gap == 0


TRIGGERS = {
    "None": None,
    **{f"Every {gap}": every(gap) for gap in (1, 5, 20)},
    "Threshold": lambda drifts, latent: drifts[:, -1] > 0.5 * np.square(latent).mean(1),
    "Window": window,
    "CUSUM": cusum,
    "EWMA": ewma,
    "Two-sample": two_sample,
}


@torch.no_grad()
def errors(network, details, runs, trigger=None):
    """The MSE at 200 and at 1,000 steps. As in the service, a run that strays far from the range stays at its edge."""
    codec, memory, states = network.codec, None, []
    latent = codec.encode(torch.from_numpy(details.to_network(runs[:, 0])))
    drifts = np.zeros((len(runs), runs.shape[1] - 1))
    for age in range(drifts.shape[1]):
        free = network.step(latent, memory, age)
        if trigger and age:
            projected = network.step(codec.encode(codec.decode(latent)), memory, age)
            drifts[:, age - 1] = (free[0] - projected[0]).square().mean(1)
            with np.errstate(all="ignore"):
                fired = torch.from_numpy(
                    np.broadcast_to(trigger(drifts[:, :age], latent.numpy()), len(runs)).copy()
                )
            free[0][fired], free[1][fired] = projected[0][fired], projected[1][fired]
        latent, memory = free
        states.append(codec.decode(latent).numpy() * details.deviation + details.mean)
    reach = 1.1 * np.array(details.high)
    bounded = np.nan_to_num(np.stack(states, 1), nan=np.inf).clip(-reach, reach)
    found = errors_by_steps(bounded, runs[:, 1:], SYSTEMS["duffing"].scale)["mse"]
    return found["200"], found["1000"]


def cells(records, steps, name, runs, trigger=None):
    """The median over the seeds, and their range."""
    found = []
    for record in records:
        network = NETWORKS[name](Config(**record["config"]))
        network.load_state_dict(record["weights"][steps][name])
        found.append(errors(network, Details.model_validate(record["details"]), runs, trigger))
    return [f"{np.median(each):.2g} ({min(each):.2g}-{max(each):.2g})" for each in zip(*found, strict=True)]


if __name__ == "__main__":
    records = [torch.load(path) for path in sorted(Path(sys.argv[1]).glob("seed-*.pt"))]
    runs, budgets, papers = (
        fresh_runs("duffing", 600, 2027),
        sorted(records[0]["weights"]),
        next(iter(NETWORKS)),
    )
    columns = [f"Trained for {steps:,}: MSE at {ahead}" for steps in budgets for ahead in ("200", "1,000")]
    table(
        ["Network", *columns],
        (
            [name, *(cell for steps in budgets for cell in cells(records, steps, name, runs))]
            for name in NETWORKS
        ),
    )
    table(
        ["Re-encoding", *columns],
        (
            [name, *(cell for steps in budgets for cell in cells(records, steps, papers, runs, trigger))]
            for name, trigger in TRIGGERS.items()
        ),
    )

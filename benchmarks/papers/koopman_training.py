"""Trains the Koopman paper's preset and its rivals on Duffing, with the same batches, loss and optimiser.

python -m benchmarks.papers.koopman_training bundles/koopman [--steps N] [--seeds SEED ...]
"""

import argparse
import copy
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers.latent_steps import NETWORKS
from undula_training.forecaster.data import Windows, simulated
from undula_training.forecaster.recipe import PRESETS, Learner
from undula_training.run import Run, RunOptions

PRESET = PRESETS["paper"]
(PHASE,) = PRESET.phases
BETWEEN_CHECKS = 200  # steps


class Trainee:
    def __init__(self, kind, learner):
        torch.manual_seed(learner.run.seed)
        self.learner = copy.copy(learner)
        self.network = self.learner.network = kind(learner.config).to(learner.run.device)
        self.optimizer = PRESET.optimizer(self.network.parameters(), lr=PHASE.rate, fused=True)
        self.best, self.weights = np.inf, None

    def learn(self, batch):
        self.optimizer.zero_grad()
        self.learner.loss(PHASE, batch, None).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), PRESET.clip)
        self.optimizer.step()

    @torch.no_grad()
    def check(self, held_out):
        if (loss := self.learner.loss(PHASE, held_out, None).item()) < self.best:
            self.best = loss
            self.weights = {name: tensor.cpu().clone() for name, tensor in self.network.state_dict().items()}


class Cohort:
    """The networks of one seed."""

    def __init__(self, out, seed):
        material = simulated("duffing", PHASE.length, seed)
        self.learner = Learner(Run(RunOptions(out=out, seed=seed)), material, PRESET, 1)
        self.path, self.rng = out / f"seed-{seed}.pt", np.random.default_rng(seed)
        self.lessons = Windows(material.training, 1 + PHASE.length, material.stride)
        self.held_out = self.learner.states(Windows(material.held_out, 1 + PHASE.length).evenly(2048))
        self.trainees = {name: Trainee(kind, self.learner) for name, kind in NETWORKS.items()}
        self.record = {
            "details": material.details.plain(),
            "config": vars(self.learner.config),
            "weights": {},
        }

    def draw(self):
        return self.learner.states(self.lessons.draw(BETWEEN_CHECKS * PHASE.batch, self.rng)).split(
            PHASE.batch
        )

    def check(self, step):
        """Keeps the best weights as of the preset's last step, and as of now."""
        for trainee in self.trainees.values():
            trainee.check(self.held_out)
        kept = {at: weights for at, weights in self.record["weights"].items() if at == PHASE.steps}
        self.record["weights"] = kept | {step: {name: each.weights for name, each in self.trainees.items()}}
        torch.save(self.record, self.path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=PHASE.steps)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    given, started = parser.parse_args(), time.monotonic()
    torch.set_flush_denormal(True)
    given.out.mkdir(parents=True, exist_ok=True)
    cohorts = [Cohort(given.out, seed) for seed in given.seeds]
    for step in range(BETWEEN_CHECKS, given.steps + 1, BETWEEN_CHECKS):
        drawn = [each.draw() for each in cohorts]
        for batches in zip(*drawn, strict=True):
            for each, batch in zip(cohorts, batches, strict=True):
                for trainee in each.trainees.values():
                    trainee.learn(batch)
        for each in cohorts:
            each.check(step)
        losses = " ".join(f"{trainee.best:.2e}" for trainee in cohorts[0].trainees.values())
        print(
            f"Step {step}, {time.monotonic() - started:.0f} s. The first seed's losses: {losses}", flush=True
        )

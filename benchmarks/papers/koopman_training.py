"""Trains the Koopman paper's preset and its rivals on Duffing, with the same batches, loss and optimiser.

python -m benchmarks.papers.koopman_training bundles/koopman [--steps N] [--seeds N]

It needs CUDA. A step is thousands of tiny kernels, so each network's is captured as a graph, and all run side by side.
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
    def __init__(self, kind, learner, batch):
        torch.manual_seed(learner.run.seed)
        self.learner = copy.copy(learner)
        self.network = self.learner.network = kind(learner.config).cuda()
        self.optimizer = PRESET.optimizer(
            self.network.parameters(), lr=PHASE.rate, fused=True, capturable=True
        )
        self.batch, self.stream, self.graph = batch.clone(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.best, self.weights = np.inf, None
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self._step()  # once outside the graph, for what is allocated on first use
        with torch.cuda.graph(self.graph, stream=self.stream):
            self._step()

    def _step(self):
        self.optimizer.zero_grad()
        self.learner.loss(PHASE, self.batch, None).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), PRESET.clip)
        self.optimizer.step()

    def learn(self, batch):
        with torch.cuda.stream(self.stream):
            self.batch.copy_(batch)
            self.graph.replay()

    @torch.no_grad()
    def check(self, held_out):
        if (loss := self.learner.loss(PHASE, held_out, None).item()) < self.best:
            self.best, self.weights = loss, {k: v.cpu() for k, v in self.network.state_dict().items()}


class Class:
    """The networks of one seed."""

    def __init__(self, out, seed):
        material = simulated("duffing", PHASE.length, seed)
        self.learner = Learner(Run(RunOptions(out=out, seed=seed, device="cuda")), material, PRESET, 1)
        self.path, self.rng = out / f"seed-{seed}.pt", np.random.default_rng(seed)
        self.lessons = Windows(material.training, 1 + PHASE.length, material.stride)
        self.held_out = self.learner.states(Windows(material.held_out, 1 + PHASE.length).evenly(2048))
        first = self.draw()[0]
        self.trainees = {name: Trainee(kind, self.learner, first) for name, kind in NETWORKS.items()}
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
    parser.add_argument("--steps", type=int, default=10 * PHASE.steps)
    parser.add_argument("--seeds", type=int, default=3)
    given, started = parser.parse_args(), time.monotonic()
    given.out.mkdir(parents=True, exist_ok=True)
    classes = [Class(given.out, seed) for seed in range(given.seeds)]
    for step in range(BETWEEN_CHECKS, given.steps + 1, BETWEEN_CHECKS):
        drawn = [each.draw() for each in classes]
        torch.cuda.synchronize()
        for batches in zip(*drawn, strict=True):
            for each, batch in zip(classes, batches, strict=True):
                for trainee in each.trainees.values():
                    trainee.learn(batch)
        torch.cuda.synchronize()
        for each in classes:
            each.check(step)
        losses = " ".join(f"{trainee.best:.2e}" for trainee in classes[0].trainees.values())
        print(
            f"Step {step}, {time.monotonic() - started:.0f} s. The first seed's losses: {losses}", flush=True
        )

"""The one training loop: seeded, resumable, with early stopping."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from undula.core.bundle import ensure_free, write_atomically
from undula.core.errors import Invalid
from undula_training import checkpoint

UNFINISHED = "unfinished.pt"


@dataclass(frozen=True)
class Stage:
    """One optimisation. It ends after `steps` or `seconds`, or early, and keeps its best weights."""

    name: str
    # Of one batch, given the step; or its terms in turn, where the whole would not fit in memory.
    loss: Callable[[np.random.Generator, int], torch.Tensor | Iterator[torch.Tensor]]
    validate: Callable[[], float]  # lower is better
    optimizer: torch.optim.Optimizer
    steps: int
    schedule: Callable[[float], float]  # the share of the stage done -> a factor on every rate
    validations: int = 20
    seconds: float = math.inf
    patience: float = math.inf  # validations in a row without a gain
    goal: float = -math.inf
    clip: float = 1.0
    bfloat16: bool = False  # for the matrix products of the loss, on a device that has it


@dataclass
class Progress:
    """How far one stage has come: what resuming it needs."""

    best_weights: dict[str, Any]
    best: float = math.inf
    step: int = 0
    seconds: float = 0.0
    stale: int = 0
    finished: bool = False
    history: list[dict[str, float]] = field(default_factory=list)

    def done(self, stage: Stage) -> float:
        return min(max(self.step / stage.steps, self.seconds / stage.seconds), 1.0)

    def record(self, stage: Stage, network: nn.Module, loss: float) -> None:
        network.eval()
        with torch.no_grad():
            score = float(stage.validate())
        self.stale += 1
        if score < self.best:
            self.best, self.stale, self.best_weights = score, 0, copy.deepcopy(network.state_dict())
        self.history.append({"step": self.step, "seconds": self.seconds, "loss": loss, "validation": score})
        self.finished = self.done(stage) == 1 or self.stale >= stage.patience or score <= stage.goal


def warm_then_decay(done: float) -> float:
    return min(0.02 + done / 0.03, 1.0, 0.002 + (1 - done) / 0.7)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, where it halves the time of a step. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Run:
    """The training of the bundle `out`, through any number of stages."""

    def __init__(
        self, out: Path, command: str = "", seed: int = 0, resume: bool = False, overwrite: bool = False
    ) -> None:
        ensure_free(out, overwrite)
        self.out, self.command, self.seed = out, command, seed
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.stages: list[Progress] = []
        self._saved = self._unfinished() if resume else {"stages": []}
        torch.manual_seed(seed)

    def _unfinished(self) -> dict[str, Any]:
        if not (self.out / UNFINISHED).exists():
            raise Invalid(f"{self.out} holds no unfinished run to resume")
        saved = checkpoint.load(self.out / UNFINISHED)
        if saved["command"] != self.command:
            raise Invalid(f"the unfinished run in {self.out} was `{saved['command']}`; add --resume to that")
        return saved

    def fit(self, network: nn.Module, stage: Stage) -> float:
        """Leaves `network` with its best weights, and returns their validation score."""
        rates = [group["lr"] for group in stage.optimizer.param_groups]
        progress = self._begin(network, stage)
        with tqdm(total=100, desc=stage.name, disable=None, bar_format=_BAR) as bar:
            while not progress.finished:
                network.train()
                losses: list[float] = []
                until = (math.floor(progress.done(stage) * stage.validations + 1e-9) + 1) / stage.validations
                while not losses or progress.done(stage) < min(until, 1.0):
                    for group, rate in zip(stage.optimizer.param_groups, rates, strict=True):
                        group["lr"] = rate * stage.schedule(progress.done(stage))
                    losses.append(self._step(network, stage, progress))
                    bar.update(int(100 * progress.done(stage)) - bar.n)
                progress.record(stage, network, float(np.mean(losses)))
                self._save(network, stage)
                bar.write(_LINE.format(name=stage.name, **progress.history[-1]))
        if not math.isfinite(progress.best):
            raise Invalid(f"training diverged: {stage.name} never had a finite validation score")
        network.load_state_dict(progress.best_weights)
        network.eval()
        return progress.best

    def _begin(self, network: nn.Module, stage: Stage) -> Progress:
        if len(self.stages) < len(self._saved["stages"]):
            progress = Progress(**self._saved["stages"][len(self.stages)])
            if not progress.finished:
                network.load_state_dict(self._saved["weights"])
                stage.optimizer.load_state_dict(self._saved["optimizer"])
        else:
            progress = Progress(copy.deepcopy(network.state_dict()))
        self.stages.append(progress)
        return progress

    def _step(self, network: nn.Module, stage: Stage, progress: Progress) -> float:
        started = time.monotonic()
        # Each step has a seed of its own, so a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([self.seed, len(self.stages), progress.step])
        torch.manual_seed(int(rng.integers(2**63)))
        network.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, stage.bfloat16 and has_bfloat16(self.device)):
            loss = stage.loss(rng, progress.step)
        total = 0.0
        for term in [loss] if isinstance(loss, torch.Tensor) else loss:
            term.backward()
            total += term.item()
        if nn.utils.clip_grad_norm_(network.parameters(), stage.clip).isfinite():
            stage.optimizer.step()
        progress.step += 1
        progress.seconds += time.monotonic() - started
        return total

    def _save(self, network: nn.Module, stage: Stage) -> None:
        record = {
            "command": self.command,
            "stages": [vars(progress) for progress in self.stages],
            "weights": network.state_dict(),
            "optimizer": stage.optimizer.state_dict(),
        }
        write_atomically(self.out / UNFINISHED, checkpoint.dump(record))


_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_LINE = "{name}: step {step}, {seconds:.0f} s, loss {loss:.4g}, validation {validation:.4g}"

"""One optimisation: what it is given, and how far it has come."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn


@dataclass(frozen=True)
class Stage:
    """One optimisation. It ends after `steps` or `seconds`, or early, and keeps its best weights.

    The starting weights compete too.
    """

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
    best_step: int = 0  # 0 where nothing beat the starting weights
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
        self.stale += bool(self.step)
        if score < self.best:
            self.best, self.best_step, self.stale = score, self.step, 0
            self.best_weights = copy.deepcopy(network.state_dict())
        self.history.append({"step": self.step, "seconds": self.seconds, "loss": loss, "validation": score})
        self.finished = self.done(stage) == 1 or self.stale >= stage.patience or score <= stage.goal


def warm_then_decay(done: float) -> float:
    return min(0.02 + done / 0.03, 1.0, 0.002 + (1 - done) / 0.7)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware, where it halves the time of a step. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

"""Trains a Koopman network, in phases: for a built-in system, or as the paper does."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor

from undula.core.errors import Invalid, option
from undula.tasks.forecast.details import Floats
from undula_training.checkpoint import Checkpoint
from undula_training.forecaster.data import Material, Windows, room
from undula_training.forecaster.koopman import Config, Koopman
from undula_training.forecaster.triggers import calibrate
from undula_training.run import Run
from undula_training.stage import Stage

LARGEST_STATE = 80  # values; the filter's cost grows with it
OPTIMIZER = partial(SOAP, weight_decay=0, precondition_frequency=20)


@dataclass(frozen=True)
class Phase:
    name: str
    steps: int
    minutes: float
    batch: int
    length: int  # of a rollout
    rate: float
    remember: bool = True
    reencode: tuple[float, float] | None = None  # each rollout draws its chance of it a step from this range
    prediction: float = 1.0  # the weights of the published losses
    linearity: float = 0.0
    reconstruction: float = 0.0
    orthogonality: float = 0.0
    fading: float = 0.0  # step t weighs t ** -fading


def distance(error: Tensor) -> Tensor:
    """Unsquared, so that small errors still pull."""
    lengths: Tensor = error.norm(dim=-1)
    return lengths


def squared(error: Tensor) -> Tensor:
    return error.square().mean(-1)


def settling(done: float) -> float:
    return float(min(0.01 + done / 0.03, (1 - done) ** 1.5))


@dataclass(frozen=True)
class Preset:
    config: Config
    phases: tuple[Phase, ...]
    optimizer: Callable[..., torch.optim.Optimizer] = OPTIMIZER
    schedule: Callable[[float], float] = settling
    measure: Callable[[Tensor], Tensor] = distance
    clip: float = 1.0

    def within(self, minutes: float) -> "Preset":
        """With every phase shortened or lengthened alike."""
        factor = minutes / sum(phase.minutes for phase in self.phases)

        def scaled(phase: Phase) -> Phase:
            return replace(phase, steps=max(round(phase.steps * factor), 1), minutes=phase.minutes * factor)

        return replace(self, phases=tuple(map(scaled, self.phases)))


# Training the memory from the start is a hundred times worse than adding it to a finished operator.
PRESETS = {
    "default": Preset(
        Config(),
        (
            Phase("operator", 24_000, 6.5, 256, 3, 3e-3, remember=False, linearity=0.02, fading=1),
            Phase("memory", 1_500, 1.5, 128, 14, 1.2e-4, reencode=(0.4, 1)),
        ),
    ),
    "paper": Preset(
        Config(latent=100, hidden=100, layers=2, codec="autoencoder"),
        (Phase("paper", 2_000, 8, 128, 50, 1e-3, True, None, 0.01, 1, 0.01, 10),),
        optimizer=torch.optim.AdamW,
        schedule=lambda done: 1.0,
        measure=squared,
        clip=0.05,
    ),
}


class Learner:
    """A network with a given number of delays, and its lessons."""

    def __init__(self, run: Run, material: Material, preset: Preset, delays: int) -> None:
        self.run, self.material, self.preset = run, material, preset
        config = replace(preset.config, variables=len(material.details.variables), delays=delays)
        self.config = replace(config, latent=max(config.latent, 8 * ((config.state + 31) // 8)))
        torch.manual_seed(run.seed)
        self.network = Koopman(self.config)
        self.network.to(run.device)

    def states(self, windows: Floats) -> Tensor:
        """[batch, rows, variables] in the user's units to [batch, steps, state] in the network's."""
        rows = torch.from_numpy(self.material.details.to_network(windows)).to(self.run.device)
        return rows.unfold(1, self.config.delays, 1).flip(-1).mT.flatten(2)

    def loss(self, phase: Phase, states: Tensor, rng: np.random.Generator) -> Tensor:
        network, codec, measure = self.network, self.network.codec, self.preset.measure
        batch, steps, variables = len(states), states.shape[1] - 1, self.config.variables
        reencode = np.zeros((batch, steps), np.bool_)
        if phase.reencode:
            reencode = rng.random(reencode.shape) < rng.uniform(*phase.reencode, (batch, 1))
            reencode[:, 2:] |= ~(reencode[:, 1:-1] | reencode[:, :-2])
        encoded = codec.encode(states if phase.linearity else states[:, :1])
        latents = network.roll(encoded[:, 0], torch.from_numpy(reencode), phase.remember)
        losses = phase.prediction * measure((codec.decode(latents) - states[:, 1:])[..., :variables])
        if phase.linearity:
            losses = losses + phase.linearity * measure(latents - encoded[:, 1:])
        loss = (losses * torch.arange(1.0, steps + 1, device=states.device) ** -phase.fading).mean()
        if phase.reconstruction:
            loss = loss + phase.reconstruction * measure(codec.decode(encoded) - states).mean()
        if phase.orthogonality:
            operator = network.operator()
            gap = operator @ operator.T - torch.eye(len(operator), device=states.device)
            loss = loss + phase.orthogonality * gap.norm() / gap.numel()
        return loss

    def fit(self, phase: Phase) -> float:
        """Returns the loss on held-out rollouts."""
        material, delays = self.material, self.config.delays
        length = (
            phase.length if material.details.system else min(phase.length, room(material.training, delays))
        )
        lessons = Windows(material.training, delays + length, material.stride)
        length = min(phase.length, room(material.held_out, delays))
        checks = self.states(Windows(material.held_out, delays + length).evenly(2048))
        stage = Stage(
            phase.name,
            loss=lambda rng, step: self.loss(phase, self.states(lessons.draw(phase.batch, rng)), rng),
            validate=lambda: self.loss(phase, checks, np.random.default_rng(0)).item(),
            optimizer=self.preset.optimizer(self.network.parameters(), lr=phase.rate),
            steps=phase.steps,
            seconds=phase.minutes * 60,
            schedule=self.preset.schedule,
            validations=10,
            clip=self.preset.clip,
        )
        return self.run.fit(self.network, stage)


def train(run: Run, material: Material, preset: Preset, delays: int = 1) -> Checkpoint:
    torch.set_flush_denormal(True)
    if delays > (
        most := max(min(LARGEST_STATE // len(material.details.variables), material.stretch // 2), 1)
    ):
        raise Invalid(
            f"{option('delays')} is {delays}; expected at most {most} for so many rows and variables"
        )
    learner = Learner(run, material, preset, delays)
    for phase in preset.phases:
        learner.fit(phase)
    config = learner.config
    details = material.details.model_copy(
        update={"delays": delays, "latent": config.latent, "memory": config.memory}
    )
    checkpoint = Checkpoint("forecast", asdict(config), learner.network.cpu().state_dict(), {})
    return calibrate(checkpoint, details, material)

"""Trains a forecaster, in phases."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor

from undula.core.errors import Invalid
from undula.tasks.forecast.details import Floats, Units
from undula_training.checkpoint import Checkpoint
from undula_training.forecaster.calibrate import calibrate
from undula_training.forecaster.data import Material, Windows, room
from undula_training.forecaster.model import Config, Koopman
from undula_training.run import Run
from undula_training.stage import Stage

DELAYS = (1, 2, 4, 8, 16, 32)
LARGEST_STATE = 40  # values; the filter's cost grows with it
NEGLIGIBLE = 2e-3  # an error, in spreads, that more delays need not improve on
_SOAP = partial(SOAP, weight_decay=0, precondition_frequency=20)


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
    trial: Phase | None = None  # how numbers of delays are compared; without it the columns are the state
    most_firing: float = 0.46
    optimizer: Callable[..., torch.optim.Optimizer] = _SOAP
    schedule: Callable[[float], float] = settling
    measure: Callable[[Tensor], Tensor] = distance
    clip: float = 1.0

    def within(self, minutes: float) -> "Preset":
        """With every phase shortened or lengthened alike."""
        factor = minutes / sum(phase.minutes for phase in self.phases)

        def scaled(phase: Phase) -> Phase:
            return replace(phase, steps=max(round(phase.steps * factor), 1), minutes=phase.minutes * factor)

        return replace(self, phases=tuple(map(scaled, self.phases)), trial=self.trial and scaled(self.trial))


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
RECORDED = Preset(
    Config(layers=2),
    (
        Phase("operator", 2_500, 1.5, 128, 4, 3e-3, remember=False, reencode=(0.5, 1.5), linearity=0.02),
        Phase("rollouts", 1_500, 2, 128, 16, 2e-3, remember=False, reencode=(0.8, 2)),
        Phase("memory", 500, 2.5, 128, 40, 3e-4, reencode=(0.8, 2)),
    ),
    trial=Phase("trial", 800, 0.3, 128, 6, 5e-3, remember=False, reencode=(1, 1)),
    most_firing=1.0,
)


class Learner:
    """A network with a given number of delays, and its lessons."""

    def __init__(self, run: Run, material: Material, preset: Preset, delays: int) -> None:
        self.run, self.material, self.preset = run, material, preset
        self.units = Units(material.details)
        config = replace(preset.config, variables=len(material.details.variables), delays=delays)
        self.config = replace(config, latent=max(config.latent, 8 * ((config.state + 31) // 8)))
        torch.manual_seed(run.seed)
        self.network = Koopman(self.config)
        if preset.trial and config.codec == "lifted":
            pairs = self.states(Windows(material.training, delays + 1).evenly(20_000)).double().cpu()
            before, after = pairs[:, 0], pairs[:, 1, : config.variables]
            ridge = 1e-6 * len(pairs) * torch.eye(config.state)
            self.network.start_from(torch.linalg.solve(before.T @ before + ridge, before.T @ after).T.float())
        self.network.to(run.device)

    def states(self, windows: Floats) -> Tensor:
        """[batch, rows, variables] in the user's units to [batch, steps, state] in the network's."""
        rows = torch.from_numpy(self.units.to_network(windows)).to(self.run.device)
        return rows.unfold(1, self.config.delays, 1).flip(-1).mT.flatten(2)

    def loss(self, phase: Phase, states: Tensor, rng: np.random.Generator) -> Tensor:
        network, codec, measure = self.network, self.network.codec, self.preset.measure
        batch, steps, variables = len(states), states.shape[1] - 1, self.config.variables
        reencode = np.zeros((batch, steps), np.bool_)
        if phase.reencode:
            reencode = rng.random(reencode.shape) < rng.uniform(*phase.reencode, (batch, 1))
            reencode[:, 2:] |= ~(reencode[:, 1:-1] | reencode[:, :-2])
        encoded = codec.encode(states if phase.linearity else states[:, :1])
        latents = network.roll(encoded[:, 0], torch.from_numpy(reencode).to(states.device), phase.remember)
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

    def fit(self, phase: Phase, judged_over: int = 0) -> float:
        """Returns the loss on held-out rollouts, of the phase's own length or `judged_over` steps."""
        material, delays = self.material, self.config.delays
        length = (
            phase.length if material.details.system else min(phase.length, room(material.training, delays))
        )
        lessons = Windows(material.training, delays + length, material.stride)
        length = min(judged_over or phase.length, room(material.held_out, delays))
        checks = self.states(Windows(material.held_out, delays + length).evenly(2048))
        stage = Stage(
            phase.name,
            loss=lambda rng, step: self.loss(phase, self.states(lessons.draw(phase.batch, rng)), rng),
            validate=lambda: self.loss(phase, checks, np.random.default_rng(0)).item(),
            optimizer=self.preset.optimizer(self.network.parameters(), lr=phase.rate),
            steps=phase.steps,
            seconds=phase.minutes * 60,
            schedule=self.preset.schedule,
            validations=1 if judged_over else 10,
            clip=self.preset.clip,
        )
        return self.run.fit(self.network, stage)


def choose_delays(run: Run, material: Material, preset: Preset, trial: Phase) -> int:
    """The fewest readings to a state that forecast nearly as well as any number does, after a short training."""
    most = max(min(LARGEST_STATE // len(material.details.variables), material.stretch // 4), 1)
    horizon = min(32, room(material.held_out, most))
    errors = {}
    for delays in (delays for delays in DELAYS if delays <= most):
        named = replace(trial, name=f"trial of {delays} to a state")
        errors[delays] = Learner(run, material, preset, delays).fit(named, horizon)
        if errors[delays] < NEGLIGIBLE:
            return delays
    return min(delays for delays, error in errors.items() if error <= 1.1 * min(errors.values()))


def train(run: Run, material: Material, preset: Preset, delays: int | None = None) -> Checkpoint:
    torch.set_flush_denormal(True)
    if delays is None:
        delays = choose_delays(run, material, preset, preset.trial) if preset.trial else 1
    elif delays > (
        most := max(min(2 * LARGEST_STATE // len(material.details.variables), material.stretch // 2), 1)
    ):
        raise Invalid(f"--delays is {delays}; expected at most {most} for so many rows and variables")
    learner = Learner(run, material, preset, delays)
    for phase in preset.phases:
        learner.fit(phase)
    config = learner.config
    details = material.details.model_copy(
        update={"delays": delays, "latent": config.latent, "memory": config.memory}
    )
    checkpoint = Checkpoint("forecast", asdict(config), learner.network.cpu().state_dict(), {})
    checkpoint.details = calibrate(checkpoint, details, material, preset.most_firing).plain()
    return checkpoint

"""The forecaster of a log: the next reading from a state of delays and inputs, re-encoded at every step.

With z = [x, MLP(x)], the reading is the first rows of K (z + AFT); the rest of K z would be replaced at once.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from undula_training.checkpoint import Checkpoint
from undula_training.export import Graph

REMEMBERED = 10  # latents, as in the published memory
MEMORY_WIDTH = 8


@dataclass(frozen=True)
class Config:
    variables: int
    inputs: int
    delays: int  # rows in a state
    lags: int = 0  # of which the lifting sees so many; 0 is a linear model
    features: int = 0
    hidden: int = 0
    members: int = 0  # lifted models, whose mean is the forecast
    remember: bool = False
    angles: list[int] = field(default_factory=list)
    level_rows: int = (
        0  # the mean of so many rows tells whether a fixed level still holds; 0 if none is fixed
    )
    kind: str = "autoregression"

    @property
    def width(self) -> int:
        return self.variables + self.inputs

    @property
    def span(self) -> int:
        """The rows that the lifting and its memory see."""
        return self.lags + self.remember * (REMEMBERED - 1)

    def size(self, rows: int) -> int:
        return self.inputs + rows * self.width


class Dense(nn.Module):
    """A linear layer for each member."""

    def __init__(self, members: int, inputs: int, outputs: int, start: float = 1) -> None:
        super().__init__()
        self.weight, self.bias = (
            nn.Parameter((2 * torch.rand(members, rows, outputs) - 1) * start / inputs**0.5)
            for rows in (inputs, 1)
        )

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values, self.weight)


class Lifted(nn.Module):
    """Linear models of few lags, each with a learned correction that starts at zero. The first axis is the member's."""

    base: Tensor
    bias: Tensor
    whitening: Tensor
    centre: Tensor
    radians: Tensor
    scale: Tensor
    places: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, size, members = config, config.size(config.lags), config.members
        self.register_buffer("base", torch.zeros(members, size, config.variables))
        self.register_buffer("bias", torch.zeros(members, 1, config.variables))
        self.register_buffer("whitening", torch.zeros(size, config.features))
        self.register_buffer("centre", torch.zeros(config.features))
        self.register_buffer("radians", torch.zeros(size, len(config.angles)))
        self.register_buffer("scale", torch.ones(config.variables))
        self.register_buffer(
            "places", torch.arange(REMEMBERED)[:, None] * config.width + torch.arange(size), False
        )
        seen, hidden = config.features + 2 * len(config.angles), config.hidden
        self.lift = nn.Sequential(
            Dense(members, seen, hidden), nn.SiLU(), Dense(members, hidden, hidden), nn.SiLU()
        )
        self.operator = Dense(members, seen + hidden, config.variables, start=0)
        if config.remember:
            self.projection = Dense(members, seen + hidden, 3 * MEMORY_WIDTH)
            self.position = nn.Parameter(torch.zeros(members, REMEMBERED, MEMORY_WIDTH))
            self.recall = Dense(members, MEMORY_WIDTH, config.variables, start=0)

    def encode(self, state: Tensor) -> Tensor:
        features = state @ self.whitening - self.centre
        if self.config.angles:
            angles = state @ self.radians
            features = torch.cat([features, angles.sin(), angles.cos()], -1)
        return torch.cat([features, self.lift(features)], -1)

    def forward(self, state: Tensor) -> Tensor:
        """[member, batch, state] to [member, batch, variable]."""
        if not self.config.remember:
            return self._read(state, self.encode(state[..., : self.base.shape[1]]), None)
        latents = self.encode(state[..., self.places].flatten(1, 2))
        return self._read(
            state, latents[:, ::REMEMBERED], self.projection(latents).unflatten(1, (-1, REMEMBERED))
        )

    def run(self, state: Tensor, inputs: Tensor) -> Tensor:
        """A free run, as `forward` would make it, with each latent encoded once. `state` lacks its first inputs."""
        readings, memory = [], None
        for driving in inputs.unbind(2):
            state = torch.cat([driving, state], 2) if self.config.inputs else state
            latent = self.encode(state[..., : self.base.shape[1]])
            if memory is not None:
                memory = torch.cat([self.projection(latent)[:, :, None], memory[:, :, :-1]], 2)
            elif self.config.remember:
                memory = self.projection(self.encode(state[..., self.places].flatten(1, 2))).unflatten(
                    1, (-1, REMEMBERED)
                )
            readings.append(self._read(state, latent, memory))
            state = torch.cat([readings[-1], state[..., : -self.config.width]], 2)
        return torch.stack(readings, 2)

    def _read(self, state: Tensor, latent: Tensor, memory: Tensor | None) -> Tensor:
        change: Tensor = self.operator(latent)
        if memory is not None:
            query, key, value = memory.split(MEMORY_WIDTH, -1)
            attention = query[:, :, 0].sigmoid() * ((key + self.position[:, None]).softmax(2) * value).sum(2)
            change = change + self.recall(attention)
        return torch.baddbmm(self.bias, state[..., : self.base.shape[1]], self.base) + change * self.scale

    def each(self, state: Tensor) -> Tensor:
        """Every member's forecast from the same states."""
        readings: Tensor = self(state.expand(self.config.members, -1, -1))
        return readings


class Autoregression(nn.Module):
    """What is served: the forecast of the next reading, and what the alarms expect it to be.

    Both are the lifted models', if there are any, within the range on which they were trained. Beyond that, they are
    the linear models'.
    """

    middle: Tensor
    reach: Tensor
    averaging: Tensor
    rest: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.forecaster, self.watcher = (
            nn.Linear(config.size(config.delays), config.variables) for _ in range(2)
        )
        self.lifted = Lifted(config) if config.members else None
        self.register_buffer("middle", torch.zeros(config.size(1)))
        self.register_buffer("reach", torch.ones(config.size(1)))
        self.register_buffer("averaging", torch.zeros(config.size(config.level_rows), config.variables))
        self.register_buffer("rest", torch.zeros(config.variables, config.variables))

    def forward(self, state: Tensor) -> tuple[Tensor, Tensor]:
        reading, expected = self.forecaster(state), self.watcher(state)
        if self.config.level_rows:
            # A level that training never saw is followed, and not pulled back to the old one.
            level, readings = (
                state[:, : len(self.averaging)] @ self.averaging,
                slice(self.config.inputs, None),
            )
            unseen = (level - self.middle[readings]).abs() > self.reach[readings]
            reading = reading + (level * unseen) @ self.rest
        if self.lifted is not None:
            known = ((state[:, : len(self.middle)] - self.middle).abs() - self.reach).amax(
                -1, keepdim=True
            ) <= 0
            lifted = self.lifted.each(state[:, : self.config.size(self.config.span)]).mean(0)
            reading, expected = torch.where(known, lifted, reading), torch.where(known, lifted, expected)
        return reading, expected


def graph(checkpoint: Checkpoint) -> Graph:
    config = Config(**checkpoint.config)
    network = Autoregression(config).double()
    network.load_state_dict(checkpoint.weights)
    generator, size = torch.Generator().manual_seed(0), config.size(config.delays)
    # Flat, usual, and far beyond the range.
    examples = [
        (scale * torch.randn(batch, size, generator=generator, dtype=torch.float64),)
        for batch, scale in [(3, 0.3), (1, 0.0), (8, 1.0), (2, 1e3)]
    ]
    return Graph(network, {"state": {0: "batch"}}, ["reading", "expected"], examples)

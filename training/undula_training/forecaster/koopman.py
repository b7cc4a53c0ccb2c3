"""The Koopman forecaster: a latent that moves linearly, with an attention-free memory of its past."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from undula_training.checkpoint import Checkpoint
from undula_training.export import Graph


@dataclass(frozen=True)
class Config:
    variables: int = 0
    delays: int = 1  # a state is this many readings, newest first
    latent: int = 32
    hidden: int = 64
    layers: int = 3
    memory: int = 10
    codec: str = "lifted"
    stride: int = 1  # steps in a leap

    @property
    def state(self) -> int:
        return self.variables * self.delays


def perceptron(inputs: int, outputs: int, config: Config, activation: type[nn.Module]) -> nn.Sequential:
    widths = [inputs, *[config.hidden] * config.layers]
    hidden = (part for width in widths[:-1] for part in (nn.Linear(width, config.hidden), activation()))
    return nn.Sequential(*hidden, nn.Linear(config.hidden, outputs))


class Lifted(nn.Module):
    """z = [x, MLP(x)]: decoding is exact, so re-encoding adds no error."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.size = config.state
        self.features = perceptron(config.state, config.latent - config.state, config, nn.SiLU)

    def encode(self, state: Tensor) -> Tensor:
        return torch.cat([state, self.features(state)], -1)

    def decode(self, latent: Tensor) -> Tensor:
        return latent[..., : self.size]


class Autoencoder(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.encode = perceptron(config.state, config.latent, config, nn.LeakyReLU)
        self.decode = perceptron(config.latent, config.state, config, nn.LeakyReLU)


CODECS: dict[str, type[Lifted | Autoencoder]] = {"lifted": Lifted, "autoencoder": Autoencoder}


class Koopman(nn.Module):
    """z' = K (z + AFT(z and the latents before it)), where K = base + gain · change."""

    base: Tensor
    gain: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.codec = CODECS[config.codec](config)
        self.change = nn.Parameter(torch.zeros(config.latent, config.latent))
        self.query, self.key, self.value = (nn.Linear(config.latent, config.latent, False) for _ in range(3))
        nn.init.zeros_(self.value.weight)
        self.position = nn.Parameter(torch.zeros(config.memory, config.memory))
        self.register_buffer("base", torch.eye(config.latent))
        self.register_buffer("gain", torch.full((config.latent, 1), 0.1))

    def operator(self) -> Tensor:
        return self.base + self.gain * self.change

    def projection(self) -> Tensor:
        root = math.sqrt(self.config.latent)
        return torch.cat([self.query.weight, self.key.weight / root, self.value.weight / root])

    def roll(self, latent: Tensor, reencode: Tensor, remember: bool) -> Tensor:
        """The latents that follow, [batch, step, latent], each re-encoded afterwards where `reencode` says.

        That stays on the CPU, so that asking it never waits for a GPU.
        """
        operator, projection, weights = self.operator().T, self.projection().T, self.position.exp()
        memory = latent.new_zeros(len(latent), self.config.memory - 1, 2 * self.config.latent)
        latents = []
        for step, chosen in enumerate(reencode.T):
            if remember:
                latent, memory = attend(latent, memory, projection, weights[min(step, len(weights) - 1)])
            latents.append(latent := latent @ operator)
            if step + 1 < reencode.shape[1] and chosen.any():
                projected = self.codec.encode(self.codec.decode(latent))
                latent = torch.where(chosen[:, None].to(latent.device), projected, latent)
        return torch.stack(latents, 1)


def attend(latent: Tensor, memory: Tensor, projection: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Returns z + AFT, and the memory with z added.

    The memory holds exp(k) and exp(k) · v for each earlier latent, newest first. An empty place is zero and
    so weighs nothing, which lets the window grow from one.
    """
    size = projection.shape[0]
    query, key, value = (latent @ projection).split(size, -1)
    key = key.clamp(-20, 20).exp()
    window = torch.cat([torch.cat([key, key * value], -1)[:, None], memory], 1)
    total, weighted = (weights @ window).reshape(-1, 2 * size).split(size, -1)
    return latent + query.sigmoid() * weighted / total, window[:, :-1]


class Step(nn.Module):
    """One step as it is served. Whether to go on from `latent` or from `projected` is the caller's choice."""

    operator: Tensor
    projection: Tensor
    weights: Tensor

    def __init__(self, network: Koopman) -> None:
        super().__init__()
        self.codec, self.variables = network.codec, network.config.variables
        self.register_buffer("operator", network.operator().detach().T.contiguous())
        self.register_buffer("projection", network.projection().detach().T.contiguous())
        self.register_buffer("weights", network.position.detach().exp()[:, None])
        self.leaping = Leap(self, network.config.stride) if network.config.stride > 1 else None

    def forward(self, latent: Tensor, memory: Tensor, age: Tensor) -> tuple[Tensor, ...]:
        latent, memory = attend(latent, memory, self.projection, self.weights.index_select(0, age))
        latent = latent @ self.operator
        state = self.codec.decode(latent)
        projected = self.codec.encode(state)
        return state[:, : self.variables], latent, projected, (projected - latent).norm(dim=-1), memory

    def encode(self, state: Tensor) -> Tensor:
        latent: Tensor = self.codec.encode(state)
        return latent

    def leap(self, latent: Tensor, memory: Tensor, age: Tensor) -> tuple[Tensor, ...]:
        assert self.leaping is not None
        outputs: tuple[Tensor, ...] = self.leaping(latent, memory, age)
        return outputs


class Leap(nn.Module):
    """Several steps between two looks at the drift, in as many operations as one. For a lifted codec.

    Linear steps need no loop: they are one product with the powers of K. The memory is read for all of them at once,
    from the latents that they would have without it, which is right to first order in what it adds.
    """

    weights: Tensor
    to_readings: Tensor
    to_latent: Tensor

    def __init__(self, step: Step, stride: int) -> None:
        super().__init__()
        self.codec, self.size, size, remembered = (
            step.codec,
            len(step.operator),
            len(step.operator),
            len(step.weights),
        )
        powers = [
            torch.linalg.matrix_power(step.operator.double(), power).float() for power in range(stride + 1)
        ]
        query, key, value = step.projection.split(size, 1)
        # The memory holds exp(k) and exp(k) · v, which are exp([k, k]) · [1, v]. The newest latent comes first.
        self.query = _fixed(
            torch.cat([power @ query for power in powers[:-1]], 1), torch.zeros(stride * size)
        )
        self.keys, self.values = (
            _fixed(torch.cat([power @ weights for power in powers[-2::-1]], 1), bias.repeat(stride))
            for weights, bias in [
                (torch.cat([key, key], 1), torch.zeros(2 * size)),
                (torch.cat([0 * value, value], 1), torch.cat([torch.ones(size), torch.zeros(size)])),
            ]
        )
        weights = torch.zeros(remembered, stride, remembered + stride - 1)
        for at in range(stride):
            ages = (torch.arange(remembered) + at).clamp(max=remembered - 1)
            weights[:, at, stride - 1 - at :][:, :remembered] = step.weights[ages, 0]
        self.register_buffer("weights", weights)
        # From [z, AFT 1, AFT 2...] to the latent after each step.
        reaching = [
            torch.cat([powers[end], *(powers[max(end - at, 0)] * (at < end) for at in range(stride))])
            for end in range(1, stride + 1)
        ]
        self.register_buffer("to_readings", torch.cat([each[:, : step.variables] for each in reaching], 1))
        self.register_buffer("to_latent", reaching[-1])

    def forward(self, latent: Tensor, memory: Tensor, age: Tensor) -> tuple[Tensor, ...]:
        entries = self.keys(latent).clamp(-20, 20).exp() * self.values(latent)
        window = torch.cat([entries.reshape(-1, self.weights.shape[1], 2 * self.size), memory], 1)
        total, weighted = (self.weights.index_select(0, age) @ window).split(self.size, -1)
        recalled = self.query(latent).sigmoid() * (weighted / total).reshape(-1, self.query.out_features)
        both = torch.cat([latent, recalled], 1)
        latent = both @ self.to_latent
        projected = self.codec.encode(self.codec.decode(latent))
        drift = (projected - latent).norm(dim=-1)
        return both @ self.to_readings, latent, projected, drift, window[:, : len(self.weights) - 1]


def _fixed(weights: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(*weights.shape)
    layer.load_state_dict({"weight": weights.T, "bias": bias})
    return layer.requires_grad_(False)


class Encoder(Step):
    def forward(self, state: Tensor) -> Tensor:  # type: ignore[override]
        return self.encode(state)


def graph(checkpoint: Checkpoint) -> Graph:
    config = Config(**checkpoint.config)
    network = Koopman(config)
    network.load_state_dict(checkpoint.weights)
    step, generator = Step(network), torch.Generator().manual_seed(0)
    states = [(torch.randn(batch, config.state, generator=generator) / 2,) for batch in (3, 1, 8)]
    examples = [
        (
            step.encode(state).detach(),
            torch.rand(len(state), config.memory - 1, 2 * config.latent, generator=generator),
            torch.randint(config.memory, (len(state),), generator=generator),
        )
        for (state,) in states
    ]
    batch = {0: "batch"}
    encoder = Graph(Encoder(network), {"state": batch}, ["latent"], states)
    inputs = {"latent": batch, "memory": batch, "age": batch}
    outputs = ["reading", "next_latent", "projected", "drift", "next_memory"]
    leap = {"leap": Graph(step.leaping, inputs, outputs, examples)} if step.leaping else {}
    return Graph(step, inputs, outputs, examples, methods={"encode": encoder} | leap)

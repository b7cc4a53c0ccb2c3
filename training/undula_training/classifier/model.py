"""The three-enzyme classifier: a frozen prior, a transformer with a memory, and a fast gate."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from undula_training.checkpoint import Checkpoint
from undula_training.classifier.examples import Examples
from undula_training.classifier.filters import Filters
from undula_training.classifier.format1 import BankStem
from undula_training.classifier.votes import Votes, VotesAlone
from undula_training.export import Graph


@dataclass(frozen=True)
class Config:
    classes: int
    width: int
    heads: int
    layers: int
    hidden: int
    length: int = 512
    channels: int = 1
    stem: str = "patches"  # or "votes"; in format 1, "bank"
    exact: bool = True  # whether every input has `length` samples
    kernels: int = 0  # at each scale of the votes' filters
    exemplars: int = 0  # that the votes' novelty is measured from
    patch: int = 1
    stem_hidden: int = 128
    prototypes: int = 64
    norm_first: bool = True
    dropout: float = 0.0
    stock_start: bool = False  # the layers start as those of torch's own TransformerEncoder do
    # If given, one more logit means "none of these": for each class, how much of that takes its label away.
    none_limits: tuple[float, ...] = ()
    # If given, there is that logit too, and a label needs all the others together to be less likely than this.
    # "None" counts twice, because training cannot show every kind of foreign signal.
    doubt_limit: float = 0.0


def mlp(inputs: int, hidden: int, outputs: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


class Patches(nn.Module):
    """One token for each `patch` samples."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.tokens = config.length // config.patch
        self.mlp = mlp(config.patch, config.stem_hidden, config.width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens, and a novelty of zero: this stem leaves that to the "none" class."""
        return self.mlp(x.reshape(x.shape[0], self.tokens, -1)), torch.zeros_like(x[:, 0, 0])


class Dropout(nn.Dropout):
    """On a CPU, torch's own takes longer to draw its masks than the paper's network does to multiply."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(input.numel() // 4 + 1)
        kept = bits.view(np.uint16)[: input.numel()] >= round(self.p * 2**16)
        return input * torch.from_numpy(kept * np.float32(1 / (1 - self.p))).view_as(input)


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads, self.norm_first = config.heads, config.norm_first
        self.qkv = nn.Linear(config.width, 3 * config.width)
        self.out = nn.Linear(config.width, config.width)
        self.mlp = mlp(config.width, config.hidden, config.width)
        self.first, self.second = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        if config.stock_start:
            nn.init.xavier_uniform_(self.qkv.weight)
            nn.init.zeros_(self.qkv.bias)
            nn.init.zeros_(self.out.bias)

    def attend(self, h: Tensor) -> Tensor:
        if self.heads == 1 and not self.training:  # exported, the general form has 14 more nodes
            q, k, v = self.qkv(h).chunk(3, dim=-1)
            return self.out.forward((q @ k.transpose(1, 2) * h.shape[-1] ** -0.5).softmax(-1) @ v)
        q, k, v = self.qkv(h).unflatten(-1, (3 * self.heads, -1)).transpose(1, 2).chunk(3, dim=1)
        if (dropped := self.dropout.p * self.training) and h.is_cpu:  # one head fits in the cache
            heads = zip((q * q.shape[-1] ** -0.5).unbind(1), k.unbind(1), v.unbind(1), strict=True)
            mixed = torch.stack([self.dropout((q @ k.mT).softmax(-1)) @ v for q, k, v in heads], 1)
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=dropped)
        return self.dropout.forward(self.out(mixed.transpose(1, 2).flatten(2)))

    def feed_forward(self, h: Tensor) -> Tensor:
        up, activation, down = self.mlp
        return self.dropout.forward(down(self.dropout(activation(up(h)))))

    def forward(self, h: Tensor) -> Tensor:
        if self.norm_first:
            h = h + self.attend(self.first(h))
            return h + self.feed_forward(self.second(h))
        h = self.first(h + self.attend(h))
        return self.second.forward(h + self.feed_forward(h))


class Memory(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.randn(config.prototypes, config.width) / config.width**0.5)
        self.key = nn.Linear(config.width, config.width, bias=False)
        self.modulation = nn.Linear(config.width, 2 * config.width, bias=False)

    def forward(self, g: Tensor) -> Tensor:
        # Both products with the prototypes are taken first: they are constants once exported.
        attention = F.linear(g, self.prototypes @ self.key.weight).softmax(-1)
        scale, bias = (attention @ self.modulation(self.prototypes)).chunk(2, dim=-1)
        modulated: Tensor = g * torch.sigmoid(scale + 1) + 0.1 * bias
        return modulated


def statistics(x: Tensor) -> Tensor:
    """What the fast gate sees: each channel's mean, variance and range."""
    mean = x.mean(-1, keepdim=True)
    return torch.cat([mean[..., 0], (x - mean).square().mean(-1), x.amax(-1) - x.amin(-1)], dim=-1)


class ThreeEnzyme(nn.Module):
    positions: Tensor

    def __init__(self, config: Config, stem: Votes | BankStem | None = None) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.stem = stem or Patches(config)
        angles = torch.arange(self.stem.tokens)[:, None] * 1e4 ** -(torch.arange(0, width, 2) / width)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1))
        self.transformer = nn.Sequential(*(Layer(config) for _ in range(config.layers)))
        if config.stock_start:
            for layer in self.transformer:
                layer.load_state_dict(self.transformer[0].state_dict())
        self.memory = Memory(config)
        self.gate = mlp(3 * config.channels, 32, width, nn.Tanh)
        self.head = nn.Linear(width, config.classes + bool(config.none_limits or config.doubt_limit))

    def logits(self, tokens: Tensor, statistics: Tensor) -> Tensor:
        g = self.transformer(tokens + self.positions).mean(1)
        return self.head.forward(self.memory(g) + 0.5 * self.gate(statistics))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities, and the novelty: 1 or more for an input like nothing in training."""
        tokens, novelty = self.stem(x)
        logits = self.logits(tokens, statistics(x))
        if self.config.doubt_limit:
            everything = logits.softmax(-1)
            doubt = 1 - everything[:, :-1].amax(-1) + everything[:, -1]
            return logits[:, :-1].softmax(-1), doubt / self.config.doubt_limit
        if self.config.none_limits:
            probabilities = logits[:, :-1].softmax(-1)
            limit = (probabilities * logits.new_tensor(self.config.none_limits)).sum(-1)
            return probabilities, logits.softmax(-1)[:, -1] / limit
        return logits.softmax(-1), novelty

    def parameter_groups(self, rates: tuple[float, float, float]) -> list[dict[str, object]]:
        """The medium enzyme, the memory and the fast gate, each with its own learning rate."""
        parts = [nn.ModuleList([self.stem, self.transformer, self.head]), self.memory, self.gate]
        return [
            {"params": [weight for weight in part.parameters() if weight.requires_grad], "lr": rate}
            for part, rate in zip(parts, rates, strict=True)
        ]


def _network(checkpoint: Checkpoint) -> nn.Module:
    config = Config(**checkpoint.config)
    if config.stem != "votes":
        return ThreeEnzyme(
            config, BankStem(checkpoint.weights, config.width) if config.stem == "bank" else None
        )
    filters = Filters(config.channels, config.length, config.exact, config.kernels)
    stem = Votes(filters, config.classes, config.exemplars, config.width)
    return ThreeEnzyme(config, stem) if config.layers else VotesAlone(stem)


def graph(checkpoint: Checkpoint) -> Graph:
    config, network = Config(**checkpoint.config), _network(checkpoint)
    network.load_state_dict(checkpoint.weights)
    shapes, axes = [(2, config.length), (1, config.length), (5, config.length)], {0: "batch"}
    if checkpoint.details["preparation"]["lengths"] == "any":
        shapes, axes = [*shapes, (1, 8), (3, 2 * config.length + 1)], {0: "batch", 2: "length"}
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(batch, config.channels, length, generator=generator) for batch, length in shapes]
    # Flat, tiny and huge, as far as the preparation lets them through; and some of what it was trained on.
    noise, most = inputs[1], checkpoint.details["preparation"]["clip"] or 10
    inputs.append(torch.cat([0 * noise, 0 * noise + 0.3, 1e-20 * noise, (most * noise).clamp(-most, most)]))
    if checkpoint.examples:
        real = Examples.unpacked(checkpoint.examples).values
        inputs += [x[None] for x in real[:: len(real) // 8 + 1]]
    # A filter's threshold is steep, and magnifies rounding.
    tolerance = 5e-4 if config.stem == "patches" else 5e-3
    return Graph(
        network, {"waveforms": axes}, ["probabilities", "novelty"], [(x,) for x in inputs], tolerance
    )

"""A causal transformer whose feed-forward block is sin(ω (x W1 + b1)) W2 + b2."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from undula_training.checkpoint import Checkpoint
from undula_training.export import Graph


@dataclass(frozen=True)
class Config:
    width: int
    heads: int
    layers: int
    hidden: int
    context: int = 256
    vocabulary: int = 4096
    activation: str = "sin"  # or sin-neuron, sin-phase, mixed, relu
    bias_range: float = math.pi  # b1 starts uniform within this
    output_gain: float = 0.0  # W2 starts Kaiming normal, times this
    dropout: float = 0.0


class SinFFN(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.sine_share = {"relu": 0.0, "mixed": 0.7}.get(config.activation, 1.0)
        self.up = nn.Linear(config.width, config.hidden)
        self.down = nn.Linear(config.hidden, config.width)
        self.omega = nn.Parameter(torch.ones(config.hidden if config.activation == "sin-neuron" else 1))
        self.phase = nn.Parameter(torch.zeros(config.hidden), requires_grad=config.activation == "sin-phase")
        nn.init.xavier_normal_(self.up.weight)
        # A spread of phases suits a sine, and would only switch ReLU units off.
        reach = config.bias_range if self.sine_share else 0.0
        nn.init.uniform_(self.up.bias, -reach, reach)
        nn.init.kaiming_normal_(self.down.weight).data.mul_(config.output_gain)
        nn.init.zeros_(self.down.bias)

    def forward(self, x: Tensor) -> Tensor:
        active: Tensor | float = 0.0
        if self.sine_share > 0:
            # ω and the phase are folded into the weights, where they cost nothing per token.
            bias = self.omega * self.up.bias + self.phase
            active = torch.sin(F.linear(x, self.omega[:, None] * self.up.weight, bias))
        if self.sine_share < 1:
            rectified = F.relu(self.up(x))
            active = rectified + self.sine_share * (active - rectified) if self.sine_share else rectified
        return self.down(active)  # type: ignore[no-any-return]


class Attention(nn.Module):
    """Rotary causal attention. Each key also sees the token before it, so one layer can copy a word."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.heads
        self.query, self.key, self.value, self.out = (
            nn.Linear(config.width, config.width, bias=False) for _ in range(4)
        )
        self.lookback = nn.Parameter(torch.linspace(0, 1, config.width))
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        key = self.key(x)
        key = key * (1 - self.lookback) + F.pad(key, (0, 0, 1, 0))[:, :-1] * self.lookback
        q, k, v = (
            t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in (self.query(x), key, self.value(x))
        )
        mixed = F.scaled_dot_product_attention(rotate(q, cos, sin), rotate(k, cos, sin), v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))  # type: ignore[no-any-return]


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention_norm, self.ffn_norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.attention, self.ffn = Attention(config), SinFFN(config)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.attention_norm(x), cos, sin))
        return x + self.dropout(self.ffn(self.ffn_norm(x)))  # type: ignore[no-any-return]


class SinTransformer(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        nn.init.normal_(self.embedding.weight, std=0.5 / math.sqrt(config.width))
        self.embedding_norm, self.norm = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.output_bias = nn.Parameter(torch.zeros(config.vocabulary))
        pairs = config.width // config.heads // 2
        angles = torch.arange(config.context)[:, None] * 10_000 ** -(torch.arange(pairs).double() / pairs)
        self.register_buffer("cos", angles.cos().float(), persistent=False)
        self.register_buffer("sin", angles.sin().float(), persistent=False)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        """The log-probability of each target, given the tokens up to its position: all [batch, length]."""
        x = self.embedding_norm(self.embedding(tokens))
        cos, sin = self.cos[: tokens.shape[1]], self.sin[: tokens.shape[1]]
        for block in self.blocks:
            x = block(x, cos, sin)
        logits = F.linear(self.norm(x), self.embedding.weight, self.output_bias).to(x.dtype)
        return pick(logits, targets)


def pick(logits: Tensor, targets: Tensor) -> Tensor:
    """In the graph, so that one number a token comes back, and not one for each of the vocabulary."""
    return logits.log_softmax(-1).gather(-1, targets[..., None])[..., 0]


def graph(checkpoint: Checkpoint) -> Graph:
    config = Config(**checkpoint.config)
    network = SinTransformer(config)
    network.load_state_dict(checkpoint.weights)
    return scoring_graph(network, config.vocabulary, config.context)


def scoring_graph(network: nn.Module, vocabulary: int, context: int, tolerance: float = 1e-4) -> Graph:
    generator = torch.Generator().manual_seed(0)
    examples = [
        tuple(torch.randint(vocabulary, shape, generator=generator) for _ in range(2))
        for shape in [(2, 9), (1, 1), (5, 14), (1, context)]
    ]
    axes = {0: "batch", 1: "length"}
    return Graph(network, {"tokens": axes, "targets": axes}, ["log_probabilities"], examples, tolerance)

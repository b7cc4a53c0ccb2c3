"""The Koopman paper's network and its rivals. They share an autoencoder, and differ in how the latent takes a step.

`step(latent, memory, age)` gives the next latent and memory. The memory is None at first.
"""

import torch
from torch import nn

from undula_training.forecaster.koopman import Koopman, attend


class AttentionFree(Koopman):
    """The paper's own. It trains through Undula's `roll`."""

    def step(self, latent, memory, age):
        if memory is None:
            memory = latent.new_zeros(len(latent), self.config.memory - 1, 2 * self.config.latent)
        weights = self.position[min(age, self.config.memory - 1)].exp()
        latent, memory = attend(latent, memory, self.projection().T, weights)
        return latent @ self.operator().T, memory


class Rival(Koopman):
    def __init__(self, config):
        super().__init__(config)
        del self.query, self.key, self.value, self.position

    def roll(self, latent, reencode, remember):
        latents, memory = [], None
        for age in range(reencode.shape[1]):
            latent, memory = self.step(latent, memory, age)
            latents.append(latent)
        return torch.stack(latents, 1)


class Plain(Rival):
    def step(self, latent, memory, age):
        return latent @ self.operator().T, memory


def silent(inputs, outputs):
    """Each rival starts as the identity, as the paper's network does here."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class Attention(nn.Module):
    """Of the newest latent to the last `span`, with a learned bias for each head and age."""

    def __init__(self, size, span, heads=4):
        super().__init__()
        self.qkv, self.out = nn.Linear(size, 3 * size, bias=False), silent(size, size)
        self.bias = nn.Parameter(torch.zeros(heads, 1, span))

    def forward(self, latent, memory):
        heads, _, span = self.bias.shape
        query, entry = (
            self.qkv(latent).view(len(latent), heads, 1, -1).tensor_split([latent.shape[1] // heads], -1)
        )
        memory = entry if memory is None else torch.cat([entry, memory[:, :, : span - 1]], 2)
        keys, values = memory.chunk(2, -1)
        scores = query @ keys.mT * query.shape[-1] ** -0.5 + self.bias[..., : memory.shape[2]]
        return self.out((scores.softmax(-1) @ values).flatten(1)), memory


class MultiHead(Rival):
    def __init__(self, config):
        super().__init__(config)
        self.attention = Attention(config.latent, config.memory)

    def step(self, latent, memory, age):
        recalled, memory = self.attention(latent, memory)
        return (latent + recalled) @ self.operator().T, memory


class Nonlinear(Rival):
    """With no K, and so no penalty on it."""

    def __init__(self, config):
        super().__init__(config)
        del self.change

    def operator(self):
        return self.base


class Gru(Nonlinear):
    def __init__(self, config):
        super().__init__(config)
        self.cell, self.out = nn.GRUCell(config.latent, config.latent), silent(config.latent, config.latent)

    def step(self, latent, memory, age):
        memory = self.cell(latent, memory)
        return latent + self.gain.T * self.out(memory), memory


class Transformer(Nonlinear):
    """One causal block with the paper's context of 50."""

    def __init__(self, config):
        super().__init__(config)
        size = config.latent
        self.norm, self.attention = nn.LayerNorm(size), Attention(size, 50)
        self.ffn = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.GELU(), silent(2 * size, size)
        )

    def step(self, latent, memory, age):
        recalled, memory = self.attention(self.norm(latent), memory)
        latent = latent + self.gain.T * recalled
        return latent + self.gain.T * self.ffn(latent), memory


NETWORKS = {
    "Koopman with the memory": AttentionFree,
    "Koopman alone": Plain,
    "Koopman with multi-head attention": MultiHead,
    "GRU": Gru,
    "Transformer": Transformer,
}

"""The stem of format 1's classifiers of recordings, so that their checkpoints export with the same answers."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from undula_training.classifier.filters import standardise

TAPS = 9
FRAMES = 64


def _sample(x: Tensor, offsets: Tensor, points: int) -> Tensor:
    """[batch, channels, offsets, points]: x around evenly spread points, and zero beyond its ends."""
    length = x.shape[-1]
    index = offsets[:, None] + torch.arange(points, device=x.device) * (length - 1) // (points - 1) + 1
    index = index * ((index > 0) & (index <= length))
    taps: Tensor = F.pad(x, (1, 0)).index_select(-1, index.flatten()).unflatten(-1, (-1, points))
    return taps


class BankStem(nn.Module):
    """It takes every shape from the checkpoint's `weights`."""

    def __init__(self, weights: dict[str, Tensor], width: int) -> None:
        super().__init__()
        self.bank, self.tokens, self.padding = nn.Module(), 5, width - len(weights["stem.centres"])
        for name, weight in weights.items():
            if name.startswith("stem.bank."):
                self.bank.register_buffer(name.removeprefix("stem.bank."), weight)
        maps = (weights[f"stem.votes.{token}.weight"] for token in range(self.tokens))
        self.votes = nn.ModuleList(nn.Linear(*weight.T.shape) for weight in maps)
        self.register_buffer("centres", weights["stem.centres"])
        self.register_buffer("scales", weights["stem.scales"])

    def _features(self, x: Tensor) -> list[Tensor]:
        bank, (shape, mean, spread) = self.bank.get_buffer, standardise(x)
        sources = shape, F.pad(shape[..., 1:] - shape[..., :-1], (1, 0))
        taps = [
            _sample(source, bank("offsets"), len(bank("pooling"))).unflatten(2, (-1, TAPS))
            for source in sources
        ]
        responses = bank("kernels") @ torch.cat(taps, dim=2).transpose(1, 2).flatten(2, 3)
        above = (responses - bank("thresholds")).flatten(1, 2).relu()
        rates = above.clamp(max=1) @ bank("pooling")
        power = bank("bands") @ (bank("transform") @ _sample(shape, bank("frame"), FRAMES)).square() + 1e-3
        spectrum = [
            power.log() @ bank("frame_pooling"),
            power.mean(-1, True).log(),
            power.amax(-1, True).log(),
        ]
        level = torch.tanh(
            (torch.cat([mean, spread.log()], dim=1) - bank("level_edges")) / bank("level_widths")
        )
        strength = (above.mean(-1) + 0.01).sqrt()
        return [
            part.flatten(1)
            for part in (rates[..., :1], rates[..., 1:], strength, torch.cat(spectrum, -1), level)
        ]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self._features(x)
        votes = torch.stack([vote(kind) for vote, kind in zip(self.votes, features, strict=True)], dim=1)
        offsets = torch.cat([features[0], features[3]], dim=1)[:, None] - self.get_buffer("centres")
        novelty = (offsets * self.get_buffer("scales")).square().mean(-1).amin(-1)
        return F.pad(votes, (0, self.padding)), novelty

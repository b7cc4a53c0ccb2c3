"""A frozen bank of filters: the stem that lets the classifier learn from a handful of recordings."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TAPS = 9
DILATIONS = 12
KERNELS = 96  # at each dilation, for the signal and again for its slope
POSITIONS = 512  # the most at which filters are read, so that a long recording costs what a short one does
SEGMENTS = 4
FRAMES = 64
FRAME_SEGMENTS = 8
LEVELS = 16

# Each becomes one token. All but the last ignore amplitude and offset.
GROUPS = ("rate", "timing", "strength", "spectrum", "level")


def overlapping(points: int, segments: int) -> Tensor:
    """[points, segments] weights that average over overlapping stretches."""
    at = (torch.arange(points)[:, None] + 0.5) / points * segments
    weights = (1 - (at - torch.arange(segments) - 0.5).abs()).clamp(min=0)
    return weights / weights.sum(0)


def _bands(bins: int) -> Tensor:
    """[bins, bands] triangles, even at low frequencies and logarithmic at high ones."""
    count = min(32, bins - 1)
    knee = 0.4 * count
    edges = knee * (1 + (bins - 1) / knee) ** torch.linspace(0, 1, count + 2) - knee
    reach = ((edges[2:] - edges[:-2]) / 2).clamp(min=1)
    return (1 - ((torch.arange(bins)[:, None] - edges[1:-1]) / reach).abs()).clamp(min=0)


def _sample(x: Tensor, offsets: Tensor, points: int) -> Tensor:
    """[batch, channels, offsets, points]: x around evenly spread points, and zero beyond its ends."""
    length = x.shape[-1]
    index = offsets[:, None] + torch.arange(points, device=x.device) * (length - 1) // (points - 1) + 1
    index = index * ((index > 0) & (index <= length))
    taps: Tensor = F.pad(x, (1, 0)).index_select(-1, index.flatten()).unflatten(-1, (-1, points))
    return taps


class FilterBank(nn.Module):
    offsets: Tensor
    kernels: Tensor
    thresholds: Tensor
    pooling: Tensor
    frame: Tensor
    transform: Tensor
    bands: Tensor
    frame_pooling: Tensor
    level_edges: Tensor
    level_widths: Tensor

    def __init__(self, channels: int, length: int) -> None:
        super().__init__()
        self.points = min(length, POSITIONS)
        dilations = (max((length - 1) / (TAPS - 1), 1) ** torch.linspace(0, 1, DILATIONS) + 1e-3).long()
        self.register_buffer("offsets", (dilations[:, None] * (torch.arange(TAPS) - TAPS // 2)).flatten())
        # Three taps weigh 2 and six weigh -1, on a random few of the channels.
        shape = (2 * DILATIONS, KERNELS, channels)
        taps = (torch.rand(*shape, TAPS).argsort(-1) < 3) * 3.0 - 1
        used = torch.rand(shape).argsort(-1) < (min(channels, 8) + 1) ** torch.rand(*shape[:2], 1) - 1
        self.register_buffer("kernels", (taps * used[..., None]).flatten(2))
        self.register_buffer("thresholds", torch.zeros(*shape[:2], 1))
        self.register_buffer(
            "pooling", torch.cat([overlapping(self.points, n) for n in (1, SEGMENTS)], dim=1)
        )
        width = min(max(length // 4, 8), 256)
        self.register_buffer("frame", torch.arange(width) - width // 2)
        waves = torch.fft.rfft(torch.diag(torch.hann_window(width))).T / width**0.5
        self.register_buffer("transform", torch.cat([waves.real, waves.imag]))
        self.register_buffer("bands", _bands(len(waves)).T.repeat(1, 2))
        self.register_buffer("frame_pooling", overlapping(FRAMES, FRAME_SEGMENTS))
        self.register_buffer("level_edges", torch.zeros(2 * channels, LEVELS))
        self.register_buffer("level_widths", torch.ones(2 * channels, 1))

    @staticmethod
    def split(x: Tensor) -> tuple[Tensor, Tensor]:
        """The z-scored shape, and the levels taken out of it."""
        mean = x.mean(-1, keepdim=True)
        spread = ((x - mean).square().mean(-1, keepdim=True) + 1e-12).sqrt()
        return (x - mean) / spread, torch.cat([mean, spread.log()], dim=1)

    def responses(self, shape: Tensor) -> Tensor:
        """[batch, 2 * dilations, kernels, points]."""
        slope = F.pad(shape[..., 1:] - shape[..., :-1], (1, 0))
        taps = [
            _sample(source, self.offsets, self.points).unflatten(2, (-1, TAPS)) for source in (shape, slope)
        ]
        return self.kernels @ torch.cat(taps, dim=2).transpose(1, 2).flatten(2, 3)

    def calibrate(self, recordings: list[Tensor]) -> None:
        """Draws the thresholds from what the filters give on these [channels, length] recordings."""
        shapes, levels = zip(*(self.split(x[None]) for x in recordings), strict=True)
        seen = torch.cat([self.responses(shapes[i])[0] for i in torch.randperm(len(shapes))[:16]], dim=-1)
        # A steep ramp and no step, so that rounding cannot flip a feature.
        gain = 20 / seen.std(-1, keepdim=True).clamp(min=1e-2)
        self.thresholds = gain * seen.gather(-1, torch.randint(seen.shape[-1], self.thresholds.shape)) - 0.5
        self.kernels = gain * self.kernels
        level = torch.cat(levels, dim=-1)[0]
        self.level_edges = level.quantile(torch.linspace(0, 1, LEVELS), dim=-1).T.contiguous()
        self.level_widths = level.std(-1, keepdim=True) / 2 + 0.01

    def forward(self, x: Tensor) -> list[Tensor]:
        """[batch, features] for each of GROUPS."""
        shape, levels = self.split(x)
        above = (self.responses(shape) - self.thresholds).flatten(1, 2).relu()
        rates = above.clamp(max=1) @ self.pooling
        strength = (above.mean(-1) + 0.01).sqrt()
        power = self.bands @ (self.transform @ _sample(shape, self.frame, FRAMES)).square() + 1e-3
        spectrum = [power.log() @ self.frame_pooling, power.mean(-1, True).log(), power.amax(-1, True).log()]
        level = torch.tanh((levels - self.level_edges) / self.level_widths)
        return [
            rates[..., 0],
            rates[..., 1:].flatten(1),
            strength,
            torch.cat(spectrum, -1).flatten(1),
            level.flatten(1),
        ]


class BankStem(nn.Module):
    """One token for each group of features: that group's vote on the classes, from a linear map."""

    centres: Tensor
    scales: Tensor

    def __init__(self, channels: int, length: int, classes: int, width: int) -> None:
        super().__init__()
        self.tokens, self.padding = len(GROUPS), width - classes
        self.bank = FilterBank(channels, length)
        sizes = [group.shape[1] for group in self.bank(torch.zeros(1, channels, 8))]
        self.votes = nn.ModuleList(nn.Linear(size, classes) for size in sizes).requires_grad_(False)
        self.register_buffer("centres", torch.zeros(classes, sizes[0] + sizes[3]))
        self.register_buffer("scales", torch.ones(sizes[0] + sizes[3]))

    @staticmethod
    def profile(groups: list[Tensor]) -> Tensor:
        return torch.cat([groups[0], groups[3]], dim=1)

    def distances(self, profile: Tensor) -> Tensor:
        """[batch, classes]. 1 is as far from a class as its own recordings get."""
        return ((profile[:, None] - self.centres) * self.scales).square().mean(-1)

    def widen(self, votes: Tensor) -> Tensor:
        return F.pad(votes, (0, self.padding))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        groups = self.bank(x)
        votes = torch.stack([vote(group) for vote, group in zip(self.votes, groups, strict=True)], dim=1)
        return self.widen(votes), self.distances(self.profile(groups)).amin(-1)

"""A frozen bank of filters, after MiniRocket: what lets the classifier learn from a handful of recordings."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TAPS = 9
SCALES = 12
KERNELS = 80  # at each scale; a multiple of 16, which onnxruntime's blocked convolution needs
SEGMENTS = 4
POSITIONS = 96  # read by a filter that spans a quarter of the signal; a finer one reads more
STEEPNESS = (
    300  # per standard deviation. A threshold is a ramp, 6 wide, so that rounding cannot flip a feature
)
MOST_PEAK = 10  # so that one spike cannot outvote everything else
BANDS = 32
FRAME_SEGMENTS = 8
OUTLINE = 64
LEVELS = 16
MOST_ACROSS = 8  # channels that one filter reads
MOST_COUPLED = 16
FLAT = 1e-6  # a spread under this share of the training data's is float32's rounding


class Features(NamedTuple):
    """Each is [batch, size]. All but `level` ignore amplitude and offset."""

    rate: Tensor  # how often each filter passes its threshold
    timing: Tensor  # the same, in each segment
    peak: Tensor  # each filter's highest response, in standard deviations over its threshold
    spectrum: Tensor  # log amplitude by band: over the whole signal, then at its peak and in each segment
    outline: Tensor  # the signal itself, coarsely
    level: Tensor  # each channel's mean, and log spread; where those stand in training; how the channels go together


def overlapping(points: int, segments: int, device: torch.device | None = None) -> Tensor:
    """[points, segments] weights that average over overlapping stretches."""
    at = (torch.arange(points, device=device)[:, None] + 0.5) / points * segments
    weights = (1 - (at - torch.arange(segments, device=device) - 0.5).abs()).clamp(min=1e-6)
    return weights / weights.sum(0)


def triangles(bins: int) -> Tensor:
    """[bins, bands], even at low frequencies and logarithmic at high ones."""
    count = min(BANDS, bins - 1)
    knee = 0.4 * count
    edges = knee * (1 + (bins - 1) / knee) ** torch.linspace(0, 1, count + 2) - knee
    reach = ((edges[2:] - edges[:-2]) / 2).clamp(min=1)
    return (1 - ((torch.arange(bins)[:, None] - edges[1:-1]) / reach).abs()).clamp(min=0)


def standardise(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The z-scored shape, the mean and the spread."""
    # Subtracting a sample first makes a constant exactly zero. And onnxruntime would drop the sum with a tiny term.
    first = x[..., :1]
    x = x - first
    mean = x.mean(-1, keepdim=True)
    x = x - mean
    spread = (x * x).mean(-1, keepdim=True).sqrt().clamp(min=FLAT)
    return x / spread, mean + first, spread


class Scale(nn.Module):
    """Filters whose taps are `spacing` apart, on the smoothed signal or on its slope.

    The signal is averaged down first, so that a few positions see all of it. Signals are [batch, channels, 1, samples],
    as onnxruntime's fast convolutions and pools are all two-dimensional.
    """

    kernels: Tensor
    biases: Tensor

    def __init__(
        self, channels: int, length: int, exact: bool, spacing: int, slope: bool, kernels: int
    ) -> None:
        super().__init__()
        self.exact, self.slope, taps = exact, slope, TAPS + slope
        apart = max(1, round(length / POSITIONS * (32 * spacing / length) ** 0.4))
        self.step = max(1, min(apart, spacing // 2))
        self.dilation, self.stride = round(spacing / self.step), round(apart / self.step)
        self.box = self.step * (1 if slope else min(self.dilation, 4))
        self.cell = math.ceil(length / (self.step * self.stride * SEGMENTS))
        span = (taps - 1) * self.dilation * self.step + self.box
        margin = (SEGMENTS * self.cell - 1) * self.stride * self.step + span - length if exact else span
        self.padding = (margin // 2, margin - margin // 2)
        self.register_buffer("kernels", torch.zeros(kernels, channels, 1, taps))
        self.register_buffer("biases", torch.zeros(kernels))

    def _source(self, shape: Tensor) -> Tensor:
        padded = F.pad(shape, self.padding)
        return F.avg_pool2d(padded, (1, self.box), (1, self.step)) if self.box > 1 else padded

    def _responses(self, shape: Tensor) -> Tensor:
        return F.conv2d(
            self._source(shape), self.kernels, self.biases, (1, self.stride), 0, (1, self.dilation)
        )

    def forward(self, shape: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, kernels, 1, n]: each segment's share of positions that pass the threshold, and the one peak."""
        responses = self._responses(shape)
        above = F.hardsigmoid(responses)  # unlike a clip, it keeps to onnxruntime's blocked layout
        if self.exact:
            return F.avg_pool2d(above, (1, self.cell)), F.max_pool2d(responses, (1, SEGMENTS * self.cell))
        return above @ overlapping(above.shape[-1], SEGMENTS, shape.device), responses.amax(-1, keepdim=True)

    def draw(self, shapes: list[Tensor], across: bool) -> None:
        """Draws the filters, and their thresholds from what they give on these signals."""
        count, channels, _, taps = self.kernels.shape
        # Most are MiniRocket's, three taps of 2 and six of -1. A quarter are pieces of the signals themselves.
        kernels = (torch.rand(count, channels, TAPS).argsort(-1) < 3) * 3.0 - 1
        reach = (taps - 1) * self.dilation + 1
        sources = [self._source(shape)[0, :, 0] for shape in shapes]
        for kernel, share in zip(range(count // 4), torch.rand(count).tolist(), strict=False):
            source = sources[kernel % len(sources)]
            piece = source[:, int(share * (source.shape[1] - reach + 1)) :][:, : reach : self.dilation]
            kernels[kernel] = 1e-3 * kernels[kernel] + (piece.diff() if self.slope else piece)
        kernels = kernels - kernels.mean(-1, keepdim=True)
        counts = (min(channels, MOST_ACROSS if across else 1) + 1) ** torch.rand(count, 1)
        used = torch.rand(count, channels).argsort(-1) < counts.floor()
        kernels = F.normalize((kernels * used[..., None]).flatten(1)).view_as(kernels)
        self.kernels = (-F.pad(kernels, (1, 1)).diff() if self.slope else kernels)[:, :, None]
        seen = torch.cat([self._responses(shape)[0, :, 0] for shape in shapes], dim=-1)
        gain = STEEPNESS / seen.std(-1).clamp(min=1e-2)
        self.biases = -gain * seen.gather(-1, torch.randint(seen.shape[-1], (count, 1)))[:, 0]
        self.kernels = gain[:, None, None, None] * self.kernels


class Spectrum(nn.Module):
    transform: Tensor
    bands: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.width = min(max(length // 4, 8), 256)
        self.hop = self.width // (4 if self.width < 256 else 2)
        waves = torch.fft.rfft(torch.diag(torch.hann_window(self.width))).T / self.width**0.5
        bands = triangles(len(waves))
        self.register_buffer("transform", torch.cat([waves.real, waves.imag])[:, None, None])
        self.register_buffer("bands", (bands / bands.sum(0)).T.repeat(1, 2)[..., None, None])

    def forward(self, shape: Tensor) -> Tensor:
        padded = F.pad(shape.flatten(0, 1)[:, None], (self.width // 2 + 1, self.width // 2 + 1))
        frames = F.conv2d(padded, self.transform, stride=(1, self.hop))
        # The floor, 26 dB under white noise of the same power, keeps what a converter adds from counting.
        power = F.conv2d(frames * frames, self.bands).reshape(shape.shape[0], -1, frames.shape[-1]) + 1e-3
        timing = power.log() @ overlapping(power.shape[-1], FRAME_SEGMENTS, shape.device)
        return torch.cat([power.mean(-1).log(), power.amax(-1).log(), timing.flatten(1)], dim=1) / 2


class Filters(nn.Module):
    """For signals of exactly `length` samples, or of about that many."""

    edges: Tensor
    widths: Tensor

    def __init__(self, channels: int, length: int, exact: bool, kernels: int = KERNELS) -> None:
        super().__init__()
        spacings = (max((length - 1) / (TAPS - 1), 1) ** torch.linspace(0, 1, SCALES) + 1e-3).long().tolist()
        self.scales = nn.ModuleList(
            Scale(channels, length, exact, spacing, bool(at % 2), kernels)
            for at, spacing in enumerate(spacings)
        )
        self.length, self.spectrum, self.outline = length, Spectrum(length), min(length, OUTLINE)
        self.bands = channels * len(self.spectrum.bands)
        rates, self.coupled = SCALES * kernels, min(channels, MOST_COUPLED) if channels > 1 else 0
        spectra = self.bands * (2 + FRAME_SEGMENTS)
        self.sizes = (
            rates,
            rates * SEGMENTS,
            rates,
            spectra,
            channels * self.outline,
            2 * channels * (1 + LEVELS) + 2 * self.coupled**2,
        )
        self.register_buffer("edges", torch.zeros(2 * channels, LEVELS))
        self.register_buffer("widths", torch.ones(2 * channels, LEVELS))

    def draw(self, signals: list[Tensor], across: bool) -> None:
        """Suits the filters to these [channels, samples] signals. It sees no labels.

        `across` lets a filter read several channels. Windows do without: all those of one recording may share a
        phase between its channels that the next recording does not have.
        """
        parts = [standardise(x[None]) for x in signals]
        shapes = [shape[:, :, None] for shape, _, _ in parts]
        levels = torch.cat([torch.cat([mean, spread.log()], dim=1) for _, mean, spread in parts], dim=-1)[0]
        edges = levels.quantile(torch.linspace(0, 1, LEVELS + 1), dim=-1).T
        # A difference of a few percent in amplitude is a sensor's, and not a class's.
        self.edges, self.widths = edges[:, :-1] + edges.diff() / 2, edges.diff() / 2 + 0.1
        for scale in self.scales:
            assert isinstance(scale, Scale)
            scale.draw([shapes[at] for at in torch.randperm(len(shapes))[:16]], across)

    def forward(self, x: Tensor) -> Features:
        shape, mean, spread = standardise(x)
        flat, levels = shape[:, :, None], torch.cat([mean, spread.log()], dim=1)
        cells, peaks = (
            torch.cat(parts, dim=1) for parts in zip(*(scale(flat) for scale in self.scales), strict=True)
        )
        level = [levels[..., 0], torch.tanh((levels - self.edges) / self.widths).flatten(1)]
        if self.coupled:
            some = shape[:, : self.coupled]
            lagged = some[..., 1:] @ some[..., :-1].mT
            level += [(part / x.shape[-1]).flatten(1) for part in (some @ some.mT, lagged - lagged.mT)]
        return Features(
            F.avg_pool2d(cells, (1, SEGMENTS)).flatten(1),
            cells.flatten(1),
            peaks.flatten(1).clamp(-MOST_PEAK * STEEPNESS, MOST_PEAK * STEEPNESS) / STEEPNESS,
            self.spectrum(flat),
            (shape @ overlapping(x.shape[-1], self.outline, x.device)).flatten(1),
            torch.cat(level, dim=1),
        )

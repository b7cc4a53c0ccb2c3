"""How unlike training a signal is: its distance to the nearest exemplar, in each of three views."""

import math

import torch
from torch import Tensor, nn

from undula_training.classifier.filters import Features, Filters

EXEMPLARS = 384
MEASURED = 1000  # examples that set the limits
QUANTILE = 0.97
MARGIN = 1.2  # on that quantile of the distances from one group of recordings to the others
EVERY = 4  # of the filters: a sample of them measures a distance as well as all do
# However alike the training data is, this much is no news. Each is a root mean square.
LEAST_RATE = 0.06
LEAST_SPECTRUM = 0.3  # nepers, or 2.6 dB, over the bands of any one channel
# How much louder or softer than training a signal may be. Windows watch a machine, whose zones of vibration severity
# are about 2.5 times apart. Whole recordings come through other gains and distances.
WINDOW_GAIN, WHOLE_GAIN = 2.5, 10.0
STEADY = 1024  # samples; a shorter event's spectrum is of a few frames, and its distances have a long tail


class Nearest(nn.Module):
    """The squared distance to the nearest exemplar, over that of the limit."""

    centre: Tensor
    scale: Tensor
    exemplars: Tensor

    def __init__(self, exemplars: int, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.ones(1))
        self.register_buffer("exemplars", torch.zeros(exemplars, size))

    def forward(self, view: Tensor) -> Tensor:
        x = (view - self.centre) * self.scale
        across = torch.addmm(self.exemplars.square().sum(1), x, -2 * self.exemplars.T)
        return across.amin(1) + (x * x).sum(1)

    def learn(self, view: Tensor, units: Tensor, least: float, slack: float = 1) -> None:
        """The leading rows become the exemplars. The limit is measured between units, as new data will come."""
        count, self.centre = len(self.exemplars), view.mean(0)
        view = view - self.centre
        apart = torch.cdist(view, view[:count]).masked_fill(units[:, None] == units[:count], math.inf).amin(1)
        apart = apart[apart.isfinite()]
        # Few examples seldom show the worst of their kind.
        limit = float(apart.quantile(QUANTILE)) * (MARGIN + 3 / len(apart)) if len(apart) else 0
        self.scale = torch.tensor([1 / max(slack * limit, least)])
        self.exemplars = view[:count] * self.scale


class Novelty(nn.Module):
    """The largest of the distances, each over its limit, in the filters' rates, the spectrum or the level."""

    def __init__(self, filters: Filters, exemplars: int) -> None:
        super().__init__()
        self.bands, self.length, self.channels = filters.bands, filters.length, len(filters.edges) // 2
        self.rate = Nearest(exemplars, filters.sizes[0] // EVERY)
        self.spectrum = Nearest(exemplars, filters.bands)
        self.level = Nearest(exemplars, 2 * self.channels)

    def _views(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        return (
            features.rate[:, ::EVERY],
            features.spectrum[:, : self.bands],
            features.level[:, : 2 * self.channels],
        )

    def forward(self, features: Features) -> Tensor:
        rate, spectrum, level = self._views(features)
        squared = self.rate(rate).maximum(self.spectrum(spectrum)).maximum(self.level(level))
        # Nearer than this, the squares' rounding would show in the root.
        return torch.sqrt(squared.clamp(min=0.01))

    def learn(self, features: Features, units: Tensor, windowed: bool) -> None:
        rate, spectrum, level = self._views(features)
        self.rate.learn(rate, units, LEAST_RATE * rate.shape[1] ** 0.5)
        slack = 1 if windowed or self.length >= STEADY else 2
        self.spectrum.learn(spectrum, units, LEAST_SPECTRUM * (self.bands / self.channels) ** 0.5, slack)
        self.level.learn(level, units, math.log(WINDOW_GAIN if windowed else WHOLE_GAIN))

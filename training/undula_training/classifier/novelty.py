"""How unlike training a signal is: its distance to the nearest exemplar, in each of several views."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from undula_training.classifier.filters import Features, Filters

EXEMPLARS = 384
MEASURED = 1000  # examples that set the limits
QUANTILE = 0.97
MARGIN = 1.2  # on that quantile of the distances from one group of recordings to the others
EVERY = 4  # of the filters: a sample of them measures a distance as well as all do
# The pattern is the filters' rates, the outline's slope and the votes' doubt. These weights make the three vary about
# as much as each other among known signals; together they found a class left out of training better than any alone.
OUTLINE_SHARE, DOUBT = 1 / 3, 0.7
# However alike the training data is, this much is no news. Each is a root mean square.
LEAST_RATE = 0.06
LEAST_SLOPE = 0.05
LEAST_SPECTRUM = 0.3  # nepers, or 2.6 dB, over the bands of any one channel
LEAST_EXCESS = 0.7  # nepers, or 6 dB, in any one band; on real bearings a change of load seldom adds as much
# How much louder or softer than training a signal may be. Windows watch a machine, whose zones of vibration severity
# are about 2.5 times apart. Whole recordings come through other gains and distances.
WINDOW_GAIN, WHOLE_GAIN = 2.5, 10.0
STEADY = 1024  # samples; a shorter event's spectrum is of a few frames, and its distances have a long tail


class Nearest(nn.Module):
    """The squared distance to the nearest exemplar."""

    centre: Tensor
    exemplars: Tensor

    def __init__(self, exemplars: int, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("exemplars", torch.zeros(exemplars, size))

    def forward(self, view: Tensor) -> Tensor:
        x = view - self.centre
        across = torch.addmm(self.exemplars.square().sum(1), x, -2 * self.exemplars.T)
        return across.amin(1) + (x * x).sum(1)

    def learn(self, view: Tensor, units: Tensor) -> Tensor:
        """The leading rows become the exemplars. Returns each row's distance to those of other units."""
        count, self.centre = len(self.exemplars), view.mean(0)
        self.exemplars = view[:count] - self.centre
        apart = torch.cdist(view - self.centre, self.exemplars).square()
        return apart.masked_fill(units[:, None] == units[:count], math.inf).amin(1)


class Mask(nn.Module):
    """The square of how far a spectrum rises above all of training's. A mean over the bands would dilute a new tone."""

    highest: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.register_buffer("highest", torch.zeros(bands))

    def forward(self, spectrum: Tensor) -> Tensor:
        return (spectrum - self.highest).amax(1).relu().square()

    def learn(self, spectrum: Tensor, units: Tensor) -> Tensor:
        """Returns each row's excess over the mask of the other units."""
        self.highest, row = spectrum.max(0)
        own = units[:, None] == units[row]
        second = spectrum.masked_fill(own, -math.inf).amax(0)
        return (spectrum - torch.where(own, second, self.highest)).amax(1).relu().square()


class Novelty(nn.Module):
    """The largest of four distances, each over its limit: in pattern, spectrum and level, and above the mask."""

    limits: Tensor  # squared, as the distances are
    outline_share: Tensor

    def __init__(self, filters: Filters, exemplars: int) -> None:
        super().__init__()
        self.bands, self.length, self.channels = filters.bands, filters.length, len(filters.edges) // 2
        sizes = (
            filters.sizes[0] // EVERY,
            self.channels * filters.outline - 1,
            self.bands,
            2 * self.channels,
        )
        self.nearest = nn.ModuleList([*(Nearest(exemplars, size) for size in sizes), Mask(self.bands)])
        self.least_rate, self.least_slope = LEAST_RATE**2 * sizes[0], LEAST_SLOPE**2 * sizes[1]
        self.register_buffer("limits", torch.ones(4))
        self.register_buffer("outline_share", torch.zeros(1))

    def _views(self, features: Features) -> list[tuple[Any, Tensor]]:
        slope = features.outline[:, 1:] - features.outline[:, :-1]
        spectrum, level = features.spectrum[:, : self.bands], features.level[:, : 2 * self.channels]
        return list(
            zip(self.nearest, (features.rate[:, ::EVERY], slope, spectrum, level, spectrum), strict=True)
        )

    def _pattern(self, rate: Tensor, slope: Tensor) -> Tensor:
        """A geometric mean, so that neither distance's scale matters, and neither can be zero."""
        rate, slope = rate.clamp(min=self.least_rate / 9), slope.clamp(min=self.least_slope / 9)
        return rate * (slope / rate) ** self.outline_share

    def _joined(self, distances: list[Tensor], votes: Tensor) -> Tensor:
        """[batch, 4]. A signal for which no class has a whole vote is the stranger for it."""
        rate, slope, *others = distances
        doubt = 1 + DOUBT * (1 - votes.amax(1)).clamp(0, 1)
        return torch.stack([self._pattern(rate, slope) * doubt * doubt, *others], dim=1)

    def forward(self, features: Features, votes: Tensor) -> Tensor:
        """`votes` are the ridge regression's: 1 for the class of a typical example."""
        squared = (
            self._joined([nearest(view) for nearest, view in self._views(features)], votes) / self.limits
        )
        # Nearer than this, the squares' rounding would show in the root.
        return squared.amax(1).clamp(min=0.01).sqrt()

    def learn(self, features: Features, votes: Tensor, units: Tensor, windowed: bool) -> None:
        """The limits are measured between units, as new data will come. `votes` are left-out ones, or NaN."""
        self.outline_share = torch.tensor([0 if windowed else OUTLINE_SHARE])  # a window starts anywhere
        apart = self._joined([nearest.learn(view, units) for nearest, view in self._views(features)], votes)
        least = (
            float(self._pattern(torch.tensor(self.least_rate), torch.tensor(self.least_slope))),
            LEAST_SPECTRUM**2 * self.bands / self.channels,
            math.log(WINDOW_GAIN if windowed else WHOLE_GAIN) ** 2,
            LEAST_EXCESS**2 if windowed else math.inf,
        )
        # Events differ more among themselves than the windows of a steady machine do, and get more room.
        slacks = (1, 1, 1, 1) if windowed else (MARGIN, 1 if self.length >= STEADY else 2, 1, 1)
        self.limits = torch.tensor([max(_limit(apart[:, at], slacks[at]), least[at]) for at in range(4)])


def _limit(squared: Tensor, slack: float) -> float:
    squared = squared[squared.isfinite()]
    # Few examples seldom show the worst of their kind.
    return (
        float(squared.quantile(QUANTILE)) * (slack * (MARGIN + 3 / len(squared))) ** 2 if len(squared) else 0
    )

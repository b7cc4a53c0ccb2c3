"""Solves for the votes in closed form, and gives each example the votes that it gets when its unit is left out."""

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

from undula_training.classifier.filters import Features

PENALTIES = torch.logspace(-2.5, 1, 8).tolist()
WEIGHTS = {"rate": 1.0, "timing": 0.4, "peak": 0.5, "spectrum": 0.3, "outline": 0.0, "level": 0.0}
# Other weights to try, and the share by which one must cut the left-out error to be taken.
TRIALS: list[tuple[list[dict[str, float]], float]] = [
    ([{"level": 1.0}, {"level": 20.0}], 0.1),
    ([{"spectrum": 2.0}, {"timing": 0.0, "peak": 0.0, "spectrum": 0.05}], 0.03),
    ([{"outline": 0.5}], 0.02),
]
SURE = 0.1  # a left-out error; guessing between two classes has 0.5


@dataclass(frozen=True)
class Blend:
    """How much each kind of feature counts, and the ridge penalty."""

    weights: dict[str, float]
    penalty: float

    def shares(self) -> list[float]:
        return [self.weights[kind] / sum(self.weights.values()) for kind in Features._fields]


class Tried(NamedTuple):
    """On the examples left out."""

    error: float  # mean squared
    mistakes: int
    blend: Blend


_error = attrgetter("error")


class Ridge:
    """Ridge regression on kinds of features, in its dual form. A constant in the kernel stands for an intercept."""

    def __init__(self, features: Features, targets: Tensor) -> None:
        self.targets, self.means = targets.double(), [kind.mean(0) for kind in features]
        self.scales, self.features = [], []
        for kind, mean in zip(features, self.means, strict=True):
            centred = kind - mean
            spread = centred.square().mean(0).sqrt()
            # The floor keeps features that hardly vary from being blown up.
            floor = 0.1 * spread.mean() + 0.01 * spread.mean().clamp(min=0.1)
            self.scales.append(1 / ((spread + floor) * len(mean) ** 0.5))
            self.features.append(centred.mul_(self.scales[-1]))
        self.grams = [kind @ kind.T for kind in self.features]

    def _kernel(self, blend: Blend) -> Tensor:
        kernel = torch.ones_like(self.grams[0], dtype=torch.float64)
        for gram, share in zip(self.grams, blend.shares(), strict=True):
            kernel.add_(gram, alpha=share)
        return kernel

    def _regularised(self, blend: Blend) -> Tensor:
        kernel = self._kernel(blend)
        kernel.diagonal().add_(blend.penalty)
        return torch.linalg.cholesky(kernel)  # type: ignore[no-any-return]

    def _tried(self, weights: dict[str, float], units: list[Tensor]) -> Tried:
        """With A = (K + λI)⁻¹, the residuals of a unit u that is left out are A[u, u]⁻¹ (A Y)[u]."""
        values, vectors = torch.linalg.eigh(self._kernel(Blend(weights, 0)).float())
        targets, parts, tried = self.targets.float(), [vectors[rows] for rows in units], []
        projected, residuals = vectors.T @ targets, torch.empty_like(targets)
        for penalty in PENALTIES:
            shrink = 1 / (values.clamp(min=0) + penalty)
            dual = vectors @ (projected * shrink[:, None])
            for part, rows in zip(parts, units, strict=True):
                residuals[rows] = torch.linalg.solve((part * shrink) @ part.mT, dual[rows])
            mistakes = int(((targets - residuals).argmax(1) != targets.argmax(1)).sum())
            tried.append(Tried(float(residuals.square().sum(1).mean()), mistakes, Blend(weights, penalty)))
        return min(tried, key=_error)

    def choose(self, units: Tensor) -> Blend:
        """By left-out error. Where the usual blend is sure and right, another could only learn a recording's quirks."""
        members = _by_size(units)
        best = self._tried(WEIGHTS, members)
        for changes, gain in TRIALS:
            if best.mistakes or best.error > SURE:
                rival = min(
                    (self._tried(best.blend.weights | change, members) for change in changes), key=_error
                )
                clear = "level" not in changes[0] or rival.mistakes < best.mistakes or not best.mistakes
                best = rival if clear and rival.error < (1 - gain) * best.error else best
        return best.blend

    def left_out(self, blend: Blend, units: Tensor) -> Tensor:
        """[examples, kinds, classes]: each example's votes from the solution without its unit."""
        inverse = torch.cholesky_inverse(self._regularised(blend))
        dual, shares = inverse @ self.targets, blend.shares()
        votes = torch.empty(len(dual), len(shares), dual.shape[1], dtype=torch.float64)
        for rows in _by_size(units):
            across = inverse[rows]
            residuals = torch.linalg.solve(inverse[rows[..., None], rows[:, None]], dual[rows])
            for kind, (gram, share) in enumerate(zip(self.grams, shares, strict=True)):
                kernel = gram[rows].double() * share + 1 / len(shares)
                votes[rows, kind] = kernel @ dual - kernel @ across.mT @ residuals
        return votes.float()

    def solve(self, blend: Blend) -> list[tuple[Tensor, Tensor]]:
        """Each kind's weight and bias, on its raw features."""
        dual = torch.cholesky_solve(self.targets, self._regularised(blend)).float()
        maps = []
        for kind, share in enumerate(blend.shares()):
            weight = dual.T @ self.features[kind] * (self.scales[kind] * share)
            maps.append((weight, dual.sum(0) / len(self.features) - weight @ self.means[kind]))
        return maps


def _by_size(units: Tensor) -> list[Tensor]:
    """For each size of unit, [units, size] rows: those can be solved for together."""
    _, unit, sizes = units.unique(return_inverse=True, return_counts=True)
    order = unit.argsort(stable=True)
    return [order[sizes[unit[order]] == size].reshape(-1, size) for size in sizes.unique().tolist()]

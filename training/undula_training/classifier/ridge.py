"""Fits the bank's votes in closed form, and gives each recording the votes it would get if left out."""

from dataclasses import dataclass

import torch
from torch import Tensor

from undula_training.classifier.bank import GROUPS

PENALTIES = torch.logspace(-2.5, 1, 8, dtype=torch.float64)
SPECTRUM, LEVEL = GROUPS.index("spectrum"), GROUPS.index("level")
# Weights to try for a group, and the share by which one must cut the error to be taken.
TRIALS = [(LEVEL, (1.0, 10.0, 100.0), 0.1), (SPECTRUM, (0.25, 4.0, 16.0), 0.03)]


@dataclass(frozen=True)
class Blend:
    """How much each group of features counts, and the ridge penalty."""

    weights: tuple[float, ...]
    penalty: float
    error: float


class Ridge:
    """Ridge regression on groups of features, in its dual form."""

    def __init__(self, groups: list[Tensor], targets: Tensor) -> None:
        self.targets = targets.double()
        self.means = [group.mean(0) for group in groups]
        self.scales, self.features = [], []
        for group, mean in zip(groups, self.means, strict=True):
            spread = group.std(0, correction=0)
            scale = (
                1 / (spread + 0.1 * spread.mean() + 0.01 * spread.mean().clamp(min=0.1)) / len(mean) ** 0.5
            )
            self.scales.append(scale)
            self.features.append((group - mean) * scale)
        self.grams = [features @ features.T for features in self.features]

    def _kernel(self, group: int, weights: tuple[float, ...]) -> Tensor:
        # The constant stands for an intercept.
        kernel: Tensor = self.grams[group].double() * (weights[group] / sum(weights)) + 1 / len(weights)
        return kernel

    def _total(self, weights: tuple[float, ...]) -> Tensor:
        total = self._kernel(0, weights)
        for group in range(1, len(weights)):
            total += self._kernel(group, weights)
        return total

    def _tried(self, weights: tuple[float, ...]) -> Blend:
        values, vectors = torch.linalg.eigh(self._total(weights))
        projected, errors = vectors.T @ self.targets, []
        for penalty in PENALTIES:
            shrink = 1 / (values + penalty)
            left_out = vectors @ (projected * shrink[:, None]) / (vectors.square() @ shrink)[:, None]
            errors.append(left_out.square().sum(1).mean().item())
        return Blend(weights, PENALTIES[errors.index(min(errors))].item(), min(errors))

    def choose(self) -> Blend:
        """By leave-one-out error. Amplitude and offset count only where they clearly help."""
        best = self._tried(tuple(float(group != LEVEL) for group in range(len(GROUPS))))
        for group, values, gain in TRIALS:
            tried = (
                self._tried((*best.weights[:group], value, *best.weights[group + 1 :])) for value in values
            )
            rival = min(tried, key=lambda blend: blend.error)
            if rival.error < (1 - gain) * best.error - 1e-3:
                best = rival
        return best

    def solve(self, blend: Blend) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """Each group's weight and bias on its raw features; and [recordings, groups, classes] left-out votes."""
        total = self._total(blend.weights)
        total.diagonal().add_(blend.penalty)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(total))
        dual = inverse @ self.targets
        maps, votes = [], []
        for group, features in enumerate(self.features):
            weight = (
                dual.T.float() @ features * self.scales[group] * (blend.weights[group] / sum(blend.weights))
            )
            maps.append((weight, dual.sum(0).float() / len(GROUPS) - weight @ self.means[group]))
            kernel = self._kernel(group, blend.weights)
            votes.append(kernel @ dual - ((kernel * inverse).sum(1) / inverse.diagonal())[:, None] * dual)
        return maps, torch.stack(votes, dim=1).float()

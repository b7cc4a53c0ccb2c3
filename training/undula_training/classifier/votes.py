"""The stem for a user's recordings: each kind of the filters' features votes on the classes, through a linear map."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from undula_training.classifier.filters import Features, Filters
from undula_training.classifier.novelty import Novelty


class Votes(nn.Module):
    """One token for each kind of feature. The tokens' mean starts with the logits."""

    def __init__(self, filters: Filters, classes: int, exemplars: int, width: int) -> None:
        super().__init__()
        self.tokens, self.padding = len(Features._fields), width - classes
        self.filters, self.novelty = filters, Novelty(filters, exemplars)
        self.maps = nn.ModuleList(nn.Linear(size, classes) for size in filters.sizes).requires_grad_(False)

    def cast(self, features: Features) -> Tensor:
        """[batch, kinds, classes]."""
        return torch.stack([vote(kind) for vote, kind in zip(self.maps, features, strict=True)], dim=1)

    def widen(self, votes: Tensor) -> Tensor:
        return F.pad(votes, (0, self.padding))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.filters(x)
        return self.widen(self.cast(features)), self.novelty(features)


class VotesAlone(nn.Module):
    """The classifier without its transformer, memory and gate."""

    def __init__(self, stem: Votes) -> None:
        super().__init__()
        self.stem = stem

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.stem.filters(x)
        return self.stem.cast(features).mean(1).softmax(-1), self.stem.novelty(features)

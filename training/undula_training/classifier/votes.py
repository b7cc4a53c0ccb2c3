"""The stem for a user's recordings: each kind of the filters' features votes on the classes, through a linear map."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from undula_training.classifier.filters import Features, Filters
from undula_training.classifier.novelty import Novelty


class Votes(nn.Module):
    """One token for each kind of feature. The tokens' mean starts with the logits."""

    temperature: Tensor  # the logits over the ridge regression's own votes

    def __init__(self, filters: Filters, classes: int, exemplars: int, width: int) -> None:
        super().__init__()
        self.tokens, self.padding = len(Features._fields), width - classes
        self.filters, self.novelty = filters, Novelty(filters, exemplars)
        self.maps = nn.ModuleList(nn.Linear(size, classes) for size in filters.sizes).requires_grad_(False)
        self.register_buffer("temperature", torch.ones(1))

    def cast(self, features: Features) -> tuple[Tensor, Tensor]:
        """The [batch, kinds, classes] votes, and the novelty."""
        votes = torch.stack([vote(kind) for vote, kind in zip(self.maps, features, strict=True)], dim=1)
        return votes * (self.temperature * self.tokens), self.novelty(features, votes.sum(1))

    def widen(self, votes: Tensor) -> Tensor:
        return F.pad(votes, (0, self.padding))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        votes, novelty = self.cast(self.filters(x))
        return self.widen(votes), novelty


class VotesAlone(nn.Module):
    """The classifier without its transformer, memory and gate."""

    def __init__(self, stem: Votes) -> None:
        super().__init__()
        self.stem = stem

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        votes, novelty = self.stem.cast(self.stem.filters(x))
        return votes.mean(1).softmax(-1), novelty

"""Fits a classifier to examples.

The votes are solved for exactly. The transformer, memory and gate then learn to weigh them, from the votes that each
example gets when its unit is left out: so they see what new recordings will show. They stay only where they win.
"""

import math
from dataclasses import replace
from itertools import groupby
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from undula.tasks.classify.blocks import Details
from undula_training.classifier import novelty
from undula_training.classifier.examples import Examples, Rows, dealt
from undula_training.classifier.filters import Features, Filters
from undula_training.classifier.model import Config, ThreeEnzyme, statistics
from undula_training.classifier.ridge import Ridge
from undula_training.classifier.votes import Votes, VotesAlone
from undula_training.run import Run
from undula_training.stage import Stage, warm_then_decay

Choice = Literal["best", "votes", "whole"]
Network = ThreeEnzyme | VotesAlone

BLOCK = 4096  # examples in one solution; more are solved in blocks and averaged, to keep the cost linear
TUNING = 600  # examples that choose the blend and the temperature, and that train the transformer
RATES = (3e-4, 1e-3, 3e-3)
BATCH_SAMPLES = 2**14
_LAST_OF_A_BRANCH = (".out", ".mlp.2", "memory.modulation", "gate.2")


class Fitter:
    """Holds the examples' features, so that a network can be fitted to any part of them."""

    def __init__(self, run: Run, examples: Examples, details: Details) -> None:
        classes, length, exact = (
            len(details.labels),
            details.preparation.length,
            details.preparation.lengths == "exact",
        )
        self.run, self.examples, self.windowed = run, examples, bool(details.window)
        width, channels = max(32, 8 * math.ceil(classes / 8)), len(examples.values[0])
        self.config = Config(classes, width, 2, 0, 2 * width, length, channels, stem="votes", exact=exact)
        torch.manual_seed(run.seed)
        self.filters = Filters(channels, length, exact)
        drawn = dealt(examples.classes, np.random.default_rng(run.seed), evenly=True)[: max(64, classes)]
        self.filters.draw([examples.values[row] for row in drawn], across=not self.windowed)
        alike = (torch.stack(list(same)) for _, same in groupby(examples.values, lambda x: x.shape))
        batches = [x for same in alike for x in same.split(max(BATCH_SAMPLES // same[0].numel(), 1))]
        self.features = Features(*map(torch.cat, zip(*map(self.filters, batches), strict=True)))
        self.statistics = torch.cat([statistics(x) for x in batches])
        self.targets = F.one_hot(torch.from_numpy(examples.classes), classes).float()

    def _of(self, rows: Rows) -> Features:
        return Features(*(kind[rows] for kind in self.features))

    def fit(self, rows: Rows, choice: Choice) -> tuple[Network, Config]:
        rng, examples = np.random.default_rng(self.run.seed), self.examples
        rows = rows[dealt(examples.classes[rows], rng)]
        units = torch.from_numpy(examples.units(rows))
        config = replace(
            self.config, exemplars=min(len(rows), max(novelty.EXEMPLARS, 4 * self.config.classes))
        )
        stem = Votes(self.filters, config.classes, config.exemplars, config.width)
        even = dealt(examples.classes[rows], rng, evenly=True)[: max(novelty.MEASURED, config.exemplars)]
        stem.novelty.learn(self._of(rows[even]), units[even], self.windowed)
        for parameter in stem.maps.parameters():
            parameter.zero_()
        if config.classes > 1:
            votes = self._solve(stem, rows, units)
            if choice != "votes":
                config = replace(config, layers=1)
                if network := self._whole(config, stem, votes, rows[:TUNING], units[:TUNING], choice):
                    return network, config
        return VotesAlone(stem), replace(config, layers=0)

    def judge(self, network: Network, rows: Rows) -> tuple[Tensor, Tensor]:
        """What the network gives for these examples, from their features."""
        stem, features = network.stem, self._of(rows)
        assert isinstance(stem, Votes)
        votes = stem.cast(features)
        with torch.no_grad():
            if isinstance(network, ThreeEnzyme):
                return network.logits(stem.widen(votes), self.statistics[rows]).softmax(-1), stem.novelty(
                    features
                )
            return votes.mean(1).softmax(-1), stem.novelty(features)

    def _solve(self, stem: Votes, rows: Rows, units: Tensor) -> Tensor:
        """Sets the stem's maps, and returns the left-out votes of the rows that tuned them."""
        tuning = Ridge(self._of(rows[:TUNING]), self.targets[rows[:TUNING]])
        blend = tuning.choose(units[:TUNING])
        votes = tuning.left_out(blend, units[:TUNING])
        temperatures, soft = torch.logspace(0, 1.5, 24), self._softened(rows[:TUNING])
        losses = torch.stack(
            [F.cross_entropy(votes.sum(1) * temperature, soft) for temperature in temperatures]
        )
        factor = float(temperatures[losses.argmin()]) * stem.tokens  # the network averages its tokens
        blocks = np.array_split(rows, math.ceil(len(rows) / BLOCK))
        for block in blocks:
            ridge = tuning if len(rows) <= TUNING else Ridge(self._of(block), self.targets[block])
            solved = (part for pair in ridge.solve(blend) for part in pair)
            for parameter, part in zip(stem.maps.parameters(), solved, strict=True):
                parameter.add_(part, alpha=factor / len(blocks))
        return votes * factor

    def _softened(self, rows: Rows) -> Tensor:
        """Labels, softened as far as the count of examples leaves them in doubt."""
        targets = self.targets[rows]
        doubt = 1 / (4 * targets @ targets.sum(0) + 2)[:, None]
        return targets * (1 - doubt) + doubt / targets.shape[1]

    def _whole(
        self, config: Config, stem: Votes, votes: Tensor, rows: Rows, units: Tensor, choice: Choice
    ) -> ThreeEnzyme | None:
        """The whole network, if it is asked for or beats the votes on a third of the units."""
        place = units.unique(return_inverse=True)[1]
        held = torch.randperm(int(place.max()) + 1)[place] % 3 == 0
        kept = (~held if not held.all() else held).nonzero()[:, 0].numpy()
        truth = torch.from_numpy(self.examples.classes[rows])[held]
        missed = votes[held].mean(1).argmax(1) != truth
        if choice == "best" and not wins(torch.zeros_like(missed), missed):
            return None
        network = ThreeEnzyme(config, stem)
        _pass_the_votes_through(network)
        device = self.run.device
        given = (stem.widen(votes), self.statistics[rows], self._softened(rows))
        tokens, levels, targets = (tensor.to(device) for tensor in given)

        def loss(part: Rows | Tensor) -> Tensor:
            return F.cross_entropy(network.logits(tokens[part], levels[part]), targets[part])

        network.to(device)
        stage = Stage(
            "transformer, memory and gate",
            loss=lambda rng, step: loss(rng.choice(kept, 128)),
            validate=lambda: loss(held).item(),
            optimizer=torch.optim.AdamW(network.parameter_groups(RATES)),
            steps=max(len(rows) // 4, 10),
            schedule=warm_then_decay,
            validations=5,
            patience=2,
        )
        with torch.enable_grad():
            self.run.fit(network, stage)
        errors = network.logits(tokens[held], levels[held]).argmax(1).cpu() != truth
        network.cpu()
        return network if choice == "whole" or wins(errors, missed) else None


def wins(errors: Tensor, rivals: Tensor, deviations: float = 2) -> bool:
    """McNemar's test, on which examples each of the two got wrong."""
    gained, lost = int((rivals & ~errors).sum()), int((errors & ~rivals).sum())
    return bool(gained - lost > deviations * math.sqrt(gained + lost))


def _pass_the_votes_through(network: ThreeEnzyme) -> None:
    """Sets the network's logits to the mean of its tokens."""
    silent = [module for name, module in network.named_modules() if name.endswith(_LAST_OF_A_BRANCH)]
    with torch.no_grad():
        for parameter in nn.ModuleList(silent).parameters():
            parameter.zero_()
        network.head.weight.copy_(torch.eye(*network.head.weight.shape) / torch.tensor(1.0).sigmoid())
        network.head.bias.copy_(-network.positions.mean(0)[: network.config.classes])

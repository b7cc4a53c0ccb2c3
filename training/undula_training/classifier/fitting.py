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
from undula_training.classifier.filters import KERNELS, Features, Filters
from undula_training.classifier.model import Config, ThreeEnzyme, statistics
from undula_training.classifier.ridge import Ridge
from undula_training.classifier.votes import Votes, VotesAlone
from undula_training.run import Run
from undula_training.stage import Stage, warm_then_decay

Choice = Literal["best", "votes", "whole"]
Network = ThreeEnzyme | VotesAlone

BLOCK = 4096  # examples in one solution; more are solved in blocks and averaged, to keep the cost linear
TUNING = 600  # examples that choose the blend and the temperature, and that train the transformer
MOST_COPIES = 3  # of each whole recording, where they are few: itself, and others shifted and with noise
SHORT = 640  # samples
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
        # A long event has more to tell apart, and reading it costs the filters little more than a short one.
        kernels = KERNELS * (1 if self.windowed else min(math.ceil(length / SHORT), 3))
        self.config = Config(
            classes, width, 2, 0, 2 * width, length, channels, stem="votes", exact=exact, kernels=kernels
        )
        torch.manual_seed(run.seed)
        self.filters = Filters(channels, length, exact, kernels)
        drawn = dealt(examples.classes, np.random.default_rng(run.seed), evenly=True)[: max(64, classes)]
        self.filters.draw([examples.values[row] for row in drawn], across=not self.windowed)
        # An example's copies follow the examples, each at a multiple of their count.
        self.copies = (
            1 if self.windowed or classes == 1 else min(max(TUNING // len(examples), 1), MOST_COPIES)
        )
        values = examples.values + [_jittered(x) for _ in range(1, self.copies) for x in examples.values]
        alike = (torch.stack(list(same)) for _, same in groupby(values, lambda x: x.shape))
        batches = [x for same in alike for x in same.split(max(BATCH_SAMPLES // same[0].numel(), 1))]
        self.features = Features(*map(torch.cat, zip(*map(self.filters, batches), strict=True)))
        self.statistics = torch.cat([statistics(x) for x in batches])
        self.targets = F.one_hot(torch.from_numpy(examples.classes), classes).float().repeat(self.copies, 1)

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
        votes = self._solve(stem, rows, units)
        even = dealt(examples.classes[rows], rng, evenly=True)[: max(novelty.MEASURED, config.exemplars)]
        summed = F.pad(votes.sum(1), (0, 0, 0, len(rows) - len(votes)), value=math.nan)
        stem.novelty.learn(self._of(rows[even]), summed[even], units[even], self.windowed)
        if config.classes > 1 and choice != "votes":
            whole, tokens = replace(config, layers=1), votes * stem.temperature * stem.tokens
            if network := self._whole(whole, stem, tokens, rows[:TUNING], units[:TUNING], choice):
                return network, whole
        return VotesAlone(stem), config

    def judge(self, network: Network, rows: Rows) -> tuple[Tensor, Tensor]:
        """The logits and the novelty that the network gives for these examples, from their features."""
        stem = network.stem
        assert isinstance(stem, Votes)
        votes, strangeness = stem.cast(self._of(rows))
        if isinstance(network, ThreeEnzyme):
            return network.logits(stem.widen(votes), self.statistics[rows]), strangeness
        return votes.mean(1), strangeness

    def _solve(self, stem: Votes, rows: Rows, units: Tensor) -> Tensor:
        """Sets the stem's maps and temperature, and returns the left-out votes of the rows that tuned them."""
        for name, parameter in stem.maps.named_parameters():
            parameter.fill_(1 / stem.tokens if "bias" in name and self.config.classes == 1 else 0)
        if self.config.classes == 1:
            return torch.full((len(rows), stem.tokens, 1), 1 / stem.tokens)
        tuned = rows[:TUNING]
        rows = np.concatenate([rows + copy * len(self.examples) for copy in range(self.copies)])
        units = units.repeat(self.copies)[:TUNING]
        tuning = Ridge(self._of(rows[:TUNING]), self.targets[rows[:TUNING]])
        blend = tuning.choose(units)
        votes = tuning.left_out(blend, units)[: len(tuned)]
        temperatures, soft = torch.logspace(0, 1.5, 24), self._softened(tuned)
        losses = torch.stack(
            [F.cross_entropy(votes.sum(1) * temperature, soft) for temperature in temperatures]
        )
        stem.temperature = temperatures[losses.argmin(), None]
        blocks = np.array_split(rows, math.ceil(len(rows) / BLOCK))
        for block in blocks:
            ridge = tuning if len(rows) <= TUNING else Ridge(self._of(block), self.targets[block])
            solved = (part for pair in ridge.solve(blend) for part in pair)
            for parameter, part in zip(stem.maps.parameters(), solved, strict=True):
                parameter.add_(part, alpha=1 / len(blocks))
        return votes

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


def _jittered(x: Tensor) -> Tensor:
    """Shifted by about 1% of its length, with noise of a third of its usual step."""
    length = x.shape[-1]
    shifted = (torch.arange(length) + round(0.01 * length * float(torch.randn(())))).clamp(0, length - 1)
    return x[:, shifted] + torch.randn_like(x) * x.diff().abs().median(-1, keepdim=True).values / 3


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

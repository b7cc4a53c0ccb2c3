"""Trains a classifier on a user's recordings.

The bank's votes are solved for exactly. The transformer, memory and gate then learn to weigh them, from the
votes that each recording gets when it is left out of that solution: so they see what new recordings will show.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from undula.core.loading import load
from undula.readers import Signal
from undula.tasks.classify.model import Classifier, Details
from undula.tasks.classify.preparation import Preparation
from undula_training.checkpoint import Checkpoint
from undula_training.classifier.bank import GROUPS, BankStem
from undula_training.classifier.evaluate import evaluate
from undula_training.classifier.model import Config, ThreeEnzyme, statistics
from undula_training.classifier.recordings import at_one_rate, hold_out, labels_of, preparation_for
from undula_training.classifier.ridge import LEVEL, Blend, Ridge
from undula_training.export import publish, to_bundle
from undula_training.run import Run
from undula_training.stage import Stage, warm_then_decay

BLOCK = 4096  # recordings in one solution; more are solved in blocks and averaged, to keep the cost linear
TUNING = 600  # recordings that choose the blend
RATES = (3e-4, 1e-3, 3e-3)
MARGIN = 1.5  # on the distance of the farthest recordings, beyond which an input gets no label


def train_and_publish(run: Run, signals: list[Signal], validation: list[Signal] | None) -> Classifier:
    """The bundle learns from all of `signals`. Its scores come from recordings that the measured model never saw."""
    labels = labels_of(signals)
    signals, rate = at_one_rate(signals)
    preparation = preparation_for(signals, rate)
    if validation:
        split = {"split": f"the {len(validation)} recordings of --validation, which training did not see"}
        return publish(
            run,
            train(run, signals, labels, preparation),
            Classifier,
            lambda m: evaluate(m, validation) | split,
        )
    kept, held = (
        [signals[i] for i in part]
        for part in hold_out([s.label for s in signals], np.random.default_rng(run.seed))
    )
    trial = load(Classifier, to_bundle(train(run, kept, labels, preparation), run.out.name), run.hardware)
    scores = evaluate(trial, held)
    scores["split"] = (
        f"a random fifth of each class ({len(held)} of {len(signals)} recordings), held out of a trial model; "
        "the bundle was then trained on all. Recordings of one patient or machine on both sides flatter this: "
        "hold whole ones out with --validation"
    )
    return publish(run, train(run, signals, labels, preparation), Classifier, lambda model: scores)


def train(run: Run, signals: Sequence[Signal], labels: list[str], preparation: Preparation) -> Checkpoint:
    classes, rng = len(labels), np.random.default_rng(run.seed)
    torch.manual_seed(run.seed)
    width = max(32, 8 * math.ceil(classes / 8))
    config = Config(classes, width, 2, 1, 2 * width, preparation.length, preparation.channels, stem="bank")
    network = ThreeEnzyme(config)
    assert isinstance(network.stem, BankStem)
    y = torch.tensor([labels.index(str(signal.label)) for signal in signals])
    x = _prepared(signals, preparation)
    with torch.no_grad():
        network.stem.bank.calibrate(x)
        votes, blend = _solve(network.stem, x, y, classes)
        if not blend.weights[LEVEL]:
            # The bank z-scores for itself, so its votes stand.
            preparation = preparation.model_copy(
                update={"amplitude": "standard", "clip": None, "centre": (), "scale": ()}
            )
            x = _prepared(signals, preparation)
        tokens = network.stem.widen(votes * len(GROUPS))
        levels = torch.cat([statistics(recording[None]) for recording in x])
    # Labels are softened as far as the count of examples leaves them in doubt.
    doubt = 1 / (torch.bincount(y, minlength=classes)[y, None] * 4 + 2)
    targets = F.one_hot(y, classes) * (1 - doubt) + doubt / classes
    _start_as_ridge(network, votes.sum(1), targets)
    network.to(run.device)
    tokens, levels, targets = (tensor.to(run.device) for tensor in (tokens, levels, targets))
    kept, held = (np.array(part or range(len(y))) for part in hold_out(y.tolist(), rng))

    def loss(rows: NDArray[np.int_]) -> Tensor:
        return F.cross_entropy(network.logits(tokens[rows], levels[rows]), targets[rows])

    stage = Stage(
        f"{len(y)} recordings",
        loss=lambda rng, step: loss(rng.choice(kept, 128)),
        validate=lambda: loss(held).item(),
        optimizer=torch.optim.AdamW(network.parameter_groups(RATES)),
        steps=min(max(len(y) // 2, 10), 2000),
        schedule=warm_then_decay,
        validations=5,
        patience=2,
    )
    run.fit(network, stage)
    details = Details(labels=labels, preparation=preparation, rows=1).plain()
    return Checkpoint("classify", asdict(config), network.cpu().state_dict(), details)


def _prepared(signals: Sequence[Signal], preparation: Preparation) -> list[Tensor]:
    return [torch.from_numpy(preparation.apply(signal.values[None])[0]) for signal in signals]


def _solve(stem: BankStem, x: list[Tensor], y: Tensor, classes: int) -> tuple[Tensor, Blend]:
    """Sets the stem's votes and its idea of the usual. Returns the left-out votes."""
    # Dealt out class by class, so that any leading part and any block holds its share of each.
    order = torch.randperm(len(y))
    rank = torch.empty(len(y))
    for label in range(classes):
        members = order[y[order] == label]
        rank[members] = torch.arange(len(members)) / max(len(members), 1)
    blocks = rank.argsort(stable=True).tensor_split(math.ceil(len(y) / BLOCK))
    votes, profiles = torch.empty(len(y), len(GROUPS), classes), torch.empty(len(y), len(stem.scales))
    for parameter in stem.votes.parameters():
        parameter.zero_()
    blend = None
    for rows in blocks:
        groups = [torch.cat(group) for group in zip(*(stem.bank(x[row][None]) for row in rows), strict=True)]
        targets = F.one_hot(y[rows], classes)
        blend = blend or Ridge([group[:TUNING] for group in groups], targets[:TUNING]).choose()
        maps, votes[rows] = Ridge(groups, targets).solve(blend)
        profiles[rows] = stem.profile(groups)
        for parameter, solved in zip(
            stem.votes.parameters(), (part for pair in maps for part in pair), strict=True
        ):
            parameter.add_(solved, alpha=len(GROUPS) / len(blocks))  # the network averages its tokens
    _learn_the_usual(stem, profiles, y)
    assert blend is not None
    return votes, blend


def _learn_the_usual(stem: BankStem, profiles: Tensor, y: Tensor) -> None:
    counts = torch.bincount(y, minlength=len(stem.centres))
    stem.centres = torch.zeros_like(stem.centres).index_add_(0, y, profiles) / counts.clamp(min=1)[:, None]
    spread = profiles.std(0)
    stem.scales = 1 / (spread + 0.5 * spread.median() + 1e-3)
    # A recording is nearer to a centre that it helped to place than a new one would be.
    stretch = (counts / (counts - 1).clamp(min=1))[y] ** 2
    own = ((profiles - stem.centres[y]) * stem.scales).square().mean(1) * stretch
    stem.scales /= (own.quantile(0.99) * MARGIN * (1 + 10 / len(y)) + 1e-3).sqrt()


def _start_as_ridge(network: ThreeEnzyme, scores: Tensor, targets: Tensor) -> None:
    """Sets the network to pass the summed votes through, at the temperature that best explains the labels."""
    classes = scores.shape[1]
    temperatures = torch.logspace(0, 1.5, 24)
    losses = torch.stack([F.cross_entropy(scores * temperature, targets) for temperature in temperatures])
    silent = [module for name, module in network.named_modules() if name.endswith(_LAST_OF_A_BRANCH)]
    with torch.no_grad():
        for parameter in nn.ModuleList(silent).parameters():
            parameter.zero_()
        temperature = temperatures[losses.argmin()]
        network.head.weight.copy_(
            torch.eye(*network.head.weight.shape) * temperature / torch.tensor(1.0).sigmoid()
        )
        network.head.bias.copy_(-temperature * network.positions.mean(0)[:classes])


_LAST_OF_A_BRANCH = (".out", ".mlp.2", "memory.modulation", "gate.2")

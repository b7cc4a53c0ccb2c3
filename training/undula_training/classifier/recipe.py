"""Trains a classifier on the built-in shapes."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import Tensor
from torch.nn import functional as F

from undula.tasks.classify import views
from undula.tasks.classify.blocks import Details
from undula.tasks.classify.preparation import Preparation
from undula_training.checkpoint import Checkpoint
from undula_training.classifier import shapes
from undula_training.classifier.model import Config, ThreeEnzyme, statistics
from undula_training.run import Run
from undula_training.stage import Stage, warm_then_decay


@dataclass(frozen=True)
class Preset:
    config: Config
    details: Details
    draw: Callable[[np.random.Generator], tuple[shapes.Wave, list[int]]]  # a group of one length
    optimizer: Callable[..., torch.optim.Optimizer]
    rates: tuple[float, float, float]
    schedule: Callable[[float], float]
    batch: int
    fresh: int  # samples drawn for an epoch
    passes: int  # over them
    epochs: int
    validation: int
    mixed: int = 1  # epochs whose samples share each batch: one that returns too soon is learned by heart
    minutes: float = math.inf
    goal: float = -math.inf
    clip: float = 1.0


# A wrong label costs more than a missing one, so a label needs 60% against other labels, and 80% against "none".
DOUBT_LIMIT = 0.4
PRESETS = {
    "default": Preset(
        Config(
            len(shapes.SHAPES),
            width=32,
            heads=1,
            layers=2,
            hidden=64,
            length=views.LENGTH,
            patch=views.TOKEN,
            stem_hidden=192,
            doubt_limit=DOUBT_LIMIT,
        ),
        Details(
            labels=list(shapes.SHAPES),
            preparation=Preparation(amplitude="robust", lengths="views", length=views.LENGTH),
            rows=64,
        ),
        shapes.draw_varied,
        functools.partial(SOAP, weight_decay=0.02, precondition_frequency=20),
        rates=(5e-3, 7e-3, 1e-2),
        schedule=warm_then_decay,
        batch=512,
        fresh=49_152,
        passes=8,
        epochs=28,
        validation=16_384,
        mixed=8,
    ),
    "paper": Preset(
        # The paper gives no feed-forward width. This one makes its 1.2 million parameters.
        Config(len(shapes.PAPER), 128, 8, 4, hidden=832, norm_first=False, dropout=0.1, stock_start=True),
        Details(
            labels=list(shapes.PAPER),
            preparation=Preparation(amplitude="standard", lengths="resample", length=512, clip=10.0),
            rows=1,
        ),
        shapes.draw_paper,
        torch.optim.AdamW,
        rates=(1e-4, 1e-3, 1e-2),
        schedule=lambda done: 0.5 ** (done * 50 // 30),
        batch=128,
        fresh=4096,
        passes=1,
        epochs=50,
        validation=2000,
        goal=0.0,
        clip=math.inf,
    ),
}


def train(run: Run, preset: Preset) -> Checkpoint:
    network = ThreeEnzyme(preset.config).to(run.device)

    @functools.lru_cache(preset.mixed)
    def draw(epoch: int, count: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([run.seed, epoch])
        drawn = (preset.draw(rng) for _ in range(count // shapes.GROUP))
        pairs = [(preset.details.preparation.apply(x[:, None]), y) for x, y in drawn]
        waves, labels = (torch.from_numpy(np.concatenate(part)) for part in zip(*pairs, strict=True))
        return waves.to(run.device), labels.to(run.device)

    # A few at a time, which keeps a large network's activations in the cache.
    at_once = preset.details.rows**2 if run.device.type == "cpu" else 512

    def logits(x: Tensor) -> Tensor:
        return torch.cat(
            [network.logits(network.stem(part)[0], statistics(part)) for part in x.split(at_once)]
        )

    batches = preset.fresh // preset.batch

    def loss(rng: np.random.Generator, step: int) -> Iterator[Tensor]:
        first, share = 1 + step // (batches * preset.passes), preset.batch // preset.mixed
        start = step * share % preset.fresh
        pool = zip(*(draw(epoch, preset.fresh) for epoch in range(first, first + preset.mixed)), strict=True)
        x, y = (torch.cat([drawn[start : start + share] for drawn in column]) for column in pool)
        for part, labels in zip(x.split(at_once), y.split(at_once), strict=True):
            yield F.cross_entropy(logits(part), labels, reduction="sum") / preset.batch

    waves, labels = draw(0, preset.validation)
    stage = Stage(
        "classifier (validation is the share wrong)",
        loss,
        validate=lambda: (logits(waves).argmax(1) != labels).float().mean().item(),
        optimizer=preset.optimizer(network.parameter_groups(preset.rates)),
        steps=preset.epochs * preset.passes * batches,
        schedule=preset.schedule,
        validations=preset.epochs,
        seconds=preset.minutes * 60,
        patience=10,
        goal=preset.goal,
        clip=preset.clip,
    )
    run.fit(network, stage)
    details = preset.details.plain()
    return Checkpoint("classify", asdict(preset.config), network.cpu().state_dict(), details)

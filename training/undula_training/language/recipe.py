"""Trains a language model on text."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_optimizer import SOAP

from undula.core.errors import Invalid
from undula_training.checkpoint import Checkpoint
from undula_training.language.data import START, Rows, encode, learn_tokenizer
from undula_training.language.model import Config, SinTransformer
from undula_training.run import Run
from undula_training.stage import Stage, warm_then_decay

SHORTEST = 2_000  # characters


@dataclass(frozen=True)
class Preset:
    config: Config
    batch: int
    epochs: float
    minutes: float
    optimizer: Callable[..., torch.optim.Optimizer]
    settings: dict[str, float]
    schedule: Callable[[float], float] = warm_then_decay


def warm_restarts(done: float) -> float:
    """Cosine cycles of 10, 20 and 40 fiftieths of the run, each from 5e-4 down to 1e-5."""
    cycle = 10 * 2 ** math.floor(math.log2(done * 5 + 1))
    return 0.02 + 0.49 * (1 + math.cos(math.pi * (done * 50 + 10 - cycle) / cycle))


_SOAP = {"lr": 4e-3, "weight_decay": 0.15, "max_precondition_dim": 512}
PRESETS = {
    "default": Preset(Config(width=128, heads=4, layers=3, hidden=384), 8, 8, 10, SOAP, _SOAP),
    "large": Preset(Config(width=192, heads=4, layers=4, hidden=512), 16, 8, 60, SOAP, _SOAP),
    "paper": Preset(
        Config(width=512, heads=8, layers=6, hidden=2048, bias_range=0, output_gain=1, dropout=0.1),
        batch=16,
        epochs=50,
        minutes=math.inf,
        optimizer=torch.optim.AdamW,
        settings={"lr": 5e-4},
        schedule=warm_restarts,
    ),
}


def hold_out(text: str) -> tuple[str, str]:
    cut = len(text) - min(len(text) // 20, 200_000)
    return text[:cut], text[cut:]


def train(run: Run, text: str, held_out: str, preset: Preset) -> Checkpoint:
    if len(text) < SHORTEST:
        raise Invalid(f"there are {len(text):,} characters to train on; expected at least {SHORTEST:,}")
    tokenizer = learn_tokenizer(text, preset.config.vocabulary)
    config = replace(preset.config, vocabulary=tokenizer.get_vocab_size())
    start = encode(tokenizer, START)
    rows, checks = (
        Rows(np.concatenate([start, encode(tokenizer, part)]), config.context, run.seed)
        for part in (text, held_out)
    )
    network = SinTransformer(config)
    counts = np.bincount(rows.tokens, minlength=config.vocabulary) + 1
    network.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
    network.to(run.device)

    def surprise(tokens: NDArray[np.int64]) -> torch.Tensor:
        batch = torch.from_numpy(tokens).to(run.device)
        return -network.forward(batch[:, :-1], batch[:, 1:]).mean()

    fixed = checks.take(0, min(checks.count, 64))
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1]},
        {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    batch = min(preset.batch, math.ceil(rows.count / 16))
    stage = Stage(
        "language",
        loss=lambda rng, step: surprise(rows.take(step * batch, batch)),
        validate=lambda: sum(surprise(row[None]).item() for row in fixed) / len(fixed),
        optimizer=preset.optimizer(groups, **preset.settings),
        steps=math.ceil(preset.epochs * rows.count / batch),
        seconds=preset.minutes * 60,
        schedule=preset.schedule,
        patience=7,
        bfloat16=True,
    )
    run.fit(network, stage)
    details = {"context": config.context, "overlap": config.context // 8, "start": int(start[0])}
    files = {"tokenizer.json": tokenizer.to_str()}
    return Checkpoint("perplexity", asdict(config), network.cpu().state_dict(), details, files)

"""Trains a language model on text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from pytorch_optimizer import SOAP
from tokenizers import Tokenizer

from undula.tasks.perplexity.model import TOKENIZER
from undula.tasks.perplexity.windows import Details
from undula_training.checkpoint import Checkpoint
from undula_training.language import tokenizer as tokenizers
from undula_training.language.data import Batch, Lines, Prose, Rows
from undula_training.language.model import Config, SinTransformer
from undula_training.run import Run
from undula_training.stage import Stage, warm_then_decay

LEAST_STEPS = 16  # in an epoch, so a small text gets small batches
CHECKED_ROWS = 64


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
# Over a few dozen steps SOAP does no better than AdamW, and takes half as long again.
FINE_TUNING = replace(PRESETS["default"], epochs=3, optimizer=torch.optim.AdamW, settings={"lr": 1e-3})


def train(
    run: Run,
    texts: Sequence[str],
    checks: Sequence[str],
    preset: Preset,
    lines: bool = False,
    raw: bool = False,
    base: Checkpoint | None = None,
) -> Checkpoint:
    """`checks` choose among the weights. A `base` gives the shape, the vocabulary and the starting weights."""
    if base:
        tokenizer, config = Tokenizer.from_str(base.files[TOKENIZER]), Config(**base.config)
    else:
        tokenizer = tokenizers.learn(texts, preset.config.vocabulary, lines, raw)
        config = replace(preset.config, vocabulary=tokenizer.get_vocab_size())
    encoder, start = tokenizers.encoder(tokenizer, lines, raw), tokenizers.start_token(tokenizer)
    layout: Callable[..., Rows] = Lines if lines else Prose
    rows, held_out = (layout(part, encoder, start, config.context, run.seed) for part in (texts, checks))
    network = SinTransformer(config)
    if base:
        network.load_state_dict(base.weights)
    else:
        counts = np.bincount(rows.tokens, minlength=config.vocabulary) + 1
        network.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
    run.fit(network.to(run.device), _stage(network, rows, held_out, preset, config.context, run.device))
    details = Details(
        context=config.context, overlap=config.context // 8, start=start, normalises=not raw, lines=lines
    )
    files = {TOKENIZER: tokenizer.to_str()}
    return Checkpoint("perplexity", asdict(config), network.cpu().state_dict(), details.plain(), files)


def _stage(
    network: SinTransformer, rows: Rows, held_out: Rows, preset: Preset, context: int, device: torch.device
) -> Stage:
    def surprises(batch: Batch) -> torch.Tensor:
        tokens, counted = (torch.from_numpy(part).to(device) for part in batch)
        return -network.forward(tokens[:, :-1], tokens[:, 1:])[counted]

    side_by_side = max(context // rows.length, 1)  # short rows that make up a full one
    count = min(held_out.count, CHECKED_ROWS * side_by_side)
    fixed = [held_out.take(at, min(side_by_side, count - at)) for at in range(0, count, side_by_side)]
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1]},
        {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    batch = min(preset.batch * side_by_side, math.ceil(rows.count / LEAST_STEPS))
    return Stage(
        "language",
        loss=lambda rng, step: surprises(rows.take(step * batch, batch)).mean(),
        validate=lambda: torch.cat([surprises(part) for part in fixed]).mean().item(),
        optimizer=preset.optimizer(groups, **preset.settings),
        steps=math.ceil(preset.epochs * rows.count / batch),
        seconds=preset.minutes * 60,
        schedule=preset.schedule,
        patience=7,
        bfloat16=True,
    )

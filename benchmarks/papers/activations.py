"""Sin against ReLU on WikiText-2 as published, with equal size, tokens and batches.

python -m benchmarks.papers.activations data/text/wikitext-2 bundles/activations [--preset paper] [--epochs N]

A bundle that is already there is not trained again, so `--activations` and `--seeds` can share the runs out.
"""

import argparse
import math
from pathlib import Path

import numpy as np

import undula
from benchmarks.harness import table
from undula.readers.prose import read_texts
from undula_training.run import UNFINISHED

POSITIONS = [(1, 50), (51, 100), (101, 256)]
NO_HURRY = 10**6  # minutes, so that the epochs end every run


def perplexities(model, text):
    """Per word over all, and per token by position in the paragraph. Each paragraph is scored from its start."""
    scores = [
        [token.log_probability for token in result.tokens]
        for result in model.perplexity_many(text.splitlines(keepends=True), per_token=True)
    ]
    by_position = [np.mean([s for row in scores for s in row[first - 1 : last]]) for first, last in POSITIONS]
    return [
        math.exp(-nats) for nats in [sum(map(sum, scores)) / (len(text.split()) + len(scores)), *by_position]
    ]


def row(given, activation, seed):
    bundle = given.out / f"{given.preset}-{activation}-{seed}"
    if not (bundle / "manifest.json").exists():
        options = {"activation": activation, "seed": seed, "preset": given.preset, "epochs": given.epochs}
        undula.train_language(
            given.data / "wiki.train.tokens.gz",
            out=bundle,
            resume=(bundle / UNFINISHED).exists(),
            minutes=NO_HURRY,
            raw=True,
            **options,
        )
    found = perplexities(undula.load(bundle), *read_texts([given.data / "wiki.test.tokens.gz"]))
    return activation, seed, *(f"{perplexity:.2f}" for perplexity in found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--activations", nargs="+", default=["sin", "relu"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    given = parser.parse_args()
    table(
        [
            "Activation",
            "Seed",
            "A word",
            *(f"A token, positions {first}-{last}" for first, last in POSITIONS),
        ],
        [row(given, activation, seed) for activation in given.activations for seed in given.seeds],
    )

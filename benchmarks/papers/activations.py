"""Sin against ReLU on WikiText-2 as published: equal size, tokens and batches, three seeds each.

python -m benchmarks.papers.activations data/text/wikitext-2 bundles/activations
"""

import math
import sys
from pathlib import Path

import numpy as np

import undula
from benchmarks.harness import table
from undula.readers.prose import read_texts

EPOCHS = 0.15
POSITIONS = [(1, 50), (51, 100), (101, 256)]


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


def row(data, out, activation):
    results = []
    for seed in range(3):
        bundle = out / f"{activation}-{seed}"
        if not (bundle / "manifest.json").exists():
            options = {"activation": activation, "seed": seed, "epochs": EPOCHS, "minutes": 60, "raw": True}
            undula.train_language(data / "wiki.train.tokens.gz", out=bundle, **options)
        results.append(perplexities(undula.load(bundle), *read_texts([data / "wiki.test.tokens.gz"])))
    return activation, *(
        f"{np.mean(runs):.1f} ± {np.std(runs, ddof=1):.1f}" for runs in np.transpose(results)
    )


if __name__ == "__main__":
    header = ["Activation", "A word", *(f"A token, positions {first}-{last}" for first, last in POSITIONS)]
    table(header, (row(*map(Path, sys.argv[1:]), activation) for activation in ("sin", "relu")))

"""A model of a log's normal lines, as a detector of its alerts, beside looking each line's template up.

python -m benchmarks.accuracy.log_lines data/text/logs/BGL_2k.log.gz [--from english]
"""

import argparse
import contextlib
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import undula
from benchmarks.harness import table
from undula.readers.prose import read_texts


def auc(scores, alerts):
    return mannwhitneyu(scores[alerts], scores[~alerts]).statistic / alerts.sum() / (~alerts).sum()


def rows(name, log, base):
    """Trains on the normal lines of the first half, without their labels, and tests on the second."""
    labels, lines = zip(*(line.split(" ", 1) for line in log), strict=True)
    half = len(log) // 2
    normal = [line for label, line in zip(labels[:half], lines, strict=False) if label == "-"]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        model = undula.train_language(normal, out=folder, lines=True, from_=base)
    scores, alerts = model.perplexity_many(lines[half:]), np.array(labels[half:]) != "-"
    template = model.tokenizer.normalizer.normalize_str
    known = set(map(template, normal))
    new = np.array([template(line) not in known for line in lines[half:]])
    flagged = np.array([score.flag is not None for score in scores])
    for method, values, flags in [
        ("Undula", np.array([score.bits_per_byte for score in scores]), flagged),
        ("A template not seen before", new.astype(float), new),
    ]:
        shares = (flags[alerts], flags[~alerts], flags[~alerts & ~new])
        yield name, method, f"{auc(values, alerts):.3f}", *(f"{share.mean():.1%}" for share in shares)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("log", type=Path)
    parser.add_argument("--from", dest="base")
    arguments = parser.parse_args()
    log = read_texts([arguments.log], lines=True)
    orders = {
        "In time order": log,
        "Shuffled, so that nothing drifts": random.Random(0).sample(log, len(log)),
    }
    header = ["Lines", "Method", "AUC", "Alerts flagged", "Normal lines flagged", "Those of known templates"]
    table(header, [row for name, lines in orders.items() for row in rows(name, lines, arguments.base)])

"""Training with no options on the UCR sets and the spoken digits; then their test splits.

python -m benchmarks.accuracy.recordings data/waveforms bundles/ucr

The folder holds ucr/NAME/NAME_{TRAIN,TEST}.tsv, spoken_digits/{train,test}/DIGIT/*.wav, and published_accuracy.csv with
the columns dataset and minirocket. The bundles are those that speed.recordings times.
"""

import contextlib
import csv
import sys
from pathlib import Path

import numpy as np

import undula
from benchmarks.harness import table
from undula_training.checkpoint import Checkpoint


def splits(data, name):
    return [next((data / "ucr" / name).glob(f"*_{split}.tsv*")) for split in ("TRAIN", "TEST")]


def measure(train, test, out):
    """The accuracy of the votes and of the whole network, whether the default keeps that, and the default's scores."""

    def scores(bundle, network):
        with contextlib.redirect_stdout(sys.stderr):
            return undula.train_classifier(
                train, out=bundle, validation=test, network=network, overwrite=True
            ).scores

    best, kept = scores(out, "best"), bool(Checkpoint.load(out).config["layers"])
    other = scores(out.with_name(f"{out.name}.other"), "votes" if kept else "whole")
    votes, whole = (other, best) if kept else (best, other)
    return [best["accuracy"], votes["accuracy"], whole["accuracy"], best["right"], best["null_rate"]], kept


def row(name, figures, peer):
    return (
        name,
        *(f"{figure:.3f}" for figure in figures[:3]),
        peer,
        *(f"{figure:.1%}" for figure in figures[3:]),
    )


def rows(data, out):
    results = []
    for published in csv.DictReader((data / "published_accuracy.csv").read_text().splitlines()):
        name, peer = published["dataset"], float(published["minirocket"])
        figures, kept = measure(*splits(data, name), out / name)
        results.append([*figures, peer])
        yield row(name + " (keeps the whole network)" * kept, figures, f"{peer:.3f}")
    *means, peer = np.mean(results, axis=0)
    yield row("Mean", means, f"{peer:.3f}")
    figures, kept = measure(data / "spoken_digits/train", data / "spoken_digits/test", out / "digits")
    yield row("Spoken digits" + " (keeps the whole network)" * kept, figures, "")


if __name__ == "__main__":
    header = [
        "Set",
        "Default",
        "Votes alone",
        "Whole network",
        "MiniRocket, as published",
        "Right, as served",
        "Null",
    ]
    table(header, rows(*map(Path, sys.argv[1:])))

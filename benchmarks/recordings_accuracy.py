"""`undula train classifier`, with no options, on the UCR sets and the spoken digits; then their test splits.

python benchmarks/recordings_accuracy.py data/waveforms bundles/ucr

The folder holds ucr/NAME/NAME_{TRAIN,TEST}.tsv, spoken_digits/{train,test}/DIGIT/*.wav, and published_accuracy.csv with
the columns dataset and minirocket.
"""

import csv
import json
import sys
import time
from pathlib import Path

import numpy as np
from harness import table

from helpers import undula


def run(train, test, out):
    started = time.perf_counter()
    undula("train", "classifier", train, "--out", out, "--overwrite")
    seconds = time.perf_counter() - started
    scores = json.loads(undula("evaluate", out, test, "--json").stdout)
    return scores["accuracy"], scores["null_rate"], scores["samples"], seconds


def rows(data, out):
    results = []
    for published in csv.DictReader((data / "published_accuracy.csv").read_text().splitlines()):
        name, peer = published["dataset"], float(published["minirocket"])
        splits = (next((data / "ucr" / name).glob(f"*_{split}.tsv*")) for split in ("TRAIN", "TEST"))
        accuracy, nulls, samples, seconds = run(*splits, out / name)
        results.append((accuracy, peer, nulls, samples))
        yield name, f"{accuracy:.3f}", f"{peer:.3f}", f"{nulls:.1%}", round(seconds)
    accuracy, peer, nulls, samples = np.array(results).T
    yield (
        "Mean",
        f"{accuracy.mean():.3f}",
        f"{peer.mean():.3f}",
        f"{nulls @ samples / samples.sum():.1%} of all",
        "",
    )
    accuracy, nulls, _, seconds = run(
        data / "spoken_digits/train", data / "spoken_digits/test", out / "digits"
    )
    yield "Spoken digits", f"{accuracy:.3f}", "", f"{nulls:.1%}", round(seconds)


if __name__ == "__main__":
    table(
        ["Set", "Accuracy", "MiniRocket, as published", "Given no label", "Training, s"],
        rows(*map(Path, sys.argv[1:])),
    )

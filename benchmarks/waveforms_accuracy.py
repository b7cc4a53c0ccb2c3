"""The shipped classifier's accuracy, on signals that its training code did not make.

python benchmarks/waveforms_accuracy.py [--model BUNDLE] [--data data/waveforms] [--split TEST]
"""

import argparse
import asyncio
from pathlib import Path

import numpy as np
from harness import table

import signals
from undula import readers
from undula.cli.common import load_model
from undula.tasks.classify.model import Classifier


def answers(model, waves):
    results = asyncio.run(
        model.classify(model.check(np.asarray(wave).reshape(1, 1, -1), "") for wave in waves)
    )
    best = [max(result["probabilities"], key=result["probabilities"].get) for result in results]
    return np.array(best), np.array([result["label"] for result in results])


def known(model, rng):
    five = list(signals.PAPER) * 400
    cases = {
        "The paper's five": (five, lambda label: signals.published(signals.paper(rng, label))),
        "With noise of 0.3": (five, lambda label: signals.published(signals.paper(rng, label, 0.3))),
        "Noise of 0.3 after z-scoring": (
            five,
            lambda label: signals.published(signals.paper(rng, label)) + rng.normal(0, 0.3, 512),
        ),
        "Raw": (five, lambda label: signals.paper(rng, label)),
    }
    for length, each in [(128, 200), (256, 200), (512, 200), (10_000, 50), (1_000_000, 5)]:
        make = lambda label, length=length: signals.shape(rng, label, length)  # noqa: E731
        cases[f"All shapes, {length:,} samples"] = (signals.LABELS * each, make)
    for name, (truth, make) in cases.items():
        best, label = answers(model, map(make, truth))
        missed = sorted({t for t, found in zip(truth, label, strict=True) if t != found})
        yield (
            name,
            len(truth),
            f"{np.mean(best == truth):.2%}",
            f"{np.mean(label == truth):.2%}",
            ", ".join(missed),
        )


def foreign(model, rng, data, split):
    kinds = {
        name + (" (like some training negatives)" if name in signals.FAMILIAR else ""): [
            make(rng, int(rng.integers(128, 2000))) for _ in range(300)
        ]
        for name, make in (signals.FAMILIAR | signals.UNSEEN).items()
    }
    if data:
        for path in [*sorted(data.glob(f"ucr/*/*_{split}.tsv*")), data / "spoken_digits" / split.lower()]:
            kinds[path.parent.name] = [
                s.values for s in readers.read_labelled(path, readers.ReadOptions())[:1000]
            ]
    for name, waves in kinds.items():
        yield name, len(waves), f"{answers(model, waves)[1].tolist().count(None) / len(waves):.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="waveforms")
    parser.add_argument("--data", type=Path, help="holds ucr/ and spoken_digits/")
    parser.add_argument("--split", choices=["TRAIN", "TEST"], default="TEST", help="tune on TRAIN only")
    arguments = parser.parse_args()
    model, rng = (
        load_model(Classifier, arguments.model),
        np.random.default_rng(list(arguments.split.encode())),
    )
    table(["Signals", "Count", "Most probable", "Given their label", "Missed"], known(model, rng))
    table(
        ["Foreign signals", "Count", "Given no label"], foreign(model, rng, arguments.data, arguments.split)
    )

"""The shipped classifier's accuracy, on signals that its training code did not make.

python -m benchmarks.accuracy.waveforms [--model BUNDLE] [--data data/waveforms] [--split TEST]

The data folder holds ucr/NAME/NAME_SPLIT.tsv, spoken_digits/SPLIT/, bearings/ (WAV files at any depth),
activity/ (index, x, y, z, activity), ecg_beats.npz and scope_csv/.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import undula
from benchmarks.harness import table
from tests import signals
from undula import readers

# For each signal of each file, the answers that are right. They are model-labelled, from plots.
CAPTURES = {
    "tektronix_test.csv": [["sin"], ["sin"]],
    "rigol_DS1102E-B.csv": [["square"]],
    "rigol_DS1052E.csv": [[None], ["square"]],
    "keysight_scope_0.csv": [[None, "step"], [None]],
    "DS2072A-4.csv": [["square"], ["square"]],
    "DS2072A-5.csv": [["step"], ["step"]],
    "DS4024-A.csv": [["square"], [None]],
    "rs_rtp_02.Wfm.csv": [["square"], [None, "square"]],
}


def labels(model, waves):
    return [answer.label for answer in model.classify_many(waves)]


def known(model, rng):
    five, periodic = list(signals.PAPER) * 400, list(signals.PERIODIC)

    def published(label, noise=0.0):
        return signals.published(signals.paper(rng, label, noise))

    def sized(label, fewest, most):
        periods, length = signals.size(rng, fewest, most)
        return signals.shape(rng, label, length, periods)

    def captured(label):
        wave = sized(label, 2, 500) if label in periodic else signals.shape(rng, label, 1200)
        return signals.captured(rng, wave)

    cases = {
        "The paper's five": (five, published),
        "Raw": (five, partial(signals.paper, rng)),
        "With noise of 0.3": (five, partial(published, noise=0.3)),
        "Noise of 0.3 after z-scoring": (five, lambda label: published(label) + rng.normal(0, 0.3, 512)),
    }
    for fewest, most, each in [(1, 1, 200), (1, 2, 200), (2, 30, 200), (30, 500, 100), (500, 5000, 30)]:
        make = partial(sized, fewest=fewest, most=most)
        cases[f"Periodic shapes, {fewest:,} to {most:,} periods"] = (periodic * each, make)
    many = partial(sized, fewest=30, most=5000)
    cases["am, chirp and damped, 30 to 5,000 periods"] = (["am", "chirp", "damped"] * 100, many)
    for length, each in [(128, 100), (256, 100), (512, 100), (10_000, 30), (1_000_000, 3)]:
        make = partial(signals.shape, rng, length=length)
        cases[f"All shapes, {length:,} samples"] = (signals.LABELS * each, make)
    cases["All shapes, through a simulated oscilloscope"] = (signals.LABELS * 100, captured)
    for name, (truth, make) in cases.items():
        pairs = list(zip(truth, labels(model, map(make, truth)), strict=True))
        missed = Counter(label for label, found in pairs if found != label)
        nulls = sum(found is None for _, found in pairs)
        shares = np.array([len(pairs) - missed.total(), nulls, missed.total() - nulls]) / len(pairs)
        worst = ", ".join(
            f"{label} {count / truth.count(label):.1%}" for label, count in missed.most_common(2)
        )
        yield name, len(pairs), *(f"{share:.2%}" for share in shares), worst


def windows(rng, recordings, count):
    """Of 128 to 4,096 samples, from anywhere in them."""
    for _ in range(count):
        recording, length = recordings[rng.integers(len(recordings))], int(2 ** rng.uniform(7, 12))
        start = rng.integers(len(recording) - length)
        yield recording[start : start + length]


def real(rng, data, split):
    for path in [*sorted(data.glob(f"ucr/*/*_{split}.tsv*")), data / "spoken_digits" / split.lower()]:
        yield path.parent.name, [s.values for s in readers.read_labelled(path, readers.ReadOptions())[:1000]]
    if split == "TEST":
        yield "ECG beats", list(np.load(data / "ecg_beats.npz")["millivolts"])
        bearings = [soundfile.read(path)[0] for path in sorted(data.glob("bearings/**/*.wav"))]
        yield "Bearings", list(windows(rng, bearings, 1000))
        people = (
            np.loadtxt(path, delimiter=",", usecols=(1, 2, 3)) for path in sorted(data.glob("activity/*"))
        )
        yield "Chest accelerometers", list(windows(rng, [axis for rows in people for axis in rows.T], 1000))


def foreign(model, rng, data, split):
    kinds = {
        "A change of shape midway": [signals.changing(rng, *signals.size(rng, 4, 500)) for _ in range(1000)]
    }
    for name, make in (signals.FAMILIAR | signals.UNSEEN).items():
        note = " (like some training negatives)" if name in signals.FAMILIAR else ""
        kinds[name + note] = [make(rng, int(rng.integers(128, 2000))) for _ in range(300)]
    for name, waves in (kinds | dict(real(rng, data, split) if data else [])).items():
        found = Counter(labels(model, waves))
        nulls = found.pop(None, 0)
        yield (
            name,
            len(waves),
            f"{nulls / len(waves):.1%}",
            ", ".join(label for label, _ in found.most_common(2)),
        )


def captures(model, data):
    for name, allowed in CAPTURES.items():
        found = [answer.label for answer in model.classify_file(data / "scope_csv" / name)]
        yield name, found, all(label in right for label, right in zip(found, allowed, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="waveforms")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--split", choices=["TRAIN", "TEST"], default="TEST", help="tune on TRAIN only")
    arguments = parser.parse_args()
    model, rng = undula.load(arguments.model), np.random.default_rng(list(arguments.split.encode()))
    table(["Signals", "Count", "Right", "No label", "Wrong", "Most missed"], known(model, rng))
    header = ["Foreign signals", "Count", "No label", "Else mostly"]
    table(header, foreign(model, rng, arguments.data, arguments.split))
    if arguments.data:
        table(["Capture", "Labels", "Right"], captures(model, arguments.data))

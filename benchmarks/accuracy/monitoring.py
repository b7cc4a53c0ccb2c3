"""Unseen faults, other people and added classes, on real recordings and with default settings.

python -m benchmarks.accuracy.monitoring data/waveforms [bearings] [beats] [activity] [adding]

The folder holds bearings/{007,021}/{ball,inner,outer}/load{0,1,2,3}.wav, ecg_beats.npz, activity/PERSON.csv.gz and the
UCR sets. docs/monitoring.md names their sources.
"""

import contextlib
import io
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import soundfile

import undula
from benchmarks.accuracy.recordings import splits
from benchmarks.harness import table
from undula.readers import ReadOptions, Signal, read_labelled
from undula_training.classifier.evaluate import evaluate

FAULTS = ("ball", "inner", "outer")


def train(*arguments, **options):
    with contextlib.redirect_stdout(io.StringIO()):
        return undula.train_classifier(*arguments, out=tempfile.mkdtemp(dir=SCRATCH.name), **options)


def scored(model, waveforms, labels):
    pairs = zip(waveforms, labels, strict=True)
    return evaluate(model, [Signal("", np.atleast_2d(x), label=str(label)) for x, label in pairs])


def shares(scores):
    return " / ".join(f"{100 * scores[key]:.1f}" for key in ("right", "wrong", "null"))


def recordings(data, bearing, faults, loads):
    paths = [data / "bearings" / bearing / fault / f"load{load}.wav" for fault in faults for load in loads]
    return [soundfile.read(path)[0] for path in paths], [path.parent.name for path in paths]


def bearings(data):
    def rows():
        for bearing in ("007", "021"):
            for known in (*combinations(FAULTS, 1), *combinations(FAULTS, 2)):
                model = train(*recordings(data, bearing, known, range(3)), sample_rate=12_000)
                new, labels = recordings(data, bearing, known, [3])
                unseen = scored(model, *recordings(data, bearing, set(FAULTS) - set(known), range(4)))
                worst = min(entry["right"] for entry in unseen["classes"].values() if not entry["known"])
                strange = scored(model, [100 * new[0], 0 * new[0]], ["louder", "flat"])["right"]
                changes = sum(len(answer.segments) - 1 for answer in model.classify_many(new))
                figures = scored(model, new, labels)["right"], worst, strange
                yield bearing, ", ".join(known), *(f"{figure:.1%}" for figure in figures), changes

    table(
        ["Bearing", "Known", "Known, load 3: right", "Unseen: null", "100 times, or flat: null", "Flickers"],
        rows(),
    )
    healthy = soundfile.read(data / "bearings/normal_load0.wav")[0]
    model, later = train(healthy[:36_000], sample_rate=12_000), healthy[36_000:]
    faults = [x for bearing in ("007", "021") for x in recordings(data, bearing, FAULTS, range(4))[0]]
    figures = (
        scored(model, [later], ["normal"])["right"],
        scored(model, faults, ["fault"] * len(faults))["right"],
    )
    table(["3 s of healthy alone; the next 2 s: right", "Every fault: null"], [[f"{x:.1%}" for x in figures]])


def auc(usual, strange):
    return np.mean((strange[:, None] > usual) + 0.5 * (strange[:, None] == usual))


def beats(data):
    file = np.load(data / "ecg_beats.npz")
    x, y, patient = file["millivolts"].astype(float), file["label"], file["record"]
    known, others, unseen = (file["part"] == part for part in ("train", "test", "unseen"))
    mixed, model = (train(x[known], y[known], groups=groups) for groups in (None, patient[known]))
    rows = [
        (name, shares(m.scores), shares(scored(m, x[others], y[others])))
        for name, m in [("None", mixed), ("Patients", model)]
    ]
    table(["ECG beats, groups", "Reported: right / wrong / null", "On other patients"], rows)
    novelty = np.array([answer.novelty for answer in model.classify_many(x)])
    normal = train(x[known & (y == "N")], groups=patient[known & (y == "N")])
    alone = np.array([answer.novelty for answer in normal.classify_many(x)])
    # The simple method: the distance to the nearest z-scored beat.
    z = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    nearest = -(z @ z[known].T).max(1)
    table(
        ["Unseen kinds of beat, against other patients' known ones", "AUC", "Null"],
        [
            (
                "Novelty",
                f"{auc(novelty[others], novelty[unseen]):.3f}",
                f"{np.mean(novelty[unseen] >= 1):.1%}",
            ),
            ("Nearest z-scored beat", f"{auc(nearest[others], nearest[unseen]):.3f}", ""),
            (
                "Normal beats alone",
                f"{auc(alone[others & (y == 'N')], alone[unseen]):.3f}",
                f"{np.mean(alone[unseen] >= 1):.1%}",
            ),
        ],
    )


def activity(data):
    people, rows = sorted((data / "activity").iterdir()), []
    for pair in (people[:2], people[2:4], people[4:]):
        model = train([path for path in people if path not in pair], label_column=5)
        others = [signal for path in pair for signal in read_labelled(path, ReadOptions(label_column="5"))]
        rows.append(
            (
                ", ".join(path.name.partition(".")[0] for path in pair),
                shares(model.scores),
                shares(evaluate(model, others)),
            )
        )
    table(["Activity, people left out", "Reported: right / wrong / null", "On those people"], rows)


def adding(data):
    def compared(name, first, few, later, **options):
        out = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        with contextlib.redirect_stdout(io.StringIO()):
            before = undula.train_classifier(*first, out=out, **options)
        after, (x, y) = train(*few, add_to=out, **options), later
        old = np.isin(y, before.labels)
        figures = [
            scored(model, x[part], y[part])["right"]
            for model, part in [(before, old), (after, old), (after, ~old)]
        ]
        return name, *(f"{figure:.1%}" for figure in figures)

    def rows():
        for bearing in ("007", "021"):
            first, few = (
                recordings(data, bearing, FAULTS[::2], range(3)),
                recordings(data, bearing, ["inner"], [0]),
            )
            later = map(np.array, recordings(data, bearing, FAULTS, [3]))
            yield compared(f"{bearing}: one recording of inner", first, few, later, sample_rate=12_000)
        for name in ("CBF", "InsectWingbeatSound"):
            (y, x), (truth, test) = (
                (t[:, 0].astype(int).astype(str), t[:, 1:]) for t in map(np.loadtxt, splits(data, name))
            )
            new = y == "1"
            yield compared(
                f"{name}: five of class 1", (x[~new], y[~new]), (x[new][:5], y[new][:5]), (test, truth)
            )

    table(["Added", "Old classes right, before", "After", "New class right"], rows())


if __name__ == "__main__":
    SCRATCH = tempfile.TemporaryDirectory()
    with SCRATCH:
        for part in (bearings, beats, activity, adding):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(Path(sys.argv[1]))

"""Measures a classifier through the code that serves it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid, UndulaError
from undula.readers import Signal
from undula.readers.account import printable
from undula.tasks.classify.arrays import check_numbers
from undula.tasks.classify.blocks import Block, Details, SignalOptions, Verdicts
from undula.tasks.classify.model import Classifier
from undula.tasks.classify.timeline import cut


def evaluate(
    model: Classifier, signals: Sequence[Signal], asked: SignalOptions | None = None
) -> dict[str, Any]:
    """A windowed model is scored on each window, before any label has had to last."""
    asked, door, truth, found = asked or SignalOptions(), model.door, list[str](), list[Any]()

    def blocks() -> Iterator[Block]:
        for signal in signals:
            if not model.details.window:
                truth.append(str(signal.label))
                yield door.check(signal.values[None], signal.name, asked, signal.sample_rate)
                continue
            door.check_channels(signal.values, signal.name)
            check_numbers(signal.values[None], signal.name)
            framing = door.framing(asked.sample_rate or signal.sample_rate, signal.name)
            windows, _ = cut(np.empty(0), signal.values, framing)
            truth.extend([str(signal.label)] * len(windows))
            yield from model.in_blocks(windows, asked.novelty_limit)

    def take(verdicts: Verdicts | UndulaError) -> None:
        assert isinstance(verdicts, Verdicts)
        found.extend(zip(verdicts.probabilities.argmax(1).tolist(), verdicts.labels, strict=True))

    model.finish(model.judging(blocks(), take))
    if not found:
        raise Invalid(f"no recording is as long as a window, which is {model.details.window:,} samples")
    best, labels = zip(*found, strict=True)
    return tally(model.details, truth, np.array(best), np.array([label is None for label in labels]))


def tally(
    details: Details, truth: list[str], best: NDArray[np.intp], null: NDArray[np.bool_]
) -> dict[str, Any]:
    """`right`, `wrong` and `null` are as served, and add up to 1: a class that the model lacks is right when null.

    `accuracy` and `confusion` are of the most probable label, among the model's own classes. `served` has a row for
    each of `classes`, and a column for each of the model's labels and then for null.
    """
    known = len(details.labels)
    names = [*details.labels, *sorted(set(truth) - set(details.labels))]
    numbers = {name: number for number, name in enumerate(names)}
    rows = np.array([numbers[name] for name in truth])
    probable, served = np.zeros((len(names), known), int), np.zeros((len(names), known + 1), int)
    np.add.at(probable, (rows, best), 1)
    np.add.at(served, (rows, np.where(null, known, best)), 1)
    right = np.where(rows < known, (best == rows) & ~null, null)

    def shares(part: NDArray[np.bool_]) -> dict[str, Any]:
        def share(which: NDArray[np.bool_], among: NDArray[np.bool_] = part) -> float | None:
            return float(which[among].mean()) if among.any() else None

        outcomes = {"right": share(right), "wrong": share(~right & ~null), "null": share(~right & null)}
        return {
            "samples": int(part.sum()),
            **outcomes,
            "accuracy": share(best == rows, part & (rows < known)),
        }

    return shares(np.ones(len(rows), bool)) | {
        "null_rate": float(null.mean()),
        "unit": "windows" if details.window else "recordings",
        "classes": {
            name: shares(rows == number) | {"known": number < known} for name, number in numbers.items()
        },
        "confusion": probable[:known].tolist(),
        "served": served.tolist(),
    }


def fresh_shapes(labels: list[str], count: int = 2000) -> list[Signal]:
    """Built-in shapes from a seed that no training run uses: as published for the paper's five, else varied."""
    from undula_training.classifier import shapes

    if (drawn := shapes.fresh(labels, count)) is None:
        raise Invalid("this model was trained on recordings; give labelled DATA after the bundle")
    return [Signal(f"shape {index}", wave[None], label=label) for index, (wave, label) in enumerate(drawn)]


def report(scores: dict[str, Any]) -> str:
    def line(entry: dict[str, Any], name: str) -> str:
        shares = ("-" if entry[key] is None else f"{entry[key]:.1%}" for key in ("right", "wrong", "null"))
        return f"{entry['samples']:10}" + "".join(f"{share:>8}" for share in shares) + f"  {printable(name)}"

    lines = [
        line(entry, name if entry["known"] else f"{name} (not the model's: right when null)")
        for name, entry in scores["classes"].items()
    ]
    return "\n".join([f"{scores['unit']:>10}   right   wrong    null  class", *lines, line(scores, "all")])


def draw_confusion(scores: dict[str, Any], path: Path) -> None:
    from undula.plots import figure

    counts, classes = np.array(scores["served"]), list(scores["classes"])
    labels = [*classes[: counts.shape[1] - 1], "(no label)"]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(3 + 0.3 * len(classes), 20)
    with figure(path, side + 0.8, side) as canvas:
        axes = canvas.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(labels)), labels, rotation=90)
        axes.set_yticks(range(len(classes)), classes)
        axes.set(xlabel="Label given", ylabel="True class", title=f"{scores['right']:.1%} right")
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)

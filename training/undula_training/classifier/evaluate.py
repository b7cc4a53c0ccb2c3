"""Measures a classifier through the code that serves it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from undula.core.errors import Invalid
from undula.core.results import only
from undula.readers import Signal
from undula.tasks.classify.model import Classifier


def evaluate(model: Classifier, signals: Sequence[Signal]) -> dict[str, Any]:
    """`accuracy` is by highest probability; `null_rate` is the share that the service would give no label."""
    if unknown := sorted({str(signal.label) for signal in signals} - set(model.labels)):
        raise Invalid(
            f"the data has the labels {unknown[:10]}, which are not among the model's {model.labels}"
        )
    blocks = [model.check(signal.values[None], signal.name, signal.sample_rate) for signal in signals]
    answers = [only([result]) for result in model.finish(model.classifying(blocks))]
    confusion = np.zeros((len(model.labels),) * 2, int)
    for signal, answer in zip(signals, answers, strict=True):
        confusion[model.labels.index(str(signal.label)), np.argmax(list(answer.probabilities.values()))] += 1
    return {
        "accuracy": float(confusion.trace() / len(signals)),
        "null_rate": sum(answer.label is None for answer in answers) / len(signals),
        "samples": len(signals),
        "classes": {
            label: {
                "samples": int(row.sum()),
                "accuracy": float(row[index] / row.sum()) if row.any() else None,
            }
            for index, (label, row) in enumerate(zip(model.labels, confusion, strict=True))
        },
        "confusion": confusion.tolist(),
    }


def fresh_shapes(labels: list[str], count: int = 2000) -> list[Signal]:
    """Built-in shapes from a seed that no training run uses: as published for the paper's five, else varied."""
    from undula_training.classifier import shapes

    if labels not in (list(shapes.PAPER), list(shapes.SHAPES)):
        raise Invalid("this model was trained on recordings; give labelled DATA after the bundle")
    draw = shapes.draw_paper if labels == list(shapes.PAPER) else shapes.draw_varied
    rng, signals = np.random.default_rng([2**32, 1, 1]), list[Signal]()
    while len(signals) < count:
        wave, index = draw(rng)
        if index < len(labels):
            signals.append(Signal(f"shape {len(signals)}", wave[None], label=labels[index]))
    return signals


def report(scores: dict[str, Any]) -> str:
    lines = ["samples  accuracy  class"]
    for label, entry in scores["classes"].items():
        accuracy = "-" if entry["accuracy"] is None else f"{entry['accuracy']:.1%}"
        lines.append(f"{entry['samples']:7}  {accuracy:>8}  {label}")
    total = (
        f"{scores['samples']:7}  {scores['accuracy']:8.1%}  all ({scores['null_rate']:.1%} given no label)"
    )
    return "\n".join([*lines, total])


def draw_confusion(scores: dict[str, Any], path: Path) -> None:
    from undula.plots import figure

    counts, labels = np.array(scores["confusion"]), list(scores["classes"])
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(3 + 0.3 * len(labels), 20)
    with figure(path, side + 0.5, side) as canvas:
        axes = canvas.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(labels)), labels, rotation=90 if max(map(len, labels)) > 3 else 0)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(
            xlabel="Most probable class", ylabel="True class", title=f"Accuracy {scores['accuracy']:.1%}"
        )
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)

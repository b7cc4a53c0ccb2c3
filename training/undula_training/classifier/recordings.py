"""A user's labelled recordings: what they ask of a model, and how they are split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undula.core.errors import Invalid
from undula.core.limits import Limits
from undula.readers import Signal
from undula.tasks.classify.model import LARGEST, RATE_TOLERANCE
from undula.tasks.classify.preparation import Preparation, decimate

FEWEST = 3  # examples of the two largest classes
MOST_CLASSES = 500


def labels_of(signals: Sequence[Signal]) -> list[str]:
    counts = Counter(str(signal.label) for signal in signals)
    if sum(count >= FEWEST for count in counts.values()) < 2 or len(counts) > MOST_CLASSES:
        raise Invalid(
            f"the data has {len(counts)} classes, the largest being {dict(counts.most_common(5))}; "
            f"expected 2 to {MOST_CLASSES}, at least two of them with {FEWEST} examples or more"
        )
    return sorted(counts, key=lambda label: (len(label) if label.isdecimal() else 0, label))


def at_one_rate(signals: Sequence[Signal]) -> tuple[list[Signal], float | None]:
    """Brings all to the lowest sample rate among them."""
    lowest = min((signal.sample_rate for signal in signals if signal.sample_rate), default=None)
    limits, results = Limits(), []
    for signal in signals:
        ratio = lowest / signal.sample_rate if lowest and signal.sample_rate else 1
        samples = round(signal.values.shape[-1] * (1 if ratio > 1 - RATE_TOLERANCE else ratio))
        if not limits.min_samples <= samples <= limits.max_samples:
            rate = f" at {lowest:g} Hz, the lowest rate in the data" if ratio < 1 else ""
            expected = f"{limits.min_samples} to {limits.max_samples:,}"
            raise Invalid(f"{signal.name} has {samples:,} samples{rate}; expected {expected}")
        if not np.abs(signal.values).max() <= LARGEST:
            raise Invalid(f"{signal.name} holds a value that is not a finite number within ±3.4e38")
        results.append(replace(signal, values=decimate(signal.values, samples), sample_rate=lowest))
    return results, lowest


def preparation_for(signals: Sequence[Signal], sample_rate: float | None) -> Preparation:
    """One that keeps amplitude and offset."""
    lengths = [signal.values.shape[-1] for signal in signals]
    means = np.array([signal.values.mean(-1) for signal in signals])
    spread = np.sqrt(np.mean([signal.values.var(-1) for signal in signals], axis=0) + means.var(0))
    return Preparation(
        amplitude="absolute",
        lengths="exact" if len(set(lengths)) == 1 else "any",
        length=int(np.median(lengths)),
        channels=means.shape[1],
        clip=1e4,
        centre=tuple(means.mean(0).tolist()),
        scale=tuple(np.where(spread > 0, spread, 1.0).tolist()),
        sample_rate=sample_rate,
    )


def hold_out(labels: Sequence[object], rng: np.random.Generator) -> tuple[list[int], list[int]]:
    """Indices to keep, and a random fifth of each class. A class of one or two is kept whole."""
    members: dict[object, list[int]] = {}
    for index in rng.permutation(len(labels)).tolist():
        members.setdefault(labels[index], []).append(index)
    held = {index for group in members.values() for index in group[: round(len(group) / 5)]}
    return [index for index in range(len(labels)) if index not in held], sorted(held)

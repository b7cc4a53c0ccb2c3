"""A user's labelled recordings, and what they ask of a model."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from undula.core.errors import Invalid, excerpt, option
from undula.core.limits import Limits
from undula.readers import Signal
from undula.readers.options import SECONDS
from undula.tasks.classify.arrays import check_numbers
from undula.tasks.classify.blocks import RATE_TOLERANCE, Details
from undula.tasks.classify.preparation import Preparation, decimate

LIMITS = Limits()
FEWEST = 3  # whole recordings of the two largest classes
MOST_CLASSES = 500
LONG = 1024  # samples, from which windows are tried beside whole recordings
SHORTEST_WINDOW = 16
MOST_OVERLAP = 16  # windows that hold one sample
CACHED_SAMPLES = 2**11  # in one run of the graph


def labels_of(signals: Sequence[Signal], known: Sequence[str] = ()) -> list[str]:
    """The `known` ones keep their places."""
    new = {str(signal.label) for signal in signals} - set(known)
    if not 0 < len(new) + len(known) <= MOST_CLASSES:
        raise Invalid(f"the data has {len(new) + len(known):,} classes; expected 1 to {MOST_CLASSES}")
    return [*known, *sorted(new, key=lambda label: (len(label) if label.isdecimal() else 0, label))]


def too_few(signals: Sequence[Signal]) -> bool:
    """To learn from as they are."""
    return Counter(signal.label for signal in signals).most_common(2)[-1][1] < FEWEST


def at_rate(signals: Sequence[Signal], rate: float | None) -> list[Signal]:
    results = []
    for signal in signals:
        check_numbers(signal.values[None], signal.name)
        ratio = rate / signal.sample_rate if rate and signal.sample_rate else 1
        if ratio > 1 + RATE_TOLERANCE:
            raise Invalid(
                f"{signal.name} is sampled at {signal.sample_rate:g} Hz; expected {rate:g} Hz or more"
            )
        samples = round(signal.values.shape[-1] * (1 if ratio > 1 - RATE_TOLERANCE else ratio))
        if not samples:
            raise Invalid(f"{signal.name} has no samples" + (f" at {rate:g} Hz" if ratio < 1 else ""))
        results.append(replace(signal, values=decimate(signal.values, samples), sample_rate=rate))
    return results


def in_samples(name: str, span: int | str, rate: float | None) -> int:
    """A count of samples, or a time such as `0.2s`."""
    found = re.fullmatch(r"(\d{1,12}(?:\.\d*)?|\.\d+) *([a-z]*)", str(span).strip())
    number, unit = (float(found[1]), found[2]) if found else (0.0, "?")
    if unit in SECONDS and rate:
        return round(number * SECONDS[unit] * rate)
    if unit in SECONDS:
        raise Invalid(f"{option(name)} is a time, and the data has no rate; give {option('sample_rate')}")
    if unit or not number.is_integer():
        raise Invalid(
            f"{option(name)} is {excerpt(repr(span))}; expected a count of samples, or a time such as 0.2s"
        )
    return int(number)


def longest_of_each(signals: Sequence[Signal]) -> dict[str, int]:
    longest: dict[str, int] = {}
    for signal in signals:
        longest[str(signal.label)] = max(longest.get(str(signal.label), 0), signal.values.shape[-1])
    return longest


def usual_window(signals: Sequence[Signal]) -> int:
    """A power of two. The smallest class gives 16 of them, and the usual recording 4."""
    totals: Counter[str | None] = Counter()
    for signal in signals:
        totals[signal.label] += signal.values.shape[-1]
    # Long enough for a few turns of a shaft at any rate, and short enough to follow a person.
    rate = signals[0].sample_rate or 0
    longest = min(max(rate / 10, 2048), 8192, max(5 * rate, 128) if rate else math.inf)
    fits = min(longest, max(min(totals.values()) / 16, SHORTEST_WINDOW), typical_length(signals) / 4)
    return int(2 ** math.floor(math.log2(max(min(fits, *longest_of_each(signals).values()), 1))))


def typical_length(signals: Sequence[Signal]) -> int:
    return int(np.median([signal.values.shape[-1] for signal in signals]))


def for_windows(signals: Sequence[Signal], labels: list[str], window: int, hop: int | None) -> Details:
    if not SHORTEST_WINDOW <= window <= LIMITS.max_samples:
        expected = f"{SHORTEST_WINDOW} to {LIMITS.max_samples:,}"
        raise Invalid(f"{option('window')} is {window:,} samples; expected {expected}")
    least = max(math.ceil(window / MOST_OVERLAP), SHORTEST_WINDOW // 2)
    if hop is not None and not least <= hop <= window:
        raise Invalid(f"{option('hop')} is {hop:,} samples; expected {least:,} to {window:,}, the window")
    return _details(signals, labels, _absolute(signals, window), hop=hop or window)


def for_whole(signals: Sequence[Signal], labels: list[str]) -> Details:
    lengths = {signal.values.shape[-1] for signal in signals}
    preparation = _absolute(signals, typical_length(signals))
    if all(map(_z_scored, signals)):
        # Their amplitude was taken out before training, so it is taken out of what comes later too.
        preparation = preparation.model_copy(
            update={"amplitude": "standard", "clip": None, "centre": (), "scale": ()}
        )
    if len(lengths) == 1:
        return _details(signals, labels, preparation)
    # The filters' memory grows with the length, so a signal far longer than these gets a timeline.
    longest = max(32 * preparation.length, 2 * max(lengths))
    any_length = preparation.model_copy(update={"lengths": "any"})
    return _details(signals, labels, any_length, hop=preparation.length, whole_up_to=longest)


def check_whole(signals: Sequence[Signal], preparation: Preparation) -> None:
    exact = preparation.lengths == "exact"
    for signal in signals:
        samples = signal.values.shape[-1]
        rate = f" at {signal.sample_rate:g} Hz" if signal.sample_rate else ""
        if not LIMITS.min_samples <= samples <= LIMITS.max_samples or (
            exact and samples != preparation.length
        ):
            expected = f"{LIMITS.min_samples} to {LIMITS.max_samples:,}"
            if exact and samples != preparation.length:
                expected = f"exactly {preparation.length:,}"
            raise Invalid(f"{signal.name} has {samples:,} samples{rate}; expected {expected}")


def _z_scored(signal: Signal) -> bool:
    x = signal.values
    spreads = np.array([x.std(-1), x.std(-1, ddof=1)])
    return bool(np.abs(x.mean(-1)).max() < 1e-3 and np.abs(spreads - 1).min(0).max() < 1e-3)


def _absolute(signals: Sequence[Signal], length: int) -> Preparation:
    means = np.array([signal.values.mean(-1) for signal in signals])
    centre = means.mean(0)
    spread = np.sqrt(np.mean([signal.values.var(-1) for signal in signals], axis=0) + means.var(0))
    constant = spread <= 1e-12 * np.abs(centre)
    return Preparation(
        amplitude="absolute",
        lengths="exact",
        length=length,
        channels=len(centre),
        clip=1e4,
        centre=tuple(centre.tolist()),
        scale=tuple(np.where(constant, np.abs(centre) + (centre == 0), spread).tolist()),
        sample_rate=signals[0].sample_rate,
    )


def _details(
    signals: Sequence[Signal],
    labels: list[str],
    preparation: Preparation,
    hop: int | None = None,
    whole_up_to: int = 0,
) -> Details:
    return Details(
        labels=labels,
        preparation=preparation,
        rows=min(max(CACHED_SAMPLES // preparation.length, 8 if preparation.length <= 4096 else 1), 32),
        hop=hop,
        whole_up_to=whole_up_to,
        channel_names=signals[0].channel_names,
        units=signals[0].units,
    )

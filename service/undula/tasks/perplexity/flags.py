"""Where a text stands among the model's held-out texts of like length, and whether it is unlike them."""

import re
from bisect import bisect
from math import log
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from undula.core.bundle import Stored
from undula.tasks.perplexity.results import Flag

Statistic = Literal[
    "bits_per_byte", "token_surprise", "word_surprise", "end_surprise", "repetition", "capitals"
]
Statistics = dict[Statistic, float]

SHINGLE = 12  # characters: about two words, which prose seldom repeats and a template must
MOST_REPETITION = 0.2  # prose has under 0.1 at any length, and a sentence said twice has nearly 0.5
_SMOOTHING = 0.02  # scores within about 2% count as tied, so that rounding cannot move a percentile
_DIGITS, _INITIALS = re.compile(r"\d+"), re.compile(r"\b[^\W\d_]")


class Surface:
    """What shows in a text with no model, gathered a chunk at a time."""

    def __init__(self) -> None:
        self._shingles = self._repeated = self._words = self._capitals = 0
        self._before: set[str] = set()

    def add(self, chunk: str) -> None:
        initials = _INITIALS.findall(chunk)
        self._words += len(initials)
        self._capitals += sum(map(str.isupper, initials))
        text = _DIGITS.sub("0", " ".join(chunk.lower().split()))
        starts = range(len(text) - SHINGLE + 1)
        shingles = {text[start : start + SHINGLE] for start in starts}
        self._shingles += len(starts)
        self._repeated += len(starts) - len(shingles - self._before)
        self._before = shingles

    def statistics(self) -> Statistics:
        return {
            # The share of shingles that came earlier in their chunk or the one before, whatever their numbers.
            "repetition": self._repeated / max(self._shingles, 1),
            # The share of words that are capitalised, but for the first: nearly all, in a menu or a list of names.
            "capitals": max(self._capitals - 1, 0) / max(self._words, 1),
        }


class Reference(Stored):
    """How held-out texts score, at each of a few lengths."""

    lengths: list[PositiveFloat] = Field(min_length=1)  # in bytes, rising
    quantiles: list[list[PositiveFloat]]  # of bits a byte, evenly spaced
    limits: dict[Statistic, list[float]]

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        rows = {len(self.lengths), len(self.quantiles), *map(len, self.limits.values())}
        if len(rows) > 1 or self.lengths != sorted(set(self.lengths)) or not self.quantiles[0]:
            raise ValueError("expected rising lengths, with quantiles and limits for each")
        return self


class Judge:
    def __init__(self, reference: Reference | None) -> None:
        self._log_lengths = [log(length) for length in reference.lengths] if reference else [0.0]
        self._log_quantiles = np.log(reference.quantiles) if reference else None
        self._limits: dict[Statistic, list[float]] = (
            reference.limits if reference else {"repetition": [MOST_REPETITION]}
        )

    def __call__(self, size: int, statistics: Statistics) -> tuple[float | None, Flag | None]:
        """The percentile and the flag of a text of `size` bytes."""
        low, high, weight = self._between(log(size))
        passed = [
            name
            for name, limits in self._limits.items()
            if statistics.get(name, 0.0) > limits[low] + weight * (limits[high] - limits[low])
        ]
        flag: Flag | None = "repetitive" if "repetition" in passed else "surprising" if passed else None
        if self._log_quantiles is None:
            return None, flag
        quantiles = (1 - weight) * self._log_quantiles[low] + weight * self._log_quantiles[high]
        above = np.tanh((log(statistics["bits_per_byte"]) - quantiles) / _SMOOTHING)
        return 50 + 50 * float(above.sum()) / len(above), flag

    def _between(self, log_length: float) -> tuple[int, int, float]:
        """The stored lengths on either side, and how far it is from one to the other. Past the ends, the end's."""
        lengths = self._log_lengths
        at = bisect(lengths, log_length)
        low, high = max(at - 1, 0), min(at, len(lengths) - 1)
        return low, high, (log_length - lengths[low]) / (lengths[high] - lengths[low]) if high > low else 0.0

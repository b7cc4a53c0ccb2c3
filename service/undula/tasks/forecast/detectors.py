"""Change detectors, each over a batch of sessions.

The same ones watch latent drift while a session runs free, and the innovation when readings arrive. Each takes
a score of about 1 or less when all is well, and returns a statistic of which 1 is the alarm.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid
from undula.tasks.forecast.details import Floats, Records

WINDOW = 10
SAMPLE = 15
PERIOD = 20
# As arrays, which NumPy takes faster than floats.
ALARM, _ZERO, _QUARTER, _HALF, _EWMA_GAIN = map(np.array, (1.0, 0.0, 0.25, 0.5, 0.5 / 2.1))
RECORD = np.dtype([("level", "<f8"), ("seen", "<i8"), ("history", "<f8", 2 * SAMPLE)])


class Watch(NamedTuple):
    """A view of the detectors' records. Whoever re-encodes sets `level` back to zero."""

    level: Floats
    seen: NDArray[np.int64]
    history: Floats  # newest first

    @classmethod
    def of(cls, records: Records) -> "Watch":
        return cls(records["level"], records["seen"], records["history"])

    def remember(self, score: Floats) -> None:
        self.history[:, 1:] = self.history[:, :-1]
        self.history[:, 0] = score
        np.minimum(self.seen + 1, 2 * SAMPLE, out=self.seen)


def cusum(watch: Watch, score: Floats) -> Floats:
    """Page's one-sided sum, with an allowance of 1 and a limit of 4."""
    np.maximum(watch.level + (score * _QUARTER - _QUARTER), _ZERO, out=watch.level)
    return watch.level


def ewma(watch: Watch, score: Floats) -> Floats:
    """The moving average with weight 0.5, against a limit of 2.1."""
    np.add(_HALF * watch.level, score * _EWMA_GAIN, out=watch.level)
    return watch.level


def two_sample(watch: Watch, score: Floats) -> Floats:
    """The rank-sum z of the last 15 scores over the 15 before, against 2."""
    watch.remember(score)
    signs = np.sign(watch.history[:, :SAMPLE, None] - watch.history[:, None, SAMPLE:])
    z = signs.sum(axis=(1, 2)) / (SAMPLE * np.sqrt((2 * SAMPLE + 1) / 3))
    return np.where(watch.seen == 2 * SAMPLE, z / 2, 0.0)


def window(watch: Watch, score: Floats) -> Floats:
    """The score's distance from the mean of the 10 before, against two of their standard deviations."""
    watch.remember(score)
    before = watch.history[:, 1 : WINDOW + 1]
    excess = (score - before.mean(axis=1)) / (2 * before.std(axis=1) + 1e-6)
    return np.where(watch.seen > WINDOW, excess, 0.0)


def threshold(watch: Watch, score: Floats) -> Floats:
    level: Floats = np.multiply(score, _QUARTER)
    return level


def periodic(watch: Watch, score: Floats) -> Floats:
    return np.add(watch.level, 1.0, out=watch.level) / PERIOD


def none(watch: Watch, score: Floats) -> Floats:
    return np.zeros(len(score))


DETECTORS: dict[str, Callable[[Watch, Floats], Floats]] = {
    detector.__name__.replace("_", "-"): detector
    for detector in (cusum, ewma, two_sample, window, threshold, periodic, none)
}
TRIGGERS = list(DETECTORS)
DEFAULT = "cusum"


def watching(triggers: NDArray[np.int64], records: Records) -> Callable[[Floats], Floats]:
    """From scores to statistics, each row by its own detector. The rows come in order of their triggers."""
    if triggers[0] == triggers[-1]:
        return partial(DETECTORS[TRIGGERS[triggers[0]]], Watch.of(records))
    bounds = np.searchsorted(triggers, range(len(TRIGGERS) + 1))
    parts = [
        (detector, Watch.of(records[start:stop]), slice(start, stop))
        for detector, start, stop in zip(DETECTORS.values(), bounds, bounds[1:], strict=False)
        if start < stop
    ]
    return lambda scores: np.concatenate([detector(watch, scores[rows]) for detector, watch, rows in parts])


def trigger_number(name: str) -> int:
    if name not in DETECTORS:
        raise Invalid(f"the trigger is {name[:40]!r}; expected one of {TRIGGERS}", "unknown_trigger")
    return TRIGGERS.index(name)

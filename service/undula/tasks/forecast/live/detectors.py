"""The triggers: change detectors that say when to re-encode.

Each takes its last statistic, a score of about 1 or less when all is well, and the recent scores, newest first and
NaN until there are enough. It returns a statistic of which 1 fires; whoever re-encodes sets that back to zero.

The same functions are compiled for the filter, where the score is the innovation's, and traced into the graph of a
free run, where it is the latent drift. So they use only what a number and a traced tensor have in common.
"""

from typing import Any

import numpy as np

from undula.core.errors import Invalid

WINDOW = 10  # these three are the paper's
SAMPLE = 15
PERIOD = 20
HISTORY = 2 * SAMPLE


def total(values: Any) -> Any:
    return values.sum()


def cusum(last: Any, score: Any, history: Any) -> Any:
    """Page's one-sided sum, with an allowance of 1 and a limit of 4: about 1 in 15,000 normal scores fires."""
    return np.maximum(last + (score - 1) / 4, 0.0)


def ewma(last: Any, score: Any, history: Any) -> Any:
    """The moving average with weight 0.5, against a limit of 2.1: about 1 in 7,000 normal scores fires."""
    return 0.5 * last + score * (0.5 / 2.1)


def two_sample(last: Any, score: Any, history: Any) -> Any:
    """The rank-sum z of the last 15 scores over the 15 before, against 2."""
    signs = 0 * score
    for newer in range(SAMPLE):
        differences = history[newer] - history[SAMPLE:]
        signs = signs + total(differences / (np.abs(differences) + 1e-30))
    return signs / (2 * SAMPLE * ((HISTORY + 1) / 3) ** 0.5)


def window(last: Any, score: Any, history: Any) -> Any:
    """The score's distance from the mean of the 10 before, against two of their standard deviations."""
    before = history[1 : WINDOW + 1]
    mean = total(before) / WINDOW
    return (score - mean) / (2 * np.sqrt(total(np.square(before - mean)) / WINDOW) + 1e-6)


def threshold(last: Any, score: Any, history: Any) -> Any:
    return score / 4


def periodic(last: Any, score: Any, history: Any) -> Any:
    return last + 1 / (PERIOD - 1e-3)  # a hair over its share, so that rounding costs no step


def none(last: Any, score: Any, history: Any) -> Any:
    return 0 * last


DETECTORS = {
    detector.__name__.replace("_", "-"): detector
    for detector in (cusum, ewma, two_sample, window, threshold, periodic, none)
}
NEED_HISTORY = two_sample, window
TRIGGERS = list(DETECTORS)
DEFAULT = "cusum"


def trigger_number(name: str) -> int:
    if name not in DETECTORS:
        raise Invalid(f"the trigger is {name[:40]!r}; expected one of {TRIGGERS}", "unknown_trigger")
    return TRIGGERS.index(name)

"""The step of a time column, and where it breaks."""

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid
from undula.readers.table import Floats, Integers

WINDOW = 32
RUN = 8
IGNORE_TIME = "resample the file, or take the rows as evenly spaced with --time-column none and --columns"


class UnevenTime(Invalid):
    def __init__(self, row: int, usual: float) -> None:
        super().__init__("time is uneven")
        self.row, self.usual = row, usual


def regular_steps(times: Floats) -> tuple[float, NDArray[np.bool_]]:
    """The usual step, and which steps are nearer to it than to none or two."""
    steps = np.diff(times)
    usual = float(steps.mean())
    if not (steps.min() > 0.5 * usual > 0 and steps.max() < 1.5 * usual):
        forward = steps[steps > 0]
        usual = float(np.quantile(forward, 0.5, method="lower")) if len(forward) else 0.0
    return usual, (steps > 0.5 * usual) & (steps < 1.5 * usual)


def measure(times: Floats) -> tuple[float, Integers]:
    """The step, and the rows that follow a gap or a restart. Rounding and jitter are allowed for."""
    usual, regular = regular_steps(times)
    breaks = np.flatnonzero(~regular) + 1
    if len(breaks) > max(len(regular) / 3, 1) or not regular.any():
        raise UnevenTime(int(breaks[0]), usual)
    another_rate = breaks[RUN:] - breaks[:-RUN] == RUN
    if another_rate.any():
        raise UnevenTime(int(breaks[another_rate.argmax()]), usual)
    steps = np.diff(times)[regular]
    step = float(steps.mean())
    steps -= step
    lag = np.cumsum(steps)
    # Jitter cancels out within a window; a change of rate adds up.
    window = max(min(WINDOW, len(lag) // 2), 1)
    drift = np.abs(lag[window:] - lag[:-window]) > max(0.75, 0.04 * window) * step
    if drift.any():
        start = int(drift.argmax()) + 1
        worst = start + int(np.abs(steps[start : start + window]).argmax())
        raise UnevenTime(int(np.flatnonzero(regular)[worst]) + 1, step)
    doubt = float(np.abs(steps).max()) * (len(breaks) + 1) / len(steps)
    return _shortest(step, max(doubt, 1e-12 * step)), breaks


def _shortest(step: float, doubt: float) -> float:
    """The simplest step or rate that the printed times allow: 1/44100, not 0.0000226757."""
    for digits in range(12):
        for guess in (float(f"{step:.{digits}e}"), 1 / (float(f"{1 / step:.{digits}e}") or np.inf)):
            if abs(guess - step) <= doubt:
                return guess
    return step

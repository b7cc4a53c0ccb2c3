"""What the generators share."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Wave = NDArray[np.float64]
Shape = Callable[[Generator, Wave], Wave]
TURN = 2 * math.pi


def between(rng: Generator, low: float, high: float) -> float:
    """Uniform on a logarithmic scale."""
    return float(low * (high / low) ** rng.random())


def sign(rng: Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


def elapsed(t: Wave) -> Wave:
    return np.asarray((t - t[0]) / (t[-1] - t[0]))


def periods_in(t: Wave) -> float:
    return float(t[-1] - t[0]) / TURN


def unit(x: Wave) -> Wave:
    return np.asarray((x - x.mean()) / (x.std() or 1))


def wander(rng: Generator, length: int, turns: int = 4) -> Wave:
    """A slow random curve within about ±1."""
    coarse = np.fft.irfft(np.fft.rfft(rng.standard_normal(2 * turns)), 32 * turns)[: 16 * turns] * 10
    return np.interp(np.linspace(0, len(coarse) - 1, length), np.arange(len(coarse)), coarse)


def angle(rng: Generator, length: int, fewest: float = 1, most: float = math.inf, finest: float = 4) -> Wave:
    """An angle that grows evenly, through `fewest` to `most` periods of at least `finest` samples."""
    low = fewest * 0.97
    high = max(min(most * 1.1, length / finest), low)
    chance = rng.random()
    # Few periods are the hardest to tell apart, and the commonest on a screen.
    top = 2.5 * low if chance < 0.15 else 10 * low if chance < 0.35 and length < 5000 else high
    periods = between(rng, low, min(top, high)) if chance < 0.8 else rng.uniform(low, high)
    # With few samples in a period, each period falls on them differently.
    if rng.random() < 0.15 and low <= (coarse := length / between(rng, 18, 40)) <= high:
        periods = coarse
    # People type round numbers. With those, samples fall on the same phases again and again.
    chance = rng.random()
    if chance < 0.1:
        periods = length / max(round(length / periods), 1)
    elif chance < 0.35:
        multiple = (1, 1, 4, 8, 8, 10)[rng.integers(6)]  # with eight, every section's outline is the same
        rounded = round(periods / multiple) * multiple
        periods = rounded if low <= rounded <= high else max(round(periods), 1)
    if rng.random() < (0.5 if chance < 0.35 else 0.1):
        start = TURN * (rng.integers(4) / 4 if rng.random() < 0.4 else 0)
        steps = length - (rng.random() < 0.3)  # as `linspace` has it
        return np.asarray(start + TURN * periods * np.arange(length) / steps)
    phase = rng.random()
    return (np.arange(length) / length - 0.5) * (TURN * periods) + TURN * phase

"""The built-in shapes. Each is a function of an angle, and about 2 high."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from undula_training.classifier.shapes import instrument
from undula_training.classifier.shapes.chance import (
    TURN,
    Shape,
    Wave,
    angle,
    between,
    elapsed,
    periods_in,
    sign,
)

PAPER: dict[str, Shape] = {
    "sin": lambda rng, t: np.sin(t),
    "sin+tan": lambda rng, t: np.sin(t) + np.tan(t),
    "sin+cot": lambda rng, t: np.sin(t) + np.tan(TURN / 4 - t),
    "sin+quadratic": lambda rng, t: np.sin(t) + (t / 4) ** 2,
    "sin+cubic": lambda rng, t: np.sin(t) + (t / 4) ** 3,
}


def _sine(rng: Generator, t: Wave) -> Wave:
    """A real one has a few percent of distortion."""
    if rng.random() < 0.75:
        return np.sin(t)
    return np.asarray(np.sin(t) + rng.uniform(0, 0.03) * np.sin(rng.integers(2, 8) * t + TURN * rng.random()))


def exponential(rng: Generator, u: Wave) -> Wave:
    return between(rng, 3, 120) * np.exp(rng.uniform(2, 8) * (u - 1))


def logarithm(rng: Generator, u: Wave) -> Wave:
    return between(rng, 0.8, 4) * np.log(u + between(rng, 0.002, 0.15))


def _harmonics(rng: Generator, t: Wave) -> Wave:
    kind, several = rng.random(), periods_in(t) > 2
    if kind < 0.1 and _period(t) > 16:  # the first terms of a square's series, or of a sawtooth's
        orders = 1 + rng.integers(1, 3) * np.arange(rng.integers(2, 4))
        return np.asarray(sum(np.sin(k * t) / k for k in orders))
    # With no second period, a sum of many overtones is just a curve.
    highest = (3, 3, 5, 5, 7)[rng.integers(5 if several else 3 if len(t) > 60 else 2)]
    orders = rng.permutation(np.arange(2, highest + 1))[: rng.integers(1, 4)]
    aligned, strongest = rng.random() < 0.4, 2.2 if kind < 0.2 and several else 0.8 if kind < 0.65 else 0.5
    overtones = (
        rng.uniform(0.18, strongest) * np.sin(k * t + (0 if aligned else TURN * rng.random())) for k in orders
    )
    return np.asarray(np.sin(t) + sum(overtones))


def _period(t: Wave) -> float:
    return (len(t) - 1) / periods_in(t)


def levels(t: Wave, duty: float | Wave) -> Wave:
    return np.where(t / TURN % 1 < duty, 1.0, -1.0)


def _switched(rng: Generator, t: Wave, duty: float) -> Wave:
    x, shorter = levels(t, duty), min(duty, 1 - duty) * _period(t)
    if rng.random() < 0.5:
        # One plateau with slow edges could be anything: it takes a second to make it a wave.
        x = instrument.edges(rng, x, shorter * (0.19 if periods_in(t) > 1.8 else 0.025) + 0.3)
    if rng.random() < 0.15:
        x = instrument.coupled(x, max(duty, 1 - duty) * _period(t) * between(rng, 2, 20))
    return x


def _square(rng: Generator, t: Wave) -> Wave:
    if rng.random() < 0.2:
        return np.sign(np.sin(t))
    return _switched(rng, t, 0.5 if rng.random() < 0.4 else rng.uniform(0.155, 0.845))


def _pulse(rng: Generator, t: Wave) -> Wave:
    # One or two samples among hundreds are a glitch, unless they come again and again.
    sample = 1 / _period(t)
    narrowest = min(max(sample, 0.001 if periods_in(t) > 2.5 else min(3 * sample, 0.01)), 0.14)
    duty = between(rng, narrowest, 0.145) if rng.random() < 0.5 else rng.uniform(narrowest, 0.145)
    return sign(rng) * _switched(rng, t, duty)


def ramps(rng: Generator, t: Wave, rising: float) -> Wave:
    """Up for this share of each period, and down for the rest; a capacitor bends them a little."""
    phase = t / TURN % 1
    x = np.minimum(phase / rising, (1 - phase) / (1 - rising))
    if rng.random() < 0.2:
        x = x + rng.uniform(0, 0.3) * x * (1 - x) * np.where(phase < rising, 1, -1)
    return np.asarray(sign(rng) * (2 * x - 1))


def _triangle(rng: Generator, t: Wave) -> Wave:
    return ramps(rng, t, 0.5 if rng.random() < 0.7 else rng.uniform(0.28, 0.5))


def _sawtooth(rng: Generator, t: Wave) -> Wave:
    x = ramps(rng, t, 1 - (1e-9 if rng.random() < 0.7 else rng.uniform(0.001, 0.12)))
    return instrument.edges(rng, x, 0.02 * _period(t) + 0.3) if rng.random() < 0.25 else x


def sweep(rng: Generator, t: Wave) -> Wave:
    """An angle whose rate rises or falls, and is at most that of `t`."""
    u, periods = elapsed(t)[:: sign(rng)], periods_in(t)
    ratio = (
        between(rng, 1.7 if periods < 20 else 1.25, 40)
        if rng.random() < 0.7
        else between(rng, 8, 8 + 3 * periods)
    )
    if rng.random() < (0.35 if ratio < 20 else 0.7) and periods > 4 * math.log(ratio):
        rate = ratio ** (u - 1)
    else:
        rate = 1 / ratio + (1 - 1 / ratio) * u ** (2 if rng.random() < 0.15 else 1)
    return np.asarray(t[0] + np.cumsum(rate) * (t[1] - t[0]))


def _damped(rng: Generator, t: Wave) -> Wave:
    trigger = 0 if rng.random() < 0.5 or periods_in(t) < 3 else rng.uniform(0.02, 0.55)
    since = (elapsed(t) - trigger).clip(0) / (1 - trigger)
    periods = periods_in(t) * (1 - trigger)
    phase = TURN * rng.random() if rng.random() < (0.4 if trigger else 0.8) else math.pi * rng.integers(2)
    decay = between(rng, 1, min(2.5 * periods, 8 if rng.random() < 0.6 else 40))
    return np.asarray(
        np.sin(TURN * periods * since + phase) * np.exp(-decay * since) * (elapsed(t) >= trigger)
    )


def swell(rng: Generator, t: Wave) -> Wave:
    swells = between(rng, 1, max(periods_in(t) / 3.5, 1))
    return np.asarray(
        1
        + rng.uniform(0.13 if periods_in(t) > 12 else 0.25, 1)
        * np.sin(TURN * (swells * elapsed(t) + rng.random()))
    )


def _modulated(rng: Generator, t: Wave) -> Wave:
    if rng.random() < 0.1 and periods_in(t) > 14:  # with no carrier, as two close tones beat
        return np.sin(t) * np.sin(t / between(rng, 12, periods_in(t)) + TURN * rng.random())
    return swell(rng, t) * np.sin(t)


def _rectified(rng: Generator, t: Wave) -> Wave:
    drop = 0 if rng.random() < 0.6 else rng.uniform(0, 0.25)  # across the diodes
    x = np.sin(t) if rng.random() < 0.5 else np.abs(np.sin(t / 2))
    return np.asarray((2 if rng.random() < 0.7 else -2) * (x - drop).clip(0))


def _clipped(rng: Generator, t: Wave) -> Wave:
    level, kind = rng.uniform(0.3 if rng.random() < 0.7 else 0.8, 0.93), rng.random()
    other = level if kind < 0.6 else 2 if kind < 0.8 else rng.uniform(level, 1)
    # A converter at the end of its range also clips the noise.
    x = np.sin(t) + (rng.random() < 0.2) * between(rng, 0.003, 0.08) * rng.standard_normal(len(t))
    return np.asarray(sign(rng) * x.clip(-other, level) / level)


def _step(rng: Generator, t: Wave) -> Wave:
    length, kind = len(t), rng.random()
    at = round(length * (rng.uniform(0.04, 0.96) if kind < 0.25 else rng.uniform(0.04, 0.75)))
    if 0.25 <= kind < 0.29:  # a capacitor's charge can be told with no pre-trigger
        at = int(1 + rng.integers(2) * rng.integers(at // 4 + 1))
    x, left = np.where(np.arange(length) < at, -1.0, 1.0), length - at
    if kind < 0.25:
        x = instrument.edges(rng, x, 0.04 * left + 0.3) if rng.random() < 0.4 else x
    elif kind < 0.55:
        x = instrument.rounded(x, left / between(rng, 2.5, 60))
    elif kind < 0.85:
        x = instrument.ringing(x, left / between(rng, 2.5, 50), between(rng, 0.3, 25))
    else:
        since = (np.arange(length) - at) / (min(at, left) / between(rng, 2.5, 30))
        x = np.tanh(since) if rng.random() < 0.6 else (since / 1.5).clip(-1, 1)
    return sign(rng) * (x if rng.random() < 0.9 else x - (x - x[0]).cumsum() / (length * between(rng, 6, 30)))


class Kind(NamedTuple):
    shape: Shape
    fewest: float = 1  # periods in view
    most: float = math.inf
    finest: float = 4  # samples in a period
    noisiest: float = 0.17  # of its height; with more it could not be told from its neighbours


SHAPES = {
    "sin": Kind(_sine),
    "sin+tan": Kind(PAPER["sin+tan"]),
    "sin+cot": Kind(PAPER["sin+cot"]),
    "sin+quadratic": Kind(PAPER["sin+quadratic"], 3, 6),
    "sin+cubic": Kind(PAPER["sin+cubic"], 3, 6),
    "sin+exp": Kind(lambda rng, t: np.sin(t) + exponential(rng, elapsed(t)), 3, 8),
    "sin+log": Kind(lambda rng, t: np.sin(t) + logarithm(rng, elapsed(t)), 3, 8),
    "harmonics": Kind(_harmonics, noisiest=0.1),
    "square": Kind(_square),
    "triangle": Kind(_triangle, noisiest=0.08),
    "sawtooth": Kind(_sawtooth, noisiest=0.12),
    "chirp": Kind(lambda rng, t: np.sin(sweep(rng, t)), 5, finest=3),
    "damped": Kind(_damped, 2, noisiest=0.05),
    "am": Kind(_modulated, 5, noisiest=0.1),
    "pulse": Kind(_pulse, finest=10, noisiest=0.08),
    "rectified": Kind(_rectified, finest=8, noisiest=0.08),
    "clipped": Kind(_clipped, finest=16, noisiest=0.04),
    "step": Kind(_step, noisiest=0.1),
}
PERIODIC = [label for label, kind in SHAPES.items() if kind.fewest == 1 and label != "step"]


def paper_shape(rng: Generator, label: str, length: int = 512) -> Wave:
    return PAPER[label](rng, np.linspace(-2 * TURN, 2 * TURN, length) + TURN * rng.random())


def _as_published(rng: Generator, label: str, length: int) -> Wave:
    """With the paper's noise, before or after its clipping and z-scoring."""
    x, level = paper_shape(rng, label, length), rng.uniform(0, 0.35) * (rng.random() < 0.7)
    if rng.random() < 0.4:
        x = x.clip(-10, 10)
        return np.asarray(x + level * x.std() * rng.standard_normal(length))
    x = x + level * rng.standard_normal(length)
    return x.clip(-10, 10) if rng.random() < 0.5 else x


def varied_shape(rng: Generator, label: str, length: int) -> Wave:
    """As instruments give it."""
    kind = SHAPES[label]
    if label in PAPER and length >= 100 and rng.random() < (0.15 if label in PERIODIC else 0.7):
        return _as_published(rng, label, length)
    # Mostly with samples enough to show the shape well.
    t = angle(rng, length, kind.fewest, kind.most, kind.finest if rng.random() < 0.35 else 18)
    if label in ("sin+quadratic", "sin+cubic"):  # their trends turn near the middle
        t = t - TURN * np.floor(t.mean() / TURN)
    if label in PERIODIC and rng.random() < 0.15:
        t = instrument.unsteady(rng, t)
    if label in ("sin", "triangle", "sawtooth") and _period(t) > 60 and rng.random() < 0.06:
        held = round(between(rng, 2, _period(t) / 20))  # the stairs of a coarse converter
        t = t[np.arange(length) // held * held]
    x = kind.shape(rng, t)
    if label in PAPER and rng.random() < 0.4:
        x = x.clip(-10, 10)
    if label in ("sin+tan", "sin+cot"):
        return instrument.recorded(rng, x, 4, 0.12)
    if label not in PERIODIC and kind.most < math.inf and rng.random() < 0.2:  # a trend takes up the screen
        return instrument.recorded(rng, x, float(np.ptp(x)), min(0.7 / float(np.ptp(x)), 0.03))
    # Noise hides more where there is no second period to confirm the first, or few samples.
    doubtful = (label in PERIODIC and periods_in(t) < 1.8) or length < 100
    return instrument.recorded(rng, x, 2, min(kind.noisiest, 0.07) if doubtful else kind.noisiest)

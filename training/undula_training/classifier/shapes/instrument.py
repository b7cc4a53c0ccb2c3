"""What circuits and instruments do to a signal without changing its name."""

import math

import numpy as np
from numpy.random import Generator
from scipy import signal

from undula_training.classifier.shapes.chance import TURN, Wave, between, periods_in, sign, wander


def _filtered(x: Wave, poles: list[float]) -> Wave:
    return np.asarray(signal.lfilter([sum(poles)], poles, x - x[0]) + x[0])


def rounded(x: Wave, samples: float) -> Wave:
    """Through a resistor and a capacitor with this time constant."""
    return _filtered(x, [1, -math.exp(-1 / samples)])


def ringing(x: Wave, samples: float, radians: float) -> Wave:
    """Through a resonance that turns by `radians` while it decays by 1/e, in `samples`."""
    pole = math.exp(-1 / samples)
    return _filtered(x, [1, -2 * pole * math.cos(min(radians / samples, 2)), pole**2])


def coupled(x: Wave, samples: float) -> Wave:
    """Through a capacitor, which makes each level droop toward the mean."""
    x, pole = x - x.mean(), math.exp(-1 / samples)
    return np.asarray(signal.lfilter([pole, -pole], [1, -pole], x))


def edges(rng: Generator, x: Wave, slowest: float) -> Wave:
    """Edges as a circuit leaves them, with a time constant of up to `slowest` samples."""
    samples, kind = slowest / between(rng, 1, 15 if rng.random() < 0.6 else 3), rng.random()
    if kind < 0.25:
        return rounded(x, samples)
    if kind < 0.4:  # quicker one way than the other, as an open collector is
        slower = np.minimum if rng.random() < 0.5 else np.maximum
        return rounded(slower(rounded(x, samples), rounded(x, samples / between(rng, 1, 10))), samples / 4)
    if kind < 0.7:
        return ringing(x, samples * 1.2, between(rng, 1, 8))
    if kind < 0.8:  # a probe that is badly compensated
        return x + rng.uniform(-0.3, 0.3) * (x - rounded(x, samples * 2))
    width = max(round(1.2 * samples), 1)  # a limited slew rate
    area = np.cumsum(np.r_[np.full(width, x[0]), x])
    return np.asarray((area[width:] - area[:-width]) / width)


def unsteady(rng: Generator, t: Wave) -> Wave:
    """The angle of an oscillator that runs free, and whose rate wanders by up to 1%."""
    return t + np.cumsum(wander(rng, len(t))) * (between(rng, 0.0005, 0.01) * TURN * periods_in(t) / len(t))


def noise(rng: Generator, length: int) -> Wave:
    """Of unit variance: white, or band-limited as by a slow amplifier."""
    x = rng.standard_normal(length)
    if rng.random() < 0.8 or length < 200:
        return x
    x = rounded(x, between(rng, 0.5, 3))
    return np.asarray(x / x.std())


def recorded(rng: Generator, x: Wave, height: float, noisiest: float) -> Wave:
    """With noise of up to `noisiest` of `height`, and in proportion drift, coarse levels or a glitch."""
    length, most = len(x), noisiest * height
    if rng.random() < 0.3:
        return x
    if rng.random() < 0.25 and length > 20:  # a front end whose bandwidth is near the sample rate
        x = ringing(x, between(rng, 0.4, 1.3), rng.uniform(0, 2))
    if rng.random() < 0.8:
        x = x + most * (rng.random() if rng.random() < 0.3 else 1 / between(rng, 1, 60)) * noise(rng, length)
    if rng.random() < 0.12:
        x = x + min(most, 0.04 * height) * rng.random() * wander(rng, length, int(between(rng, 1, 12)))
    elif rng.random() < 0.05:
        x = x + np.linspace(0, sign(rng) * most * rng.random(), length)
    if rng.random() < 0.3:
        step = min(2 * most, height / 4.5) / between(rng, 1, 25)
        x = np.round(x / step + rng.random()) * step
    if rng.random() < 0.06 and length > 300:
        x, at = x.copy(), rng.integers(length) * rng.integers(2)
        x[at : at + round(between(rng, 1, min(length / 300, 8)))] += sign(rng) * height * between(rng, 0.2, 2)
    return x

"""Signals that are made from the shapes, and are none of them. Each is a function of a time from 0 to 1."""

import numpy as np
from numpy.random import Generator

from undula_training.classifier.shapes import instrument, known
from undula_training.classifier.shapes.chance import TURN, Wave, angle, between, sign, wander


def _bounded(rng: Generator, label: str, t: Wave) -> Wave:
    return known.SHAPES[label].shape(rng, t).clip(-10, 10)


def changing(rng: Generator, u: Wave) -> Wave:
    """One shape, and then another; or another rate, another height, noise or silence."""
    t, kind = angle(rng, len(u), 3, finest=18), rng.random()
    labels = [*known.PERIODIC, "sin", "sin", "sin", "square", "square", "triangle", "triangle", "sawtooth"]
    first = second = labels[rng.integers(len(labels))]
    while second == first:
        second = labels[rng.integers(len(labels))]
    x = _bounded(rng, first, t)
    if kind < 0.03:
        x, y = known.levels(t, rng.uniform(0.2, 0.42)), known.levels(t, rng.uniform(0.55, 0.8))
    elif kind < 0.05:
        x = _bounded(rng, "sawtooth", t)
        y = -x
    elif kind < 0.1 and t[-1] - t[0] > 30 * TURN:
        y = _bounded(rng, ("am", "chirp")[rng.integers(2)], t)
    elif kind < 0.58:
        y = _bounded(rng, second, t + TURN * rng.integers(4) / 4)
    elif kind < 0.8:
        y = _bounded(rng, second if kind < 0.68 else first, t * between(rng, 1.3, 3) ** sign(rng))
    elif kind < 0.86:
        y = x * rng.uniform(0.1, 0.55)
    else:
        y = rng.integers(2) * rng.uniform(0.2, 1) * instrument.noise(rng, len(u)) + rng.integers(-1, 2)
    margin = max(0.1, 1.1 * TURN / (t[-1] - t[0]))
    if rng.random() < 0.25 and margin < 0.2:  # and back again
        span = between(rng, margin, 0.5)
        start = rng.uniform(margin, 1 - margin - span)
        changed = (u > start) & (u < start + span)
    else:
        changed = u > (0.5 if rng.random() < 0.3 else rng.uniform(min(margin, 0.5), max(1 - margin, 0.5)))
    return instrument.recorded(rng, np.where(changed ^ (rng.random() < 0.5), x, y), 2, 0.03)


def near_miss(rng: Generator, u: Wave) -> Wave:
    """Made of the shapes' parts, and yet none of them."""
    t, kind = angle(rng, len(u), 5, finest=12), rng.integers(11)
    period, other = TURN / (t[1] - t[0]), known.SHAPES[("square", "sawtooth", "pulse")[rng.integers(3)]].shape
    if kind < 2:  # a square that a capacitor has left as spikes, or as fins
        t = angle(rng, len(u), 1.5, finest=16)
        x, period = (
            known.levels(t, 0.5 if rng.random() < 0.6 else rng.uniform(0.3, 0.7)),
            TURN / (t[1] - t[0]),
        )
        if kind:
            return instrument.rounded(x, period * rng.uniform(0.2, 0.3))
        return instrument.coupled(x, period * between(rng, 0.02, 0.35))
    if kind == 2:
        return other(rng, known.sweep(rng, angle(rng, len(u), 10, finest=12)))
    if kind == 3:
        return other(rng, t) * (
            known.swell(rng, t) ** 2 if rng.random() < 0.5 else np.exp(-between(rng, 1.5, 6) * u)
        )
    if kind == 4:  # two tones that are no harmonics
        ratio = rng.integers(1, 6) + rng.uniform(0.3, 0.7)
        return np.asarray(np.sin(t / ratio) + between(rng, 0.4, 2.5) * np.sin(t + TURN * rng.random()))
    if kind == 5:  # a frequency that swings
        slower = between(rng, 3, max(len(u) / period / 1.5, 3))
        return np.sin(t + rng.uniform(0.2, 0.6) * slower * np.sin(t / slower))
    if kind == 6:  # a tone that grows, or is keyed on and off
        gate = known.levels(angle(rng, len(u), 1.5, finest=3 * period), rng.uniform(0.2, 0.7)) > 0
        return np.asarray(np.sin(t) * (gate if rng.random() < 0.6 else np.exp(between(rng, 1.5, 6) * u)))
    if kind == 9:  # a phase that is keyed, or a tone that drops out
        held = (t - t[0]) // (TURN * between(rng, 1, len(u) / period / 4))
        bits = np.r_[1, 0, 1, rng.integers(2, size=int(held[-1]))][held.astype(int)]
        return np.asarray(np.sin(t) * (2 * bits - 1 if rng.random() < 0.6 else bits))
    if kind == 10:  # mains through a dimmer, or from a cheap inverter; or a bare tangent
        t = angle(rng, len(u), 1.5, finest=20)
        cut = np.sin(t) * (t % (TURN / 2) > rng.uniform(0.8, 2.4))
        return np.asarray(
            [cut, np.round(rng.uniform(0.6, 1) * np.sin(t)), np.tan(t).clip(-10, 10)][rng.integers(3)]
        )
    trend = sign(rng) * u if rng.random() < 0.4 else wander(rng, len(u), int(rng.integers(3, 9)))
    return np.asarray((np.sin(t) if kind == 7 else other(rng, t)) + between(rng, 1.5, 12) * trend)

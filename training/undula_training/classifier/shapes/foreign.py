"""Signals that are none of the shapes. Each is a function of a time that runs from 0 to 1."""

import numpy as np
from numpy.random import Generator
from scipy import interpolate, signal

from undula_training.classifier.shapes import instrument, known
from undula_training.classifier.shapes.chance import TURN, Shape, Wave, angle, between, sign, unit, wander
from undula_training.classifier.shapes.lookalikes import changing, near_miss


def _shaped_noise(rng: Generator, gains: Wave, length: int) -> Wave:
    spectrum = rng.standard_normal(2 * len(gains)).view(np.complex128)
    return np.fft.irfft(spectrum * gains)[:length]


def _bins(u: Wave) -> Wave:
    """Of a quick transform that is longer than the signal, so that its ends do not meet."""
    return np.arange(1.0, 2 ** (len(u) * 5 // 4).bit_length() // 2 + 2)


def _coloured(rng: Generator, u: Wave) -> Wave:
    """From blue noise through white to smoother than a random walk."""
    return _shaped_noise(rng, _bins(u) ** -rng.uniform(-0.5, 1.5), len(u))


def _limited(rng: Generator, u: Wave) -> Wave:
    """Noise that has been limited or folded, so that its levels are spread as a wave's are."""
    x = unit(
        rng.standard_normal(len(u))
        if rng.random() < 0.4
        else _resonant(rng, u)
        if rng.random() < 0.5
        else _coloured(rng, u)
    )
    x = x * between(rng, 0.6, 3) + rng.uniform(-0.5, 0.5)
    return np.tanh(x) if rng.random() < 0.5 else np.sin(x)


def _cycle(rng: Generator, u: Wave) -> Wave:
    """One turn of a rough profile, such as a day's: it ends where it began, but has too many harmonics to name."""
    orders = np.arange(1, 17)
    spectrum = (
        np.exp(1j * TURN * rng.random(16)) * rng.uniform(0.5, 1.5, 16) * orders ** -rng.uniform(0.8, 1.7)
    )
    return np.interp(
        u * rng.uniform(0.9, 1.1), np.arange(128) / 128, np.fft.irfft(np.r_[0, spectrum], 128), period=1
    )


def _shifting(rng: Generator, u: Wave) -> Wave:
    """A level that jumps more than once, or that also wanders far: no single edge."""
    x = (u > rng.uniform(0.05, 0.95)) + 0.0
    if rng.random() < 0.5:
        x = (
            x
            + rng.uniform(0.05, 0.4) * unit(rng.standard_normal(len(u)).cumsum())
            + 0.1 * wander(rng, len(u), 12)
        )
    else:
        for at in (rng.permutation(9)[: rng.integers(2, 6)] + rng.uniform(0.5, 1.5)) / 10:
            x = x + sign(rng) * rng.uniform(0.12, 0.6) * (u > at)
    return sign(rng) * x


def _resonant(rng: Generator, u: Wave) -> Wave:
    bins = _bins(u)
    centre = between(rng, min(6, len(bins) / 2), len(bins))
    offset = (bins - centre) / (2.5 + centre * between(rng, 0.04, 1))
    return _shaped_noise(rng, 1 / (1 + offset**2), len(u))


def _curve(rng: Generator, u: Wave) -> Wave:
    knots = np.sort(np.r_[0, rng.random(rng.integers(4, 30)), 1])
    heights, kind = rng.standard_t(5, len(knots)), rng.random()
    if kind < 0.3:
        return heights[np.searchsorted(knots, u)]
    return interpolate.PchipInterpolator(knots, heights)(u) if kind < 0.75 else np.interp(u, knots, heights)


def _peaks(rng: Generator, u: Wave, count: int, widest: float) -> Wave:
    grid, places = np.linspace(0, 1, 400), (rng.permutation(8)[:count] + rng.uniform(0.2, 0.8, count)) / 8
    widths = widest / (12 if count > 1 else 4) ** rng.random(count)
    heights = rng.uniform(0.25, 1, count) * np.where(rng.random(count) < 0.7, 1, -1)
    return sign(rng) * np.interp(u, grid, np.exp(-(((grid[:, None] - places) / widths) ** 2)) @ heights)


def _bumps(rng: Generator, u: Wave) -> Wave:
    """A few peaks on a flat line."""
    count = int(rng.integers(1, 6))
    return _peaks(rng, u, count, 0.15 if count > 1 else 0.1)


def _beats(rng: Generator, u: Wave) -> Wave:
    """Periodic, but none of the shapes: several peaks, a struck resonance, or stairs."""
    t, kind = angle(rng, len(u), 1.5, finest=25), rng.random()
    phase = (instrument.unsteady(rng, t) if rng.random() < 0.4 else t) / TURN % 1
    if kind < 0.5:
        return _peaks(rng, phase, int(rng.integers(2, 6)), 0.06)
    if kind < 0.8:
        rings = between(rng, 5, 30)
        since = between(rng, 3, rings) * phase
        return np.asarray(np.sin(TURN * rings * phase) * np.exp(-since) * since ** rng.integers(3))
    count = rng.integers(3, 6)
    return np.asarray(rng.permutation(count)[(phase * count).astype(int) % count], float)


def _bursts(rng: Generator, u: Wave) -> Wave:
    kind = rng.random()
    if kind < 0.2:  # a wavelet, which takes as long to grow as to fade
        since = (u - rng.uniform(0.25, 0.75)) / between(rng, 0.03, 0.25)
        envelope = np.exp(-(since**2)) if rng.random() < 0.7 else 1 / (1 + 4 * np.abs(since))
        return np.asarray(envelope * np.sin(angle(rng, len(u), 6)))
    if kind < 0.5:
        since = u - rng.uniform(0, 0.7)
        # A brief stretch of a resonance would be a damped sine.
        x, fastest = (_resonant(rng, u), 6) if kind < 0.35 else (instrument.noise(rng, len(u)), 30)
        return np.asarray(x * np.exp(-between(rng, 2, fastest) * since.clip(0)) * (since > 0))
    return _resonant(rng, u) * np.exp(rng.uniform(0.5, 2) * wander(rng, len(u), int(rng.integers(2, 12))))


def _voiced(rng: Generator, u: Wave) -> Wave:
    """A note or a vowel: a wavering train of impulses through resonances, which swells and fades."""
    t = angle(rng, len(u), 8, finest=20)
    rate = (t[1] - t[0]) * (1 + rng.uniform(0.01, 0.2) * wander(rng, len(u), 2))
    x = np.diff(np.cumsum(rate) // TURN, prepend=0)
    for _ in range(rng.integers(1, 3)):
        turn, pole = min(rate[0] * between(rng, 1, 10), 2.5), np.exp(-rate[0] * between(rng, 0.1, 1))
        x = signal.lfilter([1, -1], [1, -2 * pole * np.cos(turn), pole**2], x)
    rise = np.exp(-(((u - rng.uniform(0.15, 0.7)) / rng.uniform(0.12, 0.4)) ** 2))
    return np.asarray(x * rise * np.exp(0.4 * wander(rng, len(u))))


def _switching(rng: Generator, u: Wave) -> Wave:
    """Two levels, as a square has, but held for uneven times: data, or a modulated width."""
    if rng.random() < 0.2:
        t = angle(rng, len(u), 6, finest=12)
        return known.levels(
            t, 0.5 + rng.uniform(0.2, 0.45) * np.sin(t / between(rng, 5, max(len(u) / 40, 6)))
        )
    count, runs = round(between(rng, 6, max(len(u) / 3, 7))), np.ones(6)
    # By chance they may come out as even as a square's. The first and last may be cut short, so do not count.
    while max(level.max() / level.min() for level in (runs[1:-1:2], runs[2:-1:2])) < 1.9:
        runs = rng.geometric(rng.uniform(0.3, 0.6), count) + rng.random(count) * rng.integers(2)
    if rng.random() < 0.25:  # pulses at uneven times
        runs[1::2] = between(rng, 0.03, 0.3)
        runs[2] += 2 * runs[4]
    x = np.asarray(np.searchsorted(runs.cumsum() / runs.sum(), u) % 2, float)
    return sign(rng) * (instrument.edges(rng, x, 0.2 * len(u) / runs.sum()) if rng.random() < 0.3 else x)


def _spikes(rng: Generator, u: Wave) -> Wave:
    x, count = np.zeros(len(u)), round(between(rng, 4, max(len(u) / 4, 5)))
    x[rng.integers(len(u), size=count)] = rng.normal(rng.uniform(0, 3), 1, count)
    return sign(rng) * (instrument.rounded(x, between(rng, 0.3, len(u) / count)) if rng.random() < 0.5 else x)


def _event(rng: Generator, u: Wave) -> Wave:
    """Something rises once and falls again: slowly, unevenly or in much noise, as one period of a square does not."""
    start = rng.uniform(0.08, 0.5)
    end = rng.uniform(start + 0.15, 0.97)
    if rng.random() < 0.45:
        top = np.interp(u, [start, end], [(1, 1), (0, 1), (1, 0)][rng.integers(3)]) * (u > start) * (u < end)
        return sign(rng) * top + rng.uniform(0.11, 0.3) * rng.standard_normal(len(u))
    rise = between(rng, 0.02, 0.1)
    if rng.random() < 0.25:  # with straight sides
        corners = start + (end - start) * np.array([0, rng.uniform(0.2, 0.4), rng.uniform(0.6, 0.8), 1])
        return sign(rng) * np.interp(u, corners, [0, 1, rng.uniform(0.9, 1.1), rng.uniform(-0.1, 0.1)])
    x = np.tanh((u - start) / rise) - rng.uniform(0.9, 1.1) * np.tanh(
        (u - end) / (rise * between(rng, 0.6, 1.7))
    )
    return np.asarray(sign(rng) * x + rng.uniform(0, 0.12) * wander(rng, len(u), int(rng.integers(3, 12))))


def _idle(rng: Generator, u: Wave) -> Wave:
    """An input with nothing on it, which flickers by a level or two; or a tone too fast to have a shape."""
    if rng.random() < 0.3:
        return np.sin(TURN * (np.arange(len(u)) / rng.uniform(2, 2.8) + rng.random()))
    interleaved = (rng.random() < 0.3) * rng.random() * (np.arange(len(u)) % 2)
    return np.round(between(rng, 0.15, 1) * instrument.noise(rng, len(u)) + interleaved + rng.random())


def _plain(rng: Generator, u: Wave) -> Wave:
    """A constant, a line, part of a period, or stairs: nothing that oscillates, and no single edge."""
    kind = rng.integers(4)
    if kind < 2:
        return np.asarray(kind * sign(rng) * u)
    if kind == 2:
        return np.sin(TURN * (rng.uniform(0.1, 0.45) * u + rng.random()))
    return sign(rng) * np.floor(u * between(rng, 2.5, 12) + rng.uniform(0, 0.5))


def _trend(rng: Generator, u: Wave) -> Wave:
    """The trends with no sine on them."""
    kind = rng.integers(4)
    if kind < 2:
        x = (u - rng.uniform(0.1, 0.7)) ** (2 + kind)
    else:
        x = (known.exponential if kind == 2 else known.logarithm)(rng, u)
    x = unit(x) + (rng.random() < 0.3) * between(rng, 0.02, 0.3) * unit(rng.standard_normal(len(u)).cumsum())
    return np.asarray(x if rng.random() < 0.85 else -x)


def _mixture(rng: Generator, u: Wave) -> Wave:
    first, second = (unit(kind(rng, u)) for kind in rng.permutation(np.array(_NATURAL))[:2])
    return np.asarray(first + between(rng, 0.1, 1) * second)


_NATURAL = [_coloured, _resonant, _curve, _bumps, _bursts, _event]
# How often each is drawn.
KINDS: dict[Shape, int] = {
    _coloured: 7,
    _limited: 5,
    _cycle: 4,
    _shifting: 4,
    _resonant: 8,
    _curve: 8,
    _bumps: 5,
    _beats: 6,
    _bursts: 5,
    _voiced: 3,
    _switching: 7,
    _spikes: 2,
    _event: 6,
    _idle: 2,
    _plain: 2,
    _trend: 5,
    _mixture: 4,
    changing: 23,
    near_miss: 13,
}
_LOTS = [kind for kind, count in KINDS.items() for _ in range(count)]


def foreign(rng: Generator, length: int) -> Wave:
    kind = _LOTS[rng.integers(len(_LOTS))]
    if length < 64 and kind in (changing, near_miss, _beats, _voiced):  # too short to show them
        kind = _cycle if rng.random() < 0.6 else _curve
    x = kind(rng, np.linspace(0, 1, length))
    return x if kind is changing else instrument.recorded(rng, x, float(np.ptp(x)) or 1, 0.06)

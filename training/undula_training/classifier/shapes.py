"""The built-in shapes, and the signals that teach a model to answer "none of these"."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import interpolate, signal

Wave = NDArray[np.float64]
Shape = Callable[[Generator, Wave], Wave]  # of an angle that grows evenly
TURN = 2 * math.pi

PAPER: dict[str, Shape] = {
    "sin": lambda rng, t: np.sin(t),
    "sin+tan": lambda rng, t: np.sin(t) + np.tan(t),
    "sin+cot": lambda rng, t: np.sin(t) + np.tan(TURN / 4 - t),
    "sin+quadratic": lambda rng, t: np.sin(t) + (t / 4) ** 2,
    "sin+cubic": lambda rng, t: np.sin(t) + (t / 4) ** 3,
}


def between(rng: Generator, low: float, high: float) -> float:
    """Uniform on a logarithmic scale."""
    return float(low * (high / low) ** rng.random())


def _elapsed(t: Wave) -> Wave:
    return np.asarray((t - t[0]) / (t[-1] - t[0]))


def _exponential(rng: Generator, t: Wave) -> Wave:
    return np.sin(t) + between(rng, 3, 120) * np.exp(rng.uniform(2, 8) * (_elapsed(t) - 1))


def _logarithm(rng: Generator, t: Wave) -> Wave:
    return np.sin(t) + between(rng, 0.8, 4) * np.log(_elapsed(t) + between(rng, 0.002, 0.15))


def _harmonics(rng: Generator, t: Wave) -> Wave:
    orders = rng.permutation([2, 3] if rng.random() < 0.5 else [2, 3, 4, 5])[: rng.integers(1, 4)]
    aligned = rng.random() < 0.4
    overtones = (
        rng.uniform(0.2, 0.8) * np.sin(k * t + (0 if aligned else TURN * rng.random())) for k in orders
    )
    return np.asarray(np.sin(t) + sum(overtones))


def _square(rng: Generator, t: Wave) -> Wave:
    x = np.where(t / TURN % 1 < (0.5 if rng.random() < 0.6 else rng.uniform(0.15, 0.85)), 1.0, -1.0)
    edge = TURN / (t[1] - t[0]) * between(rng, 0.002, 0.05)  # in samples
    if edge < 0.5 or rng.random() < 0.6:
        return np.where(abs(np.sin(t)) < 1e-9, 0, x) if rng.random() < 0.3 else x  # as sign(sin t) has it
    # Edges as a real circuit leaves them: rounded, or ringing.
    pole = math.exp(-1 / edge)
    ringing = [1, -2 * pole * math.cos(min(rng.uniform(0.5, 3) / edge, 2)), pole**2]
    poles = [1, -pole] if rng.random() < 0.6 else ringing
    return np.asarray(signal.lfilter([sum(poles)], poles, x - x[0]) + x[0])


def _chirp(rng: Generator, t: Wave) -> Wave:
    fastest = between(rng, 5, min(60, len(t) / 3))
    ends, u = rng.permutation([fastest, fastest / between(rng, 2, 30)]), _elapsed(t)
    rate = ends[0] + (ends[1] - ends[0]) * u if rng.random() < 0.75 else ends[0] * (ends[1] / ends[0]) ** u
    sweep: NDArray[np.float64] = np.sin(t[0] + TURN * np.cumsum(rate) / len(t))
    return sweep


def _modulated(rng: Generator, t: Wave) -> Wave:
    swells = between(rng, 1, max((t[-1] - t[0]) / TURN / 3.5, 1))
    return (1 + rng.uniform(0.25, 1) * np.sin(TURN * (swells * _elapsed(t) + rng.random()))) * np.sin(t)


SHAPES: dict[str, Shape] = PAPER | {
    "sin+exp": _exponential,
    "sin+log": _logarithm,
    "harmonics": _harmonics,
    "square": _square,
    "triangle": lambda rng, t: np.abs(t / TURN % 1 * 4 - 2) - 1,
    "sawtooth": lambda rng, t: (t / TURN % 1 * 2 - 1) * rng.choice([-1, 1]),
    "chirp": _chirp,
    "damped": lambda rng, t: np.sin(t) * np.exp(-between(rng, 1, 8) * _elapsed(t)),
    "am": _modulated,
}
# Periods in view, where not 1 to 30. The shapes with a trend keep near the paper's four.
PERIODS = {"damped": (2, 30), "am": (5, 45), "sin+exp": (3, 8), "sin+log": (3, 8)}
TRENDS = ("sin+quadratic", "sin+cubic")


def paper_shape(rng: Generator, label: str, length: int = 512) -> Wave:
    return SHAPES[label](rng, np.linspace(-2 * TURN, 2 * TURN, length) + TURN * rng.random())


def _as_typed(rng: Generator, periods: float, most: float) -> tuple[float, float]:
    """Periods and a phase, often the round ones that people type. With those, many tokens are exactly alike."""
    chance, power = rng.random(), 2 ** round(math.log2(periods))
    if chance < 0.12 and power <= most:
        periods = power * (1 if rng.random() < 0.6 else rng.uniform(0.97, 1.03))
    elif chance < 0.27:
        periods = max(round(periods), 1)
    return periods, periods / 2 % 1 + rng.integers(4) / 4 if rng.random() < 0.15 else rng.random()


def varied_shape(rng: Generator, label: str, length: int) -> Wave:
    """As instruments give it: any number of periods, with noise, clipping or coarse steps."""
    if label in PAPER and rng.random() < (0.7 if label in TRENDS else 0.25):
        x = paper_shape(rng, label, length)
    else:
        fewest, most = (3, 6) if label in TRENDS else PERIODS.get(label, (1, 30))
        low, high = fewest * 0.95, min(most * 1.1, length / 4)
        periods = between(rng, low, high) if rng.random() < 0.6 else rng.uniform(low, high)
        periods, phase = _as_typed(rng, periods, high)
        x = SHAPES[label](rng, (np.arange(length) / length - 0.5) * TURN * periods + TURN * phase)
    clipped = rng.random() < 0.5
    if rng.random() < 0.65:
        level = rng.uniform(0, 0.35) if label in PAPER or rng.random() < 0.3 else between(rng, 0.005, 0.15)
        if label in PAPER and rng.random() < 0.3:
            x, clipped = x.clip(-10, 10), False
            level *= x.std()
        x = x + level * rng.standard_normal(length)
    if clipped:
        x = x.clip(-10, 10)
    if rng.random() < 0.1:
        step = (x.clip(-10, 10).std() or 1) / between(rng, 4, 50)
        x = np.round(x / step) * step
    return x


def _coloured(rng: Generator, u: Wave) -> Wave:
    """From blue noise through white to smoother than a random walk."""
    spectrum = np.fft.rfft(rng.standard_normal(2 * len(u)))
    return np.fft.irfft(spectrum * np.arange(1, len(spectrum) + 1) ** -rng.uniform(-0.5, 1.4))[: len(u)]


def _resonant(rng: Generator, u: Wave) -> Wave:
    centre = between(rng, 4, len(u) / 2.2)
    spectrum = np.fft.rfft(rng.standard_normal(len(u)))
    offset = (np.arange(len(spectrum)) - centre) / (2 + centre * between(rng, 0.1, 1))
    return np.fft.irfft(spectrum / (1 + offset**2), len(u))


def _curve(rng: Generator, u: Wave) -> Wave:
    knots = np.sort(np.r_[0, rng.random(rng.integers(4, 30)), 1])
    heights = rng.standard_t(3, len(knots))
    if rng.random() < 0.3:
        return heights[np.searchsorted(knots, u)]
    return (
        interpolate.PchipInterpolator(knots, heights)(u)
        if rng.random() < 0.7
        else np.interp(u, knots, heights)
    )


def _bumps(rng: Generator, u: Wave) -> Wave:
    """A few peaks on a flat line, once or repeated."""
    u = u if rng.random() < 0.5 else (u * between(rng, 1.5, 25) + rng.random()) % 1
    count = rng.integers(1, 6)
    widths = 0.004 * 25 ** rng.random(count)
    return np.asarray(
        np.exp(-(((u[:, None] - rng.random(count)) / widths) ** 2)) @ rng.standard_normal(count)
    )


def _bursts(rng: Generator, u: Wave) -> Wave:
    return _resonant(rng, u) * np.exp(rng.uniform(0.5, 2) * _unit(_curve(rng, u)))


def _switching(rng: Generator, u: Wave) -> Wave:
    """Two levels, as a square has, but held for uneven times."""
    count, runs = round(between(rng, 10, len(u) / 3)), np.ones(6)
    # By chance they may come out as even as a square's. The first and last may be cut short, so do not count.
    while max(level.max() / level.min() for level in (runs[1:-1:2], runs[2:-1:2])) < 2.5:
        runs = rng.geometric(rng.uniform(0.3, 0.6), count) + rng.random(count) * rng.integers(2)
    return np.asarray(np.searchsorted(runs.cumsum() / runs.sum(), u) % 2, float)


def _too_fast(rng: Generator, u: Wave) -> Wave:
    return np.sin(TURN * (between(rng, min(70, len(u) / 2.5), len(u) / 2) * u + rng.random()))


def _plain(rng: Generator, u: Wave) -> Wave:
    """A constant, a line, a power or one step: nothing that oscillates."""
    choices = [0 * u, u, -u, (u - rng.random()) ** rng.integers(2, 4), np.tanh((u - rng.random()) * 80)]
    return np.asarray(choices[rng.integers(len(choices))])


def _unit(x: Wave) -> Wave:
    return np.asarray((x - x.mean()) / (x.std() or 1))


def _mixture(rng: Generator, u: Wave) -> Wave:
    first, second = (_unit(FOREIGN[kind](rng, u)) for kind in rng.permutation(5)[:2])
    return first + between(rng, 0.1, 1) * second


FOREIGN: list[Shape] = [
    _coloured,
    _resonant,
    _curve,
    _bumps,
    _bursts,
    _switching,
    _too_fast,
    _plain,
    _mixture,
]


def foreign(rng: Generator, length: int) -> Wave:
    kind = FOREIGN[rng.choice(len(FOREIGN), p=[0.18, 0.12, 0.17, 0.14, 0.07, 0.12, 0.06, 0.04, 0.1])]
    if kind is _too_fast and rng.random() < 0.5:
        length *= 8
    x = kind(rng, np.linspace(0, 1, length))
    return x + between(rng, 0.005, 0.3) * x.std() * rng.standard_normal(length) if rng.random() < 0.5 else x


def draw_paper(rng: Generator) -> tuple[Wave, int]:
    index = int(rng.integers(len(PAPER)))
    return paper_shape(rng, list(PAPER)[index]), index


def draw_varied(rng: Generator) -> tuple[Wave, int]:
    """A shape and its index; or, four times as often as any shape, a foreign signal and the index after the last."""
    index = min(int(rng.integers(len(SHAPES) + 4)), len(SHAPES))
    length = 512 if rng.random() < 0.3 else int(between(rng, 100, 2500))
    return (
        foreign(rng, length) if index == len(SHAPES) else varied_shape(rng, list(SHAPES)[index], length)
    ), index

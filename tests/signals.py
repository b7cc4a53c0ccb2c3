"""Waveforms written apart from the training code, mostly with SciPy's generators."""

import numpy as np
from scipy import signal

PAPER = {
    "sin": lambda t: 0,
    "sin+tan": np.tan,
    "sin+cot": lambda t: np.cos(t) / np.sin(t),
    "sin+quadratic": lambda t: t**2 / 16,
    "sin+cubic": lambda t: t**3 / 64,
}
LABELS = [
    *PAPER,
    *["sin+exp", "sin+log", "harmonics", "square", "triangle", "sawtooth", "chirp", "damped", "am"],
    *["pulse", "rectified", "clipped", "step"],
]
# Each of an angle.
PERIODIC = {
    "sin": lambda rng, t: np.sin(t),
    "sin+tan": lambda rng, t: np.sin(t) + np.tan(t),
    "sin+cot": lambda rng, t: np.sin(t) + np.cos(t) / np.sin(t),
    "harmonics": lambda rng, t: (
        np.sin(t) + rng.uniform(0.3, 0.6) * np.sin(2 * t) + rng.uniform(0.2, 0.4) * np.sin(3 * t)
    ),
    "square": lambda rng, t: signal.square(t, rng.choice([0.5, rng.uniform(0.25, 0.75)])),
    "triangle": lambda rng, t: signal.sawtooth(t, 0.5),
    "sawtooth": lambda rng, t: signal.sawtooth(t, rng.integers(2)),
    "pulse": lambda rng, t: signal.square(t, abs(rng.integers(2) - rng.uniform(_sample(t), 0.12))),
    "rectified": lambda rng, t: np.abs(np.sin(t / 2)) if rng.integers(2) else np.maximum(np.sin(t), 0),
    "clipped": lambda rng, t: np.clip(np.sin(t) / rng.uniform(0.5, 0.9), -1, 1),
}


def _sample(t):
    """As a share of a period, or 1% if that is more."""
    return np.clip((t[1] - t[0]) / (2 * np.pi), 0.01, 0.11)


def paper(rng, label, noise=0.0, length=512):
    """Before clipping and z-scoring."""
    t = np.linspace(-4 * np.pi, 4 * np.pi, length) + rng.uniform(0, 2 * np.pi)
    return np.sin(t) + PAPER[label](t) + rng.normal(0, noise, length)


def published(wave):
    clipped = wave.clip(-10, 10)
    return (clipped - clipped.mean()) / clipped.std()


def angle(rng, periods, length):
    return 2 * np.pi * (periods * np.arange(length) / length + rng.random())


def size(rng, fewest, most):
    """Periods, and a length that gives each 20 to 200 samples, or fewer where that would pass 200,000."""
    periods = np.exp(rng.uniform(np.log(fewest), np.log(most)))
    return periods, int(np.ceil(periods * 20 * min(10, 10_000 / periods) ** rng.random()))


def shape(rng, label, length, periods=None):
    """With up to 30 periods, unless told how many. The sines with a trend always have four."""
    u, phase = np.linspace(0, 1, length), rng.uniform(0, 2 * np.pi)
    slow = 8 * np.pi * (u - 0.5) + phase
    if label in ("sin+quadratic", "sin+cubic"):
        return paper(rng, label, length=length)
    if label in PERIODIC:
        most = min(30, length / 20) if label in ("pulse", "rectified", "clipped") else 30
        return PERIODIC[label](rng, angle(rng, periods or rng.uniform(1, most), length))
    cycles = periods or rng.uniform(3 if label == "damped" else 12, 30)
    return {
        "sin+exp": lambda: np.sin(slow) + np.exp(slow / rng.uniform(4, 6)),
        "sin+log": lambda: np.sin(slow) + rng.uniform(1, 2) * np.log(1 + slow - slow[0]),
        "chirp": lambda: signal.chirp(u, cycles * rng.uniform(0.03, 0.3), 1, cycles, phi=np.degrees(phase)),
        "damped": lambda: _ringdown(rng, cycles, u),
        "am": lambda: (
            (1 + rng.uniform(0.4, 0.9) * np.cos(2 * np.pi * rng.uniform(1, cycles / 8) * u))
            * np.sin(2 * np.pi * cycles * u + phase)
        ),
        "step": lambda: _step(rng, u),
    }[label]()


def _ringdown(rng, cycles, u):
    """From the first sample, at any phase, or from rest after a pre-trigger."""
    before = rng.integers(2) * rng.uniform(0.05, 0.4)
    since, phase = np.maximum(u - before, 0), 0 if before else rng.uniform(0, 2 * np.pi)
    return np.exp(-rng.uniform(2, 5) * since / (1 - before)) * np.sin(2 * np.pi * cycles * since + phase)


def _step(rng, u):
    """Sharp, or the textbook response of a first-order or an underdamped second-order system."""
    since = np.maximum(u - rng.uniform(0.1, 0.6), 0) * rng.uniform(10, 60)
    zeta = rng.uniform(0.1, 0.7)
    root = np.sqrt(1 - zeta**2)
    ringing = 1 - np.exp(-since) * np.sin(since * root / zeta + np.arccos(zeta)) / root
    return rng.choice([-1, 1]) * [np.sign(since), 1 - np.exp(-since), ringing][rng.integers(3)]


def captured(rng, wave):
    """By an oscilloscope: a front end that overshoots a little, noise of up to 2%, and 30 to 200 levels."""
    wave = wave.clip(-10, 10) if np.ptp(wave) > 20 and abs(np.median(wave)) < 1 else wave
    wave = signal.lfilter(*signal.butter(2, rng.uniform(0.5, 0.9)), wave - wave[0]) / np.ptp(wave)
    return np.round((wave + rng.normal(0, rng.uniform(0, 0.02), len(wave))) * rng.uniform(30, 200))


def changing(rng, periods, length):
    """One periodic shape and then another, at the same rate."""
    t, at = angle(rng, periods, length), int(length * rng.uniform(0.3, 0.7))
    first, second = (PERIODIC[label](rng, t) for label in rng.choice(list(PERIODIC), 2, replace=False))
    return np.r_[first[:at], second[at:]]


def _henon(rng, n):
    x = [0.0, rng.uniform(0, 0.3)]
    for _ in range(n - 2):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x)


def _mackey_glass(rng, n):
    """The chaotic delay equation, in steps of 1, once it has settled."""
    x = list(rng.uniform(0.5, 1.3, 31))
    for _ in range(n + 500):
        x.append(0.9 * x[-1] + 0.2 * x[-31] / (1 + x[-31] ** 10))
    return np.array(x[-n:])


def _logistic(rng, n):
    x = [rng.uniform(0.1, 0.9)]
    for _ in range(n - 1):
        x.append(3.99 * x[-1] * (1 - x[-1]))
    return np.array(x)


# Training has relatives of these.
FAMILIAR = {
    "white noise": lambda rng, n: rng.normal(size=n),
    "uniform noise": lambda rng, n: rng.random(n),
    "random walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "constant": lambda rng, n: np.full(n, rng.normal()),
    "random bits": lambda rng, n: np.repeat(rng.integers(2, size=n // 8), 8).astype(float),
    "idle input": lambda rng, n: np.round(rng.normal(rng.random(), 0.4, n)),
}
# It has nothing made like these.
UNSEEN = {
    "Cauchy noise": lambda rng, n: rng.standard_cauchy(n),
    "Lévy flight": lambda rng, n: rng.standard_t(1.5, n).cumsum(),
    "logistic map": _logistic,
    "Hénon map": _henon,
    "Mackey-Glass": _mackey_glass,
}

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
PERIODIC = ["sin", "sin+tan", "sin+cot", "harmonics", "square", "triangle", "sawtooth"]
LABELS = [*PAPER, "sin+exp", "sin+log", *PERIODIC[3:], "chirp", "damped", "am"]


def paper(rng, label, noise=0.0, length=512):
    """Before clipping and z-scoring."""
    t = np.linspace(-4 * np.pi, 4 * np.pi, length) + rng.uniform(0, 2 * np.pi)
    return np.sin(t) + PAPER[label](t) + rng.normal(0, noise, length)


def published(wave):
    clipped = wave.clip(-10, 10)
    return (clipped - clipped.mean()) / clipped.std()


def shape(rng, label, length):
    u, phase = np.linspace(0, 1, length), rng.uniform(0, 2 * np.pi)
    t = 2 * np.pi * rng.uniform(1, 30) * u + phase
    slow, carrier = 8 * np.pi * (u - 0.5) + phase, 2 * np.pi * rng.uniform(12, 30) * u + phase
    if label in ("sin+quadratic", "sin+cubic"):
        return paper(rng, label, length=length)
    if label in PAPER:
        return np.sin(t) + PAPER[label](t)
    return {
        "sin+exp": lambda: np.sin(slow) + np.exp(slow / rng.uniform(4, 6)),
        "sin+log": lambda: np.sin(slow) + rng.uniform(1, 2) * np.log(1 + slow - slow[0]),
        "harmonics": lambda: (
            np.sin(t) + rng.uniform(0.3, 0.6) * np.sin(2 * t) + rng.uniform(0.2, 0.4) * np.sin(3 * t)
        ),
        "square": lambda: signal.square(t),
        "triangle": lambda: signal.sawtooth(t, 0.5),
        "sawtooth": lambda: signal.sawtooth(t),
        "chirp": lambda: signal.chirp(u, rng.uniform(1, 4), 1, rng.uniform(12, 30), phi=np.degrees(phase)),
        "damped": lambda: np.exp(-rng.uniform(2, 5) * u) * np.sin(2 * np.pi * rng.uniform(3, 30) * u + phase),
        "am": lambda: (
            (1 + rng.uniform(0.4, 0.9) * np.cos(2 * np.pi * rng.uniform(1, 3) * u)) * np.sin(carrier)
        ),
    }[label]()


def _logistic(rng, n):
    x = [rng.uniform(0.1, 0.9)]
    for _ in range(n - 1):
        x.append(3.99 * x[-1] * (1 - x[-1]))
    return np.array(x)


# Training has relatives of these.
FAMILIAR = {
    "white noise": lambda rng, n: rng.normal(size=n),
    "random walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "constant": lambda rng, n: np.full(n, rng.normal()),
    "random bits": lambda rng, n: np.repeat(rng.integers(2, size=n // 8), 8).astype(float),
    "tone too fast": lambda rng, n: np.sin(2 * np.pi * rng.uniform(300, 4000) * np.linspace(0, 1, 40 * n)),
}
# It has nothing made like these.
UNSEEN = {
    "uniform noise": lambda rng, n: rng.random(n),
    "Cauchy noise": lambda rng, n: rng.standard_cauchy(n),
    "Lévy flight": lambda rng, n: rng.standard_t(1.5, n).cumsum(),
    "logistic map": _logistic,
}

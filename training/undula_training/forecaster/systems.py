"""The built-in systems: their equations, and trajectories of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from undula.tasks.forecast.details import Floats


def duffing(state: Floats) -> Floats:
    x, v = state
    return np.stack([v, x - x * x * x])


def repressilator(state: Floats) -> Floats:
    mrna, protein = state[:3], state[3:]
    repressor = np.roll(protein, 1, axis=0)
    return np.concatenate(
        [0.03 + 10 / (1 + (repressor / 40) ** 2) - 0.3466 * mrna, 10 * mrna - 0.0693 * protein]
    )


def irma(state: Floats) -> Floats:
    x1, x2, x3, x4, x5 = state
    h1, h2, h3, h4 = np.square(np.square(state[:4]))
    return np.stack(
        [
            0.04 * 3.5e-4 / (3.5e-4 + x5) - 0.022 * x1,
            1.49e-4 + 0.026 * h1 / (0.037**4 + h1) - 0.047 * x2,
            3e-3 + 0.02 * h2 / (0.01**4 + h2 * (1 + h4 / 0.6**4)) - 0.421 * x3,
            7.4e-4 + 0.014 * x3 / (1.884 + x3) - 0.098 * x4,
            6.1e-4 + 0.018 * h3 / (0.0477**4 + h3) - 0.05 * x5,
        ]
    )


@dataclass(frozen=True)
class System:
    variables: tuple[str, ...]
    rates: Callable[[Floats], Floats]
    start_range: tuple[float, float]
    dt: float
    substeps: int
    scale: float
    concentrations: bool

    def starts(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(*self.start_range, (count, len(self.variables)))

    def simulate(self, starts: Floats, steps: int) -> Floats:
        """Runge-Kutta trajectories, [start, steps + 1, variable], each beginning with its start."""
        h = self.dt / self.substeps
        state = np.ascontiguousarray(starts.T)
        states = [starts]
        for _ in range(steps):
            for _ in range(self.substeps):
                k1 = self.rates(state)
                k2 = self.rates(state + h / 2 * k1)
                k3 = self.rates(state + h / 2 * k2)
                k4 = self.rates(state + h * k3)
                state = state + h / 6 * (k1 + 2 * (k2 + k3) + k4)
            states.append(state.T)
        return np.stack(states, axis=1)

    def runs(self, count: int, rng: np.random.Generator) -> Floats:
        """Trajectories from starts that favour the edges of their range, where a network errs most."""
        low, high = self.start_range
        shape = (count, len(self.variables))
        spots = np.where(rng.random((shape[0], 1)) < 0.5, rng.random(shape), rng.beta(0.4, 0.4, shape))
        if self.concentrations:
            spots *= np.where(rng.random(shape) < 0.1, 10 ** rng.uniform(-3, 0, shape), 1.03)
        else:
            spots = 0.5 + 1.05 * (spots - 0.5)
        return self.simulate(low + (high - low) * spots, 300)

    def segments(self, runs: Floats, count: int, steps: int, rng: np.random.Generator) -> Floats:
        """Short trajectories from wherever a session can find itself.

        That is on the runs, their fast beginnings above all; beside them, where noise puts an estimate; and for
        concentrations, which soon settle from anywhere, in the whole of their range.
        """
        early = (runs.shape[1] ** rng.random(count)).astype(int) - 1
        times = np.where(rng.random(count) < 0.6, early, rng.integers(runs.shape[1], size=count))
        states = runs[rng.integers(len(runs), size=count), times]
        noise = np.where(rng.random((count, 1)) < 0.25, 10 ** rng.uniform(-2, -0.7, (count, 1)), 0)
        states += noise * runs.std(axis=(0, 1)) * rng.standard_normal(states.shape)
        if self.concentrations:
            states = np.abs(states)
            states[::25] = rng.uniform(0, 1.1 * runs.max(axis=(0, 1)), states[::25].shape)
        return self.simulate(states, steps)


SYSTEMS = {
    "duffing": System(("x", "v"), duffing, (-2, 2), 0.05, 2, 2.85, False),
    "repressilator": System(
        ("m1", "m2", "m3", "p1", "p2", "p3"), repressilator, (0, 100), 1.25, 16, 3230, True
    ),
    "irma": System(("CBF1", "GAL4", "SWI5", "GAL80", "ASH1"), irma, (0, 1), 2, 8, 1, True),
}

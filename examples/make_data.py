"""Writes the made-up recordings that the docs train on, into data/."""

from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

DATA = Path("data")
rng = np.random.default_rng(0)


def save(path, header, *columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack(columns), "%.6g", ",", header=header, comments="")


def vibration(state, time, speed=None):
    """A shaft at about 30 Hz. Loose, it adds harmonics; chipped, it rings once a turn; rubbing, it squeals."""
    turns = (speed or rng.uniform(27, 33)) * time + rng.random()
    signal = np.sin(2 * np.pi * turns) + rng.normal(0, 0.3, len(time))
    if state == "loose":
        signal += 0.3 * np.sin(4 * np.pi * turns) + 0.2 * np.sin(6 * np.pi * turns)
    if state == "chipped":
        signal += np.exp(-8 * (turns % 1)) * np.sin(2 * np.pi * 400 * time)
    if state == "rubbing":
        signal += 0.4 * (1 + np.sin(2 * np.pi * turns)) * np.sin(2 * np.pi * 620 * time)
    return signal


time = np.arange(1024) / 2000
for folder, count in [("shafts", 30), ("shafts-later", 20)]:
    for state in ("healthy", "loose", "chipped"):
        for index in range(count):
            save(DATA / folder / state / f"{index}.csv", "time,acceleration", time, vibration(state, time))


def running(*stretches):
    """One long recording of (state, seconds) in turn, at a steady speed."""
    signal = np.concatenate(
        [vibration(state, np.arange(2000 * seconds) / 2000, 30) for state, seconds in stretches]
    )
    return np.arange(len(signal)) / 2000, signal


def van_der_pol(_, state):
    voltage, current = state
    return current, 1.5 * (1 - voltage**2) * current - voltage


time = np.arange(5000) / 10
states = solve_ivp(van_der_pol, time[[0, -1]], [0.1, 0], t_eval=time, rtol=1e-8).y
save(DATA / "circuit.csv", "time,voltage,current", time, *(states + rng.normal(0, 0.02, states.shape)))

for name in ("pump/healthy", "pump/loose", "pump-more/rubbing"):
    save(DATA / name / "0.csv", "time,acceleration", *running((Path(name).name, 10)))
shift = running(("healthy", 20), ("loose", 15), ("healthy", 5), ("rubbing", 20))
save(DATA / "pump-shift.csv", "time,acceleration", *shift)

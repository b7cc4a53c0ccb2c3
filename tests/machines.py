"""A made-up machine with two accelerometers. Each fault rings at a frequency of its own."""

import numpy as np

RATE = 8000
WINDOW = 512
RINGS = {"healthy": 0, "inner": 2600, "outer": 1500, "cage": 700, "ball": 3400}
CHANNELS = ["drive", "fan"]


def vibration(rng, state, samples, rate=RATE):
    """[2, samples] in volts. The noise stops below 4 kHz, so that any rate from RATE on shows the same machine."""
    t, frequencies = np.arange(samples) / rate, np.fft.rfftfreq(samples, 1 / rate)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=(2, samples))) * (frequencies < 3900), samples)
    x = 0.1 * noise * np.sqrt(rate / RATE) + 0.3 * np.sin(2 * np.pi * 120 * t + rng.uniform(0, 6, (2, 1)))
    since = (t + rng.random()) % 0.01
    x[0] += np.exp(-since / 0.002) * np.sin(2 * np.pi * RINGS[state] * since)
    return x


def run(rng, *stretches, rate=RATE):
    """(state, windows) pairs, one after another."""
    lengths = ((state, round(windows * WINDOW * rate / RATE)) for state, windows in stretches)
    return np.concatenate([vibration(rng, state, samples, rate) for state, samples in lengths], axis=1)


def save(path, x, names=CHANNELS, unit="V", rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = ",".join(["time (s)", *(f"{name} ({unit})" for name in names)])
    np.savetxt(path, np.vstack([np.arange(x.shape[1]) / rate, x]).T, "%.9g", ",", header=header, comments="")
    return path

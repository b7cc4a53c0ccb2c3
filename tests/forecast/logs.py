"""Made-up logs whose laws are known, and models of them that the tests share."""

import contextlib
import functools
import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import undula

FOLDER = tempfile.TemporaryDirectory()
MODELS = Path(FOLDER.name)
NOISE = {"load": 0.3, "flow": 0.5, "oil": 0.1}  # the least error of one step that any model can have


def plant(rows, seed=1, first=0):
    """Hourly: a daily season, a steady level, a random walk and a constant."""
    rng, hours = np.random.default_rng(seed), first + np.arange(rows)
    columns = {
        "load": 10
        + 3 * np.sin(2 * np.pi * hours / 24)
        + np.sin(2 * np.pi * hours / 8)
        + rng.normal(0, 0.3, rows),
        "flow": 32 + lfilter([1], [1, -0.5], rng.normal(0, 0.5, rows)),
        "oil": 60 + rng.normal(0, 0.1, rows).cumsum(),
        "setpoint": 5.0,
    }
    return pd.DataFrame(columns, pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")).rename_axis("time")


def tank(rows, seed=1):
    """A level that drains by its square root, and is filled by the square of its own row's valve."""
    rng, level = np.random.default_rng(seed), [1.0]
    valve = rng.uniform(0.5, 1.5, rows // 6 + 1).repeat(6)[:rows]
    for opening in valve[1:]:
        level.append(level[-1] - 0.3 * level[-1] ** 0.5 + 0.3 * opening**2)
    return pd.DataFrame({"valve": valve, "level": level + rng.normal(0, 0.01, rows)})


def volts(times):
    """One column of a system with two states, far from zero and tiny, with no noise."""
    return 5e-6 + 1e-9 * np.sin(2 * np.pi * times / 1.9)


def shaft(rows, seed=1):
    """An angle in degrees that wraps, at a speed that swings."""
    steps, rng = np.arange(rows), np.random.default_rng(seed)
    angle = 17 * steps + 30 * np.sin(steps / 5) + 100 * seed
    return pd.DataFrame({"angle": (angle + rng.normal(0, 0.3, rows)) % 360}), angle


def _plant_with_holes():
    log = plant(1500, seed=0)
    log.iloc[np.random.default_rng(0).choice(1500, 30), 0] = np.nan
    log.drop(log.index[[300, 301, *range(700, 725)]]).to_csv(MODELS / "plant.csv")
    return MODELS / "plant.csv", {"minutes": 0.5}


def _rig():
    times = np.r_[:800, 813:1600] * 0.05
    return pd.DataFrame({"t": times, "volts": volts(times), "setpoint": 3.0}), {"every": 2}


SOURCES = {
    "plant": _plant_with_holes,
    "tank": lambda: (tank(3000, seed=0), {"inputs": ["valve"], "dt": 4, "minutes": 1.5}),
    "rig": _rig,
    "shaft": lambda: (shaft(600, seed=0)[0], {"minutes": 0.5}),
}


@functools.cache
def trained(name):
    """The model, and what training printed. Its bundle is MODELS / name."""
    data, options = SOURCES[name]()
    with contextlib.redirect_stdout(printed := io.StringIO()):
        return undula.train_forecaster(data, out=MODELS / name, **options), printed.getvalue()


def model(name):
    return trained(name)[0]

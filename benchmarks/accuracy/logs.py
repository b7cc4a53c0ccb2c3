"""Forecasters trained on real logs with default settings, and scored through the served model on later rows.

DATA holds the public logs that docs/forecaster.md lists. Beside each is ordinary least squares on the same rows.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

import undula
from benchmarks.harness import table
from undula_training.forecaster.log import evenly


@dataclass
class Task:
    training: pd.DataFrame
    testing: pd.DataFrame  # with the history of its first forecast
    first: int  # the first row of `testing` that is forecast
    horizon: int
    metric: str  # "RMSE"; or the MSE over the variance in "training", or in "testing"
    lags: int  # of the least squares
    inputs: tuple = ()


def tasks(data):
    def read(name):
        return pd.read_csv(data / name)

    def pendulum(name, cut):
        rows = read(f"pendulum/{name}_pendulum.csv.gz").drop(columns="t")
        return Task(rows[:cut][(cut - 1) % 10 :: 10], rows[cut:][9::10], 33, 100, "testing", 30)

    def split(rows, cut, first, *rest):
        return Task(rows[:cut], rows, first, *rest)

    def silverbox():
        rows = 1000 * read("silverbox.csv.gz")[["V2", "V1"]]
        return Task(rows[40_650:105_712], rows[105_712:127_400], 50, 21_638, "RMSE", 16, ("V1",))

    def tanks():
        parts = (
            read("tanks.csv")[[f"y{part}", f"u{part}"]].set_axis(["y", "u"], axis=1)
            for part in ("Est", "Val")
        )
        return Task(*parts, 50, 974, "RMSE", 8, ("u",))

    return {
        "ETTh1": lambda: split(
            read("ETTh1.csv.gz").drop(columns="date")[:14_400], 8640, 11_520, 96, "training", 256
        ),
        "CO2": lambda: split(read("co2.csv")[["co2"]], 1827, 1827, 26, "RMSE", 256),
        "sunspots": lambda: split(read("sunspots.csv")[["SUNACTIVITY"]], 221, 221, 11, "RMSE", 16),
        "Silverbox": silverbox,
        "tanks": tanks,
        "single": lambda: pendulum("single", 36_668),
        "double": lambda: pendulum("double", 69_342),
        "laser": lambda: split(read("laser.csv"), 8000, 8064, 50, "testing", 30),
        "wake": lambda: Task(
            *(read(f"wake_{part}.csv").drop(columns="time") for part in ("train", "test")), 64, 100, "RMSE", 8
        ),
    }


def least_squares(task, origins, count):
    """Each variable from all columns' lags, or with many lags from its own less their mean, as an expert would."""
    training, testing = (rows.interpolate().to_numpy(float) for rows in (task.training, task.testing))
    own, lags = task.lags > 100, task.lags

    def features(
        windows,
    ):  # [origin, column, lags + 1] to the regressors, and the level that they are taken from
        past = windows[..., :-1]
        if own:
            level = past.mean(axis=2, keepdims=True)
            return (past - level).reshape(-1, lags), level.reshape(-1, 1)
        return np.column_stack([past.reshape(len(past), -1), windows[:, count:, -1], np.ones(len(past))]), 0

    scale = training.std(axis=0)
    windows = sliding_window_view(training / scale, lags + 1, axis=0)
    regressors, level = features(windows)
    weights = np.linalg.lstsq(
        regressors, windows[:, :count, -1].reshape(len(regressors), -1) - level, rcond=None
    )[0]
    runs = sliding_window_view(testing / scale, lags + task.horizon, axis=0)[origins - lags].copy()
    for step in range(task.horizon):
        regressors, level = features(runs[..., step : step + lags + 1])
        runs[:, :count, step + lags] = (regressors @ weights + level).reshape(len(runs), count)
    return runs[:, :count, lags:].mT * scale[:count]


def row(name, task, folder, seed):
    started = time.process_time()
    if not (folder / name / "manifest.json").exists():
        with contextlib.redirect_stdout(sys.stderr):
            undula.train_forecaster(
                task.training.reset_index(drop=True), out=folder / name, inputs=task.inputs, seed=seed
            )
    seconds, model = time.process_time() - started, undula.load(folder / name, max_horizon=task.horizon)
    rows, count = task.testing.to_numpy(float), len(model.details.variables)
    origins = evenly(np.arange(task.first, len(rows) - task.horizon + 1), 1000)
    replies, taken = [], max(task.first - 1000, 0)
    with model.stream(horizon=task.horizon, interval=0.9) as stream:
        for origin in origins:
            driven = {
                "inputs": rows[taken:origin, count:],
                "planned_inputs": rows[origin:][: task.horizon, count:],
            }
            replies.append(
                stream.observe(readings=rows[taken:origin, :count], **driven if task.inputs else {})
            )
            taken = origin
    given = np.array([reply.forecast is not None for reply in replies])
    truth = rows[origins[given, None] + np.arange(task.horizon), :count]
    forecast, lower, upper = (
        np.array([getattr(reply, part) for reply in replies if reply.forecast is not None])
        for part in ("forecast", "lower", "upper")
    )
    variance = {
        "RMSE": 1,
        "training": task.training.var(ddof=0),
        "testing": task.testing[task.first :].var(ddof=0),
    }

    def error(states):
        mse = np.nanmean(np.square(states - truth) / np.asarray(variance[task.metric]))
        return f"{mse**0.5 if task.metric == 'RMSE' else mse:.3g}"

    kept = "+".join(["linear", *(part for part in ("lifting", "memory") if model.scores["kept"][part])])
    held = ((lower <= truth) & (truth <= upper))[~np.isnan(truth)].mean()
    rivals = least_squares(task, origins[given], count), rows[origins[given] - 1, None, :count]
    return [
        name,
        task.horizon,
        kept,
        f"{seconds:.0f}",
        np.sum(~given),
        f"{held:.0%}",
        *map(error, (forecast, *rivals)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--keep", type=Path, help="a folder for the bundles; those already there are not trained again"
    )
    given = parser.parse_args()
    known = tasks(given.data)
    with tempfile.TemporaryDirectory() as temporary:
        table(
            [
                "Log",
                "Horizon",
                "Kept",
                "CPU seconds",
                "Refused",
                "In the 90% interval",
                "Undula",
                "Least squares",
                "Last value",
            ],
            (
                row(name, known[name](), given.keep or Path(temporary), given.seed)
                for name in given.sets or known
            ),
        )

"""Forecasters trained on real recordings, beside PyDMD and a cubic map. Needs `pip install pydmd`.

DATA holds laser.csv (Santa Fe set A) and pendulum/{single,double}_pendulum.csv.gz (Kaheman et al. 2022).
"""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import table
from numpy.lib.stride_tricks import sliding_window_view
from pydmd import DMD

from forecast_accuracy import cubic_map
from helpers import undula
from undula.readers import ReadOptions, read_recordings
from undula_training.forecaster.data import Windows
from undula_training.forecaster.evaluate import HISTORY, ORIGINS

# The file, the rows that its authors train on, --every, the horizon.
SETS = {
    "single": ("pendulum/single_pendulum.csv.gz", 36_668, 10, 100),
    "double": ("pendulum/double_pendulum.csv.gz", 69_342, 10, 100),
    "laser": ("laser.csv", 8_000, 1, 50),
}


def stacked(rows, delays):
    """Each run of `delays` rows as one state, newest first."""
    return (
        sliding_window_view(rows, delays, axis=-2)[..., ::-1]
        .swapaxes(-1, -2)
        .reshape(-1, delays * rows.shape[-1])
    )


def hankel_dmd(rows, histories, horizon):
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    dmd = DMD(svd_rank=-1, exact=True).fit(stacked((rows - mean) / spread, 30).T)
    states = [stacked((histories[:, -30:] - mean) / spread, 30).T]
    for _ in range(horizon):
        states.append(dmd.predict(states[-1]).real)
    return np.array(states[1:]).transpose(2, 0, 1)[..., : len(mean)] * spread + mean


def row(name, data, folder):
    file, cut, every, horizon = SETS[name]
    recording = read_recordings([data / file], ReadOptions())
    parts = np.split(recording.segments[0], [cut])
    training, testing = (part[(len(part) - 1) % every :: every] for part in parts)
    for label, rows in (("train", training), ("test", testing)):
        np.savetxt(
            folder / f"{label}.csv", rows, delimiter=",", header=",".join(recording.variables), comments=""
        )
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    done = undula("train", "forecaster", folder / "train.csv", "--out", folder / name, "--overwrite")
    print(done.stdout, file=sys.stderr)
    minutes = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before) / 60
    scores = json.loads(
        undula("evaluate", folder / name, folder / "test.csv", "--horizon", horizon, "--json").stdout
    )
    delays = json.loads((folder / name / "manifest.json").read_text())["details"]["delays"]

    windows = Windows([testing], delays + HISTORY + horizon).evenly(ORIGINS)
    histories, truth = np.split(windows, [-horizon], axis=1)
    pairs = stacked(training, 2)
    cubic = cubic_map(pairs[:-1], pairs[1:], stacked(histories[:, -2:], 2), horizon)[0][..., : truth.shape[2]]
    errors = [scores["error_over_variance"][str(horizon)]]
    for states in (hankel_dmd(training, histories, horizon), cubic, histories[:, -1:]):
        errors.append((np.square(states - truth) / testing.var(axis=0)).mean())
    failed = f"{scores['failed']} of {scores['forecasts']:,}"
    return [name, horizon, delays, f"{minutes:.1f}", failed, *(f"{error:.2g}" for error in errors)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the bundles")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        table(
            [
                "Recording",
                "Horizon",
                "Delays",
                "CPU minutes",
                "Refused",
                "Undula",
                "PyDMD",
                "Cubic map",
                "Last value",
            ],
            [row(name, given.data, given.keep or Path(temporary)) for name in given.sets],
        )

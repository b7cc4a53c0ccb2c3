"""Alarms on SKAB's water pump: each run trains on its first 400 rows with default settings, and the rest is watched.

DATA is a folder of its runs. Beside Undula is the plain rival: each sensor against its mean in training.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import undula
from benchmarks.harness import table

TRAINED = 400
SENSITIVITIES = (0.8, 1, 1.25, 1.5)


def flags(model, sensors, sensitivity):
    flagged = np.zeros(len(sensors), bool)
    for alarm in model.forecast(sensors, horizon=0, sensitivity=sensitivity).alarms:
        flagged[alarm.start : alarm.end] = True
    return flagged


def scores(name, flagged, faulty):
    caught = sum((ours & theirs).any() for ours, theirs in zip(flagged, faulty, strict=True))
    runs, flagged, faulty = len(faulty), np.concatenate(flagged), np.concatenate(faulty)
    f1 = 2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum())
    return [
        name,
        f"{f1:.3f}",
        f"{flagged[~faulty].mean():.1%}",
        f"{flagged[faulty].mean():.1%}",
        f"{caught} of {runs}",
    ]


def main(data, folder):
    found, faulty, seconds = {}, [], []
    for path in sorted(data.glob("*.csv*")):
        run = pd.read_csv(path, sep=";")
        sensors, out = (
            run.drop(columns=["datetime", "anomaly", "changepoint"]),
            folder / path.name.partition(".")[0],
        )
        if not out.exists():
            started = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                undula.train_forecaster(sensors[:TRAINED], out=out)
            seconds.append(time.process_time() - started)
        model = undula.load(out)
        for sensitivity in SENSITIVITIES:
            found.setdefault(f"Undula, sensitivity {sensitivity}", []).append(
                flags(model, sensors, sensitivity)[TRAINED:]
            )
        deviations = ((sensors - sensors[:TRAINED].mean()) / sensors[:TRAINED].std()).abs().max(axis=1)
        found.setdefault("Any sensor 3 deviations from its mean", []).append(
            (deviations > 3).to_numpy()[TRAINED:]
        )
        found.setdefault("Always in alarm", []).append(np.ones(len(run) - TRAINED, bool))
        faulty.append(run["anomaly"].to_numpy(bool)[TRAINED:])
    header = ["Method", "F1", "Normal rows in alarm", "Faulty rows in alarm", "Faults caught"]
    table(header, [scores(name, flagged, faulty) for name, flagged in found.items()])
    if seconds:
        print(f"Training took {np.median(seconds):.0f} CPU seconds a run, and {max(seconds):.0f} at most")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the bundles; those already there are not trained again"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(given.data, given.keep or Path(temporary))

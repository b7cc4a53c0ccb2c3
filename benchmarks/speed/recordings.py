"""Trained classifiers beside aeon's MiniRocket, in bulk on one core; then each interface, and the training command.

python -m benchmarks.speed.recordings data/waveforms bundles/ucr PYTHON_WITH_AEON

The bundles are those of accuracy.recordings. The two take turns on the same core, and each one's best pass counts.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.accuracy.recordings import splits
from benchmarks.harness import PEERS, table
from tests.helpers import Server, undula
from undula import Client
from undula import load as load_model

ONE_THREAD = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
PASSES = 4


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def beside_peer(data, bundles, python):
    ratios = []
    for name in sorted(path.name for path in (data / "ucr").iterdir()):
        train, test = splits(data, name)
        x, model = np.loadtxt(test)[:, 1:].astype(np.float32), load_model(bundles / name)
        command = [python, PEERS / "minirocket.py", train, test]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | ONE_THREAD, **pipes) as peer:
            accuracy, times = json.loads(peer.stdout.readline()), []
            for _ in range(PASSES):
                print(file=peer.stdin, flush=True)
                times.append((json.loads(peer.stdout.readline()), seconds(lambda: model.classify_many(x))))  # noqa: B023
        theirs, ours = len(x) / np.min(times, axis=0)
        ratios.append(ours / theirs)
        yield name, x.shape[1], f"{ours:,.0f}", f"{theirs:,.0f}", f"{ratios[-1]:.2f}", f"{accuracy:.3f}"
    yield "Geometric mean", "", "", "", f"{np.exp(np.mean(np.log(ratios))):.2f}", ""


def interfaces(data, bundles):
    train, test = splits(data, "ECG5000")
    x, model = np.loadtxt(test)[:, 1:], load_model(bundles / "ECG5000")
    lone = min(seconds(lambda: [model.classify(row) for row in x[:500]]) for _ in range(3)) / 500
    yield "`model.classify`, one signal", f"{lone * 1e6:.0f} µs"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "ecg")
        took = min(
            seconds(lambda: undula("train", "classifier", train, "--out", out, "--overwrite")) for _ in "ab"
        )
        yield "`undula train classifier`", f"{took:.1f} s"
        yield (
            f"`undula classify`, {len(x):,} signals",
            f"{seconds(lambda: undula('classify', test, '--model', out)):.2f} s",
        )
        with Server("--models", folder) as server, Client(server.url) as client:
            yield (
                "`client.classify_many`",
                f"{len(x) / min(seconds(lambda: client.classify_many(x)) for _ in 'abc'):,.0f} a second",
            )


if __name__ == "__main__":
    data, bundles, python = map(Path, sys.argv[1:])
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    table(
        ["Set", "Samples", "Undula", "MiniRocket", "Ratio", "MiniRocket's accuracy"],
        beside_peer(data, bundles, python),
    )
    os.sched_setaffinity(0, cores)
    table(["ECG5000", ""], interfaces(data, bundles))

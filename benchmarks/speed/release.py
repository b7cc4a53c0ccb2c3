"""This tree beside another checkout, such as the last release, in turns within one run.

python -m benchmarks.speed.release OTHER_CHECKOUT    (its dependencies must be installed too)
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, Server, load, processes, table
from tests.helpers import UNDULA

ROUNDS = 5
BODIES = [json.dumps({"waveform": np.sin(np.arange(512) / rate).tolist()}).encode() for rate in range(9, 41)]


def once(server, environment):
    def cpu():
        return sum(sum(process.cpu_times()[:2]) for process in processes(server))

    before, result = cpu(), load(server, "/classify", BODIES, 64, 2)
    assert all(json.loads(answer)["label"] == "sin" for answer in result.answers.values())
    used, alone, started = cpu() - before, load(server, "/classify", BODIES, 1, 0.5), time.perf_counter()
    subprocess.run([*UNDULA, "--help"], env=os.environ | environment, check=True, capture_output=True)
    return result.rate, 1e6 * used / len(result.statuses), alone.ms(), time.perf_counter() - started


if __name__ == "__main__":
    trees = {"This tree": ROOT, "The other": Path(sys.argv[1])}
    paths = [os.pathsep.join(str(tree / part) for part in ("service", "models")) for tree in trees.values()]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(env={"PYTHONPATH": path})) for path in paths]
        rounds = [
            [once(server, {"PYTHONPATH": path}) for server, path in zip(servers, paths, strict=True)]
            for _ in range(ROUNDS)
        ]
    header = ["One worker", "/classify, requests/s", "Its CPU a request, µs", "Median alone, ms", "--help, s"]
    table(
        header,
        (
            [name, *(f"{median:,.2f}" for median in medians)]
            for name, medians in zip(trees, np.median(rounds, axis=0), strict=True)
        ),
    )

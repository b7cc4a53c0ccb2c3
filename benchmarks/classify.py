"""POST /classify beside other servers, with the same ONNX file, preprocessing and cores.

python benchmarks/classify.py [--only NAME...] [--tune] [--paper BUNDLE]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from harness import Server, load, megabytes, table

import signals
from undula.cli.common import load_model
from undula.core.bundle import SHIPPED
from undula.tasks.classify.model import Classifier

ROOT = Path(__file__).parents[1]
# What each needs beside onnxruntime, and the settings that --tune tries. The first is the best found.
PEERS = {
    "mosec": (
        "mosec",
        [
            "--workers 2 --batch 16",
            "--workers 2 --batch 32",
            "--workers 1 --batch 32",
            "--workers 2 --batch 8",
        ],
    ),
    "fastapi": ("fastapi uvicorn[standard]", ["--workers 2", "--workers 2 --threaded", "--workers 1"]),
    "bentoml": ("bentoml uvicorn[standard]", ["--workers 2", "--workers 1"]),
    "litserve": ("litserve", ["--workers 2 --batch 32", "--workers 2", "--workers 1 --batch 32"]),
}
OURS = ["--workers 2", "--workers 1"]


def start(name, settings, bundle):
    if name == "undula":
        return Server(*settings.split(), "--models", bundle)
    python = ROOT / f".venv-{name}/bin/python"
    if not (done := python.parents[1] / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        packages = [*PEERS[name][0].split(), "msgspec", "pydantic", "numpy", "onnxruntime"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        done.touch()
    env = {"BUNDLE": str(bundle.resolve()), "PYTHONPATH": str(ROOT / "service"), "OPENBLAS_NUM_THREADS": "1"}
    probe = {"mosec": "/", "litserve": "/health", "fastapi": "/docs", "bentoml": "/readyz"}[name]
    return Server(
        *settings.split(), command=[python, ROOT / f"benchmarks/peers/with_{name}.py"], env=env, probe=probe
    )


def measure(name, settings, bundle, seconds, rounds):
    rng, labels, shipped = np.random.default_rng(0), list(signals.PAPER) * 40, bundle.parent == SHIPPED
    waves = np.array([signals.published(signals.paper(rng, label)) for label in labels])
    bodies = [json.dumps({"waveform": wave}).encode() for wave in waves.tolist()]
    if not shipped:  # the paper preset gets some wrong, so its server is held to the bundle's own answers
        model = load_model(Classifier, str(bundle))
        labels = [answer.label for answer in model.classify_many(waves)]
    with start(name, settings, bundle) as server:
        load(server, "/classify", bodies, 8, 3)
        crowded = [load(server, "/classify", bodies, 64, seconds) for _ in range(rounds)]
        alone, memory = load(server, "/classify", bodies, 1, seconds), megabytes(server)
    for result in (*crowded, alone):
        assert set(result.statuses) == {200}, f"{name} answered {set(result.statuses)}"
        assert all(json.loads(answer)["label"] == labels[at] for at, answer in result.answers.items()), name
    rates = [result.rate for result in crowded]
    rate = f"{statistics.median(rates):,.0f} ({min(rates):,.0f}-{max(rates):,.0f})"
    return (
        name if shipped else f"{name}, with the paper preset",
        settings,
        rate,
        f"{statistics.median(r.ms(99) for r in crowded):.1f}",
        f"{alone.ms():.2f}",
        round(memory),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", nargs="+", default=["undula", *PEERS], choices=["undula", *PEERS])
    parser.add_argument("--tune", action="store_true", help="try each server's other settings too")
    parser.add_argument("--paper", type=Path, help="a bundle of the paper preset, to run behind mosec")
    parser.add_argument("--seconds", type=float, default=4)
    arguments = parser.parse_args()
    runs = [
        (name, settings, SHIPPED / "waveforms")
        for name in arguments.only
        for settings in (OURS if name == "undula" else PEERS[name][1])[: None if arguments.tune else 1]
    ] + [("mosec", "--workers 2 --batch 2", arguments.paper)] * bool(arguments.paper)
    header = [
        "Server",
        "Settings",
        "Requests/s, 64 connections",
        "p99, ms",
        "Median at 1 connection, ms",
        "MB",
    ]
    table(header, (measure(*run, arguments.seconds, 1 if arguments.tune else 3) for run in runs))
    started = time.perf_counter()
    with Server() as server:
        print(
            f"With all shipped models: ready in {time.perf_counter() - started:.2f} s, {megabytes(server):.0f} MB"
        )

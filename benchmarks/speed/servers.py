"""POST /classify beside other servers, with the same ONNX file, preprocessing and cores.

python -m benchmarks.speed.servers [--only NAME...] [--tune] [--ucr data/waveforms/ucr/ECG5000 BUNDLE]

With --ucr it serves a bundle trained on that set, beside MiniRocket too, in place of the shipped model.
"""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import undula
from benchmarks.harness import PEERS, ROOT, Server, load, table
from tests import signals
from tests.helpers import wait_until
from undula.core.bundle import SHIPPED


class Contender(NamedTuple):
    script: str
    packages: str  # beside onnxruntime
    probe: str
    crowded: list[str]  # settings for 64 connections that --tune tries. The first is the best found
    alone: str  # and those for one, which waits for no batch
    binary: bool = False


_MOSEC = [
    f"--workers {workers} --batch {batch}" for workers, batch in [(3, 16), (2, 16), (2, 32), (1, 32), (2, 8)]
]
CONTENDERS = {
    "undula": Contender("", "", "/healthz", ["--workers 2", "--workers 1"], "--workers 2", True),
    "mosec": Contender("mosec", "mosec", "/", _MOSEC, "--workers 1", True),
    "minirocket": Contender("mosec", "mosec aeon", "/", _MOSEC, "--workers 1", True),
    "fastapi": Contender(
        "fastapi",
        "fastapi uvicorn[standard]",
        "/docs",
        ["--workers 2", "--workers 2 --threaded"],
        "--workers 2",
    ),
    "bentoml": Contender(
        "bentoml", "bentoml uvicorn[standard]", "/readyz", ["--workers 2", "--workers 1"], "--workers 2"
    ),
    "litserve": Contender(
        "litserve",
        "litserve",
        "/health",
        ["--workers 2 --batch 32", "--workers 2", "--workers 1 --batch 32"],
        "--workers 1",
    ),
}


class Job(NamedTuple):
    bundle: Path
    waves: np.ndarray
    labels: list[str]  # the true ones
    least_right: float
    training: Path | None = None


def start(name, settings, job):
    if name == "undula":
        return Server(*settings.split(), "--models", job.bundle)
    contender, python = CONTENDERS[name], ROOT / f".venv-{name}/bin/python"
    if not (done := python.parents[1] / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        packages = [
            *contender.packages.split(),
            "msgspec",
            "numba",
            "numpy",
            "onnxruntime",
            "pydantic",
            "pysimdjson",
        ]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        done.touch()
    env = {"BUNDLE": str(job.bundle.resolve()), "PYTHONPATH": f"{ROOT}/service:{ROOT}/models"}
    env |= {"OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    env |= {"MINIROCKET": str(job.training)} if name == "minirocket" else {}
    command = [python, PEERS / f"with_{contender.script}.py"]
    return Server(*settings.split(), command=command, env=env, probe=contender.probe)


def as_npy(wave):
    np.save(file := io.BytesIO(), wave.astype(np.float32))
    return file.getvalue()


def rounds(entries, job, connections, seconds, count):
    """For each server and form of body, its results. All are up at once, and take turns, so that noise hits all."""
    forms = {
        "JSON": [json.dumps({"waveform": wave}).encode() for wave in job.waves.tolist()],
        "Binary": list(map(as_npy, job.waves)),
    }
    found = {
        (entry, form): []
        for entry in entries
        for form in forms
        if form == "JSON" or CONTENDERS[entry[0]].binary
    }
    with contextlib.ExitStack() as stack:
        servers = {entry: stack.enter_context(start(*entry, job)) for entry in entries}
        for server in servers.values():
            wait_until(lambda server=server: load(server, "/classify", forms["JSON"], 8, 0.5).rate > 100, 240)
            load(server, "/classify", forms["JSON"], 8, 1.5)  # every worker has started, and is warm
        for _ in range(count):
            for (entry, form), results in found.items():
                results.append(load(servers[entry], "/classify", forms[form], connections, seconds))
    return found


def share_right(name, result, job):
    assert set(result.statuses) == {200}, f"{name} answered {set(result.statuses)}"
    right = np.mean([json.loads(answer)["label"] == job.labels[at] for at, answer in result.answers.items()])
    assert right >= job.least_right, f"{name} has {right:.1%} right"
    return right


def measure(entries, job, seconds, count):
    crowded = rounds(entries, job, 64, seconds, count)
    alone = rounds({(name, CONTENDERS[name].alone): None for name, _ in entries}, job, 1, seconds, 1)
    for ((name, settings), form), results in crowded.items():
        (lone,) = alone[(name, CONTENDERS[name].alone), form]
        right = [share_right(name, result, job) for result in (lone, *results)][-1]
        rates = [result.rate for result in results]
        rate = f"{statistics.median(rates):,.0f} ({min(rates):,.0f}-{max(rates):,.0f})"
        tail = statistics.median(result.ms(99) for result in results)
        yield name, settings, form, rate, f"{tail:.1f}", f"{lone.ms():.2f}", f"{right:.1%}"


def job_for(ucr):
    rng = np.random.default_rng(0)
    if not ucr:
        labels = list(signals.PAPER) * 40
        waves = np.array([signals.published(signals.paper(rng, label)) for label in labels])
        return Job(SHIPPED / "waveforms", waves, labels, 1.0)
    folder, bundle = ucr
    rows = rng.permutation(np.loadtxt(next(folder.glob("*_TEST.tsv*"))))[:200]
    labels = [f"{label:g}" for label in rows[:, 0]]
    answers = undula.load(bundle).classify_many(rows[:, 1:])
    right = np.mean([answer.label == label for answer, label in zip(answers, labels, strict=True)])
    # Every server must be about as right as the bundle is in process.
    return Job(bundle, rows[:, 1:], labels, right - 0.03, next(folder.glob("*_TRAIN.tsv*")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", nargs="+", choices=CONTENDERS)
    parser.add_argument("--tune", action="store_true", help="try each server's other settings too")
    parser.add_argument("--ucr", nargs=2, type=Path, metavar=("FOLDER", "BUNDLE"))
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    job = job_for(arguments.ucr)
    names = ["undula", "mosec", *(["minirocket"] if arguments.ucr else ["fastapi", "bentoml", "litserve"])]
    entries = [
        (name, settings)
        for name in arguments.only or names
        for settings in CONTENDERS[name].crowded[: None if arguments.tune else 1]
    ]
    table(
        ["Server", "Settings", "Body", "Requests/s, 64 connections", "p99, ms", "Median alone, ms", "Right"],
        measure(entries, job, arguments.seconds, arguments.rounds),
    )

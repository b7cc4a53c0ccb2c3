"""Each feature through each interface, at one size and at ten times that, beside the time spent in onnxruntime.

python -m benchmarks.speed.interfaces [WORD]    only the jobs whose title has WORD

The first run trains four models on made-up data, into data/interfaces.
"""

import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tritonclient.http as triton

import undula
from benchmarks.harness import ROOT, Server, table
from tests import helpers, machines, signals
from tests.forecast.logs import tank
from undula.core.bundle import SHIPPED
from undula.core.runtime import Runtime

MODELS = ROOT / "data/interfaces"
PROSE = (ROOT / "LICENSE").read_text().split()
rng = np.random.default_rng(7)


class Job(NamedTuple):
    model: str
    call: str  # of a model and of the client; `observe` is a session's
    data: object
    options: dict = {}
    flags: tuple = ()  # of the command, beside those for the options


def shapes(count, length):
    return np.round(
        [signals.shape(rng, label, length) for label in rng.choice(list(signals.PERIODIC), count)], 5
    )


def vibration(samples, state="inner"):
    return machines.vibration(rng, state, samples)[0].round(5)


def prose(count, words):
    return [" ".join(rng.choice(PROSE, words)) for _ in range(count)]


def log_lines(count):
    return [
        f"Mar {day} 10:{day}:07 web-{day} app[{day * 71}]: request {rng.bytes(8).hex()} {state}"
        for day, state in zip(
            rng.integers(10, 29, count), rng.choice(["was served", "timed out"], count), strict=True
        )
    ]


def driven(call, rows, *flags, **options):
    return Job("tank", call, tank(rows, seed=2)[["level", "valve"]].round(5), options, flags)


def genes(call, horizon):
    model = undula.load("repressilator").details
    return Job(
        "repressilator", call, pd.DataFrame(model.example[:1], columns=model.variables), {"horizon": horizon}
    )


JOBS = {
    "A shape of {} samples": (500, lambda n: Job("waveforms", "classify", shapes(1, n)[0])),
    "A capture of {} samples": (50_000, lambda n: Job("waveforms", "classify", shapes(1, n)[0])),
    "{} shapes of 700 samples": (100, lambda n: Job("waveforms", "classify_many", shapes(n, 700))),
    "Trained: {} recordings of 512": (
        100,
        lambda n: Job("whole", "classify_many", vibration(512 * n).reshape(n, 512)),
    ),
    "Segments of {} samples": (100_000, lambda n: Job("windowed", "classify", vibration(n))),
    "Live: a frame of {} samples": (512, lambda n: Job("windowed", "observe", vibration(n).astype("f4"))),
    "A text of {} words": (300, lambda n: Job("english", "perplexity_many", prose(1, n))),
    "{} sentences, `--keep`": (
        30,
        lambda n: Job("english", "perplexity_many", prose(n, 12), {}, ("--keep",)),
    ),
    "{} sentences, `prompt`, `raw`": (
        30,
        lambda n: Job(
            "english", "perplexity_many", prose(n, 12), {"prompt": "He said: ", "raw": True}, ("--lines",)
        ),
    ),
    "{} log lines": (100, lambda n: Job("lines", "perplexity_many", log_lines(n))),
    "A forecast of {} steps": (100, lambda n: genes("forecast", n)),
    "{} readings with inputs, `interval`": (300, lambda n: driven("forecast", n, horizon=50, interval=0.9)),
    "Alarms in {} readings": (1000, lambda n: driven("forecast", n, "--alarms", horizon=0)),
    "Live: a reading, {} steps": (30, lambda n: genes("observe", n)),
    "Live: a block of {} readings": (100, lambda n: driven("observe", n, horizon=50, interval=0.9)),
}


def train():
    states = ["healthy", "inner", "outer"]
    trainings = {
        "whole": lambda out: undula.train_classifier(
            [vibration(512, s) for s in states * 40], states * 40, out=out
        ),
        "windowed": lambda out: undula.train_classifier(
            [vibration(40_000, state) for state in states], states, out=out, window=512
        ),
        "lines": lambda out: undula.train_language(log_lines(600), out=out, lines=True, epochs=2),
        "tank": lambda out: undula.train_forecaster(tank(3000), out=out, inputs=["valve"], minutes=1),
    }
    MODELS.mkdir(exist_ok=True)
    for name in ("waveforms", "english", "repressilator", *trainings):
        if not (MODELS / name / "manifest.json").exists():
            with redirect_stdout(sys.stderr):
                trainings.get(name, lambda out: out.symlink_to(SHIPPED / out.name))(MODELS / name)


def timed(action, seconds=0.15):
    """The median in milliseconds, after one run to warm up."""
    answers, times = action(), []
    assert not (isinstance(answers, list) and any(isinstance(answer, Exception) for answer in answers))
    while sum(times) < seconds or len(times) < 3:
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def alone(action):
    """Records the runs of graphs that `action` makes, and makes them again with nothing in between."""
    calls, run = [], Runtime.run
    Runtime.run = lambda *call: calls.append(call) or run(*call)
    action()
    Runtime.run = run
    assert calls
    return lambda: [run(*call) for call in calls]


def actions(job, client, file, stack):
    """By interface."""
    model, data, options = undula.load(MODELS / job.model), job.data, job.options
    arrays, batch = {}, "many" in job.call
    if model.task == "forecast":
        data.to_csv(file, index=False)
        data, inputs = np.hsplit(data.to_numpy(), [len(model.details.variables)])
        field, arrays = "observations", {"inputs": inputs} if inputs.size else {}
    elif model.task == "classify":
        pd.DataFrame(data.T).add_prefix("CH").to_csv(file, index=False)
        field, tensor = "waveforms" if batch else "waveform", np.atleast_2d(data).astype("f4")
    else:
        file.write_text("\n".join(data))
        field, tensor = "texts", np.array(data, object)

    if job.call == "observe":
        arrays |= {"readings" if model.task == "forecast" else "values": data}
        local, remote = model.stream(**options), stack.enter_context(client.stream(job.model, **options))
        return {"Python": lambda: local.observe(**arrays), "Client": lambda: remote.observe(**arrays)}

    body = json.dumps(
        {field: data, "model": job.model, **arrays, **options}, default=np.ndarray.tolist
    ).encode()
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    found = {
        "Python": lambda: getattr(model, job.call)(data, **arrays, **options),
        "Client": lambda: getattr(client, job.call)(data, job.model, **arrays, **options),
        "JSON": lambda: client._request(dict, "POST", f"/{model.task}", body=body),
        "CLI": lambda: helpers.undula(model.task, file, "--model", MODELS / job.model, *flags, *job.flags),
    }
    if model.task == "classify":
        found["Upload"] = lambda: client.classify_file(file, job.model)
    if model.task != "forecast" and not options:
        given = triton.InferInput(
            field.rstrip("s") + "s", list(tensor.shape), triton.np_to_triton_dtype(tensor.dtype)
        )
        given.set_data_from_numpy(tensor)
        peer = stack.enter_context(triton.InferenceServerClient(client.url.removeprefix("http://")))
        found["v2"] = lambda: peer.infer(job.model, [given])
    return found


COLUMNS = ["Model alone", "Python", "Client", "JSON", "v2", "Upload", "CLI"]


def measure(job, client):
    with ExitStack() as stack:
        found = actions(job, client, Path(stack.enter_context(tempfile.TemporaryDirectory()), "input"), stack)
        found["Model alone"] = alone(found["Python"])
        return {name: timed(action) for name, action in found.items()}


def rows(client, word):
    for title, (size, make) in JOBS.items():
        if word in title:
            times = [measure(make(n), client) for n in (size, 10 * size)]
            cells = ([float(f"{each[name]:.2g}") for each in times if name in each] for name in COLUMNS)
            yield title.format(f"{size:,}"), *(" / ".join(f"{ms:,g}" for ms in cell) for cell in cells)


if __name__ == "__main__":
    train()
    with Server("--models", MODELS) as server, undula.Client(server.url) as client:
        table(["Milliseconds, at this size / at ten times", *COLUMNS], rows(client, [*sys.argv, ""][1]))
    print(f"undula --help: {timed(lambda: helpers.undula('--help')):.0f} ms")

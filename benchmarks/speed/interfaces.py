"""Every feature through every interface, at three sizes, beside the time spent in onnxruntime for it."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import tritonclient.http as triton
from websockets.sync.client import connect

from benchmarks.harness import ROOT, Server, table
from tests import signals
from tests.helpers import undula
from undula import Client, load
from undula.core.runtime import Runtime

rng = np.random.default_rng(7)
PROSE = (ROOT / "LICENSE").read_text().split()


def timed(action, seconds=0.4):
    """The median, after one run to warm up."""
    action()
    times = []
    while sum(times) < seconds:
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def floor(name, work):
    """Records the runs of the graph that `work` makes, and times them with nothing in between."""
    calls, run = [], Runtime.run
    Runtime.run = lambda *call: calls.append(call) or run(*call)
    model = load(name)
    calls.clear()
    work(model)
    Runtime.run = run
    assert calls
    return timed(lambda: [run(*call) for call in calls])


def poster(client, path, **fields):
    body = json.dumps(fields, default=np.ndarray.tolist).encode()
    return lambda: client._request(dict, "POST", path, body=body)


def infer(server, model, name, values, datatype):
    tensor = triton.InferInput(name, list(values.shape), datatype)
    tensor.set_data_from_numpy(values)
    client = triton.InferenceServerClient(f"127.0.0.1:{server.port}")
    return lambda: client.infer(model, [tensor])


def classify(server, client, file, count, length):
    waves = np.array(
        [signals.shape(rng, label, length) for label in rng.choice(list(signals.PERIODIC), count)]
    ).round(5)
    np.savetxt(file, waves.T, "%g", ",", header=",".join(f"CH{at}" for at in range(count)), comments="")
    return floor("waveforms", lambda model: model.classify_many(waves)), {
        "REST": poster(
            client, "/classify", **({"waveforms": waves} if count > 1 else {"waveform": waves[0]})
        ),
        "Client": lambda: client.classify_many(waves),
        "v2": infer(server, "waveforms", "waveforms", waves.astype("f4"), "FP32"),
        "File": lambda: client.classify_file(file),
        "CLI": lambda: undula("classify", file),
    }


def perplexity(server, client, file, count, words):
    texts = [" ".join(rng.choice(PROSE, words)) for _ in range(count)]
    file.write_text("\n".join(texts))

    return floor("english", lambda model: model.perplexity_many(texts)), {
        "REST": poster(client, "/perplexity", **({"texts": texts} if count > 1 else {"text": texts[0]})),
        "Client": lambda: client.perplexity_many(texts),
        "v2": infer(server, "english", "texts", np.array(texts, object), "BYTES"),
        "CLI": lambda: undula("perplexity", file, "--lines"),
    }


def forecast(server, client, file, count, horizon):
    (example,) = (model["example"] for model in client.models() if model["name"] == "repressilator")
    rows = np.resize(example, (count, 6))
    np.savetxt(file, rows, delimiter=",", header="m1,m2,m3,p1,p2,p3", comments="")
    message = json.dumps({"type": "observe", "values": example[0]})

    def stream():
        with connect(
            f"{server.ws_url}/forecast?model=repressilator&horizon={horizon}", max_size=None
        ) as socket:
            socket.recv()
            return timed(lambda: socket.send(message) or socket.recv())

    return floor("repressilator", lambda model: model.forecast(rows, horizon=horizon)), {
        "REST": poster(client, "/forecast", model="repressilator", observations=rows, horizon=horizon),
        "Client": lambda: client.forecast(rows, "repressilator", horizon=horizon),
        "CLI": lambda: undula("forecast", file, "--model", "repressilator", "--horizon", horizon),
    } | ({"WebSocket": stream} if count == 1 else {})


JOBS = [
    (classify, "{:,} × {:,} samples", [(1, 300), (1, 500_000), (100, 700), (1000, 700)]),
    (perplexity, "{:,} × {:,} words", [(1, 12), (1, 3000), (30, 12), (300, 12)]),
    (forecast, "{:,} readings, horizon {:,}", [(1, 30), (1, 300), (1, 3000), (200, 30), (2000, 30)]),
]
INTERFACES = ["REST", "Client", "v2", "File", "WebSocket", "CLI"]


def rows(server, client, file):
    for job, title, sizes in JOBS:
        for size in sizes:
            bare, actions = job(server, client, file, *size)
            times = {
                name: action() if name == "WebSocket" else timed(action) for name, action in actions.items()
            }
            cells = (f"{1000 * times[name]:,.1f}" if name in times else "" for name in INTERFACES)
            yield f"{job.__name__}: {title.format(*size)}", f"{1000 * bare:,.2f}", *cells


if __name__ == "__main__":
    with Server() as server, Client(server.url) as client, tempfile.TemporaryDirectory() as folder:
        table(["Milliseconds", "Model alone", *INTERFACES], rows(server, client, Path(folder) / "input.csv"))
    print(f"undula --help: {timed(lambda: undula('--help'), 1):.2f} s")

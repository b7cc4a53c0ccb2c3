"""Bulk binary requests through /v2, beside onnxruntime alone on the same cores."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.harness import Server, load, table
from tests import signals
from undula.core.bundle import GRAPH, SHIPPED, Bundle
from undula.core.runtime import Runtime
from undula.tasks.classify.blocks import Details

CORES, SECONDS, COUNT = os.cpu_count(), 3, 1000
TRUTH = list(signals.PAPER) * (COUNT // 5)


def alone(waves):
    bundle = Bundle.read(SHIPPED / "waveforms")
    x, runtime = bundle.details(Details).preparation.apply(waves)[:64], Runtime(bundle.file(GRAPH))

    def run(deadline):
        done = 0
        while time.perf_counter() < deadline:
            done += len(runtime.run({"waveforms": x})["novelty"])
        return done

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(run, [time.perf_counter() + SECONDS] * CORES)) / SECONDS


def served(waves):
    data = waves.astype("<f4").tobytes()
    tensor = {
        "name": "waveforms",
        "shape": waves.shape,
        "datatype": "FP32",
        "parameters": {"binary_data_size": len(data)},
    }
    outputs = [{"name": "label"}, {"name": "probabilities"}]
    head = json.dumps(
        {"inputs": [tensor], "outputs": outputs, "parameters": {"binary_data_output": True}}
    ).encode()
    with Server("--workers", CORES) as server:
        request = (server, "/v2/models/waveforms/infer", [head + data], 4 * CORES)
        *_, result = (
            load(*request, SECONDS, headers=f"Inference-Header-Content-Length: {len(head)}\r\n")
            for _ in range(2)
        )
    probabilities = np.frombuffer(result.answers[0][-4 * COUNT * len(signals.LABELS) :], "<f4").reshape(
        COUNT, -1
    )
    assert [signals.LABELS[index] for index in probabilities.argmax(1)] == TRUTH
    return result.rate * COUNT


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    waves = np.array([[signals.published(signals.paper(rng, label))] for label in TRUTH])
    ours, floor = served(waves), alone(waves)
    table(
        ["Waveforms/s", "onnxruntime alone", "Share"],
        [(f"{ours:,.0f}", f"{floor:,.0f}", f"{ours / floor:.0%}")],
    )

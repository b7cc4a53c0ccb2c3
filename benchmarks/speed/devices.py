"""Each task on the CPU and on CUDA."""

import json
import sys

import numpy as np

from benchmarks.harness import Server, load, table
from undula.core.runtime import cuda_problem

WAVE = np.sin(np.arange(512) / 20).round(4).tolist()
REQUESTS = {
    "One waveform": ("/classify", {"waveform": WAVE}),
    "256 waveforms": ("/classify", {"waveforms": [WAVE] * 256}),
    "One sentence": ("/perplexity", {"text": "The tide turned before dawn."}),
    "A page of text": ("/perplexity", {"text": "The tide turned before dawn. " * 100}),
    "A forecast of 50 steps": ("/forecast", {"model": "duffing", "observations": [[1, 0.5]], "horizon": 50}),
}


def rates(device):
    with Server("--device", device) as server:
        loads = (load(server, path, [json.dumps(body).encode()], 32, 3) for path, body in REQUESTS.values())
        return [f"{result.rate:,.0f}" for result in loads]


if __name__ == "__main__":
    if problem := cuda_problem():
        print(f"Skipped: {problem}")
        sys.exit()
    table(
        ["Requests/s, 32 connections", "CPU", "CUDA"], zip(REQUESTS, rates("cpu"), rates("cuda"), strict=True)
    )

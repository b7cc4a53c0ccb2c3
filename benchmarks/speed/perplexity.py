"""POST /perplexity beside plain FastAPI with eager PyTorch, and beside onnxruntime alone; and `--keep`.

python -m benchmarks.speed.perplexity TEXT [BUNDLE]
"""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import uvloop

import undula
from benchmarks.harness import Server, load, loading, megabytes, peer, table
from tests.helpers import UNDULA
from undula.core.bundle import find
from undula.tasks.perplexity.windows import Asked, Text

CORES, SECONDS = os.cpu_count(), 6


def bodies(texts):
    return [json.dumps({"text": text}).encode() for text in texts]


def served(server, texts, connections):
    """Tokens a second, and each text's score."""
    result = load(server, "/perplexity", bodies(texts), connections, SECONDS)
    assert set(result.statuses) == {200}
    answers = {index: json.loads(answer) for index, answer in result.answers.items()}
    rate = sum(answers[index]["token_count"] for index in result.sent) / result.seconds
    return rate, {
        index: answer["log_likelihood"] / answer["token_count"] for index, answer in answers.items()
    }


def alone(model, texts):
    """The same windows, ready-made and unpadded, on one thread for each core."""
    windows = [window for text in texts for window in model.windows(Text("", [text]), Asked())]

    def run(window):
        row = np.array([window.tokens])
        model.runtime.run({"tokens": row[:, :-1], "targets": row[:, 1:]})
        return len(window.tokens) - 1 - window.given

    started = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(run, windows)) / (time.perf_counter() - started)


def throughput(bundle, text):
    model, rng = undula.load(bundle, threads=1), random.Random(0)
    ids = model.tokenizer.encode(text[:400_000]).ids
    starts = [(rng.randrange(len(ids) - 2000), round(5 * 400 ** rng.random())) for _ in range(200)]
    loads = {
        "Single sentences, 64 connections": (re.findall(r"(?<=\. )[A-Z][^.\n]{20,200}\.", text)[:2000], 64),
        "5 to 2,000 tokens, 16 connections": (
            [model.tokenizer.decode(ids[at : at + n]) for at, n in starts],
            16,
        ),
    }
    with (
        Server("--models", bundle, "--workers", CORES) as ours,
        peer("eager_language.py", "--workers", CORES, env={"BUNDLE": str(bundle)}, probe="/docs") as theirs,
    ):
        time.sleep(5)  # for the last worker of each
        for name, (texts, connections) in loads.items():
            (fast, scores), (slow, expected) = (
                served(server, texts, connections) for server in (ours, theirs)
            )
            assert all(
                abs(scores[index] - expected[index]) < 1e-4 for index in scores.keys() & expected.keys()
            )
            floor = alone(model, texts)
            yield (
                name,
                f"{fast:,.0f}",
                f"{slow:,.0f}",
                f"{fast / slow:.2f}",
                f"{floor:,.0f}",
                f"{fast / floor:.0%}",
            )


def filtering(bundle, text):
    """The whole command, start-up included, on JSON Lines with a paragraph in each record."""
    records = "".join(json.dumps({"text": line}) + "\n" for line in text.splitlines())
    for copies, threads in [(1, 1), (1, CORES), (3, CORES)]:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "corpus.jsonl")).write_text(records * copies)
            command, started = [*UNDULA, "perplexity", path, "--keep", "--model", bundle], time.perf_counter()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = psutil.Popen(command, env=os.environ | {"UNDULA_THREADS": str(threads)}, **quiet)
            peak = 0
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.05)
            assert process.returncode == 0
            size, seconds = len(text.encode()) * copies, time.perf_counter() - started
        yield f"{size / 1e6:.1f} MB", threads, f"{size / seconds / 1e3:.0f}", peak // 10**6


def lengths(server, text):
    for size in (2**15, 2**21):
        started = time.perf_counter()
        tokens = server.post("/perplexity", text=(text * 2).encode()[:size].decode(errors="ignore"))[
            "token_count"
        ]
        seconds = time.perf_counter() - started
        yield (
            f"{size // 1024:,} KiB",
            f"{seconds:.1f}",
            f"{1e6 * seconds / tokens:.0f}",
            round(megabytes(server)),
        )


async def fairness(server, text):
    small = {
        "/classify": {"waveform": np.sin(np.arange(512) / 20).tolist()},
        "/perplexity": {"text": "The tide turned before dawn."},
        "/forecast": {"model": "duffing", "observations": [[1, 0.5]], "horizon": 50},
    }
    large = bodies([(text * 2).encode()[: 2**21].decode(errors="ignore")])
    long = asyncio.create_task(loading(server, "/perplexity", large, 1, 0.1))
    asking = (
        loading(server, path, [json.dumps(body).encode()], 1, 5, pause=0.02) for path, body in small.items()
    )
    results = await asyncio.gather(*asking)
    assert not long.done()
    long.cancel()
    return [
        (path, f"{result.ms():.1f}", f"{result.ms(99):.1f}")
        for path, result in zip(small, results, strict=True)
    ]


if __name__ == "__main__":
    bundle, text = find([*sys.argv, "english"][2]), Path(sys.argv[1]).read_text(encoding="utf-8")
    header = ["Tokens/s", "Undula", "Eager PyTorch", "Ratio", "onnxruntime alone", "Share of that"]
    table(header, throughput(bundle, text))
    table(["--keep", "Threads", "kB of text a second", "Peak MB"], filtering(bundle, text))
    with Server() as server:
        table(["One text", "Seconds", "µs a token", "MB"], lengths(server, text))
        table(["While 2 MiB is scored", "Median, ms", "p99, ms"], uvloop.run(fairness(server, text)))

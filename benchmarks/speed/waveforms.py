"""What the shipped classifier's views cost, beside any other bundle of the shapes under the same server.

python -m benchmarks.speed.waveforms [BUNDLE...]
"""

import argparse
import contextlib
import json
import statistics
import timeit
from functools import partial

import numpy as np

import undula
from benchmarks.harness import Server, load, table
from tests import signals
from undula.core.bundle import SHIPPED

TRUTH = list(signals.PAPER) * 200


def served(bundles, waves, rounds, seconds):
    """The bundles take turns, so that a slow spell of the machine falls on all of them."""
    bodies = [json.dumps({"waveform": wave.round(6).tolist()}).encode() for wave in waves[:100]]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server("--workers", 2, "--models", bundle)) for bundle in bundles]
        rates = [[] for _ in servers]
        for _ in range(rounds + 1):  # the first warms them up
            for server, found in zip(servers, rates, strict=True):
                result = load(server, "/classify", bodies, 64, seconds)
                assert all(json.loads(body)["label"] == TRUTH[at] for at, body in result.answers.items())
                found.append(result.rate)
        lone = [load(server, "/classify", bodies, 1, seconds).ms() for server in servers]
    spans = [f"{statistics.median(r[1:]):,.0f} ({min(r[1:]):,.0f}-{max(r[1:]):,.0f})" for r in rates]
    return ("Requests/s, 64 connections", *spans), (
        "Median at 1 connection, ms",
        *(f"{ms:.2f}" for ms in lone),
    )


def in_process(bundles, waves):
    models, long = list(map(undula.load, bundles)), np.sin(np.arange(500_000) / 5000)
    for name, given in [("1,000 × 512", waves.astype(np.float32)), ("1 × 500,000", long[None])]:
        times = (timeit.repeat(partial(model.classify_many, given), number=1, repeat=15) for model in models)
        yield f"In process, {name} samples, ms", *(f"{1000 * statistics.median(t):.1f}" for t in times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("others", nargs="*", metavar="BUNDLE")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=2)
    arguments = parser.parse_args()
    rng, bundles = np.random.default_rng(0), [SHIPPED / "waveforms", *arguments.others]
    waves = np.array([signals.published(signals.paper(rng, label)) for label in TRUTH])
    rows = [*served(bundles, waves, arguments.rounds, arguments.seconds), *in_process(bundles, waves)]
    table(["", "Shipped", *arguments.others], rows)

"""Forecast sessions beside jitted JAX and an earlier checkout: latency, readings a second, blocks, and memory."""

import argparse
import asyncio
import contextlib
import json
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import uvloop
from websockets.asyncio.client import connect

from benchmarks.harness import PEERS, Server, megabytes, processes, table
from undula_training.forecaster.systems import SYSTEMS

RUNS = SYSTEMS["duffing"].simulate(SYSTEMS["duffing"].starts(64, np.random.default_rng(0)), 9999)
RUNS = (RUNS + 0.02 * np.random.default_rng(1).standard_normal(RUNS.shape)).round(6)
MESSAGES = [[json.dumps({"type": "observe", "values": values}) for values in run] for run in RUNS.tolist()]
BLOCK = 1000


@contextlib.asynccontextmanager
async def sessions(server, count):
    async with contextlib.AsyncExitStack() as stack:
        sockets = []
        for _ in range(count):
            url = f"{server.ws_url}/forecast?model=duffing&horizon=50"
            sockets.append(await stack.enter_async_context(connect(url, compression=None, proxy=None)))
            assert json.loads(await sockets[-1].recv())["type"] == "ready"
        yield sockets


async def stream(socket, messages, deadline):
    """The seconds to each answer that holds a forecast. Each reading waits for the answer to the last."""
    times = []
    for message in messages:
        if (started := time.perf_counter()) > deadline:
            break
        await socket.send(message)
        if b'"forecast":[[' in await socket.recv(decode=False):
            times.append(time.perf_counter() - started)
    return times


async def measure(server, count, seconds):
    """Readings a second, the median and the 99th percentile in ms, and the server's CPU time a reading in µs."""
    async with sessions(server, count) as sockets:
        used, started = cpu_seconds(server), time.perf_counter()
        streams = (stream(socket, MESSAGES[at % 64], started + seconds) for at, socket in enumerate(sockets))
        times = [taken for session in await asyncio.gather(*streams) for taken in session]
        rate, used = len(times) / (time.perf_counter() - started), cpu_seconds(server) - used
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    return rate, 1000 * cuts[49], 1000 * cuts[98], 1e6 * used / len(times)


def cpu_seconds(server):
    return sum(sum(process.cpu_times()[:2]) for process in processes(server))


async def first_forecast(server):
    async with sessions(server, 1) as (socket,):
        await socket.send(MESSAGES[0][0])
        return json.loads(await socket.recv())["forecast"]


async def memory(server, count):
    async with sessions(server, count) as sockets:
        await asyncio.gather(*(stream(socket, MESSAGES[0][:5], float("inf")) for socket in sockets))
        return megabytes(server)


def posted(server, model, rows):
    """Readings a second in one long request: the median of three."""
    body, times = json.dumps({"model": model, "observations": rows.tolist(), "horizon": 50}), []
    for _ in range(3):
        started = time.perf_counter()
        assert len(server.http.post("/forecast", content=body).json()["forecast"]) == 50
        times.append(time.perf_counter() - started)
    return f"{len(rows) / statistics.median(times):,.0f}"


async def in_blocks(server, model, rows):
    blocks = [
        json.dumps({"type": "observe", "readings": part.tolist()})
        for part in np.split(rows, len(rows) // BLOCK)
    ]
    async with connect(
        f"{server.ws_url}/forecast?model={model}&horizon=50", compression=None, proxy=None
    ) as socket:
        await socket.recv()
        return f"{BLOCK / statistics.median(await stream(socket, blocks, float('inf'))):,.0f}"


async def main(given):
    with contextlib.ExitStack() as stack:
        servers = {"Undula": (ours := stack.enter_context(Server()))}
        if given.before:
            path = ":".join(str(given.before / part) for part in ("service", "models"))
            servers["Undula, before"] = stack.enter_context(Server(env={"PYTHONPATH": path}))
        if given.jax:
            command = [given.jax, str(PEERS / "jax_forecast.py")]
            servers["JAX"] = stack.enter_context(Server(command=command))
        for server in servers.values():
            np.testing.assert_allclose(await first_forecast(server), await first_forecast(ours), atol=1e-3)
        rows = []
        for count in (1, 16, 256):
            # In turns, so that a slow spell of the machine falls on all alike.
            turns = [
                [await measure(server, count, given.seconds / 3) for server in servers.values()]
                for _ in range(3)
            ]
            for name, (rate, median, tail, cpu) in zip(servers, np.median(turns, axis=0), strict=True):
                rows.append([count, name, f"{rate:,.0f}", f"{median:.2f}", f"{tail:.2f}", f"{cpu:,.0f}"])
        table(
            ["Sessions", "Server", "Readings/s", "Median ms", "99th percentile ms", "CPU µs a reading"], rows
        )

        rows = [
            ["duffing", "Undula", posted(ours, "duffing", RUNS[0]), await in_blocks(ours, "duffing", RUNS[0])]
        ]
        if given.before:
            rows.append(
                ["duffing", "Undula, before", posted(servers["Undula, before"], "duffing", RUNS[0]), ""]
            )
        if given.own:
            own = stack.enter_context(Server("--models", given.own.parent))
            example = np.array(json.loads((given.own / "manifest.json").read_text())["details"]["example"])
            log, name = np.resize(example, (10_000, example.shape[1])), given.own.name
            rows.append([name, "Undula", posted(own, name, log), await in_blocks(own, name, log)])
        table(["Model", "Server", "Readings/s in a POST of 10,000", f"In blocks of {BLOCK:,}"], rows)
        print(f"With 2,000 sessions open the worker holds {await memory(ours, 2000):.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6, help="for each row")
    parser.add_argument("--jax", nargs="?", const=sys.executable, metavar="PYTHON", help="one that has JAX")
    parser.add_argument("--before", type=Path, metavar="CHECKOUT", help="of an earlier release")
    parser.add_argument(
        "--own", type=Path, metavar="BUNDLE", help="an undriven model of a log, to time in blocks"
    )
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    uvloop.run(main(parser.parse_args()))

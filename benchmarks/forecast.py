"""Streaming forecasts at horizon 50 beside eager PyTorch: latency, readings a second, and memory."""

import argparse
import asyncio
import contextlib
import json
import resource
import statistics
import time

import numpy as np
import uvloop
from harness import Server, megabytes, peer, processes, table
from websockets.asyncio.client import connect

from undula_training.forecaster.systems import SYSTEMS

RUNS = SYSTEMS["duffing"].simulate(SYSTEMS["duffing"].starts(64, np.random.default_rng(0)), 4000)
RUNS += 0.02 * np.random.default_rng(1).standard_normal(RUNS.shape)
MESSAGES = [[json.dumps({"type": "observe", "values": values}) for values in run] for run in RUNS.tolist()]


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


async def main(seconds):
    with Server() as ours, peer("forecast_eager.py") as eager:
        np.testing.assert_allclose(await first_forecast(ours), await first_forecast(eager), atol=1e-3)
        rows = []
        for count in (1, 16, 256):
            for name, server in (("Undula", ours), ("eager PyTorch", eager)):
                await measure(server, min(count, 16), 1)
                rate, median, tail, cpu = await measure(server, count, seconds)
                rows.append([count, name, f"{rate:,.0f}", f"{median:.2f}", f"{tail:.2f}", f"{cpu:,.0f}"])
        table(
            ["Sessions", "Server", "Readings/s", "Median ms", "99th percentile ms", "CPU µs a reading"], rows
        )
        print(f"With 2,000 sessions open the worker holds {await memory(ours, 2000):.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6, help="for each row")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    uvloop.run(main(parser.parse_args().seconds))

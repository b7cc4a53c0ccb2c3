"""Starts servers, loads them on loopback for a bounded time, and prints tables."""

import asyncio
import statistics
import sys
import time
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

import psutil
import uvloop

from tests.helpers import Server

ROOT = Path(__file__).parents[1]
PEERS = ROOT / "benchmarks/peers"


def peer(script, *options, **more):
    """A server from peers/ that takes --port and answers /healthz."""
    return Server(*options, command=[sys.executable, str(PEERS / script)], **more)


def processes(server):
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]


def megabytes(server):
    """The resident memory of the server's largest process."""
    return max(process.memory_info().rss for process in processes(server)) / 1e6


def peak_megabytes(server):
    """The most that its first process has ever held. Linux only."""
    return (
        int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
        * 1024
        / 1e6
    )


@dataclass
class Load:
    seconds: float = 0.0
    sent: list = field(default_factory=list)  # the index of each answered body
    latencies: list = field(default_factory=list)
    statuses: list = field(default_factory=list)
    answers: dict = field(default_factory=dict)  # the last good answer to each body

    @property
    def rate(self):
        return self.statuses.count(200) / self.seconds

    def ms(self, percentile=50, status=200):
        times = [t for t, s in zip(self.latencies, self.statuses, strict=True) if s == status]
        return 1000 * statistics.quantiles(times, n=100, method="inclusive")[percentile - 1]


class _Caller(asyncio.Protocol):
    """A keep-alive HTTP client cheap enough to share two cores with the server."""

    def __init__(self, requests, turns, deadline, result, pause):
        self.requests, self.turns, self.deadline = requests, turns, deadline
        self.result, self.pause = result, pause
        self.done = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport
        self.ask()

    def ask(self):
        if time.perf_counter() > self.deadline:
            return self.transport.close()
        self.index, self.buffer = next(self.turns) % len(self.requests), b""
        self.started = time.perf_counter()
        self.transport.write(self.requests[self.index])

    def data_received(self, data):
        self.buffer += data
        head, found, body = self.buffer.partition(b"\r\n\r\n")
        if not found or len(body) < int(head.lower().partition(b"\ncontent-length:")[2].split()[0]):
            return
        status = int(head[9:12])
        self.result.latencies.append(time.perf_counter() - self.started)
        self.result.statuses.append(status)
        self.result.sent.append(self.index)
        if status == 200:
            self.result.answers[self.index] = body
        if self.pause:
            asyncio.get_running_loop().call_later(self.pause, self.ask)
        else:
            self.ask()

    def connection_lost(self, error):
        self.done.set_result(None)


async def loading(server, path, bodies, connections, seconds, *, headers="", pause=0):
    """Posts `bodies` in turn from each connection, each as soon as the last is answered."""
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{headers}"
    requests = [f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies]
    result, turns, started, loop = Load(), count(), time.perf_counter(), asyncio.get_running_loop()
    callers = [_Caller(requests, turns, started + seconds, result, pause) for _ in range(connections)]
    await asyncio.gather(*(loop.create_connection(lambda c=c: c, "127.0.0.1", server.port) for c in callers))
    _, unanswered = await asyncio.wait([caller.done for caller in callers], timeout=seconds + 120)
    assert not unanswered
    result.seconds = time.perf_counter() - started
    return result


def load(*arguments, **options):
    return uvloop.run(loading(*arguments, **options))


def table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()

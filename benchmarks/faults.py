"""What a real server does when things go wrong.

python benchmarks/faults.py [stop] [kill] [overload] [limits] [crowds] [soak]
"""

import asyncio
import contextlib
import json
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import uvloop
from harness import Server, load, loading, megabytes, peak_megabytes, processes
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from helpers import wait_until
from undula import Client

MIB = 2**20
WAVE = json.dumps({"waveform": np.sin(np.arange(512) / 20).tolist()}).encode()
TEXT = json.dumps({"text": "The tide turned before dawn. " * 20}).encode()
FORECAST = json.dumps({"model": "duffing", "observations": [[1, 0.5]], "horizon": 50}).encode()


def raw(server, path, length, start=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=120)
    connection.sendall(b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (path, length))
    connection.sendall(start)
    return connection


def status(connection):
    with connection:
        return connection.recv(12)[9:].decode() or "no answer"


def close_code(session):
    with contextlib.suppress(ConnectionClosed):
        while True:
            session.recv(30)
    return session.close_code


def stop():
    body = json.dumps({"text": "The tide turned before dawn. " * 150}).encode()
    with Server("--workers", 2) as server, contextlib.ExitStack() as stack:
        wait_until(lambda: server.log().count("ready on") == 2)
        sessions = [
            stack.enter_context(connect(f"{server.ws_url}/forecast?model=duffing")) for _ in range(20)
        ]
        requests = [raw(server, b"/perplexity", len(body), body) for _ in range(64)]
        time.sleep(0.5)
        started = time.perf_counter()
        server.process.terminate()
        answers, codes = Counter(map(status, requests)), Counter(map(close_code, sessions))
        server.process.wait(60)
        print(
            f"SIGTERM: answers {dict(answers)}, closes {dict(codes)}, gone in {time.perf_counter() - started:.1f} s"
        )


def kill():
    with Server("--workers", 2) as server:
        wait_until(lambda: server.log().count("ready on") == 2)
        psutil.Process(
            next(json.loads(line)["pid"] for line in server.log().splitlines() if "ready on" in line)
        ).kill()
        started, answers = time.perf_counter(), Counter()
        while server.log().count("ready on") < 3 and time.perf_counter() < started + 60:
            answers[status(raw(server, b"/classify", len(WAVE), WAVE))] += 1
            time.sleep(0.01)
        print(
            f"A killed worker: replaced in {time.perf_counter() - started:.1f} s; meanwhile {dict(answers)}"
        )


def overload():
    async def flood(server, capacity):
        # A caller waits 0.2 s between requests, so this many offer over ten times the capacity.
        task = asyncio.create_task(
            loading(server, "/perplexity", [TEXT], round(3.5 * capacity), 60, pause=0.2)
        )
        checks = []
        async with httpx.AsyncClient(trust_env=False) as http:
            while not task.done():
                response = await http.get(f"{server.url}/healthz")
                checks.append((response.status_code, response.elapsed.total_seconds()))
                await asyncio.sleep(0.5)
        return task.result(), checks

    with Server() as server:
        capacity, before = (
            load(server, "/perplexity", [TEXT], 8, 3).rate,
            load(server, "/perplexity", [TEXT], 1, 2),
        )
        result, checks = uvloop.run(flood(server, capacity))
        after = load(server, "/perplexity", [TEXT], 1, 2)
        print(
            f"Overload: {len(result.statuses) / result.seconds:.0f}/s offered to a capacity of {capacity:.0f}/s; "
            f"{result.rate:.0f}/s served (p99 {result.ms(99):.0f} ms), statuses {set(result.statuses)}, "
            f"503 in {result.ms(50, 503):.1f} ms (p99 {result.ms(99, 503):.0f}); health {set(dict(checks))} within "
            f"{1000 * max(seconds for _, seconds in checks):.0f} ms; peak {peak_megabytes(server):.0f} MB; "
            f"median {before.ms():.1f} ms before and {after.ms():.1f} ms after"
        )


def limits():
    def listed(field, item, count):
        return b'{"%s": [%s]}' % (field, b",".join([item] * count))

    def text(size):
        return json.dumps({"text": (" information" * size)[:size]}).encode()

    def horizon(steps):
        return FORECAST.replace(b"50", b"%d" % steps)

    eight = b"[1,2,3,4,5,6,7,8]"
    cases = {
        "body": ("/classify", lambda size: WAVE.ljust(size), 64 * MIB, 640 * MIB),
        "samples": ("/classify", lambda count: listed(b"waveform", b"1", count), 2_000_000, 30_000_000),
        "waveforms": ("/classify", lambda count: listed(b"waveforms", eight, count), 10_000, 3_000_000),
        "text": ("/perplexity", text, 2 * MIB, 60 * MIB),
        "texts": ("/perplexity", lambda count: listed(b"texts", b'"a"', count), 10_000, 15_000_000),
        "horizon": ("/forecast", horizon, 10_000, 10**12),
    }
    with Server() as server:
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_DATA, (1024 * MIB,) * 2)
        for name, (path, make, *sizes) in cases.items():
            for size in sizes:
                body, started = make(size), time.perf_counter()
                answer = status(raw(server, path.encode(), len(body), body))
                print(f"Limit on {name}, at {size:,}: {answer} in {time.perf_counter() - started:.2f} s")
        for size in (MIB, 10 * MIB):
            with connect(f"{server.ws_url}/forecast?model=duffing") as session:
                session.recv()
                with contextlib.suppress(ConnectionClosed):
                    session.send('{"type": "checkpoint"}'.ljust(size))
                    session.recv()
                print(f"Limit on a message, at {size:,}: {session.close_code or 'answered'}")
        print(f"Limit on sessions, at 6,000: {dict(uvloop.run(many_sessions(server, 6000)))}")
        print(f"Limits, under a cap of 1 GiB: peak {peak_megabytes(server):.0f} MB")


async def many_sessions(server, count):
    from websockets.asyncio.client import connect

    async with contextlib.AsyncExitStack() as stack:
        replies = Counter()
        for _ in range(count):
            session = await stack.enter_async_context(connect(f"{server.ws_url}/forecast?model=duffing"))
            replies[json.loads(await session.recv()).get("code", "ready")] += 1
        return replies


def crowds():
    with Server("--max-upload-seconds", 20) as server, ThreadPoolExecutor(100) as pool:
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_DATA, (1024 * MIB,) * 2)
        body = WAVE.ljust(64 * MIB)
        answers = Counter(pool.map(lambda _: status(raw(server, b"/classify", len(body), body)), range(100)))
        print(f"100 uploads of 64 MiB at once: {dict(answers)}, peak {peak_megabytes(server):.0f} MB")
        slow = [raw(server, b"/classify", len(WAVE), WAVE[:100]) for _ in range(500)]
        others = load(server, "/classify", [WAVE], 1, 2)
        print(
            f"500 stalled senders: others answered in {others.ms():.2f} ms; they got {dict(Counter(map(status, slow)))}"
        )
        long = json.dumps({"text": "The tide turned before dawn. " * 30_000}).encode()
        for connection in [raw(server, b"/perplexity", len(long), long) for _ in range(20)]:
            connection.close()
        time.sleep(2)
        print(
            f"2 s after 20 callers left long texts: {processes(server)[0].cpu_percent(1):.0f}% of a core busy"
        )


def soak(minutes=10):
    def sessions(client):
        for _ in range(40):
            with client.stream("duffing", horizon=50) as session:
                for _ in range(20):
                    session.observe([1, 0.5])
                    time.sleep(0.06)

    async def minute(server, client):
        mix = [
            ("/classify", [WAVE, WAVE, b"{"], 0.01),
            ("/perplexity", [TEXT], 0.3),
            ("/forecast", [FORECAST], 0.05),
        ]
        loads = (loading(server, path, bodies, 2, 60, pause=pause) for path, bodies, pause in mix)
        _, *results = await asyncio.gather(asyncio.to_thread(sessions, client), *loads)
        return Counter(code for result in results for code in result.statuses)

    with Server() as server, Client(server.url) as client:
        answers, memory = Counter(), []
        for _ in range(minutes):
            answers += uvloop.run(minute(server, client))
            memory.append(round(megabytes(server), 1))
        print(f"Mixed load: {dict(answers)} and {40 * minutes} sessions; MB after each minute {memory}")


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (stop, kill, overload, limits, crowds, soak)}
    for name in sys.argv[1:] or trials:
        trials[name]()

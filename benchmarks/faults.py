"""What a real server does when things go wrong.

python -m benchmarks.faults [stop] [kill] [overload] [limits] [crowds] [holding] [stalls] [reloads] [soak]
"""

import asyncio
import contextlib
import gzip
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
import uvloop
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from benchmarks.harness import Server, load, loading, megabytes, peak_megabytes, processes
from tests.helpers import request, wait_until
from undula import Client
from undula.core.bundle import SHIPPED

MIB = 2**20
WAVE = json.dumps({"waveform": np.sin(np.arange(512) / 20).tolist()}).encode()
TEXT = json.dumps({"text": "The tide turned before dawn. " * 20}).encode()
FORECAST = json.dumps({"model": "duffing", "observations": [[1, 0.5]], "horizon": 50}).encode()


def raw(server, path, length, start=b""):
    return server.connect(request(path, start, length=length))


def cap(server):
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_DATA, (1024 * MIB,) * 2)


def listed(field, item, count):
    return b'{"%s": [%s]}' % (field, b",".join([item] * count))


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
            loading(server, "/perplexity", [TEXT], round(3.5 * capacity), 20, pause=0.2)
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
        cap(server)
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
        cap(server)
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


def holding():
    """Each kind of caller sends for 3 s, and reads nothing."""

    def frame(payload, length=None):
        return b"\x81\xff%s\0\0\0\0%s" % ((length or len(payload)).to_bytes(8), payload)

    session = (
        b"GET /forecast?model=duffing HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    )
    observe = b'{"type":"observe","values":[1,0]}'
    tiny = b"\x81%c\0\0\0\0%s" % (128 + len(observe), observe)
    kinds = {
        "20 × 20 MiB of headers": (20, b"", b"GET / HTTP/1.1\r\n" + b"X: a\r\n" * (20 * MIB // 6)),
        "200 × 10 MB of pipelined requests": (200, b"", b"GET /models HTTP/1.1\r\n\r\n" * 400_000),
        "200 × 10 MB of requests for long answers": (
            200,
            b"",
            request(b"/forecast", FORECAST.replace(b"50", b"9999")) * 70_000,
        ),
        "100 sessions, each 5 MB ahead": (100, session, tiny * 128_000),
        "500 sessions, each with most of a 1 MiB message": (500, session, frame(bytes(MIB - 9), MIB)),
        "500 sessions, each 5 messages of 1 MiB ahead": (500, session, frame(observe.ljust(MIB)) * 5),
        "20 sessions, each with 10 MB of pings": (20, session, (b"\x89\xfd" + bytes(129)) * 80_000),
    }
    for name, (count, opening, data) in kinds.items():
        with Server() as server, contextlib.ExitStack() as stack:
            cap(server)
            left = {stack.enter_context(server.connect(opening)): memoryview(data) for _ in range(count)}
            for connection in left:
                assert not opening or connection.recv(12) == b"HTTP/1.1 101"
                connection.setblocking(False)
            deadline = time.monotonic() + 3
            while time.monotonic() < deadline:
                for connection, rest in left.items():
                    with contextlib.suppress(OSError):
                        left[connection] = rest[connection.send(rest[:MIB]) :]
                time.sleep(0.01)
            answer = status(raw(server, b"/classify", len(WAVE), WAVE))
            print(f"{name}: peak {peak_megabytes(server):.0f} MB; another caller got {answer}")


def stalls():
    """The slowest health check while one request of up to 64 MiB is handled, and the size of its answer."""

    def filled(template, item):
        return template % b",".join([item] * ((64 * MIB - 200) // (len(item) + 1)))

    v2, tensor = "/v2/models/waveforms/infer", b'"name":"waveforms","datatype":"FP32"'
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n%s\r\n--b--\r\n'
    cases = {
        "v2 outputs": (v2, lambda: filled(b'{"inputs":[{}],"outputs":[%s]}', b'{"name":"a"}')),
        "v2 name": (v2, lambda: filled(b'{"inputs":[{"name":"%s"}]}', b"a")),
        "v2 id": (v2, lambda: filled(b'{"id":"%s"}', b"a")),
        "v2 shape": (v2, lambda: filled(b'{"inputs":[{%s,"shape":[%%s]}]}' % tensor, b"1")),
        "v2 data": (v2, lambda: filled(b'{"inputs":[{%s,"shape":[1,8],"data":[%%s]}]}' % tensor, b"1")),
        "escapes beside a NaN": ("/perplexity", lambda: filled(b'{"texts":[NaN,"%s"]}', b"\\u00e9")),
        "empty lists": ("/classify", lambda: filled(b'{"waveform":[%s]}', b"[]")),
        "empty lists in a list": ("/classify", lambda: filled(b'{"waveforms":[[[%s]]]}', b"[]")),
        "empty lists as a reading": (
            "/forecast",
            lambda: filled(b'{"model":"duffing","observations":[[%s]]}', b"[]"),
        ),
        "fields": ("/classify", lambda: filled(b"{%s}", b'"a":1')),
        "NaNs": ("/classify", lambda: filled(b'{"waveforms":[[%s]]}', b"NaN")),
        "huge integers": ("/classify", lambda: listed(b"waveform", b"1" + b"0" * 25, 2_000_000)),
        "10,000 waveforms": (
            "/classify",
            lambda: listed(b"waveforms", b"[%s1]" % (b"0.1234567," * 600), 10_000),
        ),
        "10,000 short ones": ("/classify", lambda: listed(b"waveforms", b"[%s1]" % (b"0," * 190), 10_000)),
        "4,096 channels each": (
            "/classify",
            lambda: listed(b"waveforms", b"[%s[1]]" % (b"[1]," * 4095), 250),
        ),
        "10,000 readings": (
            "/forecast",
            lambda: listed(b"observations", b"[1,0]", 10_000)[:-1] + b',"model":"duffing"}',
        ),
        "a file that unpacks large": ("/classify/file", lambda: form % gzip.compress(b"1\n" * 30_000_000, 1)),
    }
    with Server() as server, ThreadPoolExecutor(1) as pool:
        cap(server)
        for name, (path, make) in cases.items():
            data = request(
                path.encode(),
                make(),
                b"Connection: close\r\nContent-Type: multipart/form-data; boundary=b\r\n",
            )
            started, slowest = time.perf_counter(), 0
            answer = pool.submit(lambda data=data: server.connect(data).makefile("rb").read())
            while not answer.done():
                slowest = max(slowest, server.http.get("/healthz").elapsed.total_seconds())
                time.sleep(0.005)
            took, answer = time.perf_counter() - started, answer.result()
            print(
                f"{name}: {answer[9:12].decode()} in {took:.2f} s, {len(answer):,} bytes; health within {slowest:.2f} s"
            )
        print(f"Stalls: peak {peak_megabytes(server):.0f} MB")


def reloads():
    with tempfile.TemporaryDirectory() as models:
        manifest = Path(shutil.copytree(SHIPPED / "english", f"{models}/english")) / "manifest.json"
        with Server("--models", models) as server:
            worker, seen = processes(server)[0], []
            for count in range(1, 101):
                server.post("/perplexity", text="The tide turned before dawn. " * 50)
                manifest.touch()
                wait_until(lambda count=count: server.log().count("serving english") > count)
                if count % 20 == 0:
                    seen.append(f"{megabytes(server):.0f} MB and {worker.num_threads()} threads")
    print(f"After each 20 of 100 reloads: {', '.join(seen)}")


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
    trials = {
        trial.__name__: trial
        for trial in (stop, kill, overload, limits, crowds, holding, stalls, reloads, soak)
    }
    for name in sys.argv[1:] or trials:
        trials[name]()

"""HTTP as real clients speak it, and the bounds on what a connection may hold."""

import contextlib
import gzip
import json
import re
import shutil
import socket
import subprocess
import zlib

import numpy as np
import pytest
from websockets.sync.client import connect

from helpers import Server, request, wait_until

WAVE = json.dumps({"waveform": np.sin(np.linspace(0, 25, 200)).tolist()}).encode()
LONG_ANSWER = request(
    b"/forecast", b'{"model": "repressilator", "observations": [[9,1,5,50,20,80]], "horizon": 2000}'
)
CLOSE = b"Connection: close\r\n"


def everything(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


def statuses(connection):
    return [int(status) for status in re.findall(rb"HTTP/1\.1 (\d+)", everything(connection))]


def test_an_offer_of_http2_is_passed_over_and_the_body_read(server):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    data = request(b"/classify", WAVE, offer) * 2 + request(b"/classify", WAVE, CLOSE)
    assert everything(server.connect(data)).count(b'"label":"sin"') == 3


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("size", [0, 2_000_000])
def test_curl_may_ask_for_http2(server, size):
    command = [
        "curl",
        "--silent",
        "--noproxy",
        "*",
        "--http2",
        "--data-binary",
        "@-",
        f"{server.url}/classify",
    ]
    assert (
        json.loads(subprocess.run(command, input=WAVE.ljust(size), capture_output=True).stdout)["label"]
        == "sin"
    )


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (request(b"/classify", WAVE, b"X: %s\r\n" % (b"a" * 200_000)), 431),
        (request(b"/classify", WAVE, b"X: a\r\n" * 300), 431),
        (b"GET /" + b"a" * 200_000, 431),
        (b"POST /classify HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + b"X: a\r\n" * 40_000, 431),
        (b"POST /classify HTTP/1.1\r\n%sContent-Length: %s\r\n\r\n" % (CLOSE, b"0" * 5000), 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (b"\x16\x03\x01 hello", 400),
    ],
    ids=range(7),
)
def test_a_bad_head_gets_the_usual_error(server, data, status):
    head, _, body = everything(server.connect(data)).partition(b"\r\n\r\n")
    assert int(head.split()[1]) == json.loads(body)["status"] == status


@pytest.mark.parametrize(
    "path", [b"/classify", b"/v2/models/waveforms/infer", b"/classify?model=none", b"/forecast"]
)
@pytest.mark.parametrize("body", [WAVE, b"{", b'{"waveform": [1, 2]}'])
def test_a_request_that_comes_whole_is_answered_as_one_that_comes_in_chunks(server, path, body):
    whole, chunked = (
        server.http.post(path.decode(), content=content, headers={"x-request-id": "a"} | packed)
        for content, packed in [(body, {}), (iter([gzip.compress(body)]), {"content-encoding": "gzip"})]
    )
    assert (whole.status_code, whole.content) == (chunked.status_code, chunked.content)
    assert dict(whole.headers) | {"date": ""} == dict(chunked.headers) | {"date": ""}


def test_a_small_request_whose_caller_leaves_is_given_up(server):
    before = server.metric("undula_refusals_total", code="caller_left")
    callers = [server.connect(request(b"/perplexity", b'{"text": "%s"}' % (b"x9 " * 5000))) for _ in range(8)]
    server.post("/classify", **json.loads(WAVE))
    for caller in callers:
        caller.close()
    wait_until(lambda: server.metric("undula_refusals_total", code="caller_left") == before + 8)


def test_pipelined_requests_are_all_answered_in_order(server):
    pair = request(b"/classify", b"{}") + b"GET /healthz HTTP/1.1\r\n\r\n"
    assert statuses(server.connect(pair * 300 + request(b"/classify", WAVE, CLOSE))) == [422, 200] * 300 + [
        200
    ]


@pytest.mark.parametrize("words", [1, 6000])
def test_a_client_that_closes_its_side_is_answered(server, words):
    connection = server.connect(request(b"/perplexity", json.dumps({"text": "tide " * words}).encode()))
    connection.shutdown(socket.SHUT_WR)
    head, _, body = everything(connection).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200 OK\r\n") and json.loads(body)["token_count"] >= words


def test_a_refusal_before_an_expected_body_ends_the_connection_and_an_answer_does_not(server):
    expect = b"Expect: 100-continue\r\n"
    assert statuses(server.connect(request(b"/classify", headers=expect, length=10**9))) == [413]
    connection = server.connect(request(b"/classify", headers=expect, length=len(WAVE)))
    assert connection.recv(99).startswith(b"HTTP/1.1 100")
    connection.sendall(WAVE + request(b"/classify", WAVE, CLOSE))
    assert statuses(connection) == [200, 200]


@pytest.mark.parametrize(
    ("coding", "body", "status"),
    [
        ("gzip", gzip.compress(WAVE), 200),
        ("deflate", zlib.compress(WAVE), 200),
        ("gzip", gzip.compress(WAVE)[:-9], 400),
        ("gzip", WAVE, 400),
        ("br", WAVE, 400),
        ("gzip", gzip.compress(WAVE.ljust(2**26 + 1), 1), 413),
    ],
    ids=range(6),
)
def test_a_packed_body_is_unpacked_within_the_limit(server, coding, body, status):
    assert (
        server.http.post("/classify", content=body, headers={"content-encoding": coding}).status_code
        == status
    )


def test_a_client_that_stalls_is_dropped():
    with Server("--max-stall-seconds", 0.5) as server, contextlib.ExitStack() as stack:
        stack.enter_context(server.connect(LONG_ANSWER * 100))
        stack.enter_context(server.connect(b"GET /healthz HTTP/1.1\r\nX: "))
        idle = stack.enter_context(server.connect())
        wait_until(lambda: server.metric("undula_refusals_total", code="stalled") == 2)
        idle.sendall(request(b"/classify", WAVE, CLOSE))
        assert statuses(idle) == [200]


@pytest.mark.parametrize("kind", ["heads", "pipelines", "messages"])
def test_what_connections_hold_is_bounded_together(kind):
    with Server("--max-bytes-buffered", 100_000) as server, contextlib.ExitStack() as stack:
        for _ in range(8):
            if kind == "messages":
                session = stack.enter_context(
                    connect(f"{server.ws_url}/forecast?model=duffing", close_timeout=0)
                )
                session.socket.sendall(b"\x81\xfe\xff\xff" + bytes(50_000))  # most of a frame
            else:
                data = b"GET / HTTP/1.1\r\nX: " + b"a" * 50_000 if kind == "heads" else LONG_ANSWER * 100
                stack.enter_context(server.connect(data))
        wait_until(lambda: server.metric("undula_refusals_total", code="greedy") >= 5)
        assert server.http.post("/classify", content=WAVE).status_code == 200


def test_sessions_that_send_ahead_crowd_out_no_request_and_lose_no_message():
    message = json.dumps({"type": "advance", "steps": 200})
    with Server("--max-queue", 2, "--max-bytes-in-flight", 4000) as server, contextlib.ExitStack() as stack:
        url = f"{server.ws_url}/forecast?model=duffing"
        sessions = [stack.enter_context(connect(url, max_queue=None)) for _ in range(12)]
        for session in sessions:
            for frame in ['{"type": "observe", "values": [1, 0]}', *[message] * 20]:
                session.send(frame)
        for _ in range(5):
            server.post("/forecast", model="duffing", observations=[[1, 0]])
        for session in sessions:
            steps = [json.loads(session.recv(60)).get("step") for _ in range(22)]
            assert steps == [None, *range(0, 4001, 200)]

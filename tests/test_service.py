import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import Histogram

from helpers import Server, request, wait_until
from undula.api.metrics import Timings

SINE = np.sin(np.linspace(0, 25, 200))
KEY = "s3cret/key"
LONG_TEXT = "The tide turned before dawn. " * 70_000


def begin(server, path, length, start=b""):
    """A request whose body has yet to arrive in full."""
    return server.connect(request(path, start, length=length))


def test_every_example_in_the_docs_works(server):
    assert "https://" not in server.http.get("/docs").text
    paths = server.http.get("/openapi.json").json()["paths"]
    for path in ("/classify", "/perplexity", "/forecast"):
        examples = paths[path]["post"]["requestBody"]["content"]["application/json"]["examples"]
        assert {
            server.http.post(path, json=example["value"]).status_code for example in examples.values()
        } == {200}


@pytest.mark.parametrize(("path", "status"), [("/nothing", 404), ("/classify", 405)])
def test_a_wrong_route_gets_the_usual_error(server, path, status):
    response = server.http.get(path)
    assert (response.status_code, set(response.json())) == (status, {"error", "code", "status"})


@pytest.mark.parametrize("headers", [{}, {"connection": "close"}])
def test_an_answer_arrives_with_or_without_a_body(server, headers):
    assert server.http.head("/healthz", headers=headers).status_code == 200
    assert server.http.get("/healthz", headers=headers).json()


@given(st.lists(st.floats(0, 3) | st.sampled_from([0.5, 1, 2])))
def test_timings_recorded_together_equal_those_recorded_one_by_one(amounts):
    together, single = (kind("t", "", buckets=(0.5, 1, 2), registry=None) for kind in (Timings, Histogram))
    together.observe_all(amounts)
    for amount in amounts:
        single.observe(amount)
    found, expected = (
        [sample.value for sample in timings.collect()[0].samples if sample.name != "t_created"]
        for timings in (together, single)
    )
    assert found == pytest.approx(expected)


def test_a_failure_is_logged_under_its_request_id_without_the_payload(server):
    response = server.http.post(
        "/classify", json={"waveform": ["private"]}, headers={"x-request-id": "job-7"}
    )
    assert response.headers["x-request-id"] == "job-7"
    entries = wait_until(lambda: [json.loads(line) for line in server.log().splitlines() if "job-7" in line])
    assert [(entry["route"], entry["status"]) for entry in entries] == [("/classify", 422)]
    assert "private" not in server.log()


def test_a_caller_that_leaves_stops_costing_work(server):
    body = json.dumps({"text": LONG_TEXT}).encode()
    before = server.metric("undula_batch_size_count", model="english")
    with begin(server, b"/perplexity", len(body), body):
        wait_until(lambda: server.metric("undula_batch_size_count", model="english") > before)
    wait_until(lambda: server.metric("undula_requests_total", route="/perplexity", status="499"))


def test_the_key_guards_all_but_health_checks_and_pages():
    with Server(env={"UNDULA_API_KEY": KEY}) as server:
        for path in ("/healthz", "/readyz", "/v2/health/ready", "/docs"):
            assert server.http.get(path).status_code == 200
        for path in ("/models", "/metrics", "/v2/models/english"):
            assert server.http.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
            assert server.http.get(path, headers={"authorization": f"Bearer {KEY}"}).status_code == 200
        for path in ("/classify", "/classify/file", "/perplexity", "/forecast", "/v2/models/english/infer"):
            assert server.send(path).json()["code"] == "unauthorized"
        assert KEY not in server.log()


@pytest.fixture(scope="module")
def small():
    limits = [
        "--max-body-bytes",
        10**6,
        "--max-bytes-in-flight",
        10**6,
        "--max-queue",
        1,
        "--max-upload-seconds",
        3,
    ]
    with Server(*limits) as server:
        yield server


def test_a_large_body_is_refused_before_or_while_it_arrives(small):
    with begin(small, b"/classify", 10**12) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert small.http.post("/classify", content=(b" " * 1000 for _ in range(1001))).status_code == 413
    assert (
        small.http.post("/classify", content=json.dumps({"waveform": [0] * 8}).ljust(10**6)).status_code
        == 200
    )


def test_slow_uploads_are_bounded_and_crowd_out_no_small_request(small):
    large = json.dumps({"waveform": [0] * 8}).ljust(500_000)

    def large_one_is_refused():
        """It is not, if it overtakes the slow one."""
        with begin(small, b"/classify", 10**6, b" " * 900_000) as connection:
            for _ in range(20):
                assert small.post("/classify", waveform=SINE)["label"] == "sin"
            status = small.http.post("/classify", content=large).status_code
            assert small.post("/classify", waveform=SINE)["label"] == "sin"
            return (status, connection.recv(12)) == (503, b"HTTP/1.1 408")

    wait_until(large_one_is_refused)
    assert small.http.post("/classify", content=large).status_code == 200


def test_a_full_queue_says_when_to_retry(small):
    with ThreadPoolExecutor(24) as pool:
        responses = list(pool.map(lambda _: small.send("/perplexity", text=LONG_TEXT[:5000]), range(24)))
    assert {(r.status_code, r.headers.get("retry-after")) for r in responses} == {(200, None), (503, "1")}


def test_metrics_add_up_over_workers_and_a_killed_one_is_replaced():
    with Server("--workers", 2) as server:
        wait_until(lambda: server.metric("undula_model_loaded", model="waveforms", device="cpu") == 2)
        for _ in range(30):
            httpx.post(f"{server.url}/classify", json={"waveform": [0] * 8}, trust_env=False, verify=False)
        server.send("/classify", model="<script>", waveform=SINE)
        wait_until(lambda: server.metric("undula_requests_total", route="/classify") == 31)
        assert server.metric("undula_null_labels_total", model="waveforms") == 30
        assert server.metric("undula_refusals_total", code="unknown_model") == 1
        assert "script" not in server.http.get("/metrics").text

        server.http.headers["connection"] = "close"
        server.http.get("/healthz")
        os.kill(
            next(json.loads(line)["pid"] for line in server.log().splitlines() if "ready on" in line),
            signal.SIGKILL,
        )
        assert server.post("/classify", waveform=SINE)["label"] == "sin"
        wait_until(lambda: server.log().count("ready on") == 3)
        assert server.metric("undula_model_loaded", model="waveforms") == 2


def test_stopping_answers_the_requests_under_way():
    with Server() as server, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(server.post, "/perplexity", text=LONG_TEXT[:60_000])
        wait_until(lambda: server.metric("undula_batch_size_count", model="english"))
        server.process.terminate()
        assert answer.result()["token_count"] > 10_000
        server.process.wait(60)

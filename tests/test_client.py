import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from helpers import Server, free_port, modules_after, wait_until
from undula import Client, UndulaError
from undula.core.bundle import SHIPPED

SINE = np.sin(np.linspace(0, 25, 400))


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def readings(client):
    (example,) = (model["example"] for model in client.models() if model["name"] == "duffing")
    rows = np.array(example[:100] + example[:60]) + np.random.default_rng(0).normal(0, 0.02, (160, 2))
    rows[30, 1] = np.nan
    return rows


def test_importing_the_client_loads_no_runtime():
    assert not {"onnxruntime", "torch", "fastapi"} & modules_after("from undula import Client; Client()")


@pytest.mark.parametrize(
    "form", [SINE, list(SINE), SINE[::2], SINE[None], (SINE * 999).astype(">i2"), SINE.astype("f2")]
)
def test_lists_and_arrays_of_any_kind_are_classified(client, form):
    assert client.classify(form).label == "sin"


def test_results_equal_the_services(server, client, readings, tmp_path):
    expected = server.post("/perplexity", text="Hello there.", per_token=True)
    score = client.perplexity("Hello there.", per_token=True)
    assert (score.perplexity, score.tokens[-1].end, score.version) == (
        expected["perplexity"],
        12,
        expected["version"],
    )
    expected = server.post("/forecast", model="duffing", observations=readings[:20], horizon=7)["forecast"]
    np.testing.assert_array_equal(client.forecast(readings[:20], "duffing", horizon=7).forecast, expected)
    np.savetxt(
        tmp_path / "a.csv", np.column_stack([SINE, np.sign(SINE)]), delimiter=",", header="a,b", comments=""
    )
    assert [(r.name, r.label) for r in client.classify_file(tmp_path / "a.csv", columns="b")] == [
        ("b", "square")
    ]


def test_an_address_with_no_scheme_is_http(server):
    with Client(f"localhost:{server.port}") as client, client.stream("duffing") as stream:
        assert stream.variables == ["x", "v"]


def test_errors_carry_the_servers_words_and_code(client):
    with pytest.raises(UndulaError, match="has 3 samples") as caught:
        client.classify([1, 2, 3])
    assert caught.value.code == "too_short"
    good, bad = client.classify_many([SINE, SINE[:3]])
    assert (good.label, bad.code) == ("sin", "too_short")
    assert [getattr(result, "code", None) for result in client.perplexity_many(["a", "\ud800"])] == [
        None,
        "surrogate",
    ]
    with pytest.raises(UndulaError, match="no model 'nope'"):
        client.stream("nope")
    with pytest.raises(UndulaError) as caught:
        Client(f"http://127.0.0.1:{free_port()}", retries=0).models()
    assert caught.value.code == "unreachable"


def test_a_full_server_is_asked_again_as_it_says(monkeypatch):
    statuses, pauses = [503, 503, 200, 503, 503, 503], []

    class Busy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(b'{"models": [], "error": "full", "code": "overloaded"}')

    monkeypatch.setattr("urllib3.util.retry.time.sleep", pauses.append)
    with (
        HTTPServer(("127.0.0.1", 0), Busy) as mock,
        Client(f"http://127.0.0.1:{mock.server_port}", retries=2) as client,
    ):
        threading.Thread(target=mock.serve_forever).start()
        try:
            assert client.models() == []
            with pytest.raises(UndulaError, match="full"):
                client.models()
        finally:
            mock.shutdown()
    assert pauses == [7] * 4


def feed(session, rows):
    replies = [session.observe(row) for row in rows]
    with pytest.raises(UndulaError, match="has 1 values"):
        session.observe([0])
    return [(reply.step, reply.reencoded, reply.forecast) for reply in replies]


def test_a_stream_survives_a_killed_server(client, readings):
    with client.stream("duffing", horizon=20) as session:
        unbroken, end = feed(session, readings), session.advance(30)
    key = {"UNDULA_API_KEY": "key"}
    with Server(env=key) as first, Client(first.url, "key").stream("duffing", horizon=20) as session:
        broken = feed(session, readings[:90])
        first.kill()
        second = Server(port=first.port, env=key)
        restart = threading.Thread(target=second.__enter__)
        restart.start()
        try:
            broken += feed(session, readings[90:])
            np.testing.assert_allclose(session.advance(30).states, end.states, atol=1e-5)
        finally:
            restart.join()
            second.__exit__()
    assert [reply[:2] for reply in broken] == [reply[:2] for reply in unbroken]
    assert [reply[0] for reply in broken] == list(range(160))
    np.testing.assert_allclose([reply[2] for reply in broken], [reply[2] for reply in unbroken], atol=1e-5)


def test_a_stream_keeps_its_version_until_it_must_reconnect(tmp_path, readings):
    shutil.copytree(SHIPPED / "duffing", tmp_path / "duffing")
    manifest = json.loads((tmp_path / "duffing/manifest.json").read_text())
    manifest["details"]["variables"] = ["position", "speed"]
    with Server("--models", tmp_path) as first, Client(first.url).stream(horizon=5) as session:
        session.observe(readings[0])
        (tmp_path / "duffing/manifest.json").write_text(json.dumps(manifest))
        wait_until(lambda: first.http.get("/models").json()["models"][0]["version"] != session.version)
        assert session.observe(readings[1]).step == 1
        first.kill()
        with (
            Server("--models", tmp_path, port=first.port),
            pytest.raises(UndulaError, match="was replaced") as caught,
        ):
            session.observe(readings[2])
    assert caught.value.code == "model_changed"

"""What users stored with commit bc301d0 keeps its version and its answers, and exports again."""

import json
from pathlib import Path

import pytest
from websockets.sync.client import connect

from helpers import Server, undula

STORED = Path(__file__).with_name("format1")
PINNED = json.loads((STORED / "answers.json").read_text())


def assert_holds(answer, pinned, where="answer"):
    """A later release may add fields to an answer, and change none."""
    if isinstance(pinned, dict):
        for key in pinned.keys() - {"version"}:
            assert_holds(answer[key], pinned[key], f"{where}.{key}")
    elif isinstance(pinned, list):
        assert len(answer) == len(pinned), where
        for index, pair in enumerate(zip(answer, pinned, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    elif isinstance(pinned, float):
        assert answer == pytest.approx(pinned, rel=1e-4, abs=1e-4), where
    else:
        assert answer == pinned, where


def assert_answers_hold(server, model):
    exchanges = [exchange for exchange in PINNED["exchanges"] if exchange["request"]["model"] == model]
    assert exchanges
    for exchange in exchanges:
        assert_holds(server.post(exchange["path"], **exchange["request"]), exchange["answer"])


@pytest.fixture(scope="module")
def stored():
    with Server("--models", STORED) as server:
        yield server


def test_bundles_keep_their_versions(stored):
    listed = stored.http.get("/models").json()["models"]
    assert {model["name"]: model["version"] for model in listed} == PINNED["versions"]


@pytest.mark.parametrize("model", PINNED["versions"])
def test_a_bundle_keeps_its_answers(stored, model):
    assert_answers_hold(stored, model)


@pytest.mark.parametrize("model", PINNED["versions"])
def test_a_checkpoint_exports_again_with_the_same_answers(model, tmp_path):
    undula("export", STORED / model, "--out", tmp_path / model)
    with Server("--models", tmp_path) as server:
        assert_answers_hold(server, model)


def test_a_session_token_resumes_or_is_refused_with_the_cause(stored):
    session = PINNED["session"]
    with connect(f"{stored.ws_url}/forecast?model=delays&horizon=5") as socket:
        socket.recv()
        socket.send(json.dumps({"type": "resume", "token": session["token"]}))
        reply = json.loads(socket.recv())
        if reply["type"] == "error":
            assert reply["code"] == "bad_token" and "earlier release" in reply["error"]
        else:
            socket.send(json.dumps({"type": "observe", "values": session["values"]}))
            assert_holds(json.loads(socket.recv()), session["answer"])

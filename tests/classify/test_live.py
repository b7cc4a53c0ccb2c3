import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

import machines
from helpers import Server
from machines import RATE, WINDOW
from undula import Client, load
from undula.core import tokens
from undula.core.errors import UndulaError

STORY = [("healthy", 6.5), ("inner", 6), ("cage", 6)]
X = machines.run(np.random.default_rng(0), *STORY).astype("<f4")


def windows_of(replies):
    return [(w.start, w.end, w.label, pytest.approx(w.novelty, abs=1e-3)) for r in replies for w in r.windows]


def ask(socket, message):
    socket.send(message if isinstance(message, bytes) else json.dumps(message))
    return json.loads(socket.recv(60))


@given(st.sampled_from([RATE, 11_025]), st.lists(st.integers(0, X.shape[1]), max_size=12))
def test_pieces_of_any_size_give_the_windows_of_the_whole_even_across_tokens(machine, rate, cuts):
    replies, token, window = [], None, round(WINDOW * rate / RATE)
    for piece in np.split(X, sorted(cuts), axis=1):
        stream = machine.stream(sample_rate=rate)
        if token:
            assert stream.resume(token) == replies[-1].step
        replies.append(stream.observe(piece))
        token = stream.checkpoint()
    starts = range(0, X.shape[1] - window + 1, window)
    alone = machine.classify_many([X[:, start : start + window] for start in starts], sample_rate=rate)
    assert windows_of(replies) == [
        (s, s + window, a.label, a.novelty) for s, a in zip(starts, alone, strict=True)
    ]
    assert (replies[-1].step, replies[-1].label) == (
        X.shape[1],
        machine.classify(X, sample_rate=rate).segments[-1].label,
    )


def test_a_steady_state_never_flickers_and_a_change_shows_within_four_windows(watching):
    x = machines.run(np.random.default_rng(1), ("healthy", 100.5), ("inner", 100), ("cage", 100)).astype(
        "<f4"
    )
    x[0, 20 * WINDOW - 5 : 20 * WINDOW + 5] += 30  # a knock
    with connect(f"{watching.ws_url}/classify?model=machine") as socket:
        ready = json.loads(socket.recv())
        assert (ready["type"], ready["window"], ready["hop"], ready["channels"]) == (
            "ready",
            WINDOW,
            WINDOW,
            2,
        )
        replies = [ask(socket, x[:, at : at + WINDOW].T.tobytes()) for at in range(0, 300 * WINDOW, WINDOW)]
    assert replies[20]["windows"][0]["label"] is None
    changes = {at: reply["label"] for at, reply in enumerate(replies) if reply["changed"]}
    assert list(changes.values()) == ["healthy", "inner", None]
    assert all(0 <= at - true < 4 for at, true in zip(changes, (0, 100, 200), strict=True))


def test_json_and_binary_frames_agree_and_a_bad_one_changes_nothing(machine, watching):
    bad = [
        ({"type": "samples", "values": [1, 2]}, "has 1 channels"),
        ({"type": "samples", "values": [[1, 2], [1]]}, "values[1] has 1 samples"),
        ({"type": "samples", "values": [[1, 2], [1, None]]}, "values[1][1] is null"),
        ({"type": "samples", "values": [[1, 2], [1, "2"]]}, 'values[1][1] is "2"'),
        ({"type": "samples", "values": [[1, 2], [1, 1e39]]}, "values[1][1] is 1e+39"),
        ({"type": "samples", "values": 3}, "expected a list"),
        ({"type": "observe"}, "expected one of ['samples'"),
        ({"type": "resume", "token": "c1.x"}, "damaged"),
        (b"123456", "a multiple of 8"),
        (np.array([1, np.nan], "<f4").tobytes(), "values[1][0] is nan"),
    ]
    with connect(f"{watching.ws_url}/classify") as socket:
        socket.recv()
        first = ask(socket, {"type": "samples", "values": X[:, :700].tolist()})
        for message, cause in bad:
            assert cause in ask(socket, message)["error"]
        assert ask(socket, b"")["windows"] == ask(socket, {"type": "samples", "values": []})["windows"] == []
        rest = ask(socket, X[:, 700:].T.tobytes())
    found = [tuple(window.values()) for window in first["windows"] + rest["windows"]]
    assert found == windows_of([machine.stream().observe(X)])


def test_the_client_splits_a_large_piece_and_outlives_the_server(plant, machine):
    x = np.tile(X.astype(float), 2)
    options = ("--models", plant / "models", "--max-message-bytes", 50_000)
    with Server(*options) as first, Client(first.url) as client, client.stream("machine") as stream:
        replies = [stream.observe(x[:, :9000])]
        stream.checkpoint()
        replies.append(stream.observe(x[:, 9000:9300]))
        with pytest.raises(UndulaError, match=r"values\[0\]\[9472\] is nan"):
            stream.observe(np.hstack([X, np.full((2, 1), np.nan)]))
        first.kill()
        with Server(*options, port=first.port):
            replies.append(stream.observe(x[:, 9300:]))
    assert windows_of(replies) == windows_of([machine.stream().observe(x)])
    assert replies[0].changed and not replies[1].changed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"seen":9', b'"seen":-1'),
        (b'"healthy"', b'"other"'),
        (b'"windows":', b'"windows":0,"x":'),
        (b"\n", b"\n1"),
    ],
)
def test_a_forged_token_is_refused(machine, old, new):
    stream = machine.stream()
    stream.observe(np.tile(X[:, :1000], 5))
    session = tokens.unseal("c1", machine.version, stream.checkpoint())
    with pytest.raises(UndulaError) as raised:
        stream.resume(tokens.seal("c1", machine.version, session.replace(old, new, 1)))
    assert raised.value.code == "bad_token"


def test_a_session_that_cannot_be_is_refused_with_the_cause(machine, watching):
    with pytest.raises(UndulaError, match="trained on windows"):
        load("waveforms").stream()
    with pytest.raises(UndulaError, match="another sample rate"):
        machine.stream(sample_rate=2 * RATE).resume(machine.stream().checkpoint())
    with Client(watching.url) as client:
        for rate, cause in [(100, "needs 8000 Hz"), (1e6, "64 times"), (1e300, "samples")]:
            with pytest.raises(UndulaError, match=cause):
                client.stream(sample_rate=rate)


def test_metrics_count_labels_and_novelty_by_model(watching):
    def counts():
        families = text_string_to_metric_families(watching.http.get("/metrics").text)
        own = [s for family in families for s in family.samples if s.labels.get("model") == "machine"]
        wanted = [
            ("labels_total", {"label": "inner"}),
            ("null_labels_total", {}),
            ("novelty_count", {}),
            ("novelty_bucket", {"le": "1.0"}),
        ]
        return np.array(
            [
                sum(s.value for s in own if s.name == f"undula_{n}" and by.items() <= s.labels.items())
                for n, by in wanted
            ]
        )

    before = counts()
    with Client(watching.url) as client, client.stream() as stream:
        stream.observe(machines.run(np.random.default_rng(2), ("inner", 5), ("cage", 3)))
    assert (counts() - before).tolist() == [5, 3, 8, 5]

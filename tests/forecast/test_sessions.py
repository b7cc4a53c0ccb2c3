import base64
import contextlib
import json
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed

from forecast.streams import Stream, truth
from helpers import Server, wait_until
from undula.api import messages
from undula.cli.common import load_model
from undula.core.errors import Invalid
from undula.tasks.forecast.live.detectors import TRIGGERS
from undula.tasks.forecast.model import Forecaster
from undula.tasks.forecast.results import SessionOptions, Trajectory

READINGS = np.concatenate([truth("duffing", [1.6, 0.4], 40), truth("duffing", [-1, 1], 40)])
READINGS += 0.03 * np.random.default_rng(0).standard_normal(READINGS.shape)


@pytest.fixture(scope="module")
def model():
    return load_model(Forecaster, "duffing")


def open_sessions(server):
    lines = server.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("undula_open_sessions"))


def test_the_greeting_describes_the_session(server):
    with Stream(server, horizon=7, dt=0.05) as stream:
        expected = {"type": "ready", "model": "duffing", "variables": ["x", "v"], "dt": 0.05, "horizon": 7}
        assert stream.greeting.items() >= (expected | {"trigger": "cusum"}).items()


def test_a_forecast_disturbs_nothing_and_is_what_advance_and_post_give(server):
    with Stream(server, horizon=1) as short, Stream(server, horizon=300) as long:
        short.feed(READINGS)
        forecast = long.feed(READINGS)[-1]["forecast"]
        assert short.ask("checkpoint") == long.ask("checkpoint")
        first, second = short.ask("advance", steps=7), short.ask("advance", steps=293)
    assert (first["step"], second["step"]) == (86, 379)
    assert first["states"] + second["states"] == forecast
    posted = server.post("/forecast", model="duffing", observations=READINGS, horizon=300)
    assert posted["forecast"] == forecast
    assert posted["reencoded_at"] == [40, *first["reencoded_at"], *second["reencoded_at"]]


def test_readings_go_on_after_an_advance(server):
    run = truth("duffing", [1.6, 0.4], 240)
    with Stream(server) as stream:
        stream.feed(run[:30])
        stream.ask("advance", steps=200)
        reply = stream.observe(run[230])
    assert (reply["step"], reply["reencoded"]) == (230, False)
    np.testing.assert_allclose(reply["forecast"], run[231:236], atol=1e-3)


def test_a_session_outlives_its_server(server):
    tokens, expected = {}, {}
    with Server() as doomed, contextlib.ExitStack() as stack:
        for trigger in TRIGGERS:
            with Stream(server, trigger=trigger) as unbroken:
                expected[trigger] = [*unbroken.feed(READINGS)[41:], unbroken.ask("advance", steps=40)]
            stream = stack.enter_context(Stream(doomed, trigger=trigger))
            stream.feed(READINGS[:41])
            tokens[trigger] = stream.ask("checkpoint")["token"]
        doomed.kill()
    for trigger, token in tokens.items():
        with Stream(server) as stream:
            assert stream.ask("resume", token=token) == {"type": "resumed", "step": 40, "trigger": trigger}
            assert [*stream.feed(READINGS[41:]), stream.ask("advance", steps=40)] == expected[trigger]


@pytest.mark.parametrize("name", ["duffing", "repressilator"])
def test_a_session_is_the_same_alone_and_among_500_others(name):
    model, rng = load_model(Forecaster, name), np.random.default_rng(0)
    example, work = np.array(model.details.example), []
    for index in range(501):
        readings = example[index % 200 :][: rng.integers(1, 40)]
        readings = readings + 0.05 * rng.standard_normal(readings.shape) * model.details.spread
        readings[rng.random(readings.shape) < 0.05] = rng.choice([np.nan, 1e200, example[0, 0]])
        work.append((model.layout.new(TRIGGERS[index % 7]), readings, int(rng.integers(1, 200))))

    def together(jobs):
        return model.finish_all([model.follow(*job, SessionOptions()) for job in jobs])

    for job, among in list(zip(work, together(work), strict=True))[::12]:
        (alone,) = together([job])
        assert (alone.reason, alone.reencoded_at, alone.taken.standing, alone.events) == (
            among.reason,
            among.reencoded_at,
            among.taken.standing,
            among.events,
        )
        np.testing.assert_array_equal(alone.states, among.states)


values = st.none() | st.floats(-3, 3) | st.floats(allow_nan=False, allow_infinity=False)
actions = st.tuples(values, values, st.integers(1, 30)) | st.integers(1, 200)


@given(st.sampled_from(TRIGGERS), st.lists(actions, max_size=25))
def test_whatever_comes_the_clock_is_right_the_numbers_finite_and_the_token_good(model, trigger, actions):
    stream, clock = model.stream(horizon=3, trigger=trigger), -1
    for action in actions:
        if isinstance(action, tuple):
            clock += action[2]
            answer = stream.observe(action[:2], clock).model_dump()
            assert (answer["forecast"] is None) == ("reason" in answer)
            json.dumps(answer, allow_nan=False)
        else:
            with contextlib.suppress(Invalid):
                stream.advance(action)
                clock += action
        resumed = stream.resumed(token := stream.checkpoint())
        assert (resumed.step, resumed.trigger, stream.checkpoint()) == (clock, trigger, token)


def test_a_token_with_a_right_checksum_and_wrong_values_is_refused_or_harmless(server):
    rng, outcomes = np.random.default_rng(0), set()
    with Stream(server) as stream:
        stream.feed(READINGS[:41])
        form, version, _, text = stream.ask("checkpoint")["token"].split(".")
        for _ in range(400):
            words = np.frombuffer(base64.urlsafe_b64decode(text), "<f8").copy()
            words[rng.choice(np.r_[:12, : len(words), -110:0])] = rng.choice(
                [np.nan, -1, 1e300, 0, 1e-320, 30]
            )
            body = base64.urlsafe_b64encode(words).decode()
            reply = stream.ask("resume", token=f"{form}.{version}.{zlib.crc32(words):08x}.{body}")
            outcomes.add(reply.get("code"))
            assert stream.ask("advance", steps=2).get("code") in (None, "no_forecast")
            reply = stream.observe(READINGS[43])
            assert reply["drift"] >= 0
            assert reply["forecast"] is None or np.abs(reply["forecast"]).max() < 5
    assert outcomes == {None, "bad_token"}


def test_sessions_are_limited_and_freed_on_every_exit():
    with Server("--max-sessions", 2, "--max-stall-seconds", 0.5, "--max-message-bytes", 20_000) as server:
        with Stream(server) as oversized, Stream(server) as vanishing:
            with Stream(server) as third:
                assert third.greeting["code"] == "overloaded"
                with pytest.raises(ConnectionClosed, match="1013"):
                    third.receive()
            with pytest.raises(ConnectionClosed, match="1009"):
                oversized.ask("resume", token="x" * 30_000)
            vanishing.observe([1, 1])
            vanishing.send("advance", steps=10_000)
            vanishing.socket.socket.shutdown(2)
            wait_until(lambda: open_sessions(server) == 0)

        with (
            Stream(server, connection={"max_queue": 1, "close_timeout": 0.1}) as deaf,
            Stream(server) as other,
        ):
            for _ in range(4000):
                deaf.send("checkpoint")
            assert other.observe([1, 1])["type"] == "forecast"
            wait_until(lambda: open_sessions(server) == 1)
            with pytest.raises(ConnectionClosed):
                for _ in range(4000):
                    deaf.receive()
        assert "Traceback" not in server.log()


def test_a_ping_is_answered_ahead_of_a_backlog(server):
    with Stream(server, connection={"max_queue": None}) as stream:
        stream.observe([1, 1])
        for _ in range(300):
            stream.send("advance", steps=10_000)
        stream.receive()
        assert stream.socket.ping().wait(20)


def test_a_backlog_past_the_read_ahead_is_answered_in_order():
    with (
        Server("--max-message-bytes", 200) as server,
        Stream(server, connection={"max_queue": None}) as stream,
    ):
        assert [reply["step"] for reply in stream.feed(np.tile(READINGS[:40], (30, 1)))] == list(range(1200))
        stream.socket.send(b"\xff", text=True)
        with pytest.raises(ConnectionClosed, match="1007"):
            stream.receive()
        assert "Traceback" not in server.log()


def test_any_asgi_server_gives_the_same_replies(server):
    code = "from undula.api.app import *; import sys, uvicorn\n"
    code += "uvicorn.run(create_app(Settings()), port=int(sys.argv[-1]))"
    with Server(command=[sys.executable, "-c", code]) as stock, Stream(stock) as one, Stream(server) as other:
        assert one.feed(READINGS) == other.feed(READINGS)
        assert one.ask("advance") == other.ask("advance")
        assert one.ask("checkpoint") == other.ask("checkpoint")


def test_replies_are_written_as_their_types_say(model):
    stream = model.stream(horizon=3, interval=0.9)
    replies = [stream.ready(), stream.observe([None, None]), stream.observe(readings=[[1, 1], [50, 1]])]
    replies += [
        stream.advance(4),
        stream.saved(),
        Trajectory(step=0, states=READINGS.T * np.nan, reencoded_at=[]),
    ]
    for reply in replies:
        assert json.loads(messages.write(reply)) == json.loads(reply.model_dump_json())


def test_a_key_goes_in_a_header_or_a_subprotocol():
    with Server(env={"UNDULA_API_KEY": "secret"}) as server:
        with Stream(server) as stream:
            assert stream.greeting["code"] == "unauthorized"
        for connection in [
            {"additional_headers": {"Authorization": "Bearer secret"}},
            {"subprotocols": ["bearer.c2VjcmV0"]},
        ]:
            with Stream(server, connection=connection) as stream:
                assert stream.greeting["type"] == "ready"
        assert stream.socket.subprotocol == "bearer.c2VjcmV0"


@pytest.mark.parametrize("size", [1e12, 1e3, -1])
def test_a_token_with_an_impossible_covariance_is_refused(model, size):
    stream = model.stream()
    stream.observe([1, 1])
    (record,) = records = np.frombuffer(
        bytearray(model.layout.from_token(stream.checkpoint())), model.layout.dtype
    )
    record["track"]["P"] = size
    with pytest.raises(Invalid, match="damaged") as refusal:
        stream.resume(model.layout.to_token(records.tobytes()))
    assert refusal.value.code == "bad_token"

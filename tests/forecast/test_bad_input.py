import pytest
from websockets.exceptions import ConnectionClosed

from forecast.streams import Stream


@pytest.mark.parametrize(
    ("message", "code", "words"),
    [
        ('{"type": "observe", "values": [1]}', "wrong_count", "has 1 values; expected a list of 2, for x, v"),
        ('{"type": "observe", "values": 1}', "wrong_count", "values is 1"),
        ('{"type": "observe", "values": [1, NaN]}', "not_finite", "values[1] is NaN"),
        ('{"type": "observe", "values": [1e999, 0]}', "not_finite", "values[0] is Infinity"),
        ('{"type": "observe", "values": [true, "1"]}', "not_finite", "values[0] is true"),
        ('{"type": "observe", "values": [1, 1], "step": 0}', "bad_step", "expected 1 or later"),
        ('{"type": "observe", "values": [1, 1], "step": 99999999999999999999}', "bad_step", "up to 2^53"),
        ('{"type": "observe", "values": [1, 1], "stpe": 4}', "invalid", "stpe"),
        ('{"type": "observe"}', "invalid", "values"),
        ('{"type": "advance", "steps": 10001}', "bad_horizon", "1 to 10,000"),
        ('{"type": "advance", "steps": 0}', "bad_horizon", "1 to 10,000"),
        ('{"type": "predict"}', "unknown_type", '"predict"; expected one of'),
        ("{}", "unknown_type", "missing"),
        ("[1, 1]", "invalid", "object"),
        ("{", "unreadable", "JSON"),
        (b'{"type": "checkpoint"}', "binary_frame", "binary"),
        ('{"type": "resume", "token": "é"}', "bad_token", "damaged"),
    ],
)
def test_a_bad_message_names_its_cause_and_changes_nothing(server, message, code, words):
    with Stream(server) as stream:
        stream.observe([1, 1])
        before = stream.ask("checkpoint")
        stream.socket.send(message)
        reply = stream.receive()
        assert (reply["type"], reply["code"]) == ("error", code)
        assert words in reply["error"]
        assert stream.ask("checkpoint") == before


def test_a_damaged_or_foreign_token_is_refused(server):
    with Stream(server) as stream, Stream(server, "irma") as other:
        token = stream.ask("checkpoint")["token"]
        assert other.ask("resume", token=token)["code"] == "wrong_model"
        for damaged in (token[:-8], token[:500] + "B" + token[501:], token + "AAAA", token[1:], ""):
            assert stream.ask("resume", token=damaged)["code"] == "bad_token"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "lorenz"}, "the models are"),
        ({"horizon": 10_001}, "1 to 10,000"),
        ({"horizon": "soon"}, "horizon"),
        ({"trigger": "kalman"}, "two-sample"),
        ({"dt": 0.1}, "the time step is 0.1, and model 'duffing' has 0.05"),
        ({"dt": "nan"}, "`dt` is 'nan'; expected a finite number"),
        ({"triger": "ewma"}, "triger"),
    ],
)
def test_a_bad_url_gets_an_error_and_1008(server, options, words):
    with Stream(server, **options) as stream:
        assert words in stream.greeting["error"]
        with pytest.raises(ConnectionClosed, match="1008"):
            stream.receive()


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"observations": []}, 422, "empty"),
        ({"observations": [1, 1]}, 422, "observations[0] is 1; expected a list of 2"),
        ({"observations": [[1, 1], [1, float("inf")]]}, 422, "observations[1][1] is Infinity"),
        ({"observations": [[1, None]]}, 422, "too few usable readings"),
        ({"observations": [[30, 1]]}, 422, "x is far outside the training range, -2."),
        ({"observations": [[1, 1]] * 10_001}, 413, "10,000"),
        ({"horizon": -1}, 422, "1 to 10,000"),
        ({"dt": 1}, 422, "has 0.05"),
        ({"trigger": ""}, 422, "cusum"),
        ({"model": None}, 422, "repressilator"),
    ],
)
def test_a_bad_post_names_its_cause(server, fields, status, words):
    response = server.send("/forecast", **{"model": "duffing", "observations": [[1, 1]]} | fields)
    assert response.status_code == status
    assert words in response.json()["error"]


def test_the_examples_in_the_docs_page_work(server):
    operation = server.http.get("/openapi.json").json()["paths"]["/forecast"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    assert set(examples) == {"duffing", "irma", "repressilator"}
    for example in examples.values():
        assert len(server.post("/forecast", **example["value"])["forecast"]) == 5

import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import signals

SINE = np.sin(np.linspace(0, 25, 200)).tolist()


def test_an_answer_names_its_model_and_sums_to_one(server):
    answer = server.post("/classify", waveform=SINE)
    (listed,) = (
        model for model in server.http.get("/models").json()["models"] if model["task"] == "classify"
    )
    assert (answer["model"], answer["version"], answer["label"]) == ("waveforms", listed["version"], "sin")
    assert list(answer["probabilities"]) == listed["labels"] == signals.LABELS
    assert sum(answer["probabilities"].values()) == pytest.approx(1, abs=1e-5)
    assert server.post("/classify", waveform=[SINE], sample_rate=50) == answer


def test_answers_are_the_same_alone_in_a_list_and_under_load(server):
    rng = np.random.default_rng(0)
    waves = [signals.shape(rng, label, rng.choice([130, 512, 900])) for label in signals.LABELS * 8]
    alone = [server.post("/classify", waveform=wave) for wave in waves]
    with ThreadPoolExecutor(16) as pool:
        crowded = list(pool.map(lambda wave: server.post("/classify", waveform=wave), waves))
    for others in (crowded, server.post("/classify", waveforms=waves)["results"]):
        for one, other in zip(alone, others, strict=True):
            assert other["probabilities"] == pytest.approx(one["probabilities"], abs=1e-4)


BAD_WAVEFORMS = [
    ([], "has 0 samples; expected at least 8"),
    ([1, 2, 3], "has 3 samples; expected at least 8"),
    ([SINE, SINE[:-1]], "[1] has 199 samples"),
    ([SINE, SINE], "has 2 channels"),
    ([*SINE[:9], math.nan], "[9] is NaN"),
    ([math.nan] * 100_001, "[0] is NaN"),
    ([*SINE[:9], -math.inf], "[9] is -Infinity"),
    ([*SINE[:9], 1e39], "[9] is 1e+39"),
    ([*SINE[:9], 10**400], "[9] is 1000"),
    ([*SINE[:9], "1.5"], '[9] is "1.5"'),
    ([*SINE[:9], "\ud800"], "[9] is"),
    ([*SINE[:9], True], "[9] is true"),
    ([*SINE[:9], None], "[9] is null"),
    ([[*SINE[:9], [1]]], "[0][9] is [1]"),
    ([*SINE[:9], [1]], "[9] is [1]"),
    ("[1, 2, 3, 4, 5, 6, 7, 8]", "expected a list of numbers"),
    ("sine", "expected a list of numbers"),
    (None, "expected a list of numbers"),
]


@pytest.mark.parametrize(("waveform", "cause"), BAD_WAVEFORMS, ids=range(len(BAD_WAVEFORMS)))
def test_a_bad_waveform_is_named_and_fails_alone(server, waveform, cause):
    response = server.send("/classify", waveform=waveform)
    assert response.status_code == 422
    assert cause in response.json()["error"]
    before, bad, after = server.post("/classify", waveforms=[SINE, waveform, SINE])["results"]
    assert before["label"] == after["label"] == "sin"
    assert bad == {
        **response.json(),
        "error": response.json()["error"]
        .replace("waveform[", "waveforms[1][")
        .replace("waveform ", "waveforms[1] "),
    }


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "empty"),
        (b'{"waveform": [1, 2', 400, "truncated"),
        (b'{"waveform": [1, 2,, 3]}', 400, "waveform: Invalid JSON: expected value at line 1 column 7"),
        (b'{"waveform": ' + b"[" * 100_000, 400, "truncated"),
        (b'{"waveform": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", 400, "recursion limit"),
        (b"[1, 2]", 422, "expected an object"),
        (b"{}", 422, "exactly one of"),
        (b'{"waveform": [1], "waveforms": [[1]]}', 422, "exactly one of"),
        (b'{"waveform": [1, 2, 3],, }', 400, "byte 23"),
        (b'{"waveform": [1, 2, 3], "waveform": 0}', 422, "waveform is 0"),
        (b'{"waveforms": []}', 422, "is empty"),
        (b'{"wavefrom": [1]}', 422, "unknown field `wavefrom`"),
        (b'{"waveform": [1], "sample_rate": 0}', 422, "sample_rate"),
        (b'{"waveform": [1], "model": "nope"}', 404, "'nope'; the models are ['waveforms']"),
        (b'{"waveform": [%s0]}' % (b"0," * 2_000_000), 413, "2,000,000"),
        (b'{"waveforms": [%s0]}' % (b"0," * 10_000), 413, "10,000"),
        (b'{"waveforms": [%s0]}' % (b"0," * 5_000_000), 413, "10,000"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_a_bad_request_names_its_cause(server, body, status, cause):
    response = server.http.post("/classify", content=body)
    assert (response.status_code, set(response.json())) == (status, {"error", "code", "status"})
    assert cause in response.json()["error"]


def test_the_most_waveforms_that_a_request_may_hold(server):
    assert len(server.post("/classify", waveforms=[SINE[:8]] * 10_000)["results"]) == 10_000


@given(
    st.lists(
        st.floats(width=32, allow_nan=False, allow_infinity=False) | st.floats(-1e-300, 1e-300), min_size=8
    )
)
def test_any_finite_waveform_gets_finite_probabilities(server, waveform):
    assert sum(server.post("/classify", waveform=waveform)["probabilities"].values()) == pytest.approx(
        1, abs=1e-4
    )


values = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists)
names = st.sampled_from(["waveform", "waveforms", "text", "texts", "model", "sample_rate", "per_token"])


@given(st.sampled_from(["/classify", "/perplexity"]), st.dictionaries(names, values, max_size=2))
def test_no_request_gives_a_500(server, path, fields):
    response = server.http.post(path, content=json.dumps(fields))
    assert response.status_code in (200, 404, 422)

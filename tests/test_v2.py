import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

T = np.linspace(0, 25, 300)
WAVES = np.stack([np.sin(T), np.sign(np.sin(T)), 0 * T])[:, None]
TEXTS = ["The tide turned.", "潮が変わった。"]


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def tensor(name, values, binary=True):
    result = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    result.set_data_from_numpy(values, binary)
    return result


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("english")
    assert not client.is_model_ready("nope") and not client.is_model_ready("english", "0")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.get_model_metadata("waveforms")["inputs"][0]["shape"] == [-1, 1, -1]
    assert client.get_model_metadata("english")["platform"] == "onnx_onnxv1"
    assert client.get_model_config("waveforms")["input"] == [
        {"name": "waveforms", "data_type": "TYPE_FP32", "dims": [1, -1]}
    ]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    "waves", [WAVES.astype("f4"), WAVES[:, 0], np.tile(WAVES * 999, (99, 1, 1)).astype("i2")]
)
def test_a_classifier_answers_as_it_does_over_rest(server, client, waves, binary):
    result = client.infer("waveforms", [tensor("waveforms", waves, binary)], request_id="7")
    assert result.get_response()["id"] == "7"
    assert result.as_numpy("label").tolist() == [b"sin", b"square", b""] * (len(waves) // 3)
    expected = [
        list(r["probabilities"].values()) for r in server.post("/classify", waveforms=waves)["results"]
    ]
    np.testing.assert_allclose(result.as_numpy("probabilities"), expected, atol=1e-4)


@pytest.mark.parametrize("binary", [True, False])
def test_a_language_model_answers_as_it_does_over_rest(server, client, binary):
    outputs = [triton.InferRequestedOutput("log_likelihood", binary)]
    result = client.infer("english", [tensor("texts", np.array(TEXTS, object), binary)], outputs=outputs)
    expected = [result["log_likelihood"] for result in server.post("/perplexity", texts=TEXTS)["results"]]
    np.testing.assert_allclose(result.as_numpy("log_likelihood"), expected, atol=1e-3)
    assert result.as_numpy("perplexity") is None
    result = client.infer("english", [tensor("texts", np.array(TEXTS, object), binary)])
    assert result.as_numpy("flag").tolist() == [b"", b"surprising"]
    assert result.as_numpy("percentile")[1] == server.post("/perplexity", text=TEXTS[1])["percentile"]


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_the_client_may_compress(client, coding):
    options = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}
    assert client.infer("waveforms", [tensor("waveforms", WAVES)], **options).as_numpy("label")[0] == b"sin"


def test_every_example_in_the_docs_runs(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    for path in (path for path in paths if "{" in path):
        ((method, entry),) = paths[path].items()
        url = path.format(**{parameter["name"]: parameter["example"] for parameter in entry["parameters"]})
        (body,) = (
            entry["requestBody"]["content"]["application/json"]["examples"].values()
            if method == "post"
            else [{}]
        )
        assert server.http.request(method, url, json=body.get("value")).status_code == 200


def test_the_client_shows_the_cause_of_an_error(client):
    waves = np.tile(WAVES, (99, 1, 1))
    waves[250, 0, 7] = np.nan
    with pytest.raises(InferenceServerException, match=r"waveforms\[250\]\[7\] is nan"):
        client.infer("waveforms", [tensor("waveforms", waves)])


def infer(server, **changes):
    tensor = {"name": "waveforms", "datatype": "FP32", "shape": WAVES.shape, "data": WAVES}
    return server.send("/v2/models/waveforms/infer", inputs=[tensor | changes])


def test_data_may_be_nested_or_flat(server):
    assert infer(server).json() == infer(server, data=WAVES.ravel()).json()
    assert infer(server).json()["outputs"][0]["data"] == ["sin", "square", ""]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "x"}, "expected 'waveforms'"),
        ({"datatype": "BOOL"}, "of BOOL"),
        ({"shape": [2, 1, 300]}, "has 3 rows"),
        ({"shape": [3, 1, 299]}, "has the shape [1, 300]"),
        ({"data": [1, 2]}, "900 numbers"),
        ({"data": [0] * 299 + ["a,b"] + [0] * 599}, 'data[299] is "a,b"'),
        ({"shape": [10**9, 1, 300]}, "the limit is 10,000"),
        ({"parameters": {"binary_data_size": 8}}, "exactly one of"),
    ],
)
def test_a_tensor_that_disagrees_with_itself_is_refused(server, changes, cause):
    assert cause in infer(server, **changes).json()["error"]

"""Models in process: `undula.load`, and the `train_*` functions."""

import asyncio
import errno
import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undula
from helpers import UNDULA, Server, modules_after
from undula import Client, UndulaError
from undula.core.bundle import SHIPPED, Bundle
from undula.core.errors import Invalid, NotFound

T = np.linspace(0, 25, 200)
WAVES = np.stack([np.sin(T), np.sign(np.sin(T))])
TEXTS = ["The tide turned.", "", "Before dawn, the wind rose."]


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def plain(found):
    if isinstance(found, list):
        return list(map(plain, found))
    if isinstance(found, UndulaError):
        return type(found), found.status, found.code, str(found)
    return type(found), found.model_dump()


def assert_alike(found, expected):
    if isinstance(expected, dict):
        found, expected = list(found.items()), list(expected.items())
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    else:
        assert found == (
            pytest.approx(expected, rel=1e-4, abs=1e-5) if isinstance(expected, float) else expected
        )


def test_loading_and_running_need_no_torch_and_no_server():
    code = (
        "import undula; undula.load('english').perplexity('a'); undula.load('waveforms').classify(range(99))"
    )
    assert not {"torch", "fastapi", "uvicorn"} & modules_after(code)


@pytest.mark.parametrize(
    ("name", "call", "argument"),
    [
        ("waveforms", "classify", WAVES[0].tolist()),
        ("waveforms", "classify", pd.DataFrame({"volts": WAVES[1]})),
        ("waveforms", "classify_many", pd.DataFrame(WAVES)),
        ("waveforms", "classify_many", [WAVES[0], [1, 2], "sine", WAVES[1, :150], WAVES[0] * np.nan, WAVES]),
        ("waveforms", "classify_many", []),
        ("english", "perplexity", TEXTS[0]),
        ("english", "perplexity_many", pd.Series([*TEXTS, None])),
        ("english", "perplexity_many", pd.DataFrame({"text": TEXTS})),
        ("duffing", "forecast", [[1.5, 0.0], [None, -0.094]]),
        ("duffing", "forecast", pd.DataFrame({"v": [0.0], "note": ["a"], "x": [1.5]})),
    ],
)
def test_a_local_model_answers_as_the_client_does_inside_a_running_loop(client, name, call, argument):
    async def in_a_notebook():
        return getattr(undula.load(name), call)(argument)

    assert_alike(plain(asyncio.run(in_a_notebook())), plain(getattr(client, call)(argument, name)))


def test_files_and_sessions_are_the_same_too(client, tmp_path):
    np.savetxt(tmp_path / "a.csv", WAVES.T, delimiter=",", header="a,b", comments="")
    found = undula.load(SHIPPED / "waveforms").classify_file(tmp_path / "a.csv", columns=["b"])
    assert [(result.name, result.label) for result in found] == [("b", "square")]
    assert_alike(plain(found), plain(client.classify_file(tmp_path / "a.csv", columns=["b"])))
    with undula.load("duffing").stream(horizon=5) as local, client.stream("duffing", horizon=5) as remote:
        local.observe({"v": 0.0, "x": 1.5})
        remote.resume(local.checkpoint())
        assert_alike(plain(local.observe([1.498, -0.094])), plain(remote.observe([1.498, -0.094])))


def test_an_error_has_its_own_class_and_status_and_names_options_as_python_does(client):
    for model in (client, undula.load("waveforms")):
        with pytest.raises(Invalid, match="`sample_rate` is") as caught:
            model.classify(WAVES[0], sample_rate=-1)
        assert caught.value.status == 422
    with pytest.raises(NotFound, match=r"no bundle 'nope'.*'waveforms'"):
        undula.load("nope")
    with pytest.raises(Invalid, match="`max_sample` is unknown"):
        undula.load("waveforms", max_sample=9)


def test_the_client_splits_what_is_over_a_limit_and_errors_keep_their_index():
    waves, texts = np.tile(WAVES, (6, 1)), TEXTS * 4
    waves[9, 3], texts[6] = np.inf, "a" * 99
    limits = "--max-items", 5, "--max-body-bytes", 5000, "--max-text-bytes", 50
    with Server(*limits) as server, Client(server.url) as client:
        assert_alike(plain(client.classify_many(waves)), plain(undula.load("waveforms").classify_many(waves)))
        assert client.classify_many([np.zeros(999), WAVES[0]])[0].code == "too_large"
        found, expected = client.perplexity_many(texts), undula.load("english").perplexity_many(texts)
    assert (found.pop(6).code, str(found[9])[:9]) == ("too_long", "texts[10]")
    assert_alike(plain(found), plain(expected[:6] + expected[7:]))


def test_a_body_may_be_what_numpy_saves(server):
    def post(*arrays, cut=None):
        file = io.BytesIO()
        for array in arrays:
            np.save(file, array)
        return server.http.post("/classify?model=waveforms", content=file.getvalue()[:cut]).json()

    assert post(WAVES[0])["label"] == "sin"
    many = post(np.asfortranarray(WAVES[:, None]), (WAVES[1, :150] * 99).astype(">i2"))["results"]
    assert [result["label"] for result in many] == ["sin", "square", "square"]
    assert {post(WAVES, cut=cut)["code"] for cut in (7, 40, -1)} | {post(np.array([None]))["code"]} == {
        "unreadable"
    }
    assert post(np.zeros((10_001, 1, 0)))["code"] == "too_many"


def test_each_task_trains_from_memory_inside_a_running_loop(tmp_path):
    rng = np.random.default_rng(0)
    periods = np.repeat([5, 11], 10)
    tones = np.sin(2 * np.pi * (np.arange(40) / periods[:, None] + rng.random((20, 1))))
    log = pd.DataFrame({"a": np.sin(np.arange(400) / 4), "b": np.cos(np.arange(400) / 4)})
    lines = [" ".join(rng.choice(["tide", "wind", "rose", "fell"], 9)) for _ in range(200)]

    async def in_a_notebook():
        return (
            undula.train_classifier(tones, periods, out=tmp_path / "tones", sample_rate=100),
            undula.train_forecaster(log[:380], out=tmp_path / "rig", dt=0.5, minutes=0.05),
            undula.train_language(lines, out=tmp_path / "log", epochs=2, device="cpu"),
        )

    classifier, forecaster, scorer = models = asyncio.run(in_a_notebook())
    assert classifier.classify(np.sin(2 * np.pi * np.arange(40) / 11)).label == "11"
    np.testing.assert_allclose(
        forecaster.forecast(log[:380], horizon=20, dt=0.5).forecast, log[380:], atol=0.05
    )
    assert scorer.perplexity(lines[0]).bits_per_byte < scorer.perplexity("Quartz sphinx").bits_per_byte
    assert [undula.load(tmp_path / model.name).summary() for model in models] == [
        model.summary() for model in models
    ]
    with pytest.raises(Invalid, match="choose another `out`, or pass `overwrite`"):
        undula.train_language(lines, out=tmp_path / "log")


def test_training_finishes_when_nobody_reads_its_output(tmp_path):
    (tmp_path / "text.txt").write_text("The tide turned before dawn.\n" * 200)
    command = [
        *UNDULA,
        "train",
        "language",
        tmp_path / "text.txt",
        "--epochs",
        "1",
        "--out",
        tmp_path / "out",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as training:
        training.stdout.close()
    assert training.returncode == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} >= {"manifest.json", "checkpoint.pt"}


@pytest.mark.parametrize(
    ("closing", "cause"), [("<&-", "standard input"), ("</dev/null >&-", "standard output")]
)
def test_a_closed_stream_gets_a_message(closing, cause):
    done = subprocess.run(
        ["sh", "-c", f'"$@" {closing}', "-", *UNDULA, "perplexity"], capture_output=True, text=True
    )
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


def test_a_full_disk_leaves_the_bundle_that_was_there(tmp_path, monkeypatch):
    Bundle.assemble("a", "classify", {"model.onnx": b"old"}, details={}).write(tmp_path)
    before, write = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.write_bytes

    def until_full(path, data):
        write(path, data[:3])
        if len(data) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(UndulaError, match="No space left"):
        Bundle.assemble("a", "classify", {"model.onnx": b"new"}, details={}).write(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_what_is_no_number_is_named_by_its_place():
    model = undula.load("waveforms")
    with pytest.raises(Invalid, match=r"waveform\[2\] is None"):
        model.classify([1, 2.5, None, *range(99)])
    with pytest.raises(Invalid, match="waveforms is None"):
        model.classify_many(None)

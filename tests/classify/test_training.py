"""Whole trainings, exported and served."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import machines
import undula
from helpers import Server
from machines import RATE, WINDOW
from undula.core.errors import UndulaError
from undula_training.export import export

PITCHES = {"低い": 300, "hög $x$": 900}


def tone(rng, pitch, rate=8000, seconds=None):
    t = np.arange(round(rate * (seconds or rng.uniform(0.05, 0.1)))) / rate
    return np.sin(2 * np.pi * pitch * rng.uniform(0.9, 1.1) * t + rng.uniform(0, 6)) + rng.normal(
        0, 0.2, len(t)
    )


def three_leads(rng, label):
    """In microvolts. The classes differ only in the second channel's amplitude or offset; the third is dead."""
    x = np.sin(np.linspace(0, 20, 60) + rng.uniform(0, 6, (3, 1))) + rng.normal(0, 0.1, (3, 60))
    x[1], x[2] = {"plain": x[1], "loud": 2 * x[1], "raised": x[1] + 1, "off": 0}[label], 0
    return x * (0 if label == "off" else 1e-6)


LEADS = ["plain", "loud", "raised", "off"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    for (label, pitch), count in zip(PITCHES.items(), (5, 25), strict=True):
        (root / "tones" / label).mkdir(parents=True)
        for index in range(count):
            soundfile.write(root / "tones" / label / f"{index}.wav", tone(rng, pitch) / 3, 8000)
    for number, label in enumerate(LEADS):
        (root / "leads" / label).mkdir(parents=True)
        for index in range(6):
            frame = pd.DataFrame(three_leads(rng, label).T, columns=["a", "b", "c"]).assign(label=number)
            frame.to_csv(root / "leads" / label / f"{index}.csv", index=False)
    undula.train_classifier(root / "tones", out=root / "models/tones")
    validation = [three_leads(rng, label) for label in LEADS * 5], LEADS * 5
    undula.train_classifier(root / "leads", out=root / "models/leads", validation=validation, network="whole")
    return root


@pytest.fixture(scope="module")
def own(root):
    with Server("--models", root / "models") as server:
        yield server


def labels(server, model, waveforms):
    return [
        result["label"] for result in server.post("/classify", model=model, waveforms=waveforms)["results"]
    ]


def test_few_unbalanced_recordings_of_mixed_lengths_are_learned(own):
    rng, truth = np.random.default_rng(1), list(PITCHES) * 20
    assert (
        labels(own, "tones", [tone(rng, PITCHES[label], seconds=rng.uniform(0.04, 0.5)) for label in truth])
        == truth
    )
    assert labels(own, "tones", [rng.normal(size=600).cumsum(), np.zeros(8)]) == [None, None]


def test_a_signal_far_longer_than_trainings_gets_a_timeline(own):
    rng = np.random.default_rng(1)
    answer = own.post(
        "/classify", model="tones", waveform=np.hstack([tone(rng, p, seconds=2) for p in (300, 900)])
    )
    assert [segment["label"] for segment in answer["segments"]] == list(PITCHES)


def test_another_sample_rate_is_resampled_or_refused(own):
    fast = tone(np.random.default_rng(2), 900, rate=24_000)
    assert own.post("/classify", model="tones", waveform=fast, sample_rate=24_000)["label"] == "hög $x$"
    refusal = own.send("/classify", model="tones", waveform=fast, sample_rate=4000).json()
    assert "4000 Hz; 'tones' needs 8000 Hz" in refusal["error"]


def test_amplitude_offset_and_silence_tell_classes_apart_beside_a_dead_channel(root, own):
    rng = np.random.default_rng(3)
    assert labels(own, "leads", [three_leads(rng, label) for label in LEADS * 15]) == LEADS * 15
    model = undula.load(root / "models/leads")
    assert (model.scores["right"], model.scores["samples"]) == (1, 20)
    assert model.describe()["channel_names"] == [
        "a",
        "b",
        "c",
    ]  # the label column would have leaked the answer


def test_a_model_of_one_length_refuses_another(own):
    refusal = own.send("/classify", model="leads", waveform=np.ones((3, 61))).json()
    assert "has 61 samples; 'leads' takes exactly 60" in refusal["error"]


def test_with_several_models_the_error_lists_them(own):
    assert "['leads', 'tones']" in own.send("/classify", waveform=[0] * 60).json()["error"]


def test_a_bundle_is_never_replaced_silently(root):
    with pytest.raises(UndulaError, match="overwrite"):
        undula.train_classifier(root / "tones", out=root / "models/leads")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", ["tones", "leads"])
def test_torchscript_gives_the_served_answers(root, name):
    export(root / "models" / name, root / f"{name}.pt", "torchscript")
    model, rng = undula.load(root / "models" / name), np.random.default_rng(4)
    x = np.stack(
        [tone(rng, 550, seconds=0.07)[None] if name == "tones" else three_leads(rng, each) for each in LEADS]
    )
    probabilities, novelty = torch.jit.load(root / f"{name}.pt")(torch.from_numpy(model.preparation.apply(x)))
    served = model.classify_many(x)
    np.testing.assert_allclose(
        probabilities.detach(), [list(a.probabilities.values()) for a in served], atol=1e-3
    )
    np.testing.assert_allclose(novelty, [answer.novelty for answer in served], atol=1e-3)


def test_one_recording_a_class_is_cut_into_windows_and_training_says_so(plant, machine):
    printed = (plant / "printed.txt").read_text()
    assert "windows of 512 samples (0.064 s), as whole recordings are too few" in printed
    assert "a later stretch" in printed and "Keeping the ridge votes alone" in printed
    assert (machine.scores["right"], machine.scores["unit"]) == (1, "windows")
    assert machine.describe().items() >= {"window": WINDOW, "length": None, "units": ["V", "V"]}.items()


def test_healthy_recordings_alone_make_a_model(tmp_path):
    rng = np.random.default_rng(5)
    healthy = [machines.run(rng, ("healthy", 10)) for _ in range(2)]
    model = undula.train_classifier(healthy, out=tmp_path / "m", sample_rate=RATE, window="32ms", hop=128)
    assert (model.labels, model.describe()["window"], model.describe()["hop"]) == (["normal"], 256, 128)
    answer = model.classify(machines.run(rng, ("healthy", 10), ("inner", 10), ("healthy", 10)))
    assert [segment.label for segment in answer.segments] == ["normal", None, "normal"]
    assert [s.end for s in answer.segments] == pytest.approx(np.array([10, 20, 30]) * WINDOW, abs=128)


def test_a_class_is_added_from_a_label_column_without_the_first_data(plant, tmp_path):
    rng = np.random.default_rng(6)
    x = machines.run(rng, ("cage", 4), ("healthy", 2))
    frame = pd.DataFrame(
        {"fan": x[1], "state": np.repeat(["cage", "healthy"], [4 * WINDOW, 2 * WINDOW]), "drive": x[0]}
    )
    model = undula.train_classifier(
        frame, out=tmp_path / "m", label_column="state", add_to=plant / "models/machine"
    )
    assert model.labels == ["healthy", "inner", "outer", "cage"]
    for state, label in [*zip(model.labels, model.labels, strict=True), ("ball", None)]:
        assert {
            window.label for window in model.stream().observe(machines.run(rng, (state, 30))).windows
        } == {label}


def test_a_flat_signal_gets_no_label_from_a_model_of_format_1(request):
    model = undula.load(request.config.rootpath / "tests/released/format1/recordings")
    flat, wave = model.classify_many([np.zeros(32), np.sin(2 * np.pi * np.arange(32) / 5)])
    assert (
        flat.label is None
        and 1 <= flat.novelty < np.inf
        and sum(flat.probabilities.values()) == pytest.approx(1)
    )
    assert wave.probabilities["p5"] > 0.5


SHORT, LONG = np.random.default_rng(7).normal(size=(2, 40)), np.random.default_rng(7).normal(size=(2, 4000))


@pytest.mark.parametrize(
    ("signals", "options", "cause"),
    [
        (SHORT, {}, "too few to learn from whole"),
        (LONG, {"window": "0.2s"}, "has no rate"),
        (LONG, {"window": "soon"}, "expected a count of samples"),
        (LONG, {"window": 4}, "expected 16 to"),
        (LONG, {"window": 5000}, "no recording of 'a' is as long"),
        (LONG, {"window": 4000}, "too few to hold any out"),
        (LONG, {"window": 256, "hop": 300}, "expected 16 to 256"),
        (LONG, {"groups": [1]}, "2 signals and 1 groups"),
        (LONG, {"groups": [1, None]}, r"groups\[1\] is missing"),
        (LONG * [[1], [np.nan]], {}, r"signals\[1\]\[0\] is nan"),
        ([LONG, LONG[0]], {}, "has 1 channels; expected 2"),
        (LONG, {"add_to": "tests/released/format1/recordings"}, "keeps no examples"),
    ],
)
def test_data_that_cannot_be_learned_is_refused_with_the_cause(signals, options, cause, tmp_path):
    with pytest.raises(UndulaError, match=cause):
        undula.train_classifier(signals, ["a", "b"], out=tmp_path / "m", **options)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    "names", [("ok/1.csv", "ok/2.csv"), ("ok/run.csv", "bad/run.csv"), ("a0.5.csv", "a0.7.csv")]
)
def test_files_that_may_be_one_class_or_a_class_each_are_refused(tmp_path, names):
    files = [machines.save(tmp_path / name, np.random.default_rng(0).normal(size=(2, 99))) for name in names]
    with pytest.raises(UndulaError, match="named alike, so they may be one class or two"):
        undula.train_classifier(files, out=tmp_path / "model")


def test_a_frames_time_gives_the_rate_and_is_no_channel_to_tell_the_class_by(tmp_path):
    noise, times = np.random.default_rng(0).normal(size=(40, 200)), np.arange(8000).reshape(40, 200) / 100
    frames = [pd.DataFrame({"time": time, "v (V)": v}) for time, v in zip(times, noise, strict=True)]
    model = undula.train_classifier(frames, pd.DataFrame({"y": np.repeat([1, 2], 20)}), out=tmp_path / "m")
    found = model.describe()
    assert (found["labels"], found["channel_names"], found["units"]) == (["1", "2"], ["v (V)"], ["V"])
    assert found["sample_rate"] == 100 and model.scores["right"] < 0.75
    assert model.classify(frames[0]) == model.classify(noise[0])
    with pytest.raises(UndulaError, match=r"`labels` has the shape \[40, 2\]"):
        undula.train_classifier(noise, np.eye(2).repeat(20, 0), out=tmp_path / "m")

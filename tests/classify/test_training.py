import json
import wave
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import signals
from helpers import Server, undula
from undula.readers import Signal
from undula.tasks.classify.preparation import Preparation
from undula_training.classifier import bank_recipe, recipe, recordings
from undula_training.classifier.model import ThreeEnzyme, statistics
from undula_training.classifier.ridge import Blend, Ridge
from undula_training.run import Run, RunOptions

PITCHES = {"低い": 300, "hög $x$": 900}


def tone(rng, pitch, rate=8000, seconds=None):
    t = np.arange(round(rate * (seconds or rng.uniform(0.05, 0.1)))) / rate
    return np.sin(2 * np.pi * pitch * rng.uniform(0.9, 1.1) * t + rng.uniform(0, 6)) + rng.normal(
        0, 0.2, len(t)
    )


def two_leads(rng, label):
    """The classes differ only in the second channel's amplitude or offset."""
    x = np.sin(np.linspace(0, 20, 60) + rng.uniform(0, 6, (2, 1))) + rng.normal(0, 0.1, (2, 60))
    x[1] = {"plain": x[1], "loud": 2 * x[1], "raised": x[1] + 1}[label]
    return x * 1e-6


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    for (label, pitch), count in zip(PITCHES.items(), (5, 25), strict=True):
        (root / "tones" / label).mkdir(parents=True)
        for index in range(count):
            with wave.open(str(root / "tones" / label / f"{index}.wav"), "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes((tone(rng, pitch) * 9000).astype("<i2").tobytes())
    for part in ("leads", "more leads"):
        for label in ("plain", "loud", "raised"):
            (root / part / label).mkdir(parents=True)
            for index in range(5):
                np.savetxt(root / part / label / f"{index}.csv", two_leads(rng, label).T, delimiter=",")
    done = undula("train", "classifier", root / "tones", "--out", root / "models/tones")
    assert "a random fifth of each class (6 of 30" in done.stdout
    undula(
        "train",
        "classifier",
        root / "leads",
        "--validation",
        root / "more leads",
        "--out",
        root / "models/leads",
    )
    return root


@pytest.fixture(scope="module")
def own(root):
    with Server("--models", root / "models") as server:
        yield server


def test_few_unbalanced_recordings_of_mixed_lengths_are_learned(own):
    rng, truth = np.random.default_rng(1), list(PITCHES) * 20
    waves = [tone(rng, PITCHES[label], seconds=rng.uniform(0.04, 0.5)) for label in truth]
    assert [
        result["label"] for result in own.post("/classify", model="tones", waveforms=waves)["results"]
    ] == truth
    assert own.post("/classify", model="tones", waveform=rng.normal(size=600).cumsum())["label"] is None


def test_another_sample_rate_is_resampled_or_refused(own):
    fast = tone(np.random.default_rng(2), 900, rate=24_000)
    assert own.post("/classify", model="tones", waveform=fast, sample_rate=24_000)["label"] == "hög $x$"
    refusal = own.send("/classify", model="tones", waveform=fast, sample_rate=4000).json()
    assert "4000 Hz; 'tones' needs 8000 Hz" in refusal["error"]


def test_amplitude_and_offset_tell_classes_apart(own):
    rng, truth = np.random.default_rng(3), ["plain", "loud", "raised"] * 15
    results = own.post("/classify", model="leads", waveforms=[two_leads(rng, label) for label in truth])[
        "results"
    ]
    assert [result["label"] for result in results] == truth


def test_a_model_of_one_length_refuses_another(own):
    refusal = own.send("/classify", model="leads", waveform=np.ones((2, 61))).json()
    assert "has 61 samples; 'leads' takes exactly 60" in refusal["error"]


def test_with_several_models_the_error_lists_them(own):
    assert "['leads', 'tones']" in own.send("/classify", waveform=[0] * 60).json()["error"]


def test_a_bundle_is_never_replaced_silently(root):
    done = undula("train", "classifier", root / "tones", "--out", root / "models/leads", succeeds=False)
    assert "--overwrite" in done.stderr


def test_evaluate_reports_and_draws(root):
    done = undula(
        "evaluate", root / "models/leads", root / "more leads", "--json", "--plot", root / "matrix.png"
    )
    assert json.loads(done.stdout)["confusion"] == (5 * np.eye(3)).tolist()
    assert (root / "matrix.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_gives_the_served_answers(root, own):
    undula(
        "export", root / "models/tones/checkpoint.pt", "--out", root / "tones.pt", "--format", "torchscript"
    )
    x = np.stack([tone(np.random.default_rng(seed), 550, seconds=0.07) for seed in range(3)])
    z = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    probabilities, _ = torch.jit.load(root / "tones.pt")(torch.tensor(z[:, None], dtype=torch.float32))
    served = [
        list(r["probabilities"].values())
        for r in own.post("/classify", model="tones", waveforms=x)["results"]
    ]
    np.testing.assert_allclose(probabilities.detach(), served, atol=1e-3)


def test_left_out_votes_equal_refitting_without_the_recording():
    torch.manual_seed(0)
    ridge = Ridge([torch.randn(12, 7) for _ in range(5)], F.one_hot(torch.arange(12) % 3))
    blend = Blend((1.0, 2.0, 1.0, 0.5, 0.0), penalty=0.1, error=0)
    shares = np.sqrt(np.array(blend.weights) / sum(blend.weights))
    design = np.hstack(
        [*(f.numpy() * s for f, s in zip(ridge.features, shares, strict=True)), np.ones((12, 1))]
    )
    solution = np.linalg.solve(
        design[1:].T @ design[1:] + 0.1 * np.eye(36), design[1:].T @ ridge.targets[1:].numpy()
    )
    np.testing.assert_allclose(ridge.solve(blend)[1][0].sum(0), design[0] @ solution, atol=1e-4)


def test_more_recordings_than_one_block_are_all_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(bank_recipe, "BLOCK", 16)
    rng = np.random.default_rng(4)
    data = [Signal("", tone(rng, pitch, seconds=0.01)[None], label=str(pitch)) for pitch in [500, 1500] * 30]
    done = bank_recipe.train(
        Run(RunOptions(out=tmp_path)), data[:40], ["500", "1500"], recordings.preparation_for(data, None)
    )
    network = ThreeEnzyme(recipe.Config(**done.config))
    network.load_state_dict(done.weights)
    x = Preparation(**done.details["preparation"]).apply(np.stack([signal.values for signal in data[40:]]))
    assert network(torch.from_numpy(x))[0].argmax(1).tolist() == [0, 1] * 10


def test_the_default_recipe_learns_the_shapes(tmp_path):
    preset = replace(recipe.PRESETS["default"], fresh=4096, passes=8, epochs=2, validation=256)
    network = ThreeEnzyme(preset.config)
    network.load_state_dict(recipe.train(Run(RunOptions(out=tmp_path)), preset).weights)
    rng = np.random.default_rng(5)
    x = preset.details.preparation.apply(
        np.stack([signals.paper(rng, label)[None] for label in [*signals.PAPER] * 20])
    )
    assert (network(torch.from_numpy(x))[0].argmax(1) == torch.arange(100) % 5).float().mean() > 0.8


def test_the_paper_preset_follows_the_published_equations():
    preset = recipe.PRESETS["paper"]
    network, x = ThreeEnzyme(preset.config).eval(), torch.randn(2, 1, 512)
    h = network.stem.mlp(x.transpose(1, 2)) + network.positions
    for layer in network.transformer:
        standard = torch.nn.TransformerEncoderLayer(128, 8, 512, dropout=0, batch_first=True)
        standard.self_attn.in_proj_weight, standard.self_attn.in_proj_bias = layer.qkv.weight, layer.qkv.bias
        standard.self_attn.out_proj, standard.linear1, standard.linear2 = (
            layer.out,
            layer.mlp[0],
            layer.mlp[2],
        )
        h = standard(h)
    g, memory = h.mean(1), network.memory
    scale, bias = memory.modulation(
        (memory.key(g) @ memory.prototypes.T).softmax(-1) @ memory.prototypes
    ).chunk(2, -1)
    raw = torch.cat([x.mean(-1), x.var(-1, correction=0), x.amax(-1) - x.amin(-1)], dim=1)
    expected = network.head(g * torch.sigmoid(scale + 1) + 0.1 * bias + 0.5 * network.gate(raw))
    torch.testing.assert_close(
        network.logits(network.stem(x)[0], statistics(x)), expected, atol=1e-4, rtol=1e-4
    )
    groups = network.parameter_groups(preset.rates)
    assert [group["lr"] for group in groups] == [1e-4, 1e-3, 1e-2]
    assert sum(len(group["params"]) for group in groups) == len(list(network.parameters()))

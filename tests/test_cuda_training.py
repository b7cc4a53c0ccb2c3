"""Training on a GPU. This needs torch's CUDA, and not onnxruntime's."""

import numpy as np
import pytest
import torch

import undula
from undula.core.bundle import Bundle
from undula_training.export import export

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

RNG = np.random.default_rng(0)
WAVES = np.sin(np.linspace(0, 6, 100) * np.repeat([2, 5], 40)[:, None]) + RNG.normal(0, 0.3, (80, 100))
TEXT = " ".join(f"The {a} saw the {b}." for a, b in RNG.choice(["cat", "dog", "owl", "fox"], (3000, 2)))


def trained_on(bundle):
    """Its checkpoint must open where there is no GPU, and even in a plain `torch.load`."""
    weights = torch.load(bundle / "checkpoint.pt")["weights"]
    assert {tensor.device.type for tensor in weights.values()} == {"cpu"}
    export(bundle, bundle.with_suffix(".pt"), "torchscript")
    return Bundle.read(bundle).manifest.training["device"]


def test_a_whole_classifier_learns_recordings(tmp_path):
    labels = np.repeat(["slow", "fast"], 40)
    model = undula.train_classifier(
        WAVES[::2], labels[::2], out=tmp_path / "a", network="whole", device="cuda"
    )
    assert trained_on(tmp_path / "a") == "cuda"
    assert [max(r.probabilities, key=r.probabilities.get) for r in model.classify_many(WAVES[1::2])] == list(
        labels[1::2]
    )


def test_a_language_model_learns_and_leaves_the_callers_random_numbers(tmp_path):
    before = torch.cuda.get_rng_state()
    model = undula.train_language([TEXT], out=tmp_path / "a", epochs=8, device="cuda")
    assert torch.equal(torch.cuda.get_rng_state(), before)
    assert trained_on(tmp_path / "a") == "cuda"
    assert (
        model.perplexity("The owl saw the cat.").perplexity
        < model.perplexity("saw The the cat owl.").perplexity / 3
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_koopman_network_beats_holding_still(tmp_path, preset):
    from undula_training.forecaster.evaluate import fresh_runs

    model = undula.train_forecaster(
        system="duffing", preset=preset, out=tmp_path / "a", minutes=0.5, device="cuda"
    )
    assert trained_on(tmp_path / "a") == "cuda"
    runs = fresh_runs("duffing", 20, 1)[:, :11]
    forecasts = np.array([model.forecast(run[:1], horizon=10).forecast for run in runs])
    assert np.abs(forecasts - runs[:, 1:]).mean() < np.abs(runs[:, :1] - runs[:, 1:]).mean() / 2

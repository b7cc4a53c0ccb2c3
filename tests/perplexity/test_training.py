import gzip
import json
import random
from dataclasses import replace
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax
from tokenizers import Tokenizer

import undula
from helpers import Server
from helpers import undula as command
from undula.core.bundle import Bundle
from undula_training.checkpoint import Checkpoint
from undula_training.language.base import from_graph
from undula_training.language.data import hold_out
from undula_training.language.model import SinTransformer
from undula_training.language.recipe import PRESETS, warm_restarts


def sentences(seed, count):
    rng = random.Random(seed)
    parts = [
        ["The pump", "A valve", "Датчик"],
        ["opened", "stalled", "rang"],
        ["at noon.", "twice.", "again."],
    ]
    return [" ".join(map(rng.choice, parts)) for _ in range(count)]


def reference(weights, config, tokens):
    """The log-probability of each token after the first, in float64 NumPy."""
    w = {name: tensor.double().numpy() for name, tensor in weights.items()}
    n, heads, activation = len(tokens) - 1, config["heads"], config["activation"]

    def norm(x, name):
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return z * w[f"{name}.weight"] + w[f"{name}.bias"]

    def turned(x):
        half = x.shape[1] // 2
        z = (x[:, :half] + 1j * x[:, half:]) * np.exp(
            1j * np.outer(range(n), 1e4 ** (-np.arange(half) / half))
        )
        return np.hstack([z.real, z.imag])

    x = norm(w["embedding.weight"][tokens[:-1]], "embedding_norm")
    for block in (f"blocks.{index}" for index in range(config["layers"])):
        h = norm(x, f"{block}.attention_norm")
        q, k, v = (h @ w[f"{block}.attention.{name}.weight"].T for name in ("query", "key", "value"))
        k = k + w[f"{block}.attention.lookback"] * (np.vstack([0 * k[:1], k[:-1]]) - k)
        mixed = [
            softmax(np.where(np.tri(n), turned(q) @ turned(k).T / np.sqrt(q.shape[1]), -np.inf), axis=1) @ v
            for q, k, v in zip(*(np.hsplit(part, heads) for part in (q, k, v)), strict=True)
        ]
        x = x + np.hstack(mixed) @ w[f"{block}.attention.out.weight"].T
        u = norm(x, f"{block}.ffn_norm") @ w[f"{block}.ffn.up.weight"].T + w[f"{block}.ffn.up.bias"]
        sine = np.sin(w[f"{block}.ffn.omega"] * u + w[f"{block}.ffn.phase"])
        active = {"relu": u.clip(0), "mixed": 0.7 * sine + 0.3 * u.clip(0)}.get(activation, sine)
        x = x + active @ w[f"{block}.ffn.down.weight"].T + w[f"{block}.ffn.down.bias"]
    logits = norm(x, "norm") @ w["embedding.weight"].T + w["output_bias"]
    return log_softmax(logits, axis=1)[range(n), tokens[1:]]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    root = tmp_path_factory.mktemp("language")
    lines = sentences(0, 1500)
    records = "\n".join(json.dumps({"text": "\r\n".join(lines[at : at + 30])}) for at in range(0, 1500, 30))
    (root / "log.jsonl.gz").write_bytes(gzip.compress(records.encode()))
    command("train", "language", root / "log.jsonl.gz", "--epochs", 4, "--out", root / "models/log")
    return root / "models/log"


@pytest.fixture(scope="module")
def own(bundle):
    with Server("--models", bundle.parent) as server:
        yield server


@pytest.mark.parametrize("count", [1, 255, 256, 257, 480, 481, 1000])
def test_served_scores_equal_a_float64_computation_from_the_checkpoint(bundle, own, count):
    checkpoint, tokenizer = Checkpoint.load(bundle), Tokenizer.from_file(str(bundle / "tokenizer.json"))
    ids = tokenizer.encode(" ".join(sentences(1, 300))).ids[:count]
    tokens, expected = [tokenizer.token_to_id("Ċ"), *ids], []
    while len(expected) < count:
        first = max(len(expected) - 32, 0)
        window = reference(checkpoint.weights, checkpoint.config, tokens[first : first + 257])
        expected += window[len(expected) - first :].tolist()
    served = own.post("/perplexity", text=tokenizer.decode(ids), per_token=True, raw=True)["tokens"]
    np.testing.assert_allclose([token["log_probability"] for token in served], expected, atol=1e-4, rtol=0)


def test_training_learns_the_text(bundle, tmp_path):
    (tmp_path / "fresh.txt").write_text("\n".join(sentences(2, 200)) + "\n", encoding="utf-8")
    scores = json.loads(command("evaluate", bundle, tmp_path / "fresh.txt", "--json").stdout)
    # A sentence is one of 27, so no model can need fewer nats than log 27.
    assert 0.97 * np.log(27) < -scores["log_likelihood"] / 200 < 1.5 * np.log(27)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_takes_any_batch_and_length(bundle, tmp_path):
    command("export", bundle, "--out", tmp_path / "log.pt", "--format", "torchscript")
    checkpoint, tokens = Checkpoint.load(bundle), torch.randint(250, (3, 41), generator=torch.manual_seed(0))
    found = torch.jit.load(tmp_path / "log.pt")(tokens[:, :-1], tokens[:, 1:]).detach()
    np.testing.assert_allclose(
        found[2], reference(checkpoint.weights, checkpoint.config, tokens[2]), atol=1e-4
    )


@pytest.mark.parametrize(
    ("activation", "omegas", "phase"),
    [
        ("sin", 1, False),
        ("sin-neuron", 24, False),
        ("sin-phase", 1, True),
        ("mixed", 1, False),
        ("relu", 1, False),
    ],
)
def test_each_variant_follows_its_equation(activation, omegas, phase):
    config = replace(PRESETS["paper"].config, width=16, heads=2, layers=2, hidden=24, activation=activation)
    network, tokens = SinTransformer(config).double().eval(), torch.arange(20) % 7
    ffn = network.blocks[0].ffn
    assert (ffn.omega.numel(), ffn.phase.requires_grad) == (omegas, phase)
    for parameter in network.parameters():
        parameter.data += torch.randn_like(parameter) * 0.2 * parameter.requires_grad
    found = network(tokens[None, :-1], tokens[None, 1:])[0].detach()
    np.testing.assert_allclose(found, reference(network.state_dict(), vars(config), tokens), atol=1e-5)


def test_the_paper_schedule_is_torchs_warm_restarts():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 10, 2, 1e-5)
    for epoch in range(50):
        assert 5e-4 * warm_restarts(epoch / 50) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()


def test_fresh_texts_spread_over_the_percentiles_and_others_are_flagged(bundle):
    model = undula.load(bundle)
    scores = model.perplexity_many(" ".join(sentences(seed, 3)) for seed in range(100, 300))
    assert 35 < np.median([score.percentile for score in scores]) < 65
    assert np.mean([score.flag == "surprising" for score in scores]) < 0.05
    assert model.perplexity("The ferry left an hour late, and nobody seemed to mind.").flag == "surprising"


def test_a_model_that_has_no_checkpoint_is_read_from_its_graph(bundle):
    stored, found = Checkpoint.load(bundle), from_graph(Bundle.read(bundle))
    assert found.config == stored.config
    torch.testing.assert_close(found.weights, stored.weights)


def test_fine_tuning_beats_its_start_and_training_from_nothing(english, tmp_path):
    # Real prose that every Python has: the manual that `help` shows.
    manual = " ".join(topics[name] for name in ("assignment", "execmodel"))
    options = {"validation": [topics["customization"][:2000]], "epochs": 1}
    tuned = undula.train_language([manual], out=tmp_path / "tuned", from_="english", **options)
    fresh = undula.train_language([manual], out=tmp_path / "fresh", **options)
    ours, *others = (
        model.perplexity(topics["function"][:3000]).bits_per_byte for model in (tuned, english, fresh)
    )
    assert ours < 0.9 * min(others)


def test_fine_tuning_refuses_what_it_cannot_start_from(tmp_path):
    for options, cause in [
        ({"from_": "duffing"}, "is for forecast"),
        ({"from_": "english", "preset": "large"}, "keeps its model's shape"),
    ]:
        with pytest.raises(undula.UndulaError, match=cause):
            undula.train_language(sentences(0, 200), out=tmp_path / "out", **options)


@given(st.lists(st.text("aB. \n", max_size=300), max_size=30), st.booleans())
def test_holding_out_loses_and_repeats_nothing(texts, lines):
    kept, held = hold_out(texts, 1000, lines)
    assert "".join(kept + held) == "".join(texts)
    assert kept + held == texts or not lines
    assert bool("".join(held)) == (len("".join(texts)) >= 20)

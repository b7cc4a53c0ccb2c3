from dataclasses import replace

import pytest
import torch

from undula_training.classifier import recipe
from undula_training.classifier.model import Dropout, Layer, ThreeEnzyme, statistics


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


def test_dropout_drops_its_share_afresh_and_keeps_the_mean():
    torch.manual_seed(0)
    first, second = (Dropout(0.1)(torch.ones(1001, 999)) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert first.mean().item() == pytest.approx(1, abs=0.002)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.01, abs=0.001)


def test_attention_in_training_is_that_of_serving_but_for_dropout():
    layer, h = Layer(replace(recipe.PRESETS["paper"].config, dropout=1e-9)), torch.randn(2, 50, 128)
    torch.testing.assert_close(layer.train()(h), layer.eval()(h), atol=1e-5, rtol=1e-5)

import torch

from undula_training.classifier import recipe
from undula_training.classifier.model import ThreeEnzyme, statistics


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

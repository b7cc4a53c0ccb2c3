from dataclasses import replace

import numpy as np
import pytest
import torch

import signals
from undula_training.classifier import recipe, shapes
from undula_training.classifier.model import ThreeEnzyme
from undula_training.run import Run, RunOptions


def test_the_default_recipe_learns_the_shapes(tmp_path):
    preset = replace(recipe.PRESETS["default"], batch=128, fresh=4096, passes=4, epochs=2, validation=256)
    network = ThreeEnzyme(preset.config).eval()
    with Run(RunOptions(out=tmp_path)) as run:
        network.load_state_dict(recipe.train(run, preset).weights)
    rng = np.random.default_rng(5)
    x = preset.details.preparation.apply(
        np.stack([signals.paper(rng, label)[None] for label in [*signals.PAPER] * 20])
    )
    assert (network(torch.from_numpy(x))[0].argmax(1) == torch.arange(100) % 5).float().mean() > 0.8


def test_one_head_attends_the_same_in_training_and_as_exported():
    network, x = ThreeEnzyme(recipe.PRESETS["default"].config), torch.randn(3, 8, 32)
    torch.testing.assert_close(network.eval().transformer(x), network.train().transformer(x))


@pytest.mark.parametrize("count", [5, 14, 18])
def test_fresh_shapes_suit_each_built_in_model(count):
    drawn = shapes.fresh(signals.LABELS[:count], 400)
    assert len(drawn) == 400
    assert {label for _, label in drawn} == set(signals.LABELS[:count])
    assert all(np.isfinite(wave).all() for wave, _ in drawn)


@pytest.mark.parametrize("labels", [["sin"], ["a", "b", "c", "d", "e"], signals.LABELS[1:]])
def test_other_models_have_no_fresh_shapes(labels):
    assert shapes.fresh(labels, 1) is None

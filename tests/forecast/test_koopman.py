import json

import numpy as np
import pytest
import torch

import undula
from forecast.streams import truth
from undula_training.checkpoint import Checkpoint
from undula_training.export import to_torchscript
from undula_training.forecaster import data, recipe
from undula_training.forecaster.autoregression import Config as LogConfig
from undula_training.forecaster.autoregression import Lifted
from undula_training.forecaster.evaluate import evaluate
from undula_training.forecaster.koopman import Config, Koopman, Step
from undula_training.run import Run, RunOptions


@pytest.mark.parametrize("codec", ["lifted", "autoencoder"])
def test_the_served_step_is_the_published_equation(codec):
    torch.manual_seed(0)
    network = Koopman(Config(2, latent=8, codec=codec)).requires_grad_(False)
    for weight in (network.change, network.value.weight, network.position):
        weight.normal_(0, 0.5)
    step, history, memory = Step(network), [network.codec.encode(torch.randn(2))], torch.zeros(1, 9, 16)
    for at in range(14):
        window = torch.stack(history[::-1][:10])
        weights = (
            network.key(window) / 8**0.5 + network.position[len(window) - 1, : len(window), None]
        ).softmax(0)
        attention = network.query(window[0]).sigmoid() * (weights * network.value(window) / 8**0.5).sum(0)
        history.append(network.operator() @ (window[0] + attention))
        _, latent, _, _, memory = step(window[:1], memory, torch.tensor([min(at, 9)]))
        torch.testing.assert_close(latent[0], history[-1], atol=1e-4, rtol=1e-4)
    rolled = network.roll(history[0][None], torch.zeros(1, 14, dtype=torch.bool), remember=True)
    torch.testing.assert_close(rolled[0], torch.stack(history[1:]), atol=1e-4, rtol=1e-4)


def test_the_paper_preset_learns(tmp_path):
    preset = recipe.PRESETS["paper"].within(0.08)
    learner = recipe.Learner(
        Run(RunOptions(out=tmp_path)), data.simulated("duffing", 50, 0, size=20_000), preset, 1
    )
    states = learner.states(np.stack(learner.material.held_out)[:, :51])
    before = learner.loss(preset.phases[0], states, None).item()
    learner.fit(recipe.replace(preset.phases[0], minutes=5))
    assert learner.loss(preset.phases[0], states, None).item() < 0.8 * before


def test_a_leap_is_its_steps_to_first_order_in_the_memory():
    torch.manual_seed(0)
    network = Koopman(Config(2, latent=8, stride=3)).requires_grad_(False)
    for weight, size in [(network.change, 0.5), (network.value.weight, 0.01), (network.position, 0.5)]:
        weight.normal_(0, size)
    step, age = Step(network), torch.tensor([0, 4, 8, 9])
    latent = step.encode(torch.randn(4, 2))
    memory = (
        torch.rand(4, 9, 16)
        * (torch.arange(9) < age[:, None])[..., None]
        * torch.tensor([1] * 8 + [0.01] * 8)
    )
    leapt, readings = step.leap(latent, memory, age), []
    forgetful = latent @ torch.linalg.matrix_power(step.operator, 3)
    for at in range(3):
        reading, latent, projected, _, memory = step(latent, memory, (age + at).clamp(max=9))
        readings.append(reading)
    added = (latent - forgetful).abs().max()
    for found, expected in zip(leapt[:3], (torch.cat(readings, 1), latent, projected), strict=True):
        assert (found - expected).abs().max() < 0.03 * added


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_torchscript_holds_the_step_the_leap_and_the_encoder(tmp_path):
    config = Config(2, latent=8, stride=2)
    checkpoint = Checkpoint("forecast", vars(config), Koopman(config).state_dict(), {})
    (tmp_path / "a.pt").write_bytes(to_torchscript(checkpoint))
    module, state = torch.jit.load(tmp_path / "a.pt"), torch.rand(4, 2)
    start = module.encode(state), torch.zeros(4, 9, 16), torch.zeros(4, dtype=torch.int64)
    torch.testing.assert_close(module(*start)[0], state)  # K starts as the identity
    torch.testing.assert_close(module.leap(*start)[0], state.repeat(1, 2))


@pytest.mark.parametrize("remember", [False, True])
def test_a_logs_network_is_trained_on_the_runs_that_it_serves(remember):
    torch.manual_seed(0)
    config = LogConfig(2, 1, 12, lags=3, features=5, hidden=6, members=2, remember=remember)
    network = Lifted(config).requires_grad_(False)
    for weights in network.state_dict().values():
        weights.normal_(0, 0.2)
    state, inputs = torch.randn(2, 4, 12 * 3), torch.randn(2, 4, 15, 1)
    run = network.run(state, inputs)
    for step in range(15):
        state = torch.cat([inputs[:, :, step], state], 2)
        torch.testing.assert_close(run[:, :, step], reading := network(state))
        state = torch.cat([reading, state[..., :-3]], 2)


def test_evaluate_scores_a_run_against_the_equations():
    scores = json.loads(json.dumps(evaluate(undula.load("duffing"), [truth("duffing", [1.5, 1], 300)])))
    assert scores["error_over_variance"]["100"] < 1e-5 < 1 < scores["repeating_the_last_value"]["100"]

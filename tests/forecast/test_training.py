import csv
import io
import json

import numpy as np
import pytest
import torch

from forecast.streams import Stream, alarms, truth
from helpers import Server, undula
from undula_training.forecaster import data, recipe
from undula_training.forecaster.koopman import Config, Koopman, Step
from undula_training.run import Run, RunOptions


def volts(times):
    """One column of a system with two states, far from zero and tiny."""
    return 5e-6 + 1e-9 * np.sin(2 * np.pi * times / 1.9)


def write(path, times, **columns):
    np.savetxt(
        path,
        np.column_stack([times, *columns.values()]),
        "%.15g",
        ",",
        header=",".join(["t", *columns]),
        comments="",
    )
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    times = np.r_[:800, 813:1600] * 0.05
    log = write(folder / "log.csv", times, volts=volts(times), setpoint=np.full(len(times), 3.0))
    done = undula("train", "forecaster", log, "--every", 2, "--minutes", 0.6, "--out", folder / "models/rig")
    return folder / "models/rig", done.stdout


def test_training_chooses_delays_and_reports_beside_the_last_value(trained):
    bundle, printed = trained
    manifest = json.loads((bundle / "manifest.json").read_text())
    details, scores = manifest["details"], manifest["scores"]
    assert (details["variables"], details["dt"]) == (["volts", "setpoint"], pytest.approx(0.1))
    assert details["delays"] > 1
    assert scores["error_over_variance"]["20"] < 1e-3 < 1 < scores["repeating_the_last_value"]["20"]
    assert "last value" in printed and "no better" not in printed


def test_a_file_is_continued_as_csv_with_columns_matched_by_name(trained, tmp_path):
    times = 200 + np.arange(61) * 0.05
    file = write(tmp_path / "new.csv", times, setpoint=np.full(61, 3.0), volts=volts(times))
    command = ["forecast", file, "--model", trained[0], "--horizon", 20]
    refusal = undula(*command, succeeds=False).stderr
    assert "is 0.05" in refusal and "has 0.1" in refusal and "--every 2" in refusal

    header, *rows = csv.reader(
        io.StringIO(undula(*command, "--every", 2, "--plot", tmp_path / "a.png").stdout)
    )
    later, forecast, setpoint = np.array(rows, float).T
    assert header == ["t", "volts", "setpoint"]
    np.testing.assert_allclose(later, 203 + 0.1 * np.arange(1, 21))
    assert np.abs(forecast - volts(later)).max() < 5e-11
    np.testing.assert_allclose(setpoint, 3)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_served_model_says_how_many_readings_it_needs_also_after_a_jump(trained):
    times = np.r_[:60, 69:110] * 0.1
    times += 0.475 - times[60] % 1.9
    with Server("--models", trained[0].parent) as server, Stream(server, "rig") as stream:
        delays = stream.greeting["readings_needed"]
        replies = stream.feed([[value, 3] for value in volts(times)])
    assert alarms(replies) == [60]
    for first in (0, 60):
        waiting = replies[first : first + delays]
        assert [reply["readings_needed"] for reply in waiting] == list(range(delays))[::-1]
        assert [reply["forecast"] is None for reply in waiting] == [True] * (delays - 1) + [False]
    assert np.abs(np.array(replies[90]["forecast"])[:, 0] - volts(times[91:96])).max() < 5e-11


def test_evaluate_scores_a_file_against_the_equations(tmp_path):
    x, v = truth("duffing", [1.5, 1], 300).T
    scores = json.loads(
        undula(
            "evaluate", "duffing", write(tmp_path / "a.csv", np.arange(300) * 0.05, v=v, x=x), "--json"
        ).stdout
    )
    assert scores["error_over_variance"]["100"] < 1e-5 < 1 < scores["repeating_the_last_value"]["100"]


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

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_optimizer import SOAP

from undula.core.errors import DeviceUnavailable, Invalid, UndulaError
from undula_training.checkpoint import Checkpoint
from undula_training.export import Graph, to_onnx
from undula_training.run import Run, RunOptions
from undula_training.stage import Stage, warm_then_decay


def start(out, data=None, **options):
    return Run(RunOptions(out=out, **options), data)


def fit(run, stop_at=None, **changes):
    with run:
        return two_stages(run, stop_at, changes)


def two_stages(run, stop_at, changes):
    """On one network, with an interruption after `stop_at` steps in all."""
    network, steps = (
        torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout(0.1), torch.nn.Linear(4, 1)),
        [],
    )

    def loss(rng, step):
        steps.append(step)
        if len(steps) == stop_at:
            raise KeyboardInterrupt
        x = torch.tensor(rng.normal(size=(8, 3)), dtype=torch.float32)
        return (network(x)[:, 0] - x.sum(1)).square().mean()

    for _ in range(2):
        optimizer = SOAP(network.parameters(), lr=0.02)
        stage = Stage(
            "", loss, lambda: (network(torch.eye(3)) - 1).square().mean(), optimizer, 40, warm_then_decay, 8
        )
        run.fit(network, replace(stage, **changes))
    return network.state_dict(), steps


@pytest.mark.parametrize(("stop_at", "left"), [(18, 65), (63, 20)])
def test_a_resumed_run_ends_as_an_unbroken_one_does(tmp_path, stop_at, left):
    unbroken, _ = fit(start(tmp_path / "a"))
    with pytest.raises(KeyboardInterrupt):
        fit(start(tmp_path / "b"), stop_at)
    resumed, steps = fit(start(tmp_path / "b", resume=True))
    assert len(steps) == left
    torch.testing.assert_close(resumed, unbroken)
    assert not torch.equal(fit(start(tmp_path / "c", seed=1))[0]["0.weight"], unbroken["0.weight"])


def test_only_the_same_options_and_data_resume_a_run(tmp_path):
    data = {"rows": [np.arange(2000.0)]}
    fit(start(tmp_path, data, command="undula train a"))
    with pytest.raises(Invalid, match="undula train a"):
        fit(start(tmp_path, data, seed=1, resume=True))
    assert not fit(start(tmp_path, data, device="cpu", resume=True))[1]
    data["rows"][0][1000] = 0
    with pytest.raises(Invalid, match="the data has changed"):
        fit(start(tmp_path, data, resume=True))


def test_starting_weights_that_are_the_best_are_kept(tmp_path):
    torch.manual_seed(0)
    first = torch.nn.Linear(3, 4).weight.detach()
    kept, steps = fit(run := start(tmp_path), validate=iter(([1.0] + [2.0] * 8) * 2).__next__)
    assert (len(steps), [stage.best_step for stage in run.stages]) == (80, [0, 0])
    assert torch.equal(kept["0.weight"], first)


def test_a_second_run_to_one_folder_is_refused_and_a_failed_one_leaves_nothing(tmp_path):
    with start(tmp_path / "a"), pytest.raises(Invalid, match="another run is writing"):
        fit(start(tmp_path / "a", overwrite=True))
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_torch_sees_and_cannot_use_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert start(tmp_path).device.type == "cpu"
    with pytest.raises(DeviceUnavailable, match="torch cannot use it"):
        start(tmp_path, device="cuda")


def test_a_plateau_stops_training_even_at_a_perfect_score(tmp_path):
    _, steps = fit(start(tmp_path), validate=lambda: 0.0, patience=2)
    assert len(steps) == 2 * 10


def test_the_best_weights_are_kept(tmp_path):
    worsening = iter(([3.0, 1.0] + [2.0] * 7) * 2)
    kept, _ = fit(start(tmp_path / "a"), validate=lambda: next(worsening))
    stopped, steps = fit(start(tmp_path / "b"), validate=iter([3.0, 1.0] * 2).__next__, goal=1.0)
    assert len(steps) == 2 * 5
    torch.testing.assert_close(kept, stopped)


def test_loading_a_checkpoint_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"format": 1, "task": MakesAFolder()}, tmp_path / "checkpoint.pt")
    with pytest.raises(Invalid, match="not an Undula checkpoint"):
        Checkpoint.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_bundle_with_no_checkpoint_says_so():
    with pytest.raises(Invalid, match="'waveforms' has no checkpoint"):
        Checkpoint.load(Path("waveforms"))


def test_an_export_that_differs_from_torch_is_refused():
    class Unfaithful(torch.nn.Module):
        def forward(self, x):
            return x * (2 if torch.compiler.is_exporting() else 3)

    with pytest.raises(UndulaError, match="differs from torch"):
        to_onnx(Graph(Unfaithful(), {"x": {0: "batch"}}, ["y"], [(torch.ones(2),), (torch.ones(5),)]))

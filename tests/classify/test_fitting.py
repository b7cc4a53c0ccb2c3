"""What training chooses and reports, short of the export."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from undula.readers import Signal
from undula_training.classifier import bank_recipe, fitting
from undula_training.classifier.examples import RECORDING
from undula_training.classifier.filters import Features, Filters
from undula_training.classifier.model import ThreeEnzyme
from undula_training.classifier.ridge import WEIGHTS, Blend, Ridge
from undula_training.run import Run, RunOptions


@pytest.fixture
def choose(tmp_path):
    def choose(signals, window=None, runs=False):
        return bank_recipe.chosen(Run(RunOptions(out=tmp_path)), signals, window, None, runs)

    with torch.no_grad():
        yield choose


def tone(rng, period, samples):
    return np.sin(2 * np.pi * np.arange(samples) / period + rng.uniform(0, 6, (1, 1))) + rng.normal(
        0, 0.3, samples
    )


@pytest.mark.parametrize("units", [range(12), [0, 1, 0, 2, 2, 0, 3, 1, 4, 4, 4, 4]])
def test_left_out_votes_equal_refitting_without_the_unit(units):
    torch.manual_seed(0)
    ridge, units = Ridge(Features(*torch.randn(6, 12, 7)), F.one_hot(torch.arange(12) % 3)), np.array(units)
    blend = Blend(WEIGHTS, penalty=0.1)
    parts = (kind.numpy() * share**0.5 for kind, share in zip(ridge.features, blend.shares(), strict=True))
    design, votes = np.hstack([*parts, np.ones((12, 1))]), ridge.left_out(blend, torch.tensor(units)).sum(1)
    for unit in set(units):
        x, y = design[units != unit], ridge.targets.numpy()[units != unit]
        solution = np.linalg.solve(x.T @ x + 0.1 * np.eye(43), x.T @ y)
        np.testing.assert_allclose(votes[units == unit], design[units == unit] @ solution, atol=1e-4)


@pytest.mark.parametrize("length", [8, 9, 33, 511, 5000, 100_003])
@pytest.mark.parametrize("exact", [True, False])
def test_the_filters_take_any_length_and_see_the_whole_signal(length, exact):
    torch.manual_seed(0)
    filters, x = Filters(2, length, exact), torch.randn(3, 2, length)
    filters.draw(list(x), across=True)
    x[1:] = x[0]
    x[1, :, :3], x[2, :, -3:] = 30, 30
    features = filters(x)
    assert [kind.shape for kind in features] == [(3, size) for size in filters.sizes]
    assert all(kind.isfinite().all() for kind in features)
    assert ((features.rate[1:] - features.rate[0]).abs().amax(1) > 0).all()


def test_whole_groups_are_held_out_so_a_persons_own_traits_do_not_count(choose):
    """Each person does each activity at a pitch of their own, which says nothing of the activity."""
    rng = np.random.default_rng(0)
    periods = rng.permutation(np.geomspace(3, 30, 20)).reshape(10, 2)
    rows = [
        (person, label, tone(rng, periods[person, label], 200))
        for person, label in np.ndindex(10, 2)
        for _ in range(5)
    ]
    mixed = choose([Signal("", x, label=str(label)) for _, label, x in rows]).scores("votes")
    apart = choose([Signal("", x, label=str(label), group=str(person)) for person, label, x in rows]).scores(
        "votes"
    )
    assert mixed["accuracy"] > 0.95 and "flatter" in mixed["split"]
    assert apart["accuracy"] < 0.7 and "whole groups" in apart["split"] and apart["samples"] == 100


def test_windows_are_held_out_with_their_recording(choose):
    rng = np.random.default_rng(1)
    trial = choose(
        [Signal("", tone(rng, period, 2000), label=str(period)) for period in (5, 9) * 3], window=128
    )
    folds, origins = trial.examples.folds(rng), trial.examples.origins[:, RECORDING]
    assert len(set(zip(origins, folds, strict=True))) == 6 and set(folds) == {0, 1, 2}


@pytest.mark.parametrize("runs", [1, 3])
def test_with_one_recording_the_held_stretch_is_the_last_and_shares_no_sample(choose, runs):
    ramps = [
        Signal("", part[None], label="up", source="log.csv") for part in np.split(np.arange(3000.0), runs)
    ]
    trial = choose(ramps, window=100, runs=runs > 1)
    preparation, held = trial.details.preparation, trial.examples.folds(np.random.default_rng(0)) == 0
    times = torch.stack(trial.examples.values).numpy() * preparation.scale[0] + preparation.centre[0]
    assert times[~held].max() < 2399.5 < times[held].min() < 2500


def test_windows_are_taken_where_whole_recordings_validate_no_better(choose, capsys):
    rng = np.random.default_rng(2)
    steady = [Signal("", tone(rng, period, 2048), label=str(period)) for period in (5, 9) * 3]
    assert choose(steady).details.window == 256 and "validate no better" in capsys.readouterr().out
    assert choose(steady, window="whole").details.window is None
    orders = [(5, 9), (9, 5)] * 3
    events = [
        Signal("", np.hstack([tone(rng, p, 1024) for p in order]), label=str(order)) for order in orders
    ]
    assert choose(events).details.window is None and "Taking whole recordings" in capsys.readouterr().out


def test_a_stray_label_in_a_log_is_left_out_and_does_not_shrink_the_window(choose, capsys):
    rng = np.random.default_rng(7)
    runs = [("rest", 5, 2100), ("walk", 9, 2100), ("0", 9, 1)]
    trial = choose(
        [Signal("", tone(rng, *run), label=label, source="log") for label, *run in runs], runs=True
    )
    assert (trial.details.labels, trial.details.window) == (["rest", "walk"], 128)
    assert "never last 16 samples: 0" in capsys.readouterr().out


def test_a_new_tone_in_one_band_is_novel_though_the_spectrum_as_a_whole_is_not(choose):
    rng = np.random.default_rng(8)
    trial = choose([Signal("", rng.normal(size=(1, 60_000)), label="healthy")])
    network, _ = trial.fitter.fit(np.arange(len(trial.examples)), "votes")
    healthy = torch.from_numpy(rng.normal(size=(8, 1, 2048))).float()
    whining = healthy + 0.65 * torch.sin(0.2 * torch.arange(2048))
    assert network(healthy)[1].max() < 1 < network(whining)[1].min()
    network.stem.novelty.limits[-1] = torch.inf
    assert network(whining)[1].max() < 1


def test_the_phase_between_channels_counts_where_nothing_else_tells_the_classes_apart(choose):
    rng, angle = np.random.default_rng(6), np.arange(4000) / 7
    turns = {way: np.sin([angle, angle + way]) + rng.normal(0, 0.1, (2, 4000)) for way in (-2, 2)}
    assert choose([Signal("", x, label=str(way)) for way, x in turns.items()]).scores("votes")["right"] == 1


def test_data_that_was_z_scored_is_served_at_any_amplitude(choose):
    x = np.random.default_rng(3).normal(size=(6, 1, 50))
    z = (x - x.mean(-1, keepdims=True)) / x.std(-1, ddof=1, keepdims=True)
    for values, amplitude in [(x, "absolute"), (z, "standard")]:
        assert (
            choose([Signal("", each, label="a") for each in values]).details.preparation.amplitude
            == amplitude
        )


def test_more_examples_than_one_block_are_all_learned(choose, monkeypatch):
    monkeypatch.setattr(fitting, "BLOCK", 16)
    monkeypatch.setattr(fitting, "TUNING", 12)
    rng = np.random.default_rng(4)
    scores = choose([Signal("", tone(rng, period, 80), label=str(period)) for period in [5, 16] * 30]).scores(
        "votes"
    )
    assert scores["accuracy"] == 1


def test_the_whole_network_stays_only_where_it_wins(choose, monkeypatch):
    """The votes are made blind to amplitude, which the gate still sees."""
    monkeypatch.setattr("undula_training.classifier.ridge.TRIALS", [])
    monkeypatch.setattr(fitting, "RATES", (3e-3, 1e-3, 3e-2))
    rng = np.random.default_rng(5)
    for gains, periods, whole in [((1, 3), (7, 7), True), ((1, 1), (7, 9), False)]:
        signals = [Signal("", gains[c] * tone(rng, periods[c], 32), label=str(c)) for c in (0, 1) * 100]
        network, _ = choose(signals).fitter.fit(np.arange(200), "best")
        assert isinstance(network, ThreeEnzyme) == whole

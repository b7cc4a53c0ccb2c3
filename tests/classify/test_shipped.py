import numpy as np
import pytest

import signals


def labels(server, waves):
    return [result["label"] for result in server.post("/classify", waveforms=waves)["results"]]


@pytest.mark.parametrize(("noise", "least"), [(0, 0.995), (0.3, 0.99)])
def test_the_papers_five_get_their_labels(server, noise, least):
    rng, truth = np.random.default_rng(1), list(signals.PAPER) * 200
    found = labels(server, [signals.published(signals.paper(rng, label, noise)) for label in truth])
    assert np.mean(np.array(found) == truth) >= least


@pytest.mark.parametrize(("length", "each"), [(200, 30), (512, 30), (5000, 10)])
def test_all_shapes_at_other_lengths(server, length, each):
    rng, truth = np.random.default_rng(length), signals.LABELS * each
    found = labels(server, [signals.shape(rng, label, length) for label in truth])
    assert np.mean(np.array(found) == truth) >= 0.98


def test_the_longest_waveform(server):
    wave = np.sign(np.sin(np.linspace(0.3, 40, 2_000_000))).astype(int)
    assert server.post("/classify", waveform=wave)["label"] == "square"


@pytest.mark.parametrize("label", signals.PAPER)
def test_units_offset_and_clipping_do_not_matter(server, label):
    raw = signals.paper(np.random.default_rng(2), label)
    counts = np.round(raw.clip(-10, 10) * 200 + 2048).astype(int)
    forms = [
        raw,
        raw.clip(-10, 10),
        signals.published(raw),
        raw * 1e-9,
        raw * 1e-200,
        raw * 1e30,
        raw + 1e9,
        counts,
    ]
    assert labels(server, forms) == [label] * len(forms)


@pytest.mark.parametrize("kind", signals.FAMILIAR | signals.UNSEEN)
def test_foreign_signals_get_no_label(server, kind):
    rng, make = np.random.default_rng(3), (signals.FAMILIAR | signals.UNSEEN)[kind]
    assert labels(server, [make(rng, 600) for _ in range(40)]).count(None) >= 36


@pytest.mark.parametrize("length", [256, 512, 1000])
@pytest.mark.parametrize(("label", "make"), [("sin", np.sin), ("square", lambda t: np.sign(np.sin(t)))])
def test_clean_waves_of_whole_periods_get_their_labels(server, length, label, make):
    waves = [make(2 * np.pi * periods * np.arange(length) / length) for periods in range(2, 31)]
    assert labels(server, waves) == [label] * len(waves)

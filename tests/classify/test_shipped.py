import numpy as np
import pytest
from scipy import signal

import signals
import undula


@pytest.fixture(scope="module")
def model():
    return undula.load("waveforms")


def local(model, waves):
    return [answer.label for answer in model.classify_many(waves)]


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
def test_foreign_signals_get_no_label(model, kind):
    rng, make = np.random.default_rng(3), (signals.FAMILIAR | signals.UNSEEN)[kind]
    assert local(model, [make(rng, 600) for _ in range(400)]).count(None) >= 360


@pytest.mark.parametrize("length", [256, 512, 1000])
@pytest.mark.parametrize(("label", "make"), [("sin", np.sin), ("square", lambda t: np.sign(np.sin(t)))])
def test_clean_waves_of_whole_periods_get_their_labels(server, length, label, make):
    waves = [
        make(2 * np.pi * periods * np.arange(length) / length) for periods in range(2, min(length // 8, 80))
    ]
    found = labels(server, waves)
    assert found[:29] == [label] * 29  # up to 30 periods
    assert set(found) <= {label, None}
    assert found.count(label) >= 0.98 * len(found)


@pytest.mark.parametrize(("fewest", "most", "each"), [(1, 3, 50), (3, 100, 25), (100, 5000, 2)])
def test_periodic_shapes_at_any_number_of_periods(model, fewest, most, each):
    rng, truth = np.random.default_rng(most), list(signals.PERIODIC) * each
    sizes = [signals.size(rng, fewest, most) for _ in truth]
    waves = [signals.shape(rng, label, n, periods) for label, (periods, n) in zip(truth, sizes, strict=True)]
    assert np.mean(np.array(local(model, waves)) == truth) >= 0.98


@pytest.mark.parametrize("periods", [40, 50, 80, 100, 333.3, 1000, 5000])
def test_many_periods_are_not_another_shape(model, periods):
    rng, truth = np.random.default_rng(4), ["sin", "sawtooth", "square", "am", "chirp", "damped"]
    assert local(model, [signals.shape(rng, label, round(50 * periods), periods) for label in truth]) == truth


def test_what_an_oscilloscope_adds_changes_no_label(model):
    rng, truth = np.random.default_rng(5), signals.LABELS * 20
    found = local(model, [signals.captured(rng, signals.shape(rng, label, 1400)) for label in truth])
    assert np.mean(np.array(found) == truth) >= 0.96
    assert sum(label not in (None, right) for label, right in zip(found, truth, strict=True)) <= 1


@pytest.mark.parametrize(("fewest", "most"), [(4, 20), (20, 1000)])
def test_a_capture_that_changes_shape_gets_no_label(model, fewest, most):
    rng = np.random.default_rng(6)
    assert (
        local(model, [signals.changing(rng, *signals.size(rng, fewest, most)) for _ in range(60)]).count(None)
        >= 58
    )


U = np.linspace(0, 1, 1400)
T = 2 * np.pi * 5.3 * U + 1
SINCE = np.maximum(U - 0.2, 0)


def through(kind, corner, wave):
    """A first-order filter, with its corner at this multiple of the rate of T."""
    return signal.lfilter(*signal.butter(1, corner * 5.3 / 700, kind), wave)


def vowel(rng):
    pitch = np.cumsum(np.linspace(0.016, 0.013, 3000))
    return (
        signal.lfilter(*signal.iirpeak(0.08, 5), signal.sawtooth(2 * np.pi * pitch)) * np.hanning(3000) ** 2
    )


# What each may be called, and how it is made.
BENCH = {
    "half wave": (["rectified"], lambda rng: np.maximum(np.sin(T), 0)),
    "full wave": (["rectified"], lambda rng: np.abs(np.sin(T))),
    "clipped at 90%": (["clipped"], lambda rng: np.sin(T).clip(-0.9, 0.9)),
    "clipped on one side": (["clipped"], lambda rng: np.minimum(np.sin(T), 0.6)),
    "duty of 2%": (["pulse"], lambda rng: signal.square(T, 0.02)),
    "duty of 90%": (["pulse"], lambda rng: signal.square(T, 0.9)),
    "duty of 20%": (["square"], lambda rng: signal.square(T, 0.2)),
    "ten samples a period": (["square"], lambda rng: signal.square(np.arange(1400) * np.pi / 5 + 0.1)),
    "slow edges": (["square"], lambda rng: through("low", 4, signal.square(T))),
    "droop": (["square"], lambda rng: through("high", 0.08, signal.square(T))),
    "AC coupling": ([None, "square"], lambda rng: through("high", 0.7, signal.square(T))),
    "three bits": (["sin"], lambda rng: np.floor(4 * np.sin(T) * 0.99)),
    "ringdown after a pre-trigger": (["damped"], lambda rng: np.sin(70 * SINCE) * np.exp(-5 * SINCE)),
    "RC edge": (["step"], lambda rng: 1 - np.exp(-8 * SINCE)),
    "coarse RC edge": (["step"], lambda rng: np.round(rng.normal(8 - 8 * np.exp(-8 * SINCE), 0.4))),
    "ringing edge": (["step"], lambda rng: 1 - np.exp(-9 * SINCE) * np.cos(60 * SINCE)),
    "idle input": ([None], lambda rng: (np.arange(1400) % 2 + rng.normal(0, 0.3, 1400)).round()),
    "noisy levels": ([None], lambda rng: rng.normal(np.repeat([0, 3, 4, 1, 4, 0, 0], 200), 0.6)),
    "one slow plateau": ([None], lambda rng: np.interp(U, [0.3, 0.45, 0.6, 0.75, 0.8], [0, 1, 1, -0.05, 0])),
    "one noisy plateau": ([None], lambda rng: rng.normal(np.repeat([0, 6, 6, 0], 32))),
    "a vowel": ([None], vowel),
    "a bare exponential": ([None], lambda rng: np.exp(4 * U)),
    "a lone glitch": ([None], lambda rng: 1.0 * (np.arange(1400) == 500)),
}


@pytest.mark.parametrize("name", BENCH)
def test_signals_from_the_bench(model, name):
    rng, (allowed, make) = np.random.default_rng(7), BENCH[name]
    wave = make(rng)
    noisy = wave + rng.normal(0, 0.005 * np.ptp(wave), len(wave))
    assert set(local(model, [wave, noisy])) <= set(allowed)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal

from helpers import modules_after
from undula.tasks.classify import views as module
from undula.tasks.classify.views import CLOSE_UP, LENGTH, LEVELS, OUTLINE, PER_PERIOD, SECTIONS, views


def tokens(wave):
    return views(wave[None]).reshape(SECTIONS, -1)


def uncompiled(waves):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_compiled", lambda: (module._scale, module._look))
        return views(waves)


def period_of(wave):
    return np.exp(2 * tokens(wave)[0, -2])


@given(st.floats(4, 3000), st.floats(20, 60), st.floats(0, 7))
def test_every_close_up_of_a_sine_is_a_period_around_its_crest(periods, period, phase):
    period *= PER_PERIOD / 20
    wave = np.sin(2 * np.pi * np.arange(round(periods * period)) / period + phase)
    expected = 2 * np.cos(2 * np.pi * (np.arange(CLOSE_UP) + 0.5 - CLOSE_UP / 2) / PER_PERIOD)
    close = tokens(wave)[:, :CLOSE_UP]
    assert min(np.corrcoef(one, expected)[0, 1] for one in close) > 0.98


@pytest.mark.parametrize("length", [997, 4096, 100_003])
@pytest.mark.parametrize(
    "make",
    [
        signal.sawtooth,
        lambda t: signal.square(t, 0.03),
        lambda t: signal.square(t, 0.03) + np.random.default_rng(0).normal(0, 0.1, len(t)),
        lambda t: np.sin(t) + np.tan(t),
        lambda t: 0.5 * np.sin(t) + np.sin(3 * t),
        lambda t: (1 + np.sin(t / 6)) * np.sin(t),
    ],
)
def test_the_period_is_the_fundamentals_and_not_a_harmonics_or_a_sidebands(make, length):
    assert period_of(make(2 * np.pi * np.arange(length) / 73.3)) == pytest.approx(73.3, rel=0.02)


@given(st.integers(130, 5000))
def test_the_outline_is_the_mean_of_each_stretch(length):
    wave = np.random.default_rng(length).random(length)
    lower, median, upper = np.quantile(wave, [0.125, 0.5, 0.875], method="nearest")
    points = SECTIONS * OUTLINE
    expected = np.repeat(2 * (wave - median) / (upper - lower), points).reshape(points, length).mean(1)
    np.testing.assert_allclose(tokens(wave)[:, CLOSE_UP : CLOSE_UP + OUTLINE].ravel(), expected, atol=1e-3)


def test_a_long_captures_levels_are_not_fooled_by_a_round_period():
    for period in (61, 63, 101, 123, 125):
        wave = signal.sawtooth(2 * np.pi * (np.arange(1_000_000) % period) / period)
        levels = [tokens(part)[0, -3 - LEVELS : -3] for part in (wave, wave[: 100 * period])]
        levels = np.delete(levels, LEVELS // 2, 1)  # the purity stands there
        np.testing.assert_allclose(*levels, atol=0.1)


@given(st.integers(8, 3000), st.integers(-200, 30), st.floats(-1e4, 1e4))
def test_scale_offset_and_neighbours_change_nothing(length, exponent, offset):
    rng = np.random.default_rng(length)
    wave, other = np.sin(np.arange(length) / 3) + rng.normal(0, 0.1, length), rng.standard_cauchy(length)
    together = views(np.array([other, (wave + offset) * 10.0**exponent, other]))
    np.testing.assert_allclose(together[1], views(wave[None])[0], atol=2e-3)


def test_the_layout_in_memory_does_not_matter():
    waves = np.random.default_rng(0).normal(size=(3, 400))
    expected, frozen = views(waves), np.frombuffer(waves.tobytes()).reshape(3, 400)
    for same in (frozen, np.asfortranarray(waves), waves.repeat(2, 1)[:, ::2], waves.astype(">f8")):
        np.testing.assert_array_equal(views(same), expected)


@pytest.mark.parametrize("kind", [np.float32, np.int16, np.uint8])
def test_any_type_of_number_gives_the_same(kind):
    wave = np.round(127 + 127 * np.sin(np.arange(700) / 9))[None]
    np.testing.assert_array_equal(views(wave.astype(kind)), views(wave))


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@given(st.data())
def test_any_finite_waveform_has_bounded_views(kind, data):
    largest = float(np.finfo(np.float32).max)
    numbers = st.floats(-largest, largest, width=np.finfo(kind).bits)
    waves = data.draw(arrays(kind, st.tuples(st.integers(1, 3), st.integers(2, 300)), elements=numbers))
    found = views(waves)
    np.testing.assert_array_equal(uncompiled(waves), found)
    assert found.shape[1] == LENGTH
    assert found.dtype == np.float32
    assert np.abs(found).max() < 4


@given(st.integers(8, 3000), st.floats(2, 500))
def test_python_and_numba_give_the_same_bits(length, period):
    wave = signal.sawtooth(np.arange(length) / period) + np.random.default_rng(length).normal(0, 0.1, length)
    np.testing.assert_array_equal(uncompiled(wave[None]), views(wave[None]))


@pytest.mark.parametrize("samples", [2000, 200_000])
def test_the_command_starts_numba_only_for_a_large_job(tmp_path, samples):
    np.save(path := tmp_path / "wave.npy", np.sin(np.arange(samples) / 20))
    loaded = modules_after(f"import undula.cli; undula.cli.main(['classify', {str(path)!r}])")
    assert "sin" in loaded  # the label that it printed
    assert ("numba" in loaded) == (samples > module.UNCOMPILED)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undula.tasks.classify.preparation import Preparation, decimate


@given(
    st.sampled_from(["robust", "standard"]), st.integers(8, 3000), st.integers(-30, 30), st.floats(-1e4, 1e4)
)
def test_scale_and_offset_are_taken_out(amplitude, length, exponent, offset):
    preparation = Preparation(amplitude=amplitude, lengths="resample", length=512)
    x = np.random.default_rng(length).normal(size=(2, 1, length))
    np.testing.assert_allclose(
        preparation.apply((x + offset) * 10.0**exponent), preparation.apply(x), atol=1e-5
    )


@pytest.mark.parametrize("amplitude", ["robust", "standard"])
def test_a_constant_becomes_zero(amplitude):
    assert (
        not Preparation(amplitude=amplitude, lengths="resample", length=512)
        .apply(np.full((1, 1, 77), 0.1))
        .any()
    )


def test_stretching_interpolates_and_shrinking_averages():
    preparation = Preparation(
        amplitude="absolute", lengths="resample", length=16, centre=(0.0,), scale=(1.0,)
    )
    short, long = (np.random.default_rng(0).normal(size=length) for length in (9, 24))
    expected = np.interp(np.linspace(0, 8, 16), np.arange(9), short)
    np.testing.assert_allclose(preparation.apply(short[None, None])[0, 0], expected, atol=1e-6)
    expected = np.repeat(long, 2).reshape(16, 3).mean(1)
    np.testing.assert_allclose(preparation.apply(long[None, None])[0, 0], expected, atol=1e-6)


def test_a_lower_rate_keeps_slow_tones_and_drops_fast_ones():
    t = np.arange(4410) / 44_100
    slow = np.sin(2 * np.pi * 333 * np.arange(800) / 8000)
    found = decimate((np.sin(2 * np.pi * 333 * t) + np.sin(2 * np.pi * 7000 * t))[None, None], 800)[0, 0]
    np.testing.assert_allclose(found[20:-20], slow[20:-20], atol=0.02)

from pathlib import Path

import numpy as np
import pytest

import undula
from forecast.logs import NOISE, model, plant
from undula.core.errors import Invalid
from undula_training.forecaster.systems import SYSTEMS


def held(answer, later):
    return (answer.lower <= later) & (later <= answer.upper)


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_logs_interval_holds_its_share_of_later_readings_at_each_horizon(share):
    rows, inside = plant(6000).to_numpy(), []
    with model("plant").stream(horizon=24, interval=share) as stream:
        stream.observe(readings=rows[:400])
        for end in range(413, 5970, 13):
            inside.append(held(stream.observe(readings=rows[end - 13 : end]), rows[end : end + 24]))
    for steps in np.split(np.array(inside)[..., :3], [2, 8], axis=1):
        assert steps.mean() == pytest.approx(share, abs=0.05)


def test_an_interval_grows_as_the_error_does_also_past_the_calibrated_horizons():
    answer = model("plant").forecast(plant(400), horizon=1000, interval=0.9)
    half = (answer.upper - answer.lower) / 2 / 1.645
    np.testing.assert_allclose(half[[0, 24], 2], NOISE["oil"] * np.array([1, 5]), rtol=0.3)
    assert half[999, 1] < 2 * half[9, 1] and half[999, 2] > 1.3 * half[199, 2]


def test_missed_values_widen_it():
    log, widths = plant(400), []
    for missed in (0, 5):
        log.iloc[400 - missed :, 2] = np.nan
        answer = model("plant").forecast(log, horizon=1, interval=0.9)
        widths.append((answer.upper - answer.lower)[0, 2])
    assert widths[1] / widths[0] == pytest.approx(6**0.5, rel=0.2)


@pytest.mark.parametrize("noise", [0.01, 0.08])
def test_duffings_holds_the_true_state_or_the_readings_at_the_noise_that_it_learned(noise):
    rng, duffing = np.random.default_rng(0), undula.load("duffing")
    runs = SYSTEMS["duffing"].simulate(SYSTEMS["duffing"].starts(500, rng), 139)
    readings = runs + rng.normal(0, noise, runs.shape)
    for later, include_noise in (runs, False), (readings, True):
        answers = (
            duffing.forecast(run[:120], horizon=20, interval=0.9, include_noise=include_noise)
            for run in readings
        )
        assert (
            0.85
            < np.mean([held(answer, run[120:]) for answer, run in zip(answers, later, strict=True)])
            < 0.95
        )


def test_asking_for_one_does_not_change_the_forecast():
    duffing = undula.load("duffing")
    plain, bounded = (
        duffing.forecast([[1.5, 0]], horizon=700, **options) for options in ({}, {"interval": 0.9})
    )
    np.testing.assert_array_equal(plain.forecast, bounded.forecast)
    assert plain.reencoded_at == bounded.reencoded_at and plain.lower is None


def test_a_format_1_bundle_has_no_errors_to_make_one_from():
    with pytest.raises(Invalid, match="earlier release"):
        undula.load(Path(__file__).parents[1] / "released/format1/delays").stream(interval=0.9)

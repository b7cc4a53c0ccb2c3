import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import ranksums

from undula.tasks.forecast.live.detectors import DETECTORS, HISTORY

SCORES = np.random.default_rng(0).normal(0.8, 1, (3, 60))


def statistics(trigger):
    found = np.zeros(SCORES.shape)
    for scores, row in zip(SCORES, found, strict=True):
        history = np.full(HISTORY, np.nan)
        for at, score in enumerate(scores):
            history = np.r_[score, history[:-1]]
            row[at] = DETECTORS[trigger](row[at - 1], score, history)
    return np.nan_to_num(found)


def test_cusum_is_the_rise_of_the_running_sum_over_its_lowest_point():
    sums = np.cumsum(SCORES - 1, axis=1)
    np.testing.assert_allclose(
        statistics("cusum"), (sums - np.minimum.accumulate(np.minimum(sums, 0), axis=1)) / 4
    )


def test_ewma_is_a_first_order_filter():
    np.testing.assert_allclose(statistics("ewma"), lfilter([0.5], [1, -0.5], SCORES) / 2.1)


def test_two_sample_is_the_rank_sum_test_once_it_has_both_samples():
    found = statistics("two-sample")
    assert not found[:, :29].any()
    for end in range(30, 61):
        expected = ranksums(SCORES[:, end - 15 : end], SCORES[:, end - 30 : end - 15], axis=1).statistic
        assert found[:, end - 1] == pytest.approx(expected / 2)


def test_window_alarms_two_deviations_above_the_last_ten():
    found = statistics("window") >= 1
    assert found.any() and not found[:, :10].any()
    for at in range(10, 60):
        before = SCORES[:, at - 10 : at]
        assert (found[:, at] == (SCORES[:, at] > before.mean(axis=1) + 2 * before.std(axis=1))).all()

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tables import signals, table, timeline, values
from undula.core.errors import Invalid, TooLarge

ROWS = np.arange(1000)


def wave(rows):
    return np.sin(rows * np.pi / 100).round(6)


def log(rows, times=None):
    return table("time,v", rows / 100 if times is None else times, wave(rows))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.dictionaries(st.integers(1, 48), st.integers(1, 16), min_size=1, max_size=12), st.booleans())
def test_dropped_rows_keep_their_place(gaps, jitter):
    dropped = sorted(20 * start + at for start, length in gaps.items() for at in range(length))
    rows = np.delete(ROWS, dropped)
    text = log(rows, (rows + jitter * np.random.default_rng(0).uniform(-0.1, 0.1, len(rows))) / 100)
    read = signals(text)
    assert read[0].sample_rate == 100
    assert values(read)[0] == pytest.approx(np.interp(ROWS, rows, wave(rows)))
    assert f"{len(dropped)} dropped row" in read.account
    (holed,) = values(timeline(text))
    assert np.flatnonzero(np.isnan(holed)).tolist() == dropped
    assert np.array_equal(holed[rows], wave(rows))


def test_a_long_gap_is_bridged_only_by_the_option():
    text = log(np.r_[0:400, 450:1000])
    with pytest.raises(Invalid, match=r"line 402, .*gap of 0.51 .*--longest-gap 5[12]"):
        signals(text)
    assert values(signals(text, longest_gap=50)).shape == (1, 1000)
    assert timeline(text).breaks == [400]
    with pytest.raises(Invalid, match="gap"):
        signals(log(np.delete(ROWS, 5)), longest_gap=0)


def test_a_bridge_stays_within_the_limit():
    with pytest.raises(TooLarge, match="numbers"):
        signals(log(np.r_[ROWS, 10**10]), longest_gap=10**10)


@pytest.mark.parametrize(
    ("times", "rate"),
    [
        ([f"{time:.6g}" for time in 0.01 + ROWS * 2e-8], 5e7),
        ((ROWS + 3) // 10, 10),
        (np.round(ROWS / 1.5), 1.5),
        ([f"{time:.3g}" for time in ROWS + 500], 1),
        ((ROWS + 100) // 400, 400),
        (ROWS + np.random.default_rng(0).normal(0, 0.25, 1000), 1),
        (np.maximum(ROWS, (ROWS // 100 * 100 + 4) * (ROWS > 99)), 1),
    ],
    ids=["six digits", "whole seconds", "nearly a tick", "ticks that grow", "two ticks", "jitter", "late"],
)
def test_rounded_times_leave_the_samples_as_they_are(times, rate):
    read = signals(log(ROWS, times))
    assert np.array_equal(values(read), [wave(ROWS)])
    assert read[0].sample_rate == pytest.approx(rate, rel=0.005)
    assert "times are rounded or late" in read.account


def test_rounded_times_still_show_a_gap():
    rows = np.r_[3:400, 600:997]
    read = timeline(log(rows, rows // 10))
    assert (read.dt, read.breaks) == (pytest.approx(0.1), [397])
    assert np.array_equal(values(read), [wave(rows)])


def test_a_row_that_is_logged_twice_counts_once():
    read = signals(log(np.sort(np.r_[ROWS, 300])))
    assert (read[0].sample_rate, values(read).tolist()) == (100, [wave(ROWS).tolist()])
    assert "the last is kept" in read.account


@pytest.mark.parametrize(
    "rows",
    [
        np.cumsum(np.random.default_rng(0).choice([0.1, 0.2, 0.5, 1], 2000)),
        np.maximum(ROWS, 1.3 * ROWS - 150),
    ],
    ids=["simulator", "change of rate"],
)
def test_a_varying_step_is_interpolated(rows):
    read = signals(log(rows))
    grid = rows[0] + np.arange(values(read).shape[1]) * 100 / read[0].sample_rate
    assert rows[-1] - 1.3 < grid[-1] <= rows[-1]
    assert values(read)[0] == pytest.approx(wave(grid), abs=3e-4)
    assert "the step varies" in read.account
    newest = timeline(log(rows))
    assert (newest.clock.values[-1], values(newest)[0, -1]) == pytest.approx((rows[-1] / 100, wave(rows[-1])))


@pytest.mark.parametrize("duty", [0.5, 0.2])
def test_levels_are_held_between_a_logic_analysers_edges(duty):
    times = np.sort(np.r_[np.arange(11), np.arange(10) + duty]) / 1000
    (signal,) = signals(table("Time [s],Channel 0", times, np.arange(1, 22) % 2))
    period = round(signal.sample_rate / 1000)
    assert signal.values[0, :-1].tolist() == ([1] * 16 + [0] * (period - 16)) * 10
    assert period * duty == 16


def test_edges_too_brief_for_a_grid_are_refused_as_such():
    with pytest.raises(Invalid, match="logic signal's edges"):
        signals(table("Time [s],D0", [0, 1e-9, 1, 2, 3], [0, 1, 0, 1, 0]))


@pytest.mark.parametrize(("sensors", "each"), [(["x", "y", "z"], 3), ([1, 2, 3], 3), (["x", "y", "z"], 1)])
def test_a_row_for_each_sensor_is_not_one_signal(sensors, each):
    with pytest.raises(Invalid, match=r"a row for each value of column 2 \(sensor\)"):
        signals(table("time,sensor,value", ROWS[:999] // each, sensors * 333, wave(ROWS[:999])))


@pytest.mark.parametrize(
    "times",
    [np.random.default_rng(0).permutation(ROWS), ROWS * 0, ROWS // 700],
    ids=["shuffled", "stuck", "one tick"],
)
def test_times_in_no_order_are_refused(times):
    with pytest.raises(Invalid, match="time is uneven"):
        timeline(log(ROWS, times))


@pytest.mark.parametrize("hole", ["", "NA", "nan", "null", " n/a", "#DIV/0!"])
def test_a_forecasters_empty_cells_are_holes_and_words_are_not(hole):
    cells = [hole, 1.5, hole, 2.5, 3.5, hole]
    read = timeline(table("time,x,u", range(6), cells, [5, 3, 8, 1, 9, 4]))
    assert np.array_equal(values(read)[0], [np.nan, 1.5, np.nan, 2.5, 3.5, np.nan], equal_nan=True)
    assert "3 values missing" in read.account
    with pytest.raises(Invalid, match=r"line 5, column 2 \(x\) holds 'oops'"):
        timeline(table("time,x", range(9), [1.5, hole, 2, "oops", 1, 2, 3, 1, 2]))


def test_a_forecasters_row_with_no_time_counts_as_dropped():
    times = [*ROWS[:7], "", *ROWS[8:]]
    (read,) = values(timeline(log(ROWS, times)))
    assert np.array_equal(read, np.where(ROWS == 7, np.nan, wave(ROWS)), equal_nan=True)
    with pytest.raises(Invalid, match="line 22, column 2"):
        timeline(table("time,v", times, [*wave(ROWS[:20]), "oops", *wave(ROWS[21:])]))

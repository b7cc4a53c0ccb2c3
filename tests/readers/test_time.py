from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tables import STEPS, WAVE, N, dated, signals, table, timeline, values
from undula.core.errors import Invalid
from undula.readers import ReadOptions, dates
from undula.readers.cells import read_column
from undula.readers.text import Dialect


@pytest.mark.parametrize(
    ("header", "columns", "rate"),
    [
        ("Time (ms),v", [STEPS * 2, WAVE], 500),
        ("elapsedMicros,v", [STEPS * 20, WAVE], 50_000),
        ("v,TIME", [WAVE, STEPS / 8], 8),
        ("t,v", [(STEPS / 360).round(3), WAVE], 360),
        ("timestamp,v", [1_700_000_000_000 + STEPS * 10, WAVE], 100),
        ("timestamp,v", [1_700_000_000 + STEPS / 1000, WAVE], 1000),
        (",t,v", [STEPS, STEPS / 8, WAVE], 8),
        ("", [STEPS, STEPS / 8, WAVE], 8),
        ("time,v", [STEPS[::-1] / 8, WAVE[::-1]], 8),
        ("date,t,v", [["2024-01-01"] * N, STEPS / 8, WAVE], 8),
        ("Time (msecs),v", [STEPS, WAVE], 1000),
        ("usecs,v", [STEPS, WAVE], 1e6),
        ("Time [ps],v", [STEPS * 5, WAVE], 2e11),
        ("time_ms_since_boot,v", [STEPS, WAVE], 1000),
        ("time since start,v", [STEPS, WAVE], 1),
        ("T,v", [STEPS / 8, WAVE], 8),
        ("date,v", [dated("%Y%m%d%H%M%S", timedelta(seconds=2)), WAVE], 0.5),
        ("Time (mm:ss),v", [dated("%M:%S", timedelta(seconds=100)), WAVE], 0.01),
        ("time,v", [[cell[:-5] for cell in dated("%M:%S.%f", timedelta(seconds=0.5))], WAVE], 2),
        ("time,v", [dated("%H:%M", timedelta(minutes=5)), WAVE], 1 / 300),
        ("X,v,Start,Increment,\nSequence,Volt,-0.07,1e-04,", [STEPS + 22, WAVE], 10_000),
        ("Sample rate: 2.5 kHz\nv", [WAVE], 2500),
        ("Sample interval (ms),4\nindex,v", [STEPS, WAVE], 250),
        ("Sample interval (ticks),4\nindex,v", [STEPS, WAVE], None),
        ("Sample rate,100\ntime,v", [STEPS / 8, WAVE], 8),
        ("Horizontal Units,ms\nTIME,v", [STEPS, WAVE], 1000),
        ("'Elapsed time','v'\n'hh:mm:ss.mmm','mV'", [[f"'0:{at / 8:06.3f}'" for at in STEPS], WAVE], 8),
        ("TIMESTAMP,RECORD,v\nTS,RN,Volts\n,,Avg", [dated("%F %T", timedelta(seconds=1)), STEPS, WAVE], 1),
        ("time,v", [dated('"%a, %d %b %Y %T GMT"', timedelta(seconds=1)), WAVE], 1),
        ("Index,time,v\n--------------", [STEPS, STEPS / 8, WAVE], 8),
        ("year,month,day,hour,v", [dated("%Y,%m,%d,%H", timedelta(hours=2)), WAVE], 1 / 7200),
        ("date,hour,minute,v", [dated("%F,%H,%M", timedelta(minutes=40)), WAVE], 1 / 2400),
        ("year,v", [1700 + STEPS, WAVE], None),
        ("Time (samples),v", [STEPS, WAVE], None),
        ("sample,v", [STEPS + 1, WAVE], None),
        ("X,v", [STEPS, WAVE], None),
        (",0", [STEPS, WAVE], None),
        ("", [STEPS, WAVE], None),
    ],
)
def test_time_and_index_columns_are_not_signals(header, columns, rate):
    (signal,) = signals(table(header, *columns))
    assert np.array_equal(signal.values[0], WAVE)
    assert signal.sample_rate == (rate and pytest.approx(rate, rel=1e-9 if rate != 360 else 0.01))


@pytest.mark.parametrize(
    ("header", "columns", "names"),
    [
        ("ramp", [STEPS / 8], ["ramp"]),
        ("time,ramp,x", [STEPS / 8, STEPS / 4, STEPS], ["ramp", "x"]),
        ("saw,v", [STEPS % 20, WAVE], ["saw", "v"]),
        ("T,v", [WAVE + 20, WAVE], ["T", "v"]),
        ("time,T,rise time", [STEPS, STEPS**2, WAVE], ["T", "rise time"]),
        ("time,T,p", [STEPS, 20 + STEPS / 2, WAVE], ["T", "p"]),
        ("time,T,p", [STEPS, 20 + STEPS, WAVE], ["T", "p"]),
        ("time,t,p", [STEPS, 20 + STEPS / 2, WAVE], ["t", "p"]),
        ("time,T (°C),s", [STEPS, STEPS, STEPS], ["T (°C)", "s"]),
        ("growth,v", [1.1**STEPS, WAVE], ["growth", "v"]),
    ],
)
def test_signals_are_not_taken_for_time(header, columns, names):
    assert [signal.name for signal in signals(table(header, *columns))] == names


@pytest.mark.parametrize(
    ("header", "columns", "number"),
    [("ch1,ch2", [STEPS / 8, WAVE], 1), ("", [WAVE, STEPS / 8], 2), ("", [STEPS % 20 / 8, WAVE], 1)],
)
def test_a_ramp_that_may_be_time_needs_the_option(header, columns, number):
    text = table(header, *columns)
    with pytest.raises(Invalid, match=f"--time-column {number}"):
        signals(text)
    assert len(signals(text, time_column="none")) == 2


@pytest.mark.parametrize(
    "header", ["Time (ticks),v", "time_cs,v", "Time (10 ms),v", "time (1/60 s),v", "time,v\n(jiffies),(V)"]
)
def test_a_unit_of_time_that_is_not_known_needs_the_option(header):
    text = table(header, STEPS, WAVE)
    with pytest.raises(Invalid, match=r"unit of column 1 .* is not known; give --time-unit"):
        signals(text)
    assert signals(text, time_unit="ms")[0].sample_rate == 1000


def test_times_of_day_with_no_colons_are_not_read_as_seconds():
    with pytest.raises(Invalid, match="no colons, such as 220000"):
        timeline(table("time,v", dated("%H%M%S", timedelta(seconds=10)), WAVE))


def test_two_parts_from_zero_may_be_minutes_or_hours():
    text = table("time,v", [f"{at // 60:02}:{at % 60:02}" for at in 2 * STEPS], WAVE)
    with pytest.raises(Invalid, match="--time-unit s or --time-unit min"):
        signals(text)
    assert [timeline(text, time_unit=unit).dt for unit in ("s", "min")] == [2, 120]
    assert np.array_equal(values(signals(text, time_column="none")), [WAVE])


def test_the_time_column_and_its_unit_can_be_given():
    (signal,) = signals(table("ch1,ch2", STEPS / 8, WAVE), time_column="ch1", time_unit="ms")
    assert (signal.name, signal.sample_rate) == ("ch2", 8000)


@pytest.mark.parametrize("header", ["time,v", "t,v"])
@pytest.mark.parametrize("times", [STEPS + 9 * (STEPS >= 30), STEPS % 30], ids=["long gap", "restart"])
def test_uneven_time_in_a_waveform_is_refused(header, times):
    text = table(header, times / 8, WAVE)
    with pytest.raises(Invalid, match=r"line \d+, column 1 .*uneven.*--time-column none"):
        signals(text)
    assert [(signal.name, signal.sample_rate) for signal in signals(text, time_column="none")] == [
        ("v", None)
    ]


def test_jitter_is_not_a_gap():
    times = STEPS + np.random.default_rng(0).uniform(-0.2, 0.2, N)
    assert signals(table("time,v", times / 100, WAVE))[0].sample_rate == 100


def test_signals_with_different_times_do_not_share_a_rate():
    with pytest.raises(Invalid, match="different times"):
        signals(table("time,a,time,b", STEPS / 8, WAVE, STEPS / 4, WAVE))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%B %d %Y %H:%M",
    ],
)
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_dates_are_read_however_they_are_spelled(form, separator, mark):
    wave = [str(value).replace(".", mark) for value in WAVE]
    read = timeline(table(f"when{separator}v", dated(form, timedelta(hours=3)), wave, separator=separator))
    assert (read.clock.name, read.dt) == ("when", 10800)
    assert np.array_equal(values(read), [WAVE])
    assert read.clock.values[-1] == datetime(2024, 1, 18, 7, tzinfo=UTC).timestamp()


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=1), st.integers(-700, 700))
def test_dates_agree_with_the_standard_library(moments, minutes):
    zone = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    cells = [moment.isoformat() + zone for moment in moments]
    expected = [datetime.fromisoformat(cell).timestamp() for cell in cells]
    assert dates.readings(cells)[:, 0] == pytest.approx(expected, abs=1e-5, rel=0)
    unpadded = [f"{moment.month}/{moment.day}/{moment.year} {moment:%I:%M:%S %p}" for moment in moments]
    expected = [moment.replace(microsecond=0, tzinfo=UTC).timestamp() for moment in moments]
    assert (
        dates.settle(read_column(1, unpadded, Dialect(","), dated=True), ReadOptions(date_order="mdy"))[
            0
        ].values.tolist()
        == expected
    )


def test_a_day_that_does_not_exist_is_reported():
    with pytest.raises(Invalid, match=r"line 31, column 1 .* holds '2023-02-30'"):
        timeline(table("date,v", [f"2023-02-{day:02}" for day in [*range(1, 29), 28, 30]], WAVE[:30]))


def test_dates_that_fit_two_orders_need_the_option():
    text = table("date,v", [f"01/{day:02}/2024" for day in range(1, 11)], WAVE[:10])
    with pytest.raises(Invalid, match="--date-order"):
        timeline(text)
    assert timeline(text, date_order="mdy").dt == 86400


def test_spreadsheet_day_numbers_need_their_unit():
    text = table("date,v", 45_000 + STEPS / 8, WAVE)
    with pytest.raises(Invalid, match="--time-unit"):
        timeline(text)
    assert timeline(text, time_unit="d").dt == 10800


def test_long_gaps_restarts_and_trials_split_a_recording():
    times = np.r_[0:10, 32:42, 0:40] / 6
    read = timeline(table("%o v", STEPS // 45, times, WAVE, -WAVE, separator="  "))
    assert ([column.name for column in read.readings], read.dt) == (["o", "v"], pytest.approx(1 / 6))
    assert read.breaks == [10, 20, 45]
    assert np.array_equal(values(read), [WAVE, -WAVE])


def test_variables_are_matched_by_name():
    text = table("V,spare,X,t", WAVE, ["oops", *WAVE[1:]], STEPS / 4, STEPS / 8)
    read = timeline(text, "x", "v")
    assert (read.dt, values(read).tolist()) == (0.125, [(STEPS / 4).tolist(), WAVE.tolist()])
    with pytest.raises(Invalid, match="no column is named y; expected x, y"):
        timeline(text, "x", "y")


def test_variables_are_matched_by_position_only_with_no_header():
    assert values(timeline(table("", STEPS / 4, WAVE), "x", "v")).shape == (2, N)
    assert timeline(table("", STEPS / 4, WAVE, WAVE), "x", "v").dt == 0.25
    with pytest.raises(Invalid, match=r"expected 2 channels \(x, v\), and the file has 1"):
        timeline(table("", WAVE), "x", "v")


def test_times_in_an_unknown_spelling_are_reported():
    text = table("Elapsed time,v", [f"day {at}" for at in STEPS], WAVE)
    with pytest.raises(Invalid, match=r"line 2, column 1 .*'day 0', where a date or time"):
        signals(text)
    assert len(signals(text, time_column="none")) == 1


@pytest.mark.parametrize("name", ["Date Time", "date time", "date_time", "1"])
def test_a_time_column_keeps_its_date_order_however_the_option_spells_it(name):
    read = timeline(table("Date Time,v", dated("%m/%d/%Y %H:%M", timedelta(hours=6)), WAVE), time_column=name)
    assert (read.dt, read.breaks) == (6 * 3600, [])

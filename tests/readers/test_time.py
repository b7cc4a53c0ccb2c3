from datetime import datetime, timedelta

import numpy as np
import pytest

from undula.core.errors import Invalid
from undula.readers import ReadOptions, Uploaded, read_recordings, read_signals

N = 60
STEPS = np.arange(N)
WAVE = np.sin(STEPS).round(5)


def table(header, *columns, separator=","):
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=True)]
    return "\n".join([header, *rows])


def signals(text, **options):
    return read_signals(Uploaded("a.csv", text.encode()), ReadOptions(**options))


def dated(form, step, start=datetime(2024, 1, 10, 22)):
    return [(start + at * step).strftime(form) for at in range(N)]


@pytest.fixture
def recordings(tmp_path):
    def read(*texts, every=1, variables=None, **options):
        paths = [tmp_path / f"{at}.csv" for at in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_recordings(paths, ReadOptions(**options), every=every, variables=variables)

    return read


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
def test_dates_are_read_however_they_are_spelled(recordings, form, separator, mark):
    wave = [str(value).replace(".", mark) for value in WAVE]
    read = recordings(table(f"when{separator}v", dated(form, timedelta(hours=3)), wave, separator=separator))
    assert (read.variables, read.dt) == (("v",), 10800)
    assert np.array_equal(read.segments[0][:, 0], WAVE)
    assert (read.time.name, read.time.following(1)) == ("when", ["2024-01-18 10:00:00"])


@pytest.mark.parametrize(
    ("header", "columns", "following"),
    [
        ("date,v", [dated("%d.%m.%Y", timedelta(days=1))], "2024-03-10"),
        ("month,v", [[f"{2000 + at // 12}-{at % 12 + 1:02}-01" for at in STEPS]], "2005-01-01"),
        ("date,time,v", [dated(form, timedelta(hours=1)) for form in ("%F", "%T")], "2024-01-13 10:00:00"),
        ("time,v", [dated("%H:%M:%S", timedelta(minutes=5))], "03:00:00"),
        ("time,v", [dated("%FT%T+02:00", timedelta(seconds=1))], "2024-01-10 20:01:00Z"),
        ("time_ms,v", [STEPS * 2.5], "150"),
        ("index,v", [STEPS], "60"),
    ],
)
def test_the_time_column_continues(recordings, header, columns, following):
    read = recordings(table(header, *columns, WAVE))
    assert ([len(segment) for segment in read.segments], read.time.following(1)) == ([N], [following])


def test_dates_that_fit_two_orders_need_the_option(recordings):
    text = table("date,v", [f"01/{day:02}/2024" for day in range(1, 11)], WAVE[:10])
    with pytest.raises(Invalid, match="--date-order"):
        recordings(text)
    assert recordings(text, date_order="mdy").dt == 86400

    one_day = recordings(table("time,v", dated("%d/%m/%Y %T", timedelta(seconds=1)), WAVE))
    assert one_day.dt == 1
    with pytest.raises(Invalid, match="--date-order"):
        one_day.time.following(1)


def test_spreadsheet_day_numbers_need_their_unit(recordings):
    text = table("date,v", 45_000 + STEPS / 8, WAVE)
    with pytest.raises(Invalid, match="--time-unit"):
        recordings(text)
    assert recordings(text, time_unit="d").dt == 10800


def test_gaps_restarts_and_trials_split_a_recording(recordings):
    times = np.r_[0:10, 12:22, 0:40] / 6
    read = recordings(table("%o v", STEPS // 45, times, WAVE, -WAVE, separator="  "))
    assert (read.variables, read.dt) == (("o", "v"), pytest.approx(1 / 6))
    assert [len(segment) for segment in read.segments] == [10, 10, 25, 15]
    assert np.array_equal(np.concatenate(read.segments), np.c_[WAVE, -WAVE])


def test_thinning_keeps_the_newest_reading(recordings):
    read = recordings(table("t,v", STEPS / 1000, WAVE), every=10)
    assert np.array_equal(read.segments[0][:, 0], WAVE[9::10])
    assert (read.dt, read.time.following(2)) == (0.01, ["0.069", "0.079"])


def test_a_file_with_no_time_has_no_step(recordings):
    read = recordings(table("", WAVE, -WAVE))
    assert (read.variables, read.dt, read.time) == (("x1", "x2"), None, None)


def test_variables_are_matched_by_name(recordings):
    text = table("V,spare,X,t", WAVE, ["n/a", *WAVE[1:]], STEPS / 4, STEPS / 8)
    read = recordings(text, variables=["x", "v"])
    assert (read.variables, read.dt) == (("x", "v"), 0.125)
    assert np.array_equal(read.segments[0], np.c_[STEPS / 4, WAVE])
    with pytest.raises(Invalid, match="no column is named y; expected x, y"):
        recordings(text, variables=["x", "y"])


def test_variables_are_matched_by_position_only_with_no_header(recordings):
    assert recordings(table("", STEPS / 4, WAVE), variables=["x", "v"]).segments[0].shape == (N, 2)
    assert recordings(table("", STEPS / 4, WAVE, WAVE), variables=["x", "v"]).dt == 0.25
    with pytest.raises(Invalid, match=r"expected 2 channels \(x, v\), and the file has 1"):
        recordings(table("", WAVE), variables=["x", "v"])


def test_many_files_must_agree(recordings):
    first = table("t,a,b", STEPS / 8, WAVE, -WAVE)
    read = recordings(first, table("B,A,time (ms)", -WAVE, WAVE, STEPS * 125))
    assert np.array_equal(*read.segments)
    with pytest.raises(Invalid, match=r"1.csv: the time step is 0.25, and in .*0.csv it is 0.125"):
        recordings(first, table("t,a,b", STEPS / 4, WAVE, WAVE))
    with pytest.raises(Invalid, match="no column is named b"):
        recordings(first, table("t,a,c", STEPS / 8, WAVE, WAVE))
    assert "left out: c" in recordings(first, table("t,a,b,c", STEPS / 8, WAVE, WAVE, WAVE)).account


def test_times_in_an_unknown_spelling_are_reported():
    text = table("Elapsed time,v", [f"day {at}" for at in STEPS], WAVE)
    with pytest.raises(Invalid, match=r"line 2, column 1 .*'day 0', where a date or time"):
        signals(text)
    assert len(signals(text, time_column="none")) == 1

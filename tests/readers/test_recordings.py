from datetime import timedelta

import numpy as np
import pytest

from tables import STEPS, WAVE, N, dated, table
from undula.core.errors import Invalid
from undula.readers import ReadOptions, read_recordings


@pytest.fixture
def recordings(tmp_path):
    def read(*texts, every=1, variables=None, **options):
        paths = [tmp_path / f"{at}.csv" for at in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_recordings(paths, ReadOptions(**options), every=every, variables=variables)

    return read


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


def test_dates_that_fit_two_orders_cannot_continue(recordings):
    one_day = recordings(table("time,v", dated("%d/%m/%Y %T", timedelta(seconds=1)), WAVE))
    assert one_day.dt == 1
    with pytest.raises(Invalid, match="--date-order"):
        one_day.time.following(1)


def test_thinning_keeps_the_newest_reading(recordings):
    read = recordings(table("t,v", STEPS / 1000, WAVE), every=10)
    assert np.array_equal(read.segments[0][:, 0], WAVE[9::10])
    assert (read.dt, read.time.following(2)) == (0.01, ["0.069", "0.079"])


def test_a_file_with_no_time_has_no_step(recordings):
    read = recordings(table("", WAVE, -WAVE))
    assert (read.variables, read.dt, read.time) == (("x1", "x2"), None, None)


def test_many_files_must_agree(recordings):
    first = table("t,a,b", STEPS / 8, WAVE, -WAVE)
    read = recordings(first, table("B,A,time (ms)", -WAVE, WAVE, STEPS * 125))
    assert np.array_equal(*read.segments)
    with pytest.raises(Invalid, match=r"1.csv: the time step is 0.25, and in .*0.csv it is 0.125"):
        recordings(first, table("t,a,b", STEPS / 4, WAVE, WAVE))
    with pytest.raises(Invalid, match="no column is named b"):
        recordings(first, table("t,a,c", STEPS / 8, WAVE, WAVE))
    assert "left out: c" in recordings(first, table("t,a,b,c", STEPS / 8, WAVE, WAVE, WAVE)).account

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from datetime import datetime, timedelta

import edfio
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import soundfile

from tables import STEPS, WAVE, signals, table, timeline, upload, values
from undula.core.errors import Invalid, TooLarge, UndulaError, Unreadable
from undula.readers import ReadOptions, Uploaded, read_signals
from undula.readers.timeline import read_timeline

zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
MOMENTS = [datetime(2024, 1, 1) + at * timedelta(seconds=0.25) for at in range(60)]
FRAME = pd.DataFrame({"a (V)": WAVE, "note": "ok", "b": -WAVE}, index=pd.DatetimeIndex(MOMENTS))


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.active.append(["Notes on run", 3])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def mat(**variables):
    return saved(lambda stream: scipy.io.savemat(stream, variables, do_compression=True))


def edf(*channels):
    made = [edfio.EdfSignal(data, rate, label=name, physical_dimension="V") for name, rate, data in channels]
    return saved(edfio.Edf(made).write)


def tdms(**channels):
    properties = {"wf_increment": 0.25, "unit_string": "V"}
    with nptdms.TdmsWriter(stream := io.BytesIO()) as writer:
        writer.write_segment(
            [nptdms.ChannelObject("rig", *channel, properties) for channel in channels.items()]
        )
    return stream.getvalue()


ROWS = [["Bench 3"], [], ["when", "a", "b"], [None, "V", "V"], *zip(MOMENTS, WAVE, -WAVE, strict=True)]
FILES = {
    "parquet": saved(FRAME.to_parquet),
    "xlsx": xlsx(run=ROWS),
    "matlab": mat(rig={"a": WAVE, "b": -WAVE[:, None], "fs": 4, "rate": 25, "who": "me"}),
    "edf": edf(("a", 4, WAVE), ("b", 4, -WAVE)),
    "tdms": tdms(a=WAVE, b=-WAVE),
    "flac": saved(lambda stream: soundfile.write(stream, np.c_[WAVE, -WAVE], 4, format="FLAC")),
}


def local(data, **options):
    return read_signals(Uploaded("file", data), ReadOptions(**options))


@pytest.mark.parametrize("kind", FILES)
def test_each_format_gives_its_signals_and_rate(kind):
    for read in (signals(FILES[kind]), local(gzip.compress(FILES[kind]))):
        assert values(read) == pytest.approx(np.array([WAVE, -WAVE]), abs=1e-4)
        assert [signal.sample_rate for signal in read] == [4, 4]
        assert read[0].units == (() if kind in ("matlab", "flac") else ("V",))


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_is_read_or_refused_by_name(kind):
    rng, whole = np.random.default_rng(0), FILES[kind]
    for _ in range(100 if kind in ("parquet", "flac") else 4):
        data = bytearray(whole[: rng.integers(20, 3 * len(whole))])
        data[rng.integers(10, len(data))] = rng.integers(256)
        try:
            assert np.isfinite(values(signals(bytes(data)))).all()
        except UndulaError as error:
            assert error.status < 500 and str(error).startswith("a.csv: ")


@pytest.mark.parametrize(
    ("kind", "module"),
    [
        ("parquet", "pyarrow"),
        ("xlsx", "python_calamine"),
        ("matlab", "scipy.io"),
        ("edf", "edfio"),
        ("tdms", "nptdms"),
    ],
)
def test_without_the_extra_the_error_names_it(kind, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Unreadable, match="the extra `formats`"):
        local(FILES[kind])


def test_what_differs_is_chosen_by_option():
    with pytest.raises(Invalid, match=r"a \(60 samples at 4 Hz\), slow \(30 samples at 2 Hz\).*--columns"):
        local(mixed := edf(("a", 4, WAVE), ("slow", 2, WAVE[:30])))
    assert [(signal.name, signal.sample_rate) for signal in local(mixed, columns="slow")] == [("slow", 2)]
    with pytest.raises(Invalid, match=r"sheets one, two .*--sheet"):
        local(book := xlsx(one=ROWS, two=ROWS[:20]))
    assert values(local(book, sheet="TWO")).shape == (2, 16)
    assert values(local(mat(x=np.array([WAVE, -WAVE])), layout="rows")).shape == (2, 60)


def test_a_spreadsheets_errors_name_its_rows():
    with pytest.raises(Invalid, match=r"line 15, column 2 \(a\) holds 'oops'"):
        local(xlsx(run=[*ROWS[:14], [MOMENTS[10], "oops", 1], *ROWS[15:]]))


@pytest.mark.parametrize(
    "make",
    [
        lambda zeros: saved(pd.DataFrame({"a": zeros}).to_parquet),
        lambda zeros: mat(a=zeros),
        lambda zeros: saved(lambda stream: soundfile.write(stream, zeros, 8000, format="FLAC")),
        *(lambda zeros, pack=pack: pack.compress(b"0\n" * len(zeros)) for pack in (gzip, zstd, lzma)),
    ],
    ids=["parquet", "matlab", "flac", "gzip", "zstd", "xz"],
)
def test_a_small_upload_that_unpacks_large_is_refused(make):
    data = make(np.zeros(300_000))
    assert len(data) < 10_000
    with pytest.raises(TooLarge, match="limit"):
        read_signals(upload(data, limit=100_000), ReadOptions())


def test_a_spreadsheet_that_claims_billions_of_cells_harms_only_itself():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    with pytest.raises((Unreadable, TooLarge), match=r"MiB|limit"):
        signals(saved(book.save))


@pytest.mark.parametrize("pack", [zstd, bz2, lzma], ids=["zstd", "bzip2", "xz"])
def test_any_packing_is_opened_by_content(tmp_path, pack):
    text = table("time,v", STEPS, WAVE).encode()
    (path := tmp_path / "log").write_bytes(data := pack.compress(text[:99]) + pack.compress(text[99:]))
    assert (
        values(read_signals(path, ReadOptions())).tolist()
        == values(signals(data)).tolist()
        == [WAVE.tolist()]
    )
    path.write_bytes(data[:-9])
    with pytest.raises(Unreadable, match=r"^[^:]*log: the \w+ data is damaged or cut short"):
        read_signals(path, ReadOptions())


def test_a_recording_that_was_cut_off_gives_its_samples():
    data = bytearray(saved(lambda stream: soundfile.write(stream, WAVE, 8000, format="WAV")))
    data[4:8] = data[40:44] = bytes(4)
    assert values(signals(bytes(data)))[0] == pytest.approx(WAVE, abs=1e-4)
    with pytest.raises(Unreadable, match="holds no samples"):
        signals(bytes(data[:44]))


def archive(stream):
    with zipfile.ZipFile(stream, "w") as file:
        file.writestr("a.csv", "1\n2\n")


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "an image"),
        (b"\xa5\xa5" + bytes(30) + b"\x01\x80", "a binary file"),
        (saved(archive), "a zip archive"),
        (b"MATLAB 7.3 MAT-file" + bytes(200), "-v7"),
        (saved(edfio.Edf([], annotations=[edfio.EdfAnnotation(0, 1, "x")]).write), "only annotations"),
        (b"@relation x\n@attribute a numeric\n@attribute class {1,2}\n@data\n0.5,1\n", "ARFF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_refused_as_what_it_is(data, what):
    with pytest.raises(Unreadable, match=what):
        signals(data)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.tz_localize("Europe/Oslo"),
        FRAME.set_axis(FRAME.index - FRAME.index[0]),
        FRAME.reset_index(names="when").astype({"when": str, "b": "Float64", "note": "category"}),
        FRAME.set_axis(pd.Index(STEPS * 250, name="time_ms")).astype({"b": object}),
        pa.Table.from_pandas(FRAME.reset_index(names="when")),
        {"t": STEPS / 4, "a (V)": list(WAVE), "b": -WAVE},
    ],
    ids=["time index", "zoned", "elapsed", "dates as text", "named index", "arrow", "dict"],
)
def test_data_frames_are_read_as_tables_are(frame):
    read = read_timeline(frame, ReadOptions())
    assert [(column.name, column.unit) for column in read.readings] == [("a (V)", "V"), ("b", "")]
    assert (read.dt, values(read).tolist()) == (0.25, [WAVE.tolist(), (-WAVE).tolist()])


def test_a_frames_holes_and_dropped_rows_are_those_of_its_file():
    frame = FRAME.astype({"b": "Float64"}).drop(FRAME.index[7])
    frame.loc[frame.index[3], "b"] = pd.NA
    read = values(read_timeline(frame, ReadOptions()))
    assert np.array_equal(read, values(timeline(frame.to_csv())), equal_nan=True)
    assert np.argwhere(np.isnan(read)).tolist() == [[0, 7], [1, 3], [1, 7]]


def test_no_column_of_an_array_is_taken_for_time():
    assert np.array_equal(values(read_timeline(np.c_[STEPS, WAVE], ReadOptions())), [STEPS, WAVE])


def test_text_is_read_without_the_libraries_of_other_formats():
    code = (
        "import sys, undula.readers as r; r.read_signals('-', r.ReadOptions());"
        "print(sorted({'pandas', 'pyarrow', 'scipy', 'soundfile'} & set(sys.modules)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], input=b"1\n2\n", capture_output=True).stdout.strip()
        == b"[]"
    )

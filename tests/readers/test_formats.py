import argparse
import gzip
import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from tables import write
from undula.cli.reading import add_arguments, from_arguments
from undula.core.errors import Invalid, TooLarge, Unreadable
from undula.readers import (
    Channels,
    ReadOptions,
    Uploaded,
    from_query,
    open_bytes,
    read_labelled,
    read_signals,
)

SERIES = np.random.default_rng(0).uniform(-1, 1, (12, 10)).round(4)
TS = "# about\n@problemName x\n@classLabel true up down\n@data\n1,2,3:4,5,6:up\n1,2:3,4:down\n"


def read(data, name="upload", channels=1, **options):
    data = data.encode() if isinstance(data, str) else data
    return read_signals(
        Uploaded(name, data, 1 << 20), ReadOptions(**options), channels and Channels(channels)
    )


def stacked(signals):
    return np.concatenate([signal.values for signal in signals])


def rows(first, values=SERIES, separator="\t"):
    return "".join(separator.join(map(str, [a, *row])) + "\n" for a, row in zip(first, values, strict=True))


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def wav(samples, subtype="PCM_16"):
    soundfile.write(stream := io.BytesIO(), samples, 8000, subtype, format="WAV")
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "written", "labels"),
    [
        ("a.tsv", ["1", "-1"], ["1", "-1"]),
        ("a.TSV.gz", ["норма", "故障"], ["норма", "故障"]),
        ("A_TRAIN.txt", ["1.0000000e+00", "2.0000000e+00"], ["1", "2"]),
    ],
)
def test_ucr_rows_are_labelled_signals(name, written, labels):
    signals = read(rows(written * 6), name)
    assert [signal.label for signal in signals] == labels * 6
    assert np.array_equal(stacked(signals), SERIES)


def test_ucr_padding_is_cut_and_holes_are_reported():
    text = rows([1, 2] * 6)
    assert read(text + "1\t0.5\t0.25\tNaN\tNaN\n", "a.tsv")[-1].values.tolist() == [[0.5, 0.25]]
    with pytest.raises(Invalid, match="line 13, column 3 is empty or marked as missing"):
        read(text + "1\t0.5\tNaN\t0.25\n", "a.tsv")


@pytest.mark.parametrize(
    "text", [rows(range(12)), rows(np.arange(12) / 8), "\t".join("tabcdefgjlm") + "\n" + rows(range(12))]
)
def test_a_tab_separated_table_is_not_the_ucr_layout(text):
    assert np.array_equal(stacked(read(text, "a.tsv")), SERIES.T)


def test_whole_numbers_may_be_labels_or_a_signal():
    text = rows([1, 2] * 6, (SERIES * 100).astype(int))
    with pytest.raises(Invalid, match="--layout ucr or --layout columns"):
        read(text, "a.tsv")
    assert [len(read(text, "a.tsv", layout=layout)) for layout in ("ucr", "columns")] == [12, 11]


@pytest.mark.parametrize("data", [npy(SERIES[:3, 1:]), rows(SERIES[:3, 1], SERIES[:3, 2:], ",")], ids=type)
def test_rows_are_signals_only_by_option(data):
    with pytest.raises(Invalid, match="--layout rows"):
        read(data)
    assert np.array_equal(stacked(read(data, layout="rows")), SERIES[:3, 1:])
    assert np.array_equal(stacked(read(data, layout="columns")), SERIES[:3, 1:].T)


def test_ts_has_channels_and_unequal_lengths():
    assert [(signal.label, signal.values.tolist()) for signal in read(TS, channels=2)] == [
        ("up", [[1, 2, 3], [4, 5, 6]]),
        ("down", [[1, 2], [3, 4]]),
    ]
    with pytest.raises(Invalid, match="expected 1 channels, and the file has 2"):
        read(TS)
    with pytest.raises(Invalid, match="line 5, channel 2, value 2 is empty or marked"):
        read(TS.replace("5", "?"), channels=2)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_wav_channels_are_signals_at_any_bit_depth(subtype):
    signals = read(wav(SERIES[:, :2], subtype))
    assert [(signal.name, signal.sample_rate) for signal in signals] == [
        ("channel 1", 8000),
        ("channel 2", 8000),
    ]
    assert np.allclose(stacked(signals), SERIES[:, :2].T, atol=0.01)


def test_npy_is_read_like_a_table():
    assert np.array_equal(stacked(read(npy(np.arange(9, dtype=">i2")))), [np.arange(9)])
    (signal,) = read(npy(np.asfortranarray(np.c_[np.arange(12) / 8, SERIES[:, 0]])))
    assert (signal.values.tolist(), signal.sample_rate) == ([SERIES[:, 0].tolist()], 8)
    assert (
        read(npy(SERIES.reshape(4, 3, 10)), channels=3, layout="rows")[1].values.tolist()
        == SERIES[3:6].tolist()
    )
    with pytest.raises(Invalid, match="row 2, column 1 is empty or marked"):
        read(npy(np.array([1, np.nan, 2])))


def test_npy_is_never_unpickled_nor_trusted():
    with pytest.raises(Unreadable, match="holds object"):
        read(npy(np.array([{}, 1])))
    with pytest.raises(Unreadable, match="cut short"):
        read(npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }"))


SEEDS = [
    b"Title\ntime,a,b\ns,V,V\n" + rows(np.arange(12) / 8, SERIES[:, :2], ",").encode(),
    b"date;v\n" + b"".join(b"%d.01.2024 10:00;1,%d\n" % (day, day) for day in range(9, 20)),
    rows([1, 2] * 6).encode(),
    TS.encode(),
    npy(SERIES[:, :2]),
    wav(SERIES[:, :2]),
    gzip.compress(b"1\n2\n3\n", mtime=0),
]
SCRAPS = [
    b'"',
    b"\n",
    b",",
    b";",
    b" ",
    b":",
    b"-",
    b"\0",
    b"\xff" * 4,
    b"e308",
    b"e-320",
    b"nan",
    b"9" * 400,
]
OPTIONS = [
    {},
    {"layout": "rows"},
    {"layout": "ucr"},
    {"separator": "space", "decimal": "comma"},
    {"time_column": "2", "columns": ("1",)},
    {"first_line": 5, "last_line": 6},
]


@settings(derandomize=True, deadline=None, max_examples=600, database=None)
@given(
    st.sampled_from(SEEDS),
    st.lists(
        st.tuples(st.integers(0, 300), st.integers(0, 30), st.sampled_from(SCRAPS) | st.binary(max_size=4))
    ),
    st.sampled_from(OPTIONS),
)
def test_damaged_files_give_finite_signals_or_a_named_error(data, edits, options):
    for at, length, scrap in edits:
        data = data[:at] + scrap + data[at + length :]
    try:
        signals = read(data, "a.tsv", None, **options)
    except (Invalid, TooLarge, Unreadable) as error:
        assert str(error).startswith("a.tsv: ")
    else:
        assert signals and all(signal.values.size and np.isfinite(signal.values).all() for signal in signals)


def test_each_folder_is_a_class(tmp_path):
    files = {
        "cafe\u0301/a.csv": b"x,y\n1.5,2\n0.5,4\n",
        "cafe\u0301/day 2/b.csv.gz": gzip.compress(b"Y,X\n2,1.5\n4,0.5\n"),
        "故障/c.wav": wav(SERIES[:, :2]),
        "故障/d.ts": TS.encode(),
        **dict.fromkeys(["README.md", ".git/HEAD", "故障/.DS_Store", "故障/Thumbs.db", "__MACOSX/x"], b"\0"),
    }
    signals = read_labelled(write(tmp_path, files), ReadOptions())
    assert [(signal.label, signal.name[-8:]) for signal in signals[1:]] == [
        ("café", "b.csv.gz"),
        ("故障", "故障/c.wav"),
        ("故障", "s, row 1"),
        ("故障", "s, row 2"),
    ]
    assert signals[0].values.tolist() == signals[1].values.tolist() == [[1.5, 0.5], [2, 4]]


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({"up/.keep": b""}, ".", "up holds no files"),
        ({"up/notes.txt": b"hello"}, ".", "notes.txt: no numbers"),
        ({"up/a.npy": npy(SERIES[:, :2]), "up/b.npy": npy(SERIES[0])}, ".", "b.npy has 1 channels"),
        ({"train/up/a.csv": b"1", "test/up/a.csv": b"1"}, ".", "splits and not classes"),
        ({}, "absent", "absent: No such file"),
    ],
)
def test_labelled_data_that_cannot_be_used_is_named(tmp_path, files, path, message):
    with pytest.raises((Invalid, Unreadable), match=message):
        read_labelled(write(tmp_path, files) / path, ReadOptions())


def test_open_bytes_gunzips_by_content(tmp_path):
    zipped = gzip.compress(b"one\n") + gzip.compress(b"two\n")
    write(tmp_path, {"plain.gz": b"one\ntwo\n", "zipped": zipped, "cut": zipped[:-9]})
    for name in ("plain.gz", "zipped"):
        with open_bytes(tmp_path / name) as stream:
            assert list(stream) == [b"one\n", b"two\n"]
    with open_bytes(tmp_path / "cut") as stream, pytest.raises(Unreadable, match=r"cut: .*cut short"):
        stream.read()


def test_an_upload_that_unpacks_to_nothing_for_long_is_refused(monkeypatch):
    monkeypatch.setattr("time.thread_time", iter(range(99)).__next__)
    with pytest.raises(Unreadable, match="in too many pieces"):
        open_bytes(Uploaded("a.gz", gzip.compress(b"") * 100_000))


def test_standard_input_and_the_options_need_no_numpy():
    code = "import sys, undula.readers as r; print(r.open_bytes('-').read(), 'numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], input=gzip.compress(b"hi"), capture_output=True)
    assert done.stdout.strip() == b"b'hi' False"


def test_flags_and_query_parameters_give_the_same_options():
    add_arguments(parser := argparse.ArgumentParser())
    flags = parser.parse_args(["--columns", "a, b", "--first-line", "3", "--decimal", "comma"])
    expected = ReadOptions(columns=("a", "b"), first_line=3, decimal="comma")
    assert (
        from_arguments(flags)
        == from_query({"columns": "a,b", "first_line": "3", "decimal": "comma"})
        == expected
    )
    assert from_arguments(parser.parse_args([])) == ReadOptions()
    for query in ({"colums": "a"}, {"first_line": "0"}, {"layout": "grid"}):
        with pytest.raises(Invalid, match=r"expected|unknown"):
            from_query(query)


def test_an_unlabelled_ts_row_may_end_in_a_colon():
    signals = read("@problemName x\n@classLabel false\n@data\n1,2,3:\n4,5,6:\n")
    assert [(signal.label, signal.values.tolist()) for signal in signals] == [
        (None, [[1, 2, 3]]),
        (None, [[4, 5, 6]]),
    ]


def test_closed_standard_input_is_a_message(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(Unreadable, match="standard input is closed"):
        open_bytes("-")

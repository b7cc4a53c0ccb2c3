import gzip
import io
import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import soundfile

from tables import table, upload, values
from undula.core.errors import Invalid
from undula.readers import Channels, ReadOptions, binary, frames, read_pieces, read_signals, text

ROWS = np.arange(6000)
WAVES = np.c_[np.sin(ROWS / 9), np.cos(ROWS / 7)].round(5)
KEPT = np.delete(ROWS, np.r_[2000:6000:37])
UNEVEN = np.cumsum(np.random.default_rng(0).choice([1, 2, 2, 5, 7], 6000))


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    for module, name in [(text, "FIRST_CHUNK"), (text, "CHUNK"), (binary, "PART"), (frames, "PART")]:
        monkeypatch.setattr(module, name, 4000 if module is text else 500)


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def stamps(form, step):
    return [(datetime(2024, 3, 30, 23) + at * step).strftime(form) for at in range(6000)]


FILES = {
    "even": table("time,a,b", ROWS / 100, *WAVES.T),
    "no time": table("a,b", *WAVES.T),
    "packed": gzip.compress(table("time,a,b", ROWS / 100, *WAVES.T).encode()),
    "rows dropped later": table("time,a,b", KEPT / 100, *WAVES[KEPT].T),
    "rounded": table("time,a,b", ROWS // 8, *WAVES.T),
    "varying": table("time,a,b", UNEVEN, *WAVES.T),
    "past midnight": table("time,a,b", stamps("%H:%M:%S", timedelta(seconds=30)), *WAVES.T),
    "month first": table("time,a,b", stamps("%m/%d/%Y %H:%M", timedelta(minutes=2)), *WAVES.T),
    "wav": saved(lambda stream: soundfile.write(stream, WAVES, 8000, format="WAV")),
    "flac": saved(lambda stream: soundfile.write(stream, WAVES, 8000, format="FLAC")),
    "npy": saved(lambda stream: np.save(stream, np.c_[ROWS / 100, WAVES])),
    "parquet": saved(pd.DataFrame({"t": ROWS / 100, "a": WAVES[:, 0], "b": WAVES[:, 1]}).to_parquet),
}


@pytest.mark.parametrize("channels", [Channels(1), Channels(2)], ids=["apart", "together"])
@pytest.mark.parametrize("kind", FILES)
def test_the_pieces_make_up_the_whole(kind, channels):
    whole = read_signals(upload(FILES[kind]), ReadOptions(), channels)
    pieces = list(read_pieces(upload(FILES[kind]), ReadOptions(), channels, piece=2000))
    assert len(pieces) > 3
    assert np.concatenate([values(piece) for piece in pieces], axis=1) == pytest.approx(
        values(whole), abs=1e-8
    )
    described = {tuple((signal.name, signal.sample_rate) for signal in piece) for piece in [*pieces, whole]}
    assert len(described) == 1
    assert pieces[-1].account == whole.account


def test_a_file_with_its_newest_row_first_comes_whole():
    (piece,) = read_pieces(upload(table("time,a,b", ROWS[::-1], *WAVES[::-1].T)), ReadOptions(), piece=2000)
    assert np.array_equal(values(piece), WAVES.T)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([ROWS + 500 * (ROWS >= 5000), *WAVES.T], "line 5002, .* gap"),
        ([ROWS, WAVES[:, 0], [*WAVES[:5000, 1], *["oops"] * 1000]], "line 5002, column 3 .*'oops'"),
        ([ROWS, WAVES[:, 0], [*[""] * 5000, *WAVES[5000:, 1]]], r"column 3 \(b\) starts far down"),
    ],
)
def test_a_fault_in_a_later_piece_is_reported(columns, message):
    with pytest.raises(Invalid, match=f"^a.csv: {message}"):
        list(read_pieces(upload(table("time,a,b", *columns)), ReadOptions(), piece=2000))


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(rows):
        (path := tmp_path / "long.csv").write_text(table("time,a", range(rows), np.arange(rows) % 7))
        tracemalloc.start()
        assert sum(piece[0].values.size for piece in read_pieces(path, ReadOptions(), piece=4000)) == rows
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10_000)
    assert peak(100_000) < 1.5 * peak(10_000)


def test_a_binary_files_rows_keep_their_numbers_in_later_pieces():
    data = saved(lambda stream: np.save(stream, np.where(ROWS == 5000, np.nan, WAVES[:, 0])))
    with pytest.raises(Invalid, match="row 5001, column 1"):
        list(read_pieces(upload(data), ReadOptions(), piece=1000))

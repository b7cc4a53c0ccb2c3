import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from undula.core.errors import Invalid, TooLarge, Unreadable
from undula.readers import Channels, ReadOptions, Uploaded, read_signals, table
from undula.readers.cells import read_matrix
from undula.readers.text import Dialect

VALUES = np.random.default_rng(0).normal(size=(2, 40)).round(4)
ROWS = [[f"{at / 1000:.3f}", str(a), str(b)] for at, (a, b) in enumerate(VALUES.T)]
BODY = "".join(",".join(row) + "\n" for row in ROWS)


def read(text, channels=1, limit=1 << 26, **options):
    data = text.encode() if isinstance(text, str) else text
    return read_signals(
        Uploaded("scope.csv", data, limit), ReadOptions(**options), channels and Channels(channels)
    )


def assert_clean(signals, names=("a", "b")):
    assert tuple(signal.name for signal in signals) == names
    assert np.array_equal(np.concatenate([signal.values for signal in signals]), VALUES)
    assert {signal.sample_rate for signal in signals} == {1000}


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   ", "|"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    title=st.sampled_from([[], [["Bench 3 report"], []], [["Rate =", "1000"], ["Probe =", "10", "1"]]]),
    header=st.sampled_from([[], [["time", "a", "b"]], [["T", "a", "b"], ["s", "V", "V"]]]),
    habits=st.sets(st.sampled_from(["comma", "quotes", "trailing", "bom", "gzip", "empty rows"])),
)
def test_any_way_of_saving_gives_the_clean_result(separator, newline, title, header, habits):
    rows = [[cell.replace(".", ",") if "comma" in habits else cell for cell in row] for row in ROWS]
    if "quotes" in habits or ("comma" in habits and "," in separator):
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    if "empty rows" in habits:
        rows = [[], *rows[:5], ["", "", ""], *rows[5:], [], ["", ""]]
    end = (separator if "trailing" in habits else "") + newline
    text = "".join(separator.join(row) + end for row in [*(title if header else []), *header, *rows])
    data = text.encode("utf-8-sig" if "bom" in habits else "utf-8")
    signals = read(gzip.compress(data) if "gzip" in habits else data)
    assert_clean(signals, ("a", "b") if header else ("column 2", "column 3"))


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt\n", ("1", "2")),
        ("X,a,b,\nSecond,Volt,Volt,\n", ("a", "b")),
        ("Operator,Ada,Grace\ntime,a,b\n,-,-\n", ("a", "b")),
        ("time,a,b\ns,furlong,stone\n", ("a", "b")),
        ("# time,a,b\n", ("a", "b")),
        ("Data,a,b\nGain =,10,1\nInverted =,NO,YES\nTime (s),Voltage (V),Voltage (V)\n", ("a", "b")),
        ("time,V,V\n", ("V [2]", "V [3]")),
        ("A title\n", ("column 2", "column 3")),
        ("Model,XY100\nInterval,0.001\n", ("column 2", "column 3")),
    ],
)
def test_names_come_from_the_header_and_not_from_titles_or_units(top, names):
    assert_clean(read(top + BODY), names)


def test_settings_beside_the_first_rows_and_a_second_time_column_are_not_signals():
    beside = ["Record Length,40,Points", "Interval,1e-3,s", "Source,CH1,"] + [",,"] * 37
    text = "".join(f"{s},{t},{a},,{s},{t},{b},\n" for s, (t, a, b) in zip(beside, ROWS, strict=True))
    assert_clean(read(text), ("CH1 [5]", "CH1 [11]"))


def test_rows_with_only_a_time_are_empty_at_the_ends_and_holes_inside():
    assert_clean(read(f"time,a,b\n-0.001,,\n{BODY}0.040,,\n"))
    with pytest.raises(Invalid, match=r"line 42, column 2 \(a\) is empty"):
        read(f"time,a,b\n{BODY}0.040,,\n0.041,1,2\n")
    with pytest.raises(Invalid, match=r"line 2, column 2 \(a\) is empty"):
        read(f"time,a,b\n-0.001,,1\n{BODY}", columns=("a",))


def test_columns_of_words_and_empty_columns_are_passed_over():
    assert_clean(read("state,time,a,off,b\n" + "".join(f"ok,{t},{a},,{b}\n" for t, a, b in ROWS)))


@pytest.mark.parametrize("bad", ["", "n/a", "nan", "inf", "#DIV/0!", "oops", "1.2 V", "1_0", '"1,234.5"'])
@pytest.mark.parametrize("row", [0, 1, 20, 39])
@pytest.mark.parametrize("column", [0, 1, 2])
def test_a_bad_cell_is_reported_with_its_line_and_column(bad, row, column):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = bad
    with pytest.raises(Invalid, match=rf"scope.csv: line {row + 3}, column {column + 1} "):
        read("time,a,b\n\n" + "\n".join(map(",".join, rows)))


@pytest.mark.parametrize("bad", ['""', "n/a", "about 1.5"])
@pytest.mark.parametrize("row", [0, 9])
def test_a_bad_cell_in_a_single_column_is_reported(bad, row):
    cells = [cells[1] for cells in ROWS]
    cells[row] = bad
    with pytest.raises(Invalid, match=f"line {row + 2}, column 1"):
        read("\n".join(["level", *cells]))


def test_a_channel_that_starts_late_is_not_lost_and_can_be_left_out():
    text = "time,a,b\n" + "".join(f"{at},{at % 7}.5,{'1.5' if at > 50_000 else ''}\n" for at in range(50_010))
    with pytest.raises(Invalid, match=r"line 2, column 3 \(b\) is empty.*--columns"):
        read(text)
    assert read(text, columns=("A",))[0].values.shape == (1, 50_010)


def test_a_line_with_a_cell_too_many_is_reported():
    with pytest.raises(Invalid, match="line 42 has 4 columns"):
        read(f"time,a,b\n{BODY}0.040,1,5,2\n")


def test_lines_around_the_block_can_be_left_out():
    with pytest.raises(Invalid, match=r"'Total'.*--last-line 41"):
        read(f"time,a,b\n{BODY}Total,1,2\n")
    assert_clean(read(f"7,8,9\ntime,a,b\n{BODY}Total,1,2\n", first_line=3, last_line=42))


def test_numbered_columns_are_not_taken_for_a_row():
    with pytest.raises(Invalid, match="--first-line 1 or --first-line 2"):
        read("0,1,2\n" + BODY)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("level\n1,5\n7,25\n3\n2,5", [[1.5, 7.25, 3, 2.5]]),
        ("1,5\n7,25\n-0,5\n2,05", [[1.5, 7.25, -0.5, 2.05]]),
        ("a,b\n1,5\n7,25\n3,1\n2,5", [[1, 7, 3, 2], [5, 25, 1, 5]]),
        ("0,5\n1,25\n2,1\n3,5\n4,7\n5,2", [[5, 25, 1, 5, 7, 2]]),
        ("a;b\n1,234;2,345\n−3,456;1,111", [[1.234, -3.456], [2.345, 1.111]]),
    ],
)
def test_a_comma_is_settled_by_the_evidence(text, expected):
    assert read(text, channels=None)[0].values.tolist() == expected


@pytest.mark.parametrize(
    ("text", "options", "first"),
    [
        ("1,5\n7,25\n3,1\n2,5", {"decimal": "comma"}, 1.5),
        ("1,5\n7,25\n3,1\n2,5", {"separator": "comma"}, 1),
        ("a\tb\n1,234\t5\n2,345\t3", {"decimal": "comma"}, 1.234),
        ("a;b\n1.234;5\n987;3\n2.345;4\n3.456;1\n12;4", {"decimal": "point"}, 1.234),
    ],
)
def test_a_mark_with_two_meanings_needs_the_option(text, options, first):
    with pytest.raises(Invalid, match=f"--{next(iter(options))}"):
        read(text)
    assert read(text, **options)[0].values[0, 0] == first


def test_thousands_points_are_not_read_as_decimals():
    with pytest.raises(Invalid, match=r"line 2, column 2 \(b\) holds '1.234'"):
        read("a;b\n0,5;1.234\n0,25;987\n0,75;12\n")


def test_columns_are_the_channels_of_a_model_that_has_several():
    (signal,) = read("time,a,b\n" + BODY, channels=2, columns=("b", "2"))
    assert (signal.name, signal.channel_names) == ("scope.csv", ("b", "a"))
    assert np.array_equal(signal.values, VALUES[::-1])
    with pytest.raises(Invalid, match=r"expected 3 channels, and the file has 2 \(a, b\)"):
        read("time,a,b\n" + BODY, channels=3)
    with pytest.raises(Invalid, match=r"--columns names 'c'.*column 3 \(b\)"):
        read("time,a,b\n" + BODY, columns=("c",))


@pytest.mark.parametrize(
    "data", [b"", b"time,a,b\n", b"PK\3\4\0\0", BODY.encode("utf-16"), b"\x1f\x8b\x08 cut"]
)
def test_what_holds_no_table_is_unreadable(data):
    with pytest.raises(Unreadable, match=r"scope\.csv: "):
        read(data)


@pytest.mark.parametrize(
    ("piece", "count", "cause"),
    [
        (b"1.5,", 2_000_000, "characters"),
        (b"1.5," * 20_000 + b"\n", 3, "columns"),
        (b"1\n", 6_000_000, "bytes"),
    ],
    ids=["one line", "wide", "long"],
)
def test_huge_shapes_are_refused(piece, count, cause):
    for data in (piece * count, gzip.compress(piece * count, 1)):
        with pytest.raises(TooLarge, match=cause):
            read(data, limit=10_000_000)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_another_encoding_is_named_and_read_by_option(encoding):
    data = ("time,a,b\ns,µV,°C\n" + BODY).encode(encoding)
    with pytest.raises(Unreadable, match=f"not in the encoding UTF-8.*--encoding.*{encoding}"):
        read(data)
    assert_clean(signals := read(data, encoding=encoding))
    assert [signal.units for signal in signals] == [("µV",), ("°C",)]


@pytest.mark.parametrize("cell", ["∞", "-∞", "Infinity", "9.9E+37", "-9.9e37"])
def test_a_reading_over_range_is_reported_as_such(cell):
    with pytest.raises(Invalid, match=r"line 42, column 2 \(a\) .* over range"):
        read(f"time,a,b\n{BODY}0.040,{cell},1\n")


def test_settings_over_each_column_are_not_readings():
    top = "Channels\t2\t\nSamples\t40\t40\nY_Unit_Label\tg\tm/s^2\nDelta_X\t0.001\t0.001\n***End***\t\t\n"
    signals = read(top + "X_Value\ta\tb\tComment\n" + "".join(f"\t{a}\t{b}\n" for _, a, b in ROWS))
    assert_clean(signals)
    assert [signal.units for signal in signals] == [("g",), ("m/s^2",)]


CELLS = st.floats(allow_nan=False, allow_infinity=False).flatmap(
    lambda value: st.sampled_from(
        [repr(value), f"{value:+.5E}", f"{value:.3f}", f"{value:.0f}", f" {value:g}"]
    )
) | st.text("0123456789+-.e ", max_size=5)


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(st.lists(CELLS, min_size=1, max_size=3), min_size=1, max_size=3), st.sampled_from(",;\t "))
def test_the_quick_parser_agrees_with_python_or_declines(rows, separator):
    lines = [separator.join(row) for row in rows]
    matrix = read_matrix("\n".join([*lines, ""]), Dialect(separator), 2)
    if matrix is not None:
        cells = [Dialect(separator).cells(line.removesuffix(separator)) for line in lines]
        assert matrix.tolist() == [list(map(float, row)) for row in cells]


@pytest.mark.parametrize(
    ("text", "dialect"),
    [
        ("1,+2.5E-01\n3,4\n", Dialect(",")),
        ("1;0,25;\n3;4;\n", Dialect(";", ",")),
        ("  1   2.5e-001 \n  3   4 \n", Dialect(" ")),
    ],
)
def test_the_quick_parser_takes_what_instruments_write(text, dialect):
    assert read_matrix(text, dialect, 2).tolist() == [[1, 0.25], [3, 4]]


def test_a_quoted_cell_may_hold_line_breaks_and_a_stray_quote_swallows_nothing():
    def noted(notes):
        rows = (f"{','.join(row)},{notes.get(at, 'ok')}\n" for at, row in enumerate(ROWS))
        return 'time,"a\n(V)","b\n(V)",note\n' + "".join(rows)

    names = ("a (V)", "b (V)")
    assert_clean(read(text := noted({3: '"one, ""two""\n\nthree"', 5: "a\0b"})), names)
    assert_clean(read(noted({3: '"open', 6: 'pipe 12"', 9: '5"'})), names)
    with pytest.raises(Invalid, match="line 46, column 2"):
        read(text + "0.040,oops,1,ok\n")


@pytest.mark.parametrize("row", [b"1\n", b".1\n"], ids=["quick parser", "cell by cell"])
def test_the_count_of_numbers_is_limited(row, monkeypatch):
    monkeypatch.setattr(table, "MOST_NUMBERS", 1000)
    with pytest.raises(TooLarge, match="over 1,000 numbers"):
        read(row * 1000, limit=4000)

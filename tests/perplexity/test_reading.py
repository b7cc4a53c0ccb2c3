import csv
import gzip
import io
import json
import sys
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tables import write
from undula.core.errors import UndulaError
from undula.readers import prose
from undula.readers.prose import json_lines

TEXTS = ['She said "no", twice; then | left.', "Two\nlines, café", "Plain."]
zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def as_json(wrap=lambda text: {"text": text}):
    return "".join(json.dumps(wrap(text)) + "\n" for text in TEXTS)


def as_csv(separator=",", header=("id", "text")):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([header, *enumerate(TEXTS)])
    return out.getvalue()


def texts(path, **options):
    return [
        str(r.text) if isinstance(r.text, UndulaError) else "".join(r.text)
        for r in prose.read(path, **options)
    ]


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("a.jsonl", as_json().encode(), {}),
        ("a.jsonl", as_json().encode(), {"lines": True}),
        ("unnamed", ("\ufeff\n" + as_json().replace("}\n", "}\r\n\r\n")).encode(), {}),
        ("a.json.gz", gzip.compress(as_json().encode()), {}),
        ("a.jsonl.zst", zstd.compress(as_json().encode()), {}),
        ("a", as_json(lambda text: {"doc": [{"body": text}]}).encode(), {"field": "doc.0.body"}),
        ("a", as_json(lambda text: {"doc.body": text}).encode(), {"field": "doc.body"}),
        ("a.csv", as_csv().encode("utf-8-sig"), {}),
        ("a.CSV", ("Survey, 2024\n\n" + as_csv(";", ("id", " Text ")) + ";\n").encode(), {}),
        ("a.tsv", as_csv("\t").encode("utf-16"), {"encoding": "utf-16"}),
        ("unnamed", as_csv(header=("id", "body")).encode("cp1252"), {"field": "body", "encoding": "cp1252"}),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_records_are_read_however_they_were_saved(tmp_path, name, data, options):
    (tmp_path / name).write_bytes(data)
    assert texts(tmp_path / name, **options) == TEXTS


def test_a_column_of_parquet_is_read_with_its_row(tmp_path):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    pandas.DataFrame({"meta": [{"body": text} for text in TEXTS], "p": [0.5, None, 1]}).to_parquet(
        tmp_path / "a"
    )
    assert texts(tmp_path / "a", field="meta.body") == TEXTS
    assert json.loads(list(prose.read(tmp_path / "a", "meta.body"))[1].original) == {
        "meta": {"body": TEXTS[1]},
        "p": None,
    }
    (tmp_path / "cut").write_bytes((tmp_path / "a").read_bytes()[:-20])
    with pytest.raises(UndulaError, match="Parquet data is damaged"):
        texts(tmp_path / "cut")


def test_a_bad_row_of_csv_spoils_no_other(tmp_path):
    (tmp_path / "a.csv").write_bytes(
        b'id,text\n1,"never closed, no\n2,fine\n3,one, too many\n4,caf\xe9\n5,"So," no\n6,"good"'
    )
    found = texts(tmp_path / "a.csv")
    assert found[1::4] == ["fine", "good"]
    assert [found[at][:13] for at in (0, 2, 3, 4)] == [
        "line 2 does n",
        "line 4 does n",
        "line 5 is not",
        "line 6 does n",
    ]
    (tmp_path / "one.csv").write_text('text\nOne, two\n"Three, four"\n')
    assert texts(tmp_path / "one.csv") == ["One, two", "Three, four"]
    (tmp_path / "a.tsv").write_text('id\ttext\n1\t"So," she said.\n2\t"Never closed\n3\tfine\n')
    assert texts(tmp_path / "a.tsv") == ['"So," she said.', '"Never closed', "fine"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", b"id,body\n1,Hello\n", "no column 'text'; `field` names one of 'id,body'"),
        ("a.json", json.dumps([{"text": "Hello"}], indent=1).encode(), "one JSON document"),
        ("a.txt", "Hello\n".encode("utf-16"), "is not UTF-8.*`encoding`"),
        ("a.txt", "Hello\n\nCafé".encode("cp1252"), "line 3 is not UTF-8, near b'Caf"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UndulaError, match=cause):
        texts(tmp_path / name)


def test_a_line_longer_than_one_read_is_still_one_line(tmp_path):
    lines = ["a" * (prose.PART - 1), "", "b" * (prose.PART + 5), "c\u2028d\re"]
    (tmp_path / "a").write_bytes("\r\n".join(lines).encode())
    assert texts(tmp_path / "a", lines=True) == lines
    assert texts(tmp_path / "a") == ["\r\n".join(lines)]


def test_training_leaves_out_a_few_bad_records_but_not_most(tmp_path, caplog):
    (tmp_path / "a.jsonl").write_text(as_json() + '{"text": "\\ud800"}\n{"te')
    assert prose.read_texts([tmp_path]) == TEXTS
    assert "2 of the lines or records are left out" in caplog.text
    with pytest.raises(UndulaError, match="line 1 has no field 'body'"):
        prose.read_texts([tmp_path], "body")


VALUES = st.recursive(
    st.text() | st.integers() | st.none(), lambda inner: st.dictionaries(st.text(), inner, max_size=3)
)


@given(st.dictionaries(st.text(), VALUES, max_size=4), st.sampled_from([(",", ":"), (" , ", " : ")]))
def test_each_member_of_a_record_is_found_where_it_is_written(record, separators):
    written = json.dumps(record, separators=separators, ensure_ascii=False)
    assert {key: json.loads(written[at]) for key, at in json_lines.members(written).items()} == record


def test_a_folder_is_read_through_its_links_and_without_its_litter(tmp_path):
    files = {
        "crawl/a.txt": "One.",
        "crawl/Thumbs.db": b"\xd0\xcf\0",
        "crawl/__MACOSX/a": "x",
        "more/b.txt": "Two.",
    }
    write(tmp_path, files)
    (tmp_path / "crawl/more").symlink_to(tmp_path / "more")
    (tmp_path / "more/back").symlink_to(tmp_path / "crawl")
    assert prose.read_texts([tmp_path / "crawl"]) == ["One.", "Two."]

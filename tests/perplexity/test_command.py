import gzip
import json

import pytest

from helpers import undula
from undula.readers import prose

LINES = ["The tide turned.", "", "Then it \u2028 turned again."]


def outputs(*arguments, **options):
    return [json.loads(line) for line in undula("perplexity", *arguments, **options).stdout.split("\n")[:-1]]


def test_a_whole_file_scores_as_it_does_over_http(server, tmp_path):
    text = "\r\n".join(LINES * 200)
    (tmp_path / "text.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert outputs(tmp_path / "text.gz", "--json") == [pytest.approx(server.post("/perplexity", text=text))]


def test_each_line_of_standard_input_gets_one_output(server):
    first, empty, last = outputs("--lines", "--json", input="\r\n".join(LINES))
    assert empty == {
        "error": "line 2 is empty; expected at least one character",
        "code": "empty",
        "status": 422,
    }
    assert [first, last] == [
        pytest.approx(server.post("/perplexity", text=text), abs=1e-2) for text in LINES[::2]
    ]


def test_records_come_back_as_written_with_their_scores(server):
    records = [
        '{"id": 1.10, "body": "The tide turned."}',
        '{"id": 2}',
        "not JSON",
        "{}",
        '{"body": "\\ud800"}',
    ]
    done = undula("perplexity", "--field", "body", input="\n".join(records))
    assert done.stdout.startswith('{"id": 1.10, "body": "The tide turned.", "undula": {')
    good, *bad = map(json.loads, done.stdout.splitlines())
    assert good["undula"] == pytest.approx(server.post("/perplexity", text=LINES[0]))
    assert [record["undula"]["error"][:6] for record in bad] == ["line 2", "line 3", "line 4", "line 5"]
    assert bad[1]["input"] == "not JSON"


@pytest.mark.parametrize("size", range(1, 6))
def test_long_lines_are_read_in_parts(tmp_path, monkeypatch, size):
    monkeypatch.setattr(prose, "PART", size)
    (tmp_path / "text").write_bytes(b"abcd\r\nef\n\r\nghijk")
    assert ["".join(parts) for _, parts in prose.lines(tmp_path / "text")] == ["abcd", "ef", "", "ghijk"]


def test_text_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "text").write_bytes("Café au lait".encode("cp1252"))
    assert "is not UTF-8, near b'Caf" in undula("perplexity", tmp_path / "text", succeeds=False).stderr

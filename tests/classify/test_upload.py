import gzip
import json

import numpy as np
import pytest

from helpers import undula

T = np.arange(600) / 1000
ROWS = np.column_stack([T, np.sin(50 * T), np.sign(np.sin(50 * T + 1))])
CLEAN = "time,<b>sine</b>,square\n" + "".join(f"{t:.3f},{a:.5f},{b:.1f}\n" for t, a, b in ROWS)


def upload(server, content, **more):
    return server.http.post("/classify/file", files={"file": ("capture.csv", content)}, **more)


def test_each_column_is_labelled_under_its_name_by_the_service_and_the_command(server, tmp_path):
    answer = upload(server, CLEAN.encode()).json()
    found = [(result["name"], result["samples"], result["label"]) for result in answer["results"]]
    assert found == [("<b>sine</b>", 600, "sin"), ("square", 600, "square")]
    (tmp_path / "capture.csv").write_text(CLEAN)
    assert json.loads(undula("classify", "capture.csv", "--json", cwd=tmp_path).stdout) == answer
    assert "1,000 Hz" in answer["read"]


def test_a_file_saved_another_way_gives_the_same_answer(server):
    saved = "\ufeffBench 3\r\n\r\n" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", ";\r\n")
    assert upload(server, gzip.compress(saved.encode())).json() == upload(server, CLEAN.encode()).json()


@pytest.mark.parametrize("place", ["params", "data"])
def test_options_come_from_the_query_or_the_form(server, place):
    answer = upload(server, CLEAN.encode(), **{place: {"model": "waveforms", "columns": "square"}}).json()
    assert [result["label"] for result in answer["results"]] == ["square"]
    assert "'colums'" in upload(server, CLEAN.encode(), **{place: {"colums": "square"}}).json()["error"]


def test_text_among_the_numbers_is_named_by_line_and_column(server):
    response = upload(server, CLEAN.replace("0.300,", "0.300,x").encode())
    assert response.status_code == 422
    assert "line 302, column 2" in response.json()["error"]


def test_the_size_limit_holds_once_unzipped(server):
    assert upload(server, gzip.compress(b"1\n" * 2**25 + b"1", 1)).status_code == 413


@pytest.mark.parametrize(
    "request_",
    [
        {"content": CLEAN},
        {"files": {"upload": ("a.csv", CLEAN)}},
        {"content": b"junk", "headers": {"content-type": "multipart/form-data; boundary=x"}},
        {"content": b"junk", "headers": {"content-type": "multipart/form-data"}},
    ],
)
def test_a_wrong_form_is_told_the_right_one(server, request_):
    response = server.http.post("/classify/file", **request_)
    assert response.status_code in (400, 422)
    assert "curl -F file=@" in response.json()["error"]


def test_a_preview_has_the_files_own_axes_and_loses_no_peak(server):
    text = "t (ms),probe (mV)\n" + "".join(
        f"{row / 2 - 5},{9 * (row == 333) + row % 2}\n" for row in range(900)
    )
    whole, outline = (upload(server, text.encode(), params={"preview": n}).json() for n in (900, 20))
    assert whole["time"] == {"name": "t (ms)", "kind": "number", "start": -5, "step": 0.5}
    assert whole["results"][0]["channel_names"] == ["probe (mV)"]
    assert whole["results"][0]["preview"] == [[9 * (row == 333) + row % 2 for row in range(900)]]
    assert outline["results"][0]["preview"] == [[0, 1] * 3 + [0, 10] + [0, 1] * 6]


def test_a_csv_body_is_read_as_a_file_is(server):
    plain = server.http.post("/classify/file", content=CLEAN, headers={"content-type": "text/csv"})
    assert plain.json()["results"] == upload(server, CLEAN.encode()).json()["results"]

"""What was read is told through every interface, and every format comes through both upload routes."""

import io

import numpy as np
import pandas as pd
import pytest

from helpers import undula
from undula import load

TIMES = np.delete(np.arange(400), 200) * load("duffing").details.dt
FRAME = pd.DataFrame({"time (s)": TIMES, "v": np.cos(TIMES).round(5), "x": np.sin(TIMES).round(5)})


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_excel"])
def test_both_upload_routes_answer_with_what_they_read(server, save):
    getattr(FRAME, save)(file := io.BytesIO(), index=False)
    files = {"file": ("run", file.getvalue())}
    lead = f"run: 399 rows; time from column 1 (time (s)), in s, {1 / TIMES[1]:g} Hz; signals: "
    classified = server.http.post("/classify/file", files=files).json()
    assert classified["read"] == lead + "v, x; 1 dropped row interpolated"
    assert [(result["samples"], result["label"]) for result in classified["results"]] == [(400, "sin")] * 2
    readings = server.http.post("/forecast/readings?model=duffing", files=files).json()
    assert readings["read"].startswith(lead + "x, v; 1 dropped row left empty")
    assert readings["observations"][199:202:2] == FRAME[["x", "v"]][199:201].to_numpy().tolist()
    assert readings["observations"][200] == [None, None]


@pytest.mark.parametrize(
    "command", [["classify"], ["forecast", "--model", "duffing"]], ids=lambda words: words[0]
)
def test_a_command_says_on_standard_error_what_it_read(tmp_path, command):
    FRAME.to_csv(tmp_path / "run.csv", index=False)
    done = undula(*command, "run.csv", cwd=tmp_path)
    assert done.stderr.startswith("run.csv: 399 rows; time from column 1 (time (s)), in s")
    assert "399 rows" not in done.stdout


def test_an_error_spells_an_option_as_its_caller_does(server, tmp_path):
    (path := tmp_path / "run.csv").write_text(
        "Time (ticks),v\n" + "".join(f"{at},{at % 7}\n" for at in range(50))
    )
    assert "give --time-unit," in undula("classify", path, succeeds=False).stderr
    assert "give `time_unit`," in server.http.post("/classify/file", files={"file": path.read_bytes()}).text
    assert load("waveforms").classify_file(path, time_unit="ms")[0].sample_rate == 1000

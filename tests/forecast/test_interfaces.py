"""Logs' models through HTTP, the socket, the client and the command line."""

import csv
import io
import json

import numpy as np
import pytest

from forecast.logs import MODELS, model, plant, tank
from forecast.streams import Stream
from helpers import Server, undula
from undula.client import Client
from undula.core.errors import Invalid


@pytest.fixture(scope="module")
def served():
    model("plant"), model("tank")
    with Server("--models", MODELS) as server:
        yield server


def test_a_driven_model_answers_alike_through_every_interface(served):
    log, options = tank(70), {"horizon": 10, "interval": 0.8}
    level, valve = log[["level"]].to_numpy(), log[["valve"]].to_numpy()
    local = model("tank").forecast(log[:60], planned_inputs=log[60:], **options)
    driven = {"inputs": valve[:60], "planned_inputs": valve[60:]}
    assert (
        served.post("/forecast", model="tank", observations=level[:60], **driven, **options)
        == local.model_dump()
    )
    client = Client(served.url)
    assert client.forecast(log[:60], "tank", planned_inputs=valve[60:, 0], **options) == local
    with client.stream("tank", **options) as stream:
        stream.observe(readings=log[:59])
        reply = stream.observe(level[59], inputs=valve[59], planned_inputs=valve[60:])
        np.testing.assert_allclose([reply.forecast, reply.upper], [local.forecast, local.upper], atol=1e-7)
        np.testing.assert_allclose(
            stream.advance(10, planned_inputs=valve[60:]).states, local.forecast, atol=1e-7
        )


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("tank", {"values": [1]}, "`inputs` is missing; 'tank' needs valve"),
        ("tank", {"values": [1], "inputs": [1, 2]}, "inputs has 2 values; expected a list of 1, for valve"),
        (
            "tank",
            {"readings": [[1], [1]], "inputs": [[1]]},
            "1 rows; expected one for each of the 2 readings",
        ),
        ("tank", {"readings": [[1], [True]], "inputs": [[1], [1]]}, "readings[1][0] is true"),
        (
            "tank",
            {"values": [1], "inputs": [1], "planned_inputs": [[1]]},
            "expected one for each of the 5 steps",
        ),
        ("tank", {"values": [1], "readings": [[1]]}, "exactly one of"),
        ("plant", {"values": [1] * 4, "inputs": [1]}, "trained without inputs"),
        ("plant", {"readings": []}, "expected a list of rows"),
    ],
)
def test_a_bad_message_names_its_cause_and_changes_nothing(served, name, fields, words):
    with Stream(served, name) as stream:
        assert words in stream.ask("observe", **fields)["error"]
        assert stream.ask("checkpoint")["step"] == -1


def test_a_frame_whose_dates_are_not_the_models_steps_is_refused(served):
    log, local, client = plant(100), model("plant"), Client(served.url)
    calls = [
        local.forecast,
        lambda rows: local.stream().observe(readings=rows),
        lambda rows: client.forecast(rows, "plant"),
    ]
    for call in calls:
        call(log.tz_localize("UTC").reset_index())
        for bad in log[::-1], log[::3], log.drop(log.index[90:96]), log[::-1].reset_index():
            with pytest.raises(Invalid, match="expected a row every 3600 s"):
                call(bad)


def test_a_long_post_and_its_blocks_list_the_same_alarms_and_the_metrics_count_them(served):
    rows = plant(9000).to_numpy(copy=True)
    rows[5000:5100, 1] = -9999
    answer = served.post("/forecast", model="plant", observations=rows, horizon=0, sensitivity=0.5)
    assert (answer["forecast"], answer["alarms"]) == (
        [],
        [{"start": 5000, "end": 5100, "variables": ["flow"]}],
    )
    with Stream(served, "plant", sensitivity=0.5) as stream:
        first, second = (stream.ask("observe", readings=block) for block in np.split(rows, [5050]))
    assert (first["alarm"], first["alarms"][0]["end"], second["alarms"]) == (["flow"], None, answer["alarms"])
    metrics = served.http.get("/metrics").text
    assert 'undula_alarms_total{model="plant"} 2.0' in metrics
    assert 'undula_alarm_readings_total{model="plant",variable="flow"} 200.0' in metrics


def test_rows_of_inputs_that_end_a_file_are_the_plan(served, tmp_path):
    log = tank(70)
    expected = model("tank").forecast(log[:60], planned_inputs=log[60:], interval=0.9)
    log.loc[60:, "level"] = np.nan
    log.set_index(4 * log.index).to_csv(tmp_path / "a.csv", index_label="time")
    done = undula(
        "forecast",
        tmp_path / "a.csv",
        "--model",
        MODELS / "tank",
        "--interval",
        0.9,
        "--plot",
        tmp_path / "a.png",
    )
    header, *rows = csv.reader(io.StringIO(done.stdout))
    assert header == ["time", "level", "level_lower", "level_upper"]
    np.testing.assert_allclose(
        np.array(rows, float), np.c_[240:280:4, expected.forecast, expected.lower, expected.upper]
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")

    read = served.http.post(
        "/forecast/readings?model=tank", files={"file": (tmp_path / "a.csv").read_bytes()}
    ).json()
    fields = {name: read[name] for name in ("observations", "inputs", "planned_inputs")}
    np.testing.assert_allclose(
        served.post("/forecast", model="tank", **fields)["forecast"], expected.forecast
    )


def test_the_command_lists_a_logs_alarms_with_their_times_across_dropped_rows(tmp_path):
    log = plant(600)
    log.iloc[480:504, 1], log.iloc[590:, 0] = -9999, 1e6
    log.drop(log.index[[50, *range(100, 160)]])[["oil", "setpoint", "flow", "load"]].to_csv(
        tmp_path / "a.csv"
    )
    command = "forecast", tmp_path / "a.csv", "--model", MODELS / model("plant").name, "--alarms"
    assert undula(*command, "--plot", tmp_path / "a.svg").stdout.splitlines() == [
        "start,end,variables",
        "2024-01-21 00:00:00,2024-01-22 00:00:00,flow",
        "2024-01-25 14:00:00,,load",
    ]
    assert "name: 2" in (tmp_path / "a.svg").read_text()
    assert [alarm["start"] for alarm in json.loads(undula(*command, "--json").stdout)["alarms"]] == [480, 590]

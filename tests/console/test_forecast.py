import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from pages import oven, oven_csv, table
from undula.api import previews
from undula.readers import ReadOptions, Uploaded, read_recordings


@pytest.fixture
def frames(page):
    """What the page's newest WebSocket sent and received."""
    frames = {}

    def follow(socket):
        frames.update(sent=(sent := []), received=(received := []))
        socket.on("framesent", lambda frame: sent.append(json.loads(frame)))
        socket.on("framereceived", lambda frame: received.append(json.loads(frame)))

    page.on("websocket", follow)
    return frames


def sent(frames, field="readings"):
    return np.array([row for frame in frames["sent"] for row in frame.get(field, [])], float)


def test_a_log_is_shown_whole_and_then_played_once_with_its_own_values(frames, panel, site):
    forecaster, rows = panel("forecast", "oven"), oven(np.random.default_rng(1), 400)
    rows[200:230, 1] += 15
    rows[300, 0] = np.nan
    listed = np.where(np.isnan(rows), None, rows)
    expected = site.post(
        "/forecast", model="oven", observations=listed[:, :2], inputs=listed[:, 2:], interval=0.9
    )
    assert [(alarm["start"], alarm["variables"]) for alarm in expected["alarms"]] == [(200, ["wall (°C)"])]
    forecaster["Noise"].fill("20")
    forecaster.upload(oven_csv(rows))
    for played in False, True:
        if played:
            forecaster.settle()["Speed"].select_option("250 rows/s")
            forecaster["Play"].click()
        expect(forecaster.settle().headline).to_have_text("1 past alarm")
        expect(forecaster.find(".plot h3")).to_have_text(["core (°C)", "wall (°C)", "Input: power"])
        expect(forecaster.find(".stretch")).to_contain_text("wall (°C)2024-03-01 09:20 to ")
        expect(forecaster.fact("Last row")).to_have_text("2024-03-01 12:39")
        assert [forecaster.written("left", plot) for plot in (0, 1)] == [[], ["Alarm: wall (°C)"]]
        assert {"06:00", "2024-03-01", "12:00"} <= set(forecaster.written("center"))
        assert len(frames["sent"]) == (40 if played else 1)
        assert np.array_equal(np.hstack([sent(frames), sent(frames, "inputs")]), rows, equal_nan=True)
        assert np.allclose(frames["received"][-1]["forecast"], expected["forecast"], rtol=1e-5)
    forecaster["Zoom to the forecast"].click()
    forecaster.page.mouse.move(*forecaster.point(0.999))
    readout = forecaster.find(".readout").first
    expect(readout).to_contain_text("2024-03-01 13:29: ")
    for name in "forecast", "lower", "upper":
        shown = float(re.search(rf"{name} ([\d.]+)", readout.text_content())[1])
        assert shown == pytest.approx(expected[name][-1][0], abs=0.01)


def test_no_row_vanishes_before_a_gap_or_past_a_requests_limit(frames, panel, site):
    forecaster, rows = panel("forecast", "oven"), oven(np.random.default_rng(2), 10_900)
    rows[:400], rows[380:400, 0] = oven(np.random.default_rng(3), 400), 300
    forecaster.upload(oven_csv(rows, np.arange(10_900) + 5000 * (np.arange(10_900) >= 400)))
    expect(forecaster.find(".verdict")).to_contain_text("Uses all 10,900 rows, in 2 stretches")
    assert np.array_equal(sent(frames), rows[:, :2])
    assert frames["received"][-1]["step"] == 10_499  # the second stretch started afresh
    expect(forecaster.find(".stretch").first).to_contain_text("2024-03-01 12:20 to 12:39")


def test_a_long_log_is_plotted_before_its_alarms_have_come(panel, page):
    forecaster = panel("forecast", "oven")
    page.evaluate("WebSocket.prototype.send = () => {}")
    forecaster.upload(oven_csv(oven(np.random.default_rng(2), 10_900)))
    expect(forecaster.find(".account")).to_contain_text("10,900 rows")
    expect(forecaster.find(".plot h3")).to_have_text(["core (°C)", "wall (°C)", "Input: power"])
    assert "2024-03-07" in "".join(forecaster.written("center", 2))
    assert forecaster.settle("pending").headline.count() == 0


def test_a_log_past_the_limit_keeps_its_newest_rows_and_counts_the_rest(monkeypatch):
    monkeypatch.setattr(previews, "MOST_POINTS", 50)
    steps = np.arange(60)
    text = table(["time (ms)", "a", "b"], steps + 5000 * (steps // 20), steps, -steps)
    log = previews.whole_log(read_recordings([Uploaded("a.csv", text.encode())], ReadOptions()))
    assert (log.first, log.starts, log.time.start, log.time.name) == (35, [0, 5], 5035, "time (ms)")
    assert log.columns[0].tolist() == list(range(35, 60))


def test_inputs_that_end_the_file_are_the_plan(frames, panel):
    forecaster, rows = panel("forecast", "oven"), oven(np.random.default_rng(1), 130)
    rows[100:] = np.nan, np.nan, 2.75
    forecaster.upload(oven_csv(rows))
    expect(forecaster["Horizon"]).to_have_value("30")
    expect(forecaster.find(".verdict")).to_contain_text(
        "all 100 rows. The file ends with 30 more rows of planned"
    )
    forecaster.settle()["Horizon"].fill("40")
    forecaster.settle()
    assert sent(frames, "planned_inputs").tolist() == [[2.75]] * 40
    assert max(map(float, forecaster.written("right"))) >= 150  # the axis rises with the forecast
    curl, python = forecaster.run_snippets()
    assert np.allclose(json.loads(curl)["forecast"], frames["received"][-1]["forecast"])
    assert "forecast=array([[" in python


def test_the_horizon_is_a_control(frames, panel):
    forecaster = panel("forecast", "duffing")
    rows = len(sent(frames))
    forecaster["Horizon"].fill("1000")
    assert (
        max(forecaster.settle().ticks()[0]) > rows + 800 and len(frames["received"][-1]["forecast"]) == 1000
    )
    forecaster["Horizon"].fill("0")
    assert max(forecaster.settle().ticks()[0]) < rows
    forecaster["Horizon"].fill("10001")
    expect(forecaster.error).to_contain_text("Horizon: ")


def test_after_a_refused_upload_the_error_stays_and_nothing_plays(frames, panel):
    forecaster = panel("forecast", "duffing")
    forecaster["Play"].click()
    forecaster.settle("playing").upload(table(["a", "b"], range(20), range(20)), "wrong.csv")
    count = len(forecaster.settle("failed") and frames["sent"])
    forecaster.find("[name=play]").dispatch_event("click")
    forecaster.page.wait_for_timeout(200)
    expect(forecaster.error).to_contain_text("wrong.csv: no column is named x, v")
    assert (len(frames["sent"]), forecaster.find("canvas").count()) == (count, 0)
    forecaster["Remove"].click()
    expect(forecaster.find(".plot h3")).to_have_text(["x", "v"])


def test_changing_the_model_during_an_upload_reads_the_file_for_the_new_one(panel, page):
    forecaster, held = panel("forecast", "duffing"), []
    page.route("**/forecast/readings", lambda route: held.append(route), times=1)
    with page.expect_request("**/forecast/readings"):
        forecaster.upload(table(["x", "v"], np.linspace(0, 0.1, 20), np.ones(20)))
    forecaster["Model"].select_option("oven")
    expect(forecaster.error).to_contain_text("no column is named core")
    held[0].continue_()
    page.wait_for_timeout(200)
    assert forecaster.settle("failed").find("canvas").count() == 0


def test_a_jump_raises_an_alarm_and_the_controls_are_explained(panel, page):
    forecaster = panel("forecast", "duffing")
    expect(forecaster.headline).to_have_text("No alarm")
    forecaster["Play"].press("Enter")
    expect(forecaster.fact("Rows followed")).to_have_text(re.compile(r"^[3-9]\d$|^1\d\d$"))
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    expect(forecaster.find(".stretch").first).to_be_visible()
    forecaster["Pause"].click()
    expect(forecaster.find("pre")).to_contain_text("observations")
    forecaster.root.get_by_text("What the controls do").click()
    for control in "Trigger", "Jump":
        expect(forecaster.find(f".help dt:text-is('{control}') + dd")).to_be_visible()

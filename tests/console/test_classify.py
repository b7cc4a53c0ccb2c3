import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import machines
from pages import table

T = np.arange(1000)
SINE, SQUARE = np.sin(T / 30), np.sign(np.sin(T / 30 + 1))
CAPTURE = table(["time (ms)", "<i>lead</i>", "clock (mV)"], T / 2 - 100, SINE, 800 * SQUARE)


@pytest.fixture
def shapes(panel):
    return panel("classify", "waveforms")


def test_an_example_and_a_drawing_are_classified(shapes):
    expect(shapes.headline).to_have_text("chirp")
    assert all("chirp" in output for output in shapes.run_snippets())
    shapes["Example"].select_option("Draw your own")
    expect(shapes.headline).to_have_text("None that it knows")
    shapes.drag(*[(0.001 + 0.998 * corner / 6, 0.15 + 0.7 * (corner % 2)) for corner in range(7)])
    expect(shapes.headline).to_have_text("triangle")


def test_every_signal_of_a_file_is_shown_by_name_on_its_own_axes(shapes, tmp_path):
    name = 'it\'s "a";b.csv'
    shapes.upload(CAPTURE, name)
    expect(shapes.find(".plot h3")).to_have_text(["<i>lead</i>", "clock (mV)"])
    expect(shapes.find(".chip")).to_have_text(["sin", "square"])
    expect(shapes.find(".account")).to_contain_text(
        "1,000 rows; time from column 1 (time (ms)), in ms, 2,000 Hz"
    )
    x, y = shapes.ticks(1)
    assert (x[0], x[-1] > 299, max(y) >= 500, shapes.written("center", 1)[0]) == (
        -100,
        True,
        True,
        "time (ms)",
    )
    shapes.find(".chip").last.click()
    expect(shapes.headline).to_have_text("square")
    (tmp_path / name).write_text(CAPTURE)
    assert all("square" in output for output in shapes.run_snippets(tmp_path))


def test_any_of_many_signals_can_be_reached(shapes):
    shapes.upload(table([f"ch{at}" for at in range(20)], *[SINE] * 19, SQUARE))
    expect(shapes.find(".plot")).to_have_count(8)
    shapes["Signal"].select_option("ch19")
    expect(shapes.find(".plot h3")).to_have_text(["ch16", "ch17", "ch18", "ch19"])
    expect(shapes.headline).to_have_text("square")


def test_a_file_that_is_mended_and_chosen_again_is_read_again(shapes, tmp_path):
    def choose(values):
        (path := tmp_path / "capture.csv").write_text(table(["v"], values))
        with shapes.page.expect_file_chooser() as chooser:
            shapes.find("[type=file]").click()
        chooser.value.set_files(path)
        assert shapes.find("[type=file]").input_value() == ""  # or a browser takes the same file as no change

    choose([1, 2])
    expect(shapes.error).to_contain_text("has 2 samples; expected at least 8")
    for values, label in (SINE, "sin"), (SQUARE, "square"):
        choose(values)
        expect(shapes.headline).to_have_text(label)
    (tmp_path / "capture.csv").unlink()
    shapes["Novelty limit"].fill("2")
    expect(shapes.settle().headline).to_have_text("square")


def test_a_click_keeps_an_upload_a_drag_zooms_and_a_swipe_scrolls(shapes, page):
    shapes.upload(CAPTURE)
    page.mouse.click(*shapes.settle().point(0.5))
    page.mouse.move(*shapes.point(0.3))
    at, value = map(float, shapes.find(".readout").first.filter(has_text=":").text_content().split(": "))
    assert abs(at - 50) <= 1 and value == pytest.approx(SINE[round(2 * (at + 100))], abs=1e-3)
    shapes.drag([0.4], [0.6])
    assert all(99 <= x <= 201 for plot in (0, 1) for x in shapes.ticks(plot)[0])
    shapes["Later"].click()
    assert max(shapes.ticks()[0]) > 230
    shapes["All"].click()
    assert shapes.ticks()[0][0] == -100

    page.set_viewport_size({"width": 360, "height": 600})
    (x, y), before = shapes.point(0.5), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, moved in [
        ("touchStart", 0),
        *(("touchMove", 20 * at) for at in range(1, 6)),
        ("touchEnd", None),
    ]:
        points = [] if moved is None else [{"x": x, "y": y - moved}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    while page.evaluate("new Promise(requestAnimationFrame).then(() => scrollY)") == before:
        assert page.evaluate("performance.now()") < 120_000, "the swipe did not scroll"
    expect(shapes.find(".chip")).to_have_text(["sin", "square"])


def test_ticks_are_right_at_any_scale(shapes):
    for level, size in (0, 3e-6), (5, 1e-4), (0, 2e-19), (-3e12, 4e11), (1e6, 1e-5), (7, 0):
        shapes.upload(table(["time (s)", "v"], 1e-10 * T, level + size * SINE))
        x, y = shapes.settle().ticks()
        for ticks, low, high in (x, 0, 1e-7), (y, level - 1.3 * (size or 0.1), level + 1.3 * (size or 0.1)):
            assert len(ticks) >= 3 and low <= ticks[0] < ticks[-1] <= high
            assert np.allclose(np.diff(ticks), ticks[1] - ticks[0], rtol=1e-3, atol=0)


def test_a_million_samples_can_be_zoomed_to_one(shapes):
    np.save(file := io.BytesIO(), np.arange(1_000_000, dtype=np.int32) % 1000)
    shapes.upload(file.getvalue(), "long.npy")
    assert max(shapes.settle().ticks()[0]) >= 800_000
    for _ in range(4):
        shapes.drag([0.31], [0.35])
    shapes.page.mouse.move(*shapes.point(0.5))
    readout = shapes.find(".readout").filter(has_text=":").text_content()
    at, value = map(float, readout.replace(",", "").split(": "))
    assert np.ptp(shapes.ticks()[0]) <= 8 and at % 1000 == value


def test_no_label_shows_the_novelty_and_no_bars(shapes, site):
    noise = np.random.default_rng(0).normal(size=500)
    novelty = site.post("/classify", model="waveforms", waveform=noise)["novelty"]
    shapes.upload(table(["v"], noise))
    expect(shapes.headline).to_have_text("None that it knows")
    assert float(shapes.find(".novelty b").text_content()) == pytest.approx(novelty, rel=0.01)
    assert "%" not in shapes.find(".verdict").text_content()
    shapes["Novelty limit"].fill(str(2 * novelty))
    expect(shapes.find(".bars li")).to_have_count(5)


def test_the_option_that_an_error_names_is_on_the_page(shapes):
    shapes.upload(table(["Länge (µm)"], SINE).encode("utf-16"))
    shapes.error.get_by_role("button", name="Encoding").click()
    assert "--" not in shapes.error.text_content()
    shapes.page.keyboard.type("utf-16\n")
    expect(shapes.find(".plot h3")).to_have_text("Länge (µm)")
    shapes.upload(table(["v"], SQUARE), "other.csv")
    expect(shapes.headline).to_have_text("square")


def test_a_long_recording_has_its_channels_and_its_timeline(panel, site, tmp_path):
    machine, rng = panel("classify", "machine"), np.random.default_rng(1)
    x = machines.run(rng, ("healthy", 12), ("inner", 12), ("ball", 12))
    machine.upload(machines.save(tmp_path / "a.csv", 1000 * x[::-1], ["fan", "drive"], "mV").read_bytes())
    expect(machine.headline).to_have_text("Changes over time")
    expect(machine.find(".plot h3")).to_have_text(["drive (V)", "fan (V)"])
    assert machine.written("left") == ["healthy", "inner", "no label"] and max(machine.ticks()[1]) < 2
    segment = site.post("/classify", model="machine", waveform=x)["segments"][1]
    start, end = segment["start"] / machines.RATE, segment["end"] / machines.RATE
    machine[f"inner {start:g} to {end:g}"].click()
    assert machine.ticks()[0][0] >= start - (end - start) / 2 > 0
    scores = next(each for each in site.http.get("/models").json()["models"] if each["name"] == "machine")[
        "scores"
    ]
    expect(machine.find(".scores tbody tr").first).to_have_text(
        re.compile(f"All{scores['samples']}{scores['right']:.1%}")
    )

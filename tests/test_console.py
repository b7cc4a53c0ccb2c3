import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import Server
from undula.core.bundle import SHIPPED

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def panel(page, server, task):
    page.goto(f"{server.url}/#/{task}")
    return page.locator(f"#{task}")


def run_snippets(section):
    curl = section.locator("pre").text_content()
    section.get_by_label("Language").select_option("Python")
    commands = [["sh", "-c", curl], [sys.executable, "-c", section.locator("pre").text_content()]]
    return [
        subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
        for command in commands
    ]


def test_examples_drawings_and_files_are_classified(page, server):
    section = panel(page, server, "classify")
    label = section.locator("[name=label]")
    expect(label).to_have_text("chirp")
    assert all("chirp" in output for output in run_snippets(section))

    section.get_by_label("Example").select_option("Blank, to draw on")
    expect(label).to_have_text("None that it knows")
    box = section.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 48, box["y"] + 40)
    page.mouse.down()
    for corner in range(1, 7):
        page.mouse.move(box["x"] + 48 + (box["width"] - 58) * corner / 6, box["y"] + 40 + 200 * (corner % 2))
    page.mouse.up()
    expect(label).to_have_text("triangle")

    text = "<i>lead</i>\n" + "\n".join(map(str, np.sign(np.sin(np.arange(5000) / 200 + 1))))
    section.get_by_label("File").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode()}
    )
    expect(label).to_have_text("square")
    expect(section.get_by_label("Signal")).to_have_value("<i>lead</i>")
    section.get_by_label("File").set_input_files(
        {"name": "b.csv", "mimeType": "text/csv", "buffer": b"a\n1\n2\n"}
    )
    expect(section.get_by_role("alert")).to_contain_text("has 2 samples; expected at least 8")


def test_text_is_shaded_and_stays_text(page, server):
    section, text = panel(page, server, "perplexity"), "It's 👩‍🔬 <b>bold</b> & $(true) 潮"
    section.get_by_label("Text").fill(text)
    expect(section.locator(".tokens")).to_have_text(text)
    assert section.locator("b").count() == 0
    assert len({span.get_attribute("style") for span in section.locator(".tokens span").all()}) > 5
    expected = server.post("/perplexity", text=text)["token_count"]
    assert all(re.search(rf"token_count\W+{expected}\b", output) for output in run_snippets(section))
    section.get_by_label("Text").fill("")
    expect(section.get_by_role("alert")).to_have_text("text is empty; expected at least one character")


def test_a_jump_is_caught_from_the_keyboard_on_a_phone(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    section = panel(page, server, "classify")
    expect(section).to_be_visible()
    for key in ["Tab", "ArrowLeft", *["Tab"] * 7, "Enter"]:
        page.keyboard.press(key)
    step, _, alarms = (page.locator("#forecast dd").nth(index) for index in range(3))
    expect(step).to_have_text(re.compile(r"^[2-9]\d$|^\d{3}"))
    before = alarms.text_content()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(alarms).not_to_have_text(before)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    curl, python = run_snippets(page.locator("#forecast"))
    assert '"forecast":[[' in curl and python.startswith("[[")


def test_it_asks_for_the_key_and_plays_a_file_into_whatever_is_loaded(page):
    with Server("--models", SHIPPED / "duffing", env={"UNDULA_API_KEY": "a/b+c=="}) as server:
        section = panel(page, server, "forecast")
        for key in ("wrong", "a/b+c=="):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#trouble")).to_have_text(
                re.compile("missing or wrong") if key == "wrong" else ""
            )
        expect(page.get_by_role("tab")).to_have_text(["Forecast"])
        text = "V;X\n" + "".join(f"{0.01 * row:.2f};{1.25 + row % 2 / 100}\n" for row in (0, 2, 3, 7, 8))
        section.get_by_label("Recording").set_input_files(
            {"name": "a.csv", "mimeType": "", "buffer": text.encode()}
        )
        expect(section.locator("pre")).to_contain_text("[[1.25,0],[1.25,0.02]")
        section.get_by_role("button", name="Play").click()
        expect(section.locator("dd").first).to_have_text(re.compile(r"^\d+$"))
        assert "a/b+c" not in server.log() + section.locator("pre").text_content()

"""The console in a real browser, and the models and files that it is tried on."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import machines
import undula
from undula.core.bundle import SHIPPED

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
expect.set_options(timeout=30_000)

# Notes what each canvas last wrote, and in which colour. A plot's ticks are nowhere else.
SPY = """
const pen = CanvasRenderingContext2D.prototype, {fillText, clearRect} = pen;
pen.clearRect = function (...given) { this.canvas.written = []; clearRect.apply(this, given); };
pen.fillText = function (text, ...place) {
  (this.canvas.written ??= []).push({text: String(text), align: this.textAlign, colour: this.fillStyle});
  fillText.call(this, text, ...place);
};
"""


def train_models(folder):
    """Beside the shipped ones: `machine`, which has two channels and windows, and `oven`, which has an input."""
    for name in ("waveforms", "english", "duffing", "irma"):
        shutil.copytree(SHIPPED / name, folder / "models" / name)
    rng = np.random.default_rng(0)
    for state in ("healthy", "inner"):
        machines.save(folder / "train" / state / "0.csv", machines.run(rng, (state, 24)))
    undula.train_classifier(folder / "train", out=folder / "models/machine", window=machines.WINDOW)
    (folder / "oven.csv").write_text(oven_csv(oven(rng, 1500)))
    undula.train_forecaster(
        folder / "oven.csv", out=folder / "models/oven", inputs="power", minutes=0.02, delays=2
    )
    return folder / "models"


def oven(rng, rows):
    """Rows of the core's temperature, the wall's and the power."""
    power, state, log = np.repeat(rng.uniform(1, 3, rows // 60 + 1), 60)[:rows], np.array([120.0, 70]), []
    for kilowatts in power:
        state += [0.1 * (20 + 50 * kilowatts - state[0]), 0.05 * (10 + state[0] / 2 - state[1])]
        log.append([*(state + rng.normal(0, 0.3, 2)), kilowatts])
    return np.round(log, 3)


def oven_csv(rows, minutes=None):
    minutes = np.arange(len(rows)) if minutes is None else minutes
    times = np.datetime64("2024-03-01T06:00:00") + minutes * np.timedelta64(60, "s")
    return table(["time", "core (°C)", "wall (°C)", "power"], times, *rows.T).replace("nan", "")


def table(names, *columns):
    return (
        "\n".join([",".join(names), *(",".join(map(str, row)) for row in zip(*columns, strict=True))]) + "\n"
    )


class Panel:
    """One task's part of the page."""

    def __init__(self, page, url, task, model=None):
        page.goto(f"{url}/#/{task}")
        self.page, self.root = page, page.locator(f"#{task}")
        self.headline, self.error = self.root.locator(".headline"), self.root.locator("[role=alert]")
        if model:
            self["Model"].select_option(model)

    def __getitem__(self, label):
        """The control with this accessible name."""
        roles = ("combobox", "textbox", "spinbutton", "slider", "checkbox", "button")
        first, *others = (self.root.get_by_role(role, name=label, exact=True) for role in roles)
        for other in others:
            first = first.or_(other)
        return first.first

    def find(self, selector):
        return self.root.locator(selector)

    def upload(self, content, name="capture.csv"):
        content = content.encode() if isinstance(content, str) else content
        self.find("[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})

    def settle(self, state="answered"):
        expect(self.root).to_have_attribute("data-state", state, timeout=90_000)
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return self

    def written(self, align, plot=0):
        """The texts on a plot: those of its x axis are centred, its y axis's to the right, its stretches' left."""
        self.page.evaluate("new Promise(requestAnimationFrame)")
        texts = self.find("canvas").nth(plot).evaluate("canvas => canvas.written")
        return [entry["text"] for entry in texts if entry["align"] == align]

    def ticks(self, plot=0):
        """Those of both axes, as numbers."""
        x, y = (self.written(align, plot) for align in ("center", "right"))
        return [[float(text.replace(",", "")) for text in axis if not text[0].isalpha()] for axis in (x, y)]

    def point(self, across, down=0.5, plot=0):
        """A place on the page, from shares of a plot's width and height."""
        area = self.find(".u-over").nth(plot)
        area.scroll_into_view_if_needed()
        box = area.bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def drag(self, *places):
        self.page.mouse.move(*self.point(*places[0]))
        self.page.mouse.down()
        for place in places[1:]:
            self.page.mouse.move(*self.point(*place), steps=2)
        self.page.mouse.up()

    def fact(self, name):
        return self.find(f".verdict dt:text-is('{name}') + dd")

    def run_snippets(self, folder=None, **environment):
        """What curl and Python print."""
        outputs = []
        with tempfile.TemporaryDirectory() as scratch:
            for language, runner in ("curl", "sh"), ("Python", sys.executable):
                self["Language"].select_option(language)
                (script := Path(scratch, "snippet")).write_text(self.find("pre").text_content())
                options = {"cwd": folder, "env": os.environ | environment, "encoding": "utf-8"}
                outputs.append(
                    subprocess.run([runner, script], stdout=subprocess.PIPE, check=True, **options).stdout
                )
        return outputs

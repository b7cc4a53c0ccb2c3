"""The main paths in Firefox. Playwright needs its own build of it, so this speaks WebDriver BiDi."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from websockets.sync.client import connect

from helpers import wait_until
from pages import oven, oven_csv, table

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# Left alone, a new profile calls its makers' servers. With no proxy and no names, it reaches only the test's.
PREFERENCES = {
    "network.proxy.type": 0,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "nimbus.rollouts.enabled": False,
}
pytestmark = pytest.mark.skipif(not FIREFOX, reason="needs Firefox on PATH")


class Tab:
    def __init__(self, socket):
        self._socket, self.faults = socket, []
        self.ask("session.new", capabilities={})
        self.ask("session.subscribe", events=["log.entryAdded"])
        self.context = self.ask("browsingContext.create", type="tab")["context"]

    def ask(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(120)))["type"] == "event":
            self.faults.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def evaluate(self, expression):
        target = {"context": self.context}
        return self.ask("script.evaluate", expression=expression, target=target, awaitPromise=True)["result"]

    def find(self, selector, then=""):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}){then}")

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.find(selector, "?.textContent").get("value", ""))

    def upload(self, task, path, content):
        path.write_text(content)
        element = {"sharedId": self.find(f"#{task} [type=file]")["sharedId"]}
        self.ask("input.setFiles", context=self.context, element=element, files=[str(path)])

    def choose(self, selector, value):
        event = "new Event('change')"
        self.evaluate(
            f"Object.assign(document.querySelector('{selector}'), {{value: '{value}'}}).dispatchEvent({event})"
        )

    def click(self, selector):
        origin = {"type": "element", "element": {"sharedId": self.find(selector)["sharedId"]}}
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}
        actions = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self.ask(
            "input.performActions",
            context=self.context,
            actions=[{"type": "pointer", "id": "mouse", "actions": actions}],
        )


@pytest.fixture
def tab(tmp_path):
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items())
    (tmp_path / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", tmp_path, "--remote-debugging-port", "0"]
    announced = tmp_path / "WebDriverBiDiServer.json"
    with subprocess.Popen([*command, "about:blank"]) as firefox:
        try:
            port = json.loads(wait_until(lambda: announced.exists() and announced.read_text(), 120))[
                "ws_port"
            ]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            firefox.terminate()


def test_a_file_a_text_and_a_log(tab, site, tmp_path):
    tab.ask("browsingContext.setViewport", context=tab.context, viewport={"width": 1280, "height": 1000})
    tab.ask("browsingContext.navigate", context=tab.context, url=site.url, wait="complete")
    tab.wait_for("#classify .headline", "None that it knows")
    tab.choose("#classify [name=model]", "waveforms")
    wave = np.sin(np.arange(1000) / 30 + 1)
    for values, label in (wave, "sin"), (np.sign(wave), "square"):
        tab.upload("classify", tmp_path / "capture.csv", table(["probe"], values))
        tab.wait_for("#classify .headline", label)
    tab.click("#classify .u-over")
    tab.wait_for("#classify .readout", ": -1.000")

    tab.click("[aria-controls=perplexity]")
    tab.wait_for("#perplexity .verdict", "held-out texts of like length")

    tab.click("[aria-controls=forecast]")
    tab.choose("#forecast [name=model]", "oven")
    rows = oven(np.random.default_rng(1), 400)
    rows[30:, 1] += 15
    tab.upload("forecast", tmp_path / "oven.csv", oven_csv(rows))
    tab.wait_for("#forecast .stretch", "2024-03-01 06:30")
    tab.click("#forecast [name=play]")
    tab.wait_for("#forecast[data-state=playing] .verdict", "In alarmwall")
    assert not tab.faults

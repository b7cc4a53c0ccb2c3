import contextlib
import io

import pytest
from playwright.sync_api import sync_playwright

from helpers import Server
from pages import CHROMIUM, SPY, Panel, train_models


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    with contextlib.redirect_stdout(io.StringIO()):
        models = train_models(tmp_path_factory.mktemp("site"))
    with Server("--models", models) as server:
        yield server


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which other tests must not find
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(has_touch=True, timezone_id="Asia/Kolkata"), []
    page.add_init_script(SPY)
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def panel(page, site):
    """Opens a task's panel on a model, and waits for its example's answer."""
    return lambda task, model=None: Panel(page, site.url, task, model).settle()

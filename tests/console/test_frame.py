"""What all panels share: the state of a request, the key, the layout and the docs."""

import shutil
import signal

import pytest
from playwright.sync_api import expect

from helpers import Server
from pages import Panel
from undula.core.bundle import SHIPPED

KEY = "ключ/+="


def keyed(models, key, port=None):
    return Server("--models", models, "--max-body-bytes", 100_000, port=port, env={"UNDULA_API_KEY": key})


def test_a_slow_answer_is_marked_as_pending_and_an_overtaken_one_never_shows(panel, page):
    shapes, held = panel("classify", "waveforms"), []
    page.route("**/classify", lambda route: held.append(route), times=1)
    with page.expect_request("**/classify"):
        shapes["Example"].select_option("Square")
    expect(shapes.find("[role=status]")).to_be_visible()
    assert shapes.find(".verdict").text_content() == ""
    shapes["Example"].select_option("Sawtooth")
    expect(shapes.headline).to_have_text("sawtooth")
    held[0].continue_()
    page.wait_for_timeout(200)
    assert shapes.headline.text_content() == "sawtooth" and shapes.find("[role=status]").is_hidden()

    english = panel("perplexity")
    page.route("**/perplexity", lambda route: held.append(route))
    english["Text"].press("a")
    assert english.find(".verdict").text_content() == english.find(".tokens").text_content() == ""
    expect(english.find("[role=status]")).to_be_visible()


def test_a_proxys_error_page_is_put_in_words(panel, page):
    shapes = panel("classify", "waveforms")
    page.route(
        "**/classify", lambda route: route.fulfill(status=502, body="<html>Bad Gateway</html>"), times=1
    )
    shapes["Example"].select_option("Square")
    expect(shapes.error).to_contain_text("status 502. The service may be down")
    shapes["Try again"].click()
    expect(shapes.headline).to_have_text("square")


def test_the_key_and_a_server_that_hangs_stops_and_comes_back_changed(page, tmp_path):
    for name in "waveforms", "duffing":
        shutil.copytree(SHIPPED / name, tmp_path / name)

    def unlock(key):
        page.get_by_label("API key").fill(key)
        page.locator("#key button").evaluate("button => { button.click(); button.click(); }")

    with keyed(tmp_path, KEY) as server:
        shapes = Panel(page, server.url, "classify")
        unlock("wrong")
        expect(page.locator("#trouble")).to_have_text("The service refused this API key.")
        unlock(f"{KEY} ")
        expect(shapes.headline).to_have_text("chirp")
        expect(page.get_by_role("tab")).to_have_text(["Classify", "Forecast"])
        assert shapes.find("pre").count() == 1 and KEY not in shapes.find("pre").text_content()
        assert all("chirp" in output for output in shapes.run_snippets(UNDULA_API_KEY=KEY))
        assert "api_key=os.environ" in shapes.find("pre").text_content()
        shapes.upload(bytes(200_000))
        expect(shapes.error).to_contain_text("the service takes 0.09537 MiB")

        page.get_by_role("link", name="API").click()
        page.go_back()
        unlock(KEY)
        expect(shapes.headline).to_have_text("chirp")
        forecaster = Panel(page, server.url, "forecast").settle()
        server.process.send_signal(signal.SIGSTOP)
        forecaster["Horizon"].fill("20")
        expect(page.locator("#silence")).to_contain_text("The service is not answering")
        server.process.send_signal(signal.SIGCONT)
        assert forecaster.settle() and page.locator("#silence").is_hidden()
        forecaster["Play"].click()
        forecaster.settle("playing")
    expect(forecaster.error).to_contain_text("The connection closed")
    page.get_by_role("tab", name="Classify").click()
    shapes["Example"].select_option("Square")
    expect(shapes.error).to_contain_text("The service did not answer")

    (tmp_path / "waveforms").rename(tmp_path / "renamed")
    with keyed(tmp_path, "another", server.port):
        shapes["Try again"].click()
        unlock("another")
        expect(shapes.headline).to_have_text("square")
        expect(shapes["Model"]).to_have_value("renamed")
        page.get_by_role("tab", name="Forecast").click()
        expect(forecaster.headline).to_have_text("No alarm")


def test_tabs_follow_the_address_and_the_keyboard(panel, page):
    panel("classify")
    page.evaluate("location.hash = '#/forecast'")
    expect(page.get_by_role("tabpanel")).to_have_id("forecast")
    page.get_by_role("tab", name="Forecast").press("ArrowLeft")
    expect(page.get_by_role("tabpanel")).to_have_id("perplexity")
    assert page.url.endswith("#/perplexity")


@pytest.mark.parametrize(
    ("task", "model"), [("classify", "machine"), ("perplexity", None), ("forecast", "oven")]
)
def test_a_panel_fits_a_small_phone_and_its_controls_have_names(panel, page, task, model):
    page.set_viewport_size({"width": 320, "height": 568})
    shown = panel(task, model)
    for summary in shown.find("summary:visible").all():
        summary.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert all(tab.bounding_box()["height"] < 45 for tab in page.get_by_role("tab").all())
    nodes = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    roles = {"slider", "button", "combobox", "textbox", "spinbutton", "checkbox"}
    names = [node["name"]["value"] for node in nodes if node.get("role", {}).get("value") in roles]
    assert len(names) >= 5 and all(names)


def test_plots_follow_a_switch_to_dark(panel, page):
    canvas = panel("classify").find("canvas").first
    page.emulate_media(color_scheme="dark")
    muted = page.evaluate("getComputedStyle(document.body).getPropertyValue('--muted')")
    page.evaluate("new Promise(requestAnimationFrame).then(() => new Promise(requestAnimationFrame))")
    assert canvas.evaluate("canvas => canvas.written[0].colour") == muted == "#9dadb6"


def test_a_browser_never_keeps_an_earlier_releases_scripts(site):
    assert {site.http.get(path).headers["cache-control"] for path in ("/", "/console/main.js")} == {
        "no-cache"
    }


def test_the_examples_in_the_docs_run_as_given(page, site):
    page.goto(f"{site.url}/docs")
    for path in "/forecast/readings", "/v2/models/{model}/ready":
        route = page.locator(".opblock", has=page.locator(f"[data-path='{path}']"))
        route.locator("[data-path]").click()
        route.locator(".try-out__btn").click()
        with page.expect_response(f"**/{path.rpartition('/')[2]}*") as answer:
            route.locator(".execute").click()
        assert answer.value.status == 200
    entry = site.http.get("/openapi.json").json()["paths"]["/classify/file"]["post"]
    query = {each["name"]: each["example"] for each in entry["parameters"] if "example" in each}
    body, headers = entry["requestBody"]["content"]["text/csv"]["example"], {"content-type": "text/csv"}
    assert (
        "label"
        in site.http.post("/classify/file", params=query, content=body, headers=headers).json()["results"][0]
    )

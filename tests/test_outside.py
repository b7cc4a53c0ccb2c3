"""Undula with other people's software: a proxy, a client and a schema."""

import asyncio
import shutil
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from helpers import Server, free_port, wait_until
from undula import Client
from undula.serving.settings import Settings

DOCKER = Path(__file__).parents[1] / "docker"
NGINX, CHROMIUM = shutil.which("nginx"), shutil.which("chromium")
SINE = np.sin(np.linspace(0, 25, 200), dtype=np.float32)


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """The address of a server with a key, behind the documented nginx configuration."""
    if not NGINX:
        pytest.skip("needs nginx on PATH")
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    with Server(env={"UNDULA_API_KEY": "key"}) as server:
        location = (DOCKER / "nginx.conf").read_text().replace("8000", str(server.port))
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {} http { access_log off;"
            + "".join(f"{kind}_temp_path .;" for kind in kinds)
            + f"server {{ listen 127.0.0.1:{port};\n{location}}} }}"
        )
        with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                wait_until((folder / "nginx.pid").exists)
                yield f"http://127.0.0.1:{port}/undula"
            finally:
                nginx.terminate()


def test_the_client_and_its_keyed_session_work_behind_a_prefix(proxied):
    with Client(proxied, "key") as client, client.stream("duffing", horizon=3) as session:
        assert client.classify(SINE).label == "sin"
        assert session.observe([1, 0]).forecast.shape == (3, 2)
    assert httpx.get(f"{proxied}/docs/", follow_redirects=True, trust_env=False).url == f"{proxied}/docs"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_console_and_the_docs_work_behind_a_prefix(proxied):
    with sync_playwright() as playwright:
        page, requests, frames = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))
        page.goto(f"{proxied}/#/forecast")
        page.locator("input[type=password]").fill("key")
        page.get_by_role("button", name="Unlock").click()
        expect(page.locator("#forecast .headline")).to_have_text("No alarm", timeout=30_000)
        assert any('"type":"forecast"' in frame for frame in frames)
        page.get_by_role("tab", name="Classify").click()
        capture = {"name": "a.csv", "mimeType": "", "buffer": "\n".join(map(str, SINE)).encode()}
        page.get_by_label("File", exact=True).set_input_files(capture)
        expect(page.locator("#classify .headline")).to_have_text("sin", timeout=30_000)
        expect(page.locator("#classify pre")).to_contain_text(f"{proxied}/classify/file")

        page.goto(f"{proxied}/docs")
        page.get_by_text("/healthz").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"', timeout=30_000)
        assert f"{proxied}/healthz" in requests
        assert all(url.startswith((f"{proxied}/", "data:")) for url in requests)


@pytest.mark.filterwarnings("ignore")  # KServe's own, as it is imported
@pytest.mark.parametrize("binary", [False, True])
def test_kserves_client(server, binary):
    from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

    async def ask():
        client, tensor = (
            InferenceRESTClient(RESTConfig(protocol="v2")),
            InferInput("waveforms", [1, 200], "FP32"),
        )
        tensor.set_data_from_numpy(SINE[None], binary_data=binary)
        try:
            assert await client.is_server_live(server.url) and await client.is_server_ready(server.url)
            assert await client.is_model_ready(server.url, "waveforms")
            return await client.infer(server.url, InferRequest("waveforms", [tensor]), "waveforms")
        finally:
            await client.close()

    assert asyncio.run(ask()).get_output_by_name("label").data == ["sin"]


@pytest.mark.filterwarnings("ignore")
def test_the_kubernetes_manifest_fits_the_schema_and_the_settings():
    import kubernetes_validate

    deployment, *others = yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text())
    for resource in (deployment, *others):
        kubernetes_validate.validate(resource, kubernetes_validate.utils.latest_version(), strict=True)
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    settings = Settings.from_environment(
        {entry["name"]: entry.get("value", "key") for entry in container["env"]}
    )
    assert (settings.api_key, settings.drain_seconds) == ("key", 10)

"""docker/alerts.yml in a real Prometheus, with the Compose file's configuration."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml

from forecast.streams import Stream, truth
from helpers import Server, free_port, wait_until

ROOT = Path(__file__).parents[2]
HEALTHY = truth("duffing", [1.5, 0], 200) + np.random.default_rng(0).normal(0, 0.04, (200, 2))


@contextlib.contextmanager
def prometheus(server, folder):
    """Yields a function that gives the alerts, once the rule has seen all that the server has counted."""
    text = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["configs"]["prometheus"]["content"]
    for old, new in [
        ("/etc/prometheus", str(ROOT / "docker")),
        ("undula:8000", f"127.0.0.1:{server.port}"),
        ("${UNDULA_API_KEY:-none}", "key"),
        ("5s", "200ms"),
    ]:
        text = text.replace(old, new)
    (folder / "prometheus.yml").write_text(text)
    address = f"127.0.0.1:{free_port()}"
    with (
        subprocess.Popen(["prometheus", f"--web.listen-address={address}"], cwd=folder) as process,
        httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False) as http,
    ):

        def query(expression):
            with contextlib.suppress(httpx.HTTPError):
                return (
                    http.get("/query", params={"query": expression})
                    .raise_for_status()
                    .json()["data"]["result"]
                )

        def scrapes():
            return sum(int(each["value"][1]) for each in query("sum_over_time(up[1h])") or ())

        def alerts():
            enough = scrapes() + 5
            wait_until(lambda: scrapes() >= enough)
            return http.get("/alerts").json()["data"]["alerts"]

        try:
            yield alerts
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus on PATH")
@pytest.mark.parametrize("workers", [1, 2])
def test_the_rule_fires_on_a_fault_and_on_nothing_else(tmp_path, workers):
    key = {"additional_headers": {"Authorization": "Bearer key"}}
    with Server("--workers", workers, env={"UNDULA_API_KEY": "key"}) as server:
        with Stream(server, connection=key) as earlier:
            assert earlier.observe([0, 50])["alarm"] == ["v"]  # and it is over when Prometheus starts
        with prometheus(server, tmp_path) as alerts, Stream(server, connection=key) as stream:
            stream.feed(HEALTHY[:199])
            assert alerts() == []
            assert stream.observe(HEALTHY[199] + [10, 0])["alarm"] == ["x"]
            (alert,) = alerts()
    assert (alert["state"], alert["labels"]["alertname"]) == ("firing", "ForecasterAlarm")
    assert alert["annotations"]["summary"] == "x of duffing has been in alarm in the last 5 minutes"

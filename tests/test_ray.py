"""Run by `make test-ray`."""

import os
from pathlib import Path

import numpy as np
import pytest
import ray
import yaml
from ray import serve
from ray.serve.context import _get_global_client
from ray.serve.schema import ServeDeploySchema

from helpers import free_port, wait_until
from undula import Client


@pytest.fixture(scope="module")
def url():
    config = yaml.safe_load((Path(__file__).parents[1] / "docker/ray-serve.yaml").read_text())
    config["http_options"]["port"] = port = free_port()
    ray.init(num_cpus=4, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        serve.start(http_options=config["http_options"])
        _get_global_client().deploy_apps(ServeDeploySchema(**config))
        wait_until(lambda: len(replicas()) == 2, 240)
        yield f"http://127.0.0.1:{port}"
    finally:
        serve.shutdown()
        ray.shutdown()


def replicas():
    deployments = (
        _get_global_client().get_serve_details()["applications"].get("undula", {}).get("deployments", {})
    )
    return [r["pid"] for r in deployments.get("Undula", {}).get("replicas", []) if r["state"] == "RUNNING"]


def test_all_three_tasks_answer(url):
    with Client(url) as client:
        assert client.classify(np.sin(np.arange(512) / 20)).label == "sin"
        assert client.perplexity("The tide turned.").token_count > 1
        assert client.forecast([[1, 0.5]], "duffing", horizon=9).forecast.shape == (9, 2)


def test_sessions_resume_after_their_replica_is_killed(url):
    with Client(url) as client:
        (readings,) = (model["example"][:20] for model in client.models() if model["name"] == "duffing")
        with client.stream("duffing", horizon=5) as session:
            unbroken = [session.observe(reading).forecast for reading in readings]
        sessions = [client.stream("duffing", horizon=5) for _ in range(8)]
        forecasts = [[session.observe(reading).forecast for reading in readings[:10]] for session in sessions]
        sockets = [session._socket for session in sessions]
        os.kill(replicas()[0], 9)
        for session, own in zip(sessions, forecasts, strict=True):
            own += [session.observe(reading).forecast for reading in readings[10:]]
            np.testing.assert_allclose(own, unbroken, atol=1e-5)
        assert (
            0
            < sum(session._socket is not socket for session, socket in zip(sessions, sockets, strict=True))
            < 8
        )
        for session in sessions:
            session.close()

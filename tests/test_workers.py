"""Starting, stopping and reloading."""

import json
import os
import shutil
import signal

import httpx
import numpy as np
import psutil

from helpers import Server, request, wait_until
from undula.core.bundle import SHIPPED

SINE = np.sin(np.linspace(0, 25, 200)).tolist()
LONG = json.dumps({"text": "The tide turned before dawn. " * 70_000}).encode()


def ready(server):
    return [json.loads(line)["pid"] for line in server.log().splitlines() if "ready on" in line]


def refuses(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


def rewrite(folder, **details):
    manifest = json.loads((SHIPPED / folder.name / "manifest.json").read_text())
    manifest["details"] |= details
    (folder / "next").write_text(json.dumps(manifest))
    (folder / "next").replace(folder / "manifest.json")


def test_a_worker_that_restarts_beside_a_damaged_bundle_serves_what_the_others_do(tmp_path):
    shutil.copytree(SHIPPED / "waveforms", tmp_path / "waveforms")
    with Server("--models", tmp_path, "--workers", 2) as server:
        wait_until(lambda: len(ready(server)) == 2)
        (tmp_path / "waveforms/model.onnx").write_bytes(b"half a fi")
        for worker in ready(server):
            os.kill(worker, signal.SIGKILL)
        wait_until(lambda: len(ready(server)) == 4)
        for _ in range(10):
            assert (
                httpx.post(f"{server.url}/classify", json={"waveform": SINE}, trust_env=False).json()["label"]
                == "sin"
            )


def test_a_bundle_that_cannot_answer_does_not_take_over_and_a_dangling_link_stops_no_update(tmp_path):
    with Server("--models", tmp_path) as server:
        assert server.send("/classify", model="waveforms", waveform=SINE).json()["code"] == "not_ready"
        folder = shutil.copytree(SHIPPED / "waveforms", tmp_path / "waveforms")
        wait_until(lambda: server.http.get("/readyz").status_code == 200)
        labels = list(server.post("/classify", waveform=SINE)["probabilities"])
        (folder / "notes").symlink_to("gone")
        rewrite(folder, labels=labels[:3])
        wait_until(lambda: "the loaded version serves on" in server.log())
        assert server.post("/classify", waveform=SINE)["label"] == "sin"
        rewrite(folder, labels=["sine", *labels[1:]])
        wait_until(lambda: server.post("/classify", waveform=SINE)["label"] == "sine")


def test_a_replaced_model_is_freed(tmp_path):
    folder = shutil.copytree(SHIPPED / "english", tmp_path / "english")
    with Server("--models", tmp_path, "--threads", 2) as server:
        worker, threads = psutil.Process(server.process.pid), []
        for overlap in range(1, 7):
            version = server.post("/perplexity", text="The tide turned. " * 99)["version"]
            threads.append(worker.num_threads())
            rewrite(folder, overlap=overlap)
            wait_until(lambda old=version: server.post("/perplexity", text="a")["version"] != old)
        wait_until(lambda: worker.num_threads() <= threads[1], 10)
        assert server.http.get("/metrics").text.count("undula_model_loaded{") == 1


def test_stopping_refuses_new_connections_while_requests_finish():
    with Server("--workers", 2) as server:
        wait_until(lambda: len(ready(server)) == 2)
        with server.connect(request(b"/perplexity", LONG)):
            wait_until(lambda: server.metric("undula_batch_size_count", model="english"))
            server.process.terminate()
            wait_until(lambda: refuses(server))
            assert server.process.poll() is None


def test_workers_end_with_a_killed_parent():
    with Server("--workers", 2) as server:
        workers = wait_until(lambda: len(ready(server)) == 2 and list(map(psutil.Process, ready(server))))
        server.process.kill()
        wait_until(lambda: refuses(server))
        wait_until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))


def test_a_draining_server_loses_no_request():
    with Server("--drain-seconds", 3) as server:
        server.process.terminate()
        wait_until(lambda: server.http.get("/healthz").headers.get("connection") == "close")
        assert server.post("/classify", waveform=SINE)["label"] == "sin"
        server.process.wait(60)

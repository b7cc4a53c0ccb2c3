import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import Server, free_port, undula, wait_until
from undula.core.bundle import SHIPPED, Bundle
from undula.core.errors import BadBundle
from undula.core.runtime import cuda_problem

SINE = np.sin(np.linspace(0, 25, 200))


def copy(folder, **changes):
    shutil.copytree(SHIPPED / "waveforms", folder, dirs_exist_ok=True)
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | changes))
    return folder


def relabelled(first):
    details = json.loads((SHIPPED / "waveforms/manifest.json").read_text())["details"]
    return details | {"labels": [first, *details["labels"][1:]]}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 3, "files": None}, "has format 3"),
        ({"files": {"model.onnx": "0" * 64}}, "model.onnx does not match"),
        ({"files": {"gone.onnx": ""}}, "cannot read gone.onnx"),
        ({"files": {"../model.onnx": ""}}, "not a plain file name"),
        ({"colour": 1}, "`colour` is unknown to this Undula"),
        ({"task": None}, "damaged manifest.json"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_by_name(tmp_path, changes, cause):
    with pytest.raises(BadBundle, match=f"'mine'.*{cause}"):
        Bundle.read(copy(tmp_path / "mine", **changes))


def test_the_version_follows_the_answers_and_not_the_notes(tmp_path):
    version = Bundle.read(SHIPPED / "waveforms").version
    assert Bundle.read(copy(tmp_path / "a", scores={}, training={})).version == version
    assert Bundle.read(copy(tmp_path / "b", details=relabelled("sine"))).version != version


@pytest.mark.parametrize("workers", [1, 2])
def test_a_server_with_only_broken_bundles_does_not_start(tmp_path, workers):
    copy(tmp_path / "mine", details={})
    done = undula(
        "serve", "--models", tmp_path, "--port", free_port(), "--workers", workers, succeeds=False, timeout=90
    )
    assert "bundle 'mine' has damaged details" in done.stderr


@pytest.mark.skipif(not cuda_problem(), reason="needs a machine without a GPU")
def test_without_a_gpu_auto_says_why_and_cuda_refuses_to_start(server):
    assert {model["device"] for model in server.http.get("/models").json()["models"]} == {"cpu"}
    assert cuda_problem() in server.log()
    assert (
        cuda_problem()
        in undula("serve", "--device", "cuda", "--port", free_port(), succeeds=False, timeout=90).stderr
    )


def test_bundles_change_in_every_worker_without_a_failed_request(tmp_path):
    copy(tmp_path / "mine")
    with Server("--models", tmp_path, "--workers", 2) as server, ThreadPoolExecutor(1) as pool:
        seen, finished = [], []

        def ask():
            while not finished:
                seen.append(server.post("/classify", model="mine", waveform=SINE)["label"])

        def loaded(name):
            lines = server.http.get("/metrics").text.splitlines()
            return sum(
                float(line.split()[-1]) for line in lines if "undula_model_loaded{" in line and name in line
            )

        asking = pool.submit(ask)
        try:
            wait_until(lambda: loaded('"mine"') == 2)
            (tmp_path / "mine/model.onnx").write_bytes(b"half a fi")
            wait_until(lambda: server.log().count("the loaded version serves on") >= 2)
            shutil.rmtree(tmp_path / "mine")
            version = Bundle.read(copy(tmp_path / "mine", details=relabelled("sine"))).version
            wait_until(lambda: loaded(version) == 2 and seen[-1] == "sine")
            copy(tmp_path / "added")
            wait_until(lambda: loaded('"added"') == 2)
            shutil.rmtree(tmp_path / "added")
            wait_until(lambda: loaded('"added"') == 0)
        finally:
            finished.append(True)
        asking.result()
        assert set(seen) == {"sin", "sine"}
        assert server.send("/classify", model="added", waveform=SINE).status_code == 404

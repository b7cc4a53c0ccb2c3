import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from helpers import Server, modules_after, undula
from undula.core.errors import Invalid
from undula.serving.settings import Settings

ROOT = Path(__file__).parents[1]


def test_the_service_imports_neither_torch_nor_the_training_code():
    every_module = """
import pkgutil, sys, undula
sys.modules["scipy"] = None  # Numba takes it if it is there, so the test is that nothing needs it
for module in pkgutil.walk_packages(undula.__path__, "undula."):
    if module.name != "undula.api.ray":
        __import__(module.name)
"""
    modules = modules_after(every_module)
    assert "onnxruntime" in modules
    assert not {"torch", "undula_training"} & modules


def test_help_loads_nothing_heavy():
    assert not {"numpy", "fastapi", "onnxruntime"} & modules_after("import undula.cli; undula.cli.parser()")


def test_telemetry_is_off_before_onnxruntime_is_imported():
    watch = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
class Watch:
    def find_spec(name, *_):
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.meta_path.insert(0, Watch)
import undula_training.export
"""
    assert "onnxruntime" in modules_after(watch)


def test_the_wheel_serves_the_shipped_models_on_its_own(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "site/undula_models/waveforms").rename(tmp_path / "site/undula_models/from-wheel")
    with Server(env={"PYTHONPATH": str(tmp_path / "site")}) as server:
        names = [model["name"] for model in server.http.get("/models").json()["models"]]
    assert names == ["duffing", "english", "from-wheel", "irma", "repressilator"]


@pytest.mark.parametrize(
    ("name", "value"), [("PORT", "http"), ("WORKERS", "0"), ("DEVICE", "tpu"), ("ACCESS_LOG", "2")]
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(Invalid, match=f"UNDULA_{name} is '?{value}"):
        Settings.from_environment({f"UNDULA_{name}": value})


def test_the_variable_that_kubernetes_sets_for_a_service_named_undula_is_no_port():
    assert Settings.from_environment({"UNDULA_PORT": "tcp://10.0.0.7:80"}).port == 8000


def test_an_option_overrides_its_variable():
    done = undula(
        "serve", "--models", "from-option", env=os.environ | {"UNDULA_MODELS": "other"}, succeeds=False
    )
    assert "from-option is not a folder" in done.stderr

"""One ONNX graph on one device."""

import contextlib
import ctypes
import functools
import io
import math
import os
import sys
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from undula.core.errors import DeviceUnavailable

# onnxruntime reports usage to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"
# TF32 would move scores, and the default search for a convolution is repeated at each new shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}


class Runtime:
    def __init__(self, graph: bytes, device: str = "cpu", threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures are raised, so they need no second report
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if device == "cuda" and (problem := cuda_problem()):
            raise DeviceUnavailable(problem)
        providers = [(CUDA, _CUDA_OPTIONS), CPU] if device == "cuda" else [CPU]
        self._session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
        if device == "cuda" and CUDA not in self._session.get_providers():
            raise DeviceUnavailable(
                "onnxruntime could not start CUDA. It needs driver 580 or later, CUDA 13 and cuDNN 9; "
                "Undula's `cuda` extra installs the last two"
            )
        self.device = device
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        results: list[NDArray[Any]] = self._session.run(self.outputs, inputs)
        return results


@functools.cache
def cuda_problem() -> str | None:
    """Why CUDA is not worth trying, if it is not. Only a real run shows that it works."""
    if CUDA not in onnxruntime.get_available_providers():
        return "this build of onnxruntime has no CUDA support"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    if status := driver.cuInit(0):
        return f"the NVIDIA driver found no usable GPU (CUDA error {status})"
    with contextlib.redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
    return None


def usable_cores() -> int:
    """onnxruntime would count the host's cores, whatever the affinity mask and the container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores

"""One ONNX graph on one device."""

import contextlib
import ctypes
import functools
import io
import os
import sys
from typing import Any

from numpy.typing import NDArray

from undula.core.devices import Device
from undula.core.errors import DeviceUnavailable

# onnxruntime reports usage to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"
# TF32 would move scores, and the default search for a convolution is repeated at each new shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_FATAL = 4  # the least that onnxruntime logs. Failures are raised, so they need no second report
_NEEDS = "It needs driver 580 or later, CUDA 13 and cuDNN 9; Undula's `cuda` extra installs the last two"

Tensors = dict[str, NDArray[Any]]


class Runtime:
    def __init__(self, graph: bytes, device: Device = Device()) -> None:  # noqa: B008
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = device.threads
        options.log_severity_level = _FATAL
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[Any] = [CPU]
        if device.name == "cuda":
            if problem := cuda_problem() or _share_arena(device.gpu_bytes):
                raise DeviceUnavailable(problem)
            options.add_session_config_entry("session.use_env_allocators", "1")
            providers.insert(0, (CUDA, _CUDA_OPTIONS))
        self._session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
        if device.name == "cuda" and CUDA not in self._session.get_providers():
            raise DeviceUnavailable(f"onnxruntime could not start CUDA. {_NEEDS}")
        self.outputs: list[str] = [tensor.name for tensor in self._session.get_outputs()]

    def run(self, inputs: Tensors) -> Tensors:
        return dict(zip(self.outputs, self._session.run(self.outputs, inputs), strict=True))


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
    onnxruntime.set_default_logger_severity(_FATAL)  # a missing library is otherwise reported in colour
    with contextlib.redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()
    return None


_arenas: list[str | None] = []


def _share_arena(size: int) -> str | None:
    """One arena for all of the process's graphs, which would each grow their own. Returns what went wrong."""
    if not _arenas:
        arena, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
        growth = onnxruntime.OrtArenaCfg(
            {"max_mem": size, "arena_extend_strategy": 1}
        )  # by what is asked for
        try:
            onnxruntime.create_and_register_allocator_v2(
                CUDA, onnxruntime.OrtMemoryInfo("Cuda", arena, 0, memory), {}, growth
            )
            _arenas.append(None)
        except Exception as error:
            _arenas.append(f"onnxruntime could not start CUDA ({error}). {_NEEDS}")
    return _arenas[0]

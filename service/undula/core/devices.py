"""Where models run, and each worker's share of the machine."""

import contextlib
import math
import os
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from undula.core.options import Options

DeviceChoice = Literal["auto", "cpu", "cuda"]


class Device(NamedTuple):
    name: str = "cpu"
    threads: int = 1
    gpu_bytes: int = 0  # for all of this process's graphs; 0 sets no cap


class Hardware(Options):
    workers: PositiveInt = Field(default=1, description="worker processes")
    device: DeviceChoice = Field(
        default="auto", description="where models run; auto times both, and takes the faster"
    )
    threads: NonNegativeInt = Field(
        default=0, description="compute threads a worker; 0 shares the cores among the workers"
    )
    max_gpu_bytes: PositiveInt = Field(
        default=4 * 2**30, description="GPU memory for the tensors of all workers"
    )

    def share(self, name: str, threads: int = 0) -> Device:
        """`threads` is what a model asks for, where the setting leaves it open."""
        threads = self.threads or threads or max(usable_cores() // self.workers, 1)
        return Device(name, threads, self.max_gpu_bytes // self.workers)


def usable_cores() -> int:
    """onnxruntime would count the host's cores, whatever the affinity mask and the container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores

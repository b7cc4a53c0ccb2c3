"""Run a reader in a process of its own.

The libraries for spreadsheets, MATLAB, EDF and TDMS allocate whatever a file claims, and a damaged file can
crash some of them. An upload must do neither to the server.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar, cast

from undula.core.errors import TooLarge, UndulaError, Unreadable
from undula.readers.options import ReadOptions

Content = TypeVar("Content")

MOST_SECONDS = 30


def isolated(
    reader: Callable[[bytes, ReadOptions, int], Content], data: bytes, options: ReadOptions, limit: int
) -> Content:
    # Room for the libraries themselves, and for a few copies of the most numbers that the limit allows.
    memory = (512 << 20) + 8 * limit
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(memory)],
            input=pickle.dumps((reader, data, options, limit)),
            capture_output=True,
            timeout=MOST_SECONDS,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        )
    except subprocess.TimeoutExpired:
        raise TooLarge(
            f"reading the file takes over {MOST_SECONDS} s, which is the limit; save it as CSV"
        ) from None
    if done.returncode:
        raise Unreadable(f"the file is damaged, or takes over {memory >> 20:,} MiB to read; save it as CSV")
    outcome = pickle.loads(done.stdout)
    if isinstance(outcome, UndulaError):
        raise outcome
    return cast(Content, outcome)


def _serve(memory: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    reader, *arguments = pickle.load(sys.stdin.buffer)
    try:
        outcome = reader(*arguments)
    except UndulaError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))

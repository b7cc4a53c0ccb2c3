"""Numba, as this package uses it."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_njit: Any = numba.njit  # its stubs lack the options below

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def _checksum(folder: Path) -> int:
    """Numba renews a cached function when its own file changes, but not when one that it calls does."""
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))


def compiled(function: Function) -> Function:
    """For a function that only compiled code calls. Without wrappers for Python, it compiles in half the time."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast("Function", _njit(function, error_model="numpy", **options))


def entry(function: Function) -> Function:
    """For a function that Python calls. It is kept on disk, with all that it calls, if any folder may be written."""
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    dispatcher = _njit(function, error_model="numpy", no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast("Function", dispatcher)

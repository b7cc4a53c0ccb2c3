"""Numba, as this package uses it."""

import contextlib
import functools
import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

_njit: Any = numba.njit  # its stubs lack the options below
log = logging.getLogger("undula")

Function = TypeVar("Function", bound=Callable[..., Any])


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all of its compiler, and SciPy: 0.3 s and 60 MB that a hit has no use for."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            if found := self._load_overload(sig, target_context):  # type: ignore[no-untyped-call]
                return found
        log.info("compiling %s; later starts read it from %s", self._py_func.__name__, self.cache_path)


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
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast("Function", dispatcher)

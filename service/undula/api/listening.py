"""The port that several workers share."""

import contextlib
import errno
import socket
import sys
from collections.abc import Iterator
from typing import Any

from undula.core.errors import Invalid


class _OneEach:
    """Becomes a listener of its own in each worker that it is sent to, and the kernel deals connections among those.

    On one shared listener, whichever worker is awake takes nearly all of a client's pool, and the others stay idle.
    """

    def __init__(self, bound: socket.socket) -> None:
        self._place = bound.family, bound.getsockname()

    def __reduce__(self) -> tuple[Any, ...]:
        return _listener, self._place


def _listener(family: socket.AddressFamily, address: Any) -> socket.socket:
    """It takes no connection until its worker is ready to listen."""
    own = socket.socket(family)
    own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    own.bind(address)
    return own


@contextlib.contextmanager
def for_workers(bound: socket.socket) -> Iterator[Any]:
    """What to send each worker. Only Linux deals connections out."""
    if sys.platform != "linux":
        yield bound
        return
    # Until a worker listens, a second server could bind too, and would then take half of the callers.
    with socket.socket(socket.AF_UNIX) as claim:
        host, port = bound.getsockname()[:2]
        try:
            claim.bind(f"\0undula {host} {port}")
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise Invalid(f"another server is starting on {host}, port {port}") from None
        yield _OneEach(bound)

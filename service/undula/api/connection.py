"""Stands between a socket and uvicorn's protocols, so that all that a connection makes a worker hold is counted."""

import asyncio
import functools
import socket
from time import monotonic
from typing import Any

from undula.api import metrics
from undula.api.accepting import Turns
from undula.api.protocols import SMALL_READ, Http
from undula.serving.settings import Settings

SLACK = 2**12  # bytes that a connection may hold uncounted: less than its own objects take
SWEEP_SECONDS = 0.25
# A read is parsed whole, so its size bounds what one turn can queue. Within a body it may be larger.
_BUFFER = memoryview(bytearray(2**16))
_SMALL = _BUFFER[:SMALL_READ]
_turns = Turns()


class Ledger:
    """Drops a connection that is stuck for too long, and the greediest one when they hold too much together."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._sizes: dict[Connection, int] = {}
        self._total, self._sweeping = 0, False

    def note(self, connection: "Connection", size: int) -> None:
        self._total += size - self._sizes.get(connection, 0)
        self._sizes[connection] = size
        if not self._sweeping:
            self._sweeping = True
            asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)
        # One answer of any size may be on its way, so the largest does not count.
        limit = self.settings.max_bytes_buffered
        if self._total > limit and self._total - max(self._sizes.values()) > limit:
            self._measure()
            while self._sizes and self._total - max(self._sizes.values()) > limit:
                self._drop(max(self._sizes, key=self._sizes.__getitem__), "greedy")

    def crowded(self) -> bool:
        """Reading ahead is a courtesy, so it ends well before anyone would be dropped."""
        return self._total > self.settings.max_bytes_buffered // 4

    def forget(self, connection: "Connection") -> None:
        self._total -= self._sizes.pop(connection, 0)

    def _measure(self) -> None:
        self._sizes = {connection: size for connection in self._sizes if (size := connection.holding())}
        self._total = sum(self._sizes.values())

    def _sweep(self) -> None:
        for connection in list(self._sizes):
            if connection.stuck_for() > self.settings.max_stall_seconds:
                self._drop(connection, "stalled")
        self._measure()
        self._sweeping = bool(self._sizes)
        if self._sweeping:
            asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)

    def _drop(self, connection: "Connection", code: str) -> None:
        metrics.REFUSALS.labels(code).inc()
        self.forget(connection)
        connection.abort()


@functools.cache
def _ledger() -> Ledger:
    return Ledger(Settings.from_environment())


class Connection(asyncio.BufferedProtocol):
    """The protocol to its socket, and the transport to uvicorn.

    It writes once in a turn of the event loop. An answer's head and body then share a packet, and a batch's answers
    are all made before any caller is woken.
    """

    def __init__(self, **arguments: Any) -> None:
        self._http: Http = Http(**arguments)
        self._inner: Any = self._http  # or the WebSocket's protocol, after an upgrade
        self._ledger, self._call_soon = _ledger(), self._http.loop.call_soon
        self.crowded = self._ledger.crowded
        self._parts: list[bytes] = []
        self._written = 0
        self._early = 0  # bytes of the next answer that have gone already
        self._progress = 0, monotonic()

    def connection_made(self, transport: Any) -> None:
        self._transport, self.is_closing, self.abort = transport, transport.is_closing, transport.abort
        self.get_extra_info, self.pause_reading = transport.get_extra_info, transport.pause_reading
        self._inner.connection_made(self)
        if self._http.config.workers > 1:
            _turns.give_way(len(self._http.connections))

    def connection_lost(self, error: Exception | None) -> None:
        self._ledger.forget(self)
        self._inner.connection_lost(error)

    def get_buffer(self, sizehint: int) -> memoryview:
        cycle = self._http.cycle
        return _BUFFER if cycle and cycle.more_body and not self._http.head else _SMALL

    def buffer_updated(self, nbytes: int) -> None:
        http, begun = self._http, self._http.head
        if self._inner is not http:
            self._inner.data_received(bytes(_BUFFER[:nbytes]))
            if self._inner.holding() > SLACK:
                self._ledger.note(self, self.holding())
            return
        http.data_received(_BUFFER[:nbytes])
        if begun or http.head or http.pipeline:
            if not begun:
                self._progress = self._sent(), monotonic()
            self._ledger.note(self, self.holding())

    def holding(self) -> int:
        return int(self._transport.get_write_buffer_size() + self._inner.holding())

    def stuck_for(self) -> float:
        """Seconds for which the client has read nothing of what waits for it, or has left its headers unfinished."""
        slow_head = self._inner is self._http and self._http.head and not self._http.busy()
        if self._sent() != self._progress[0] or not (self._transport.get_write_buffer_size() or slow_head):
            self._progress = self._sent(), monotonic()
        return monotonic() - self._progress[1]

    def _sent(self) -> int:
        return int(self._written - self._transport.get_write_buffer_size())

    def eof_received(self) -> bool:
        if self._inner is self._http and self._http.eof_received():
            self._http.loop.call_later(SWEEP_SECONDS, self._probe)
            return True
        self._flush()
        return False

    def _probe(self) -> None:
        """A client that has left looks like one that only closed its side, until it is sent something.

        So a slow answer's first letter goes early. Every answer starts with the same one.
        """
        if self.is_closing():
            return
        if self.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._transport.abort()
            return
        if not (self._early or self._parts or self._http.pipeline or self._http.cycle.response_started):
            self._early = 1
            self._transport.write(b"H")
        self._http.loop.call_later(SWEEP_SECONDS, self._probe)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def set_protocol(self, protocol: Any) -> None:
        self._inner = protocol

    def resume_reading(self) -> None:
        """uvicorn reads on whenever a handler does, however many requests are pipelined behind it."""
        if len(self._http.pipeline) > 1:
            self._http.flow.read_paused = True
        else:
            self._transport.resume_reading()

    def write(self, data: bytes) -> None:
        if not self._parts:
            self._call_soon(self._flush)
        self._parts.append(data)

    def write_eof(self) -> None:
        self._flush()
        self._transport.write_eof()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        parts, self._parts = self._parts, []
        if parts and not self.is_closing():
            data, self._early = b"".join(parts)[self._early :], 0
            self._written += len(data)
            self._transport.write(data)
            if self._transport.get_write_buffer_size():
                self._ledger.note(self, self.holding())

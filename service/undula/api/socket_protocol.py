"""uvicorn's WebSocket protocol, made to read ahead of its session, to call it directly, and to count what it holds.

uvicorn stops reading at each message until a task has taken it. That is slow, and it leaves pings and their answers
behind a client's backlog, for which a healthy client is dropped.
"""

import sys
from collections import deque
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame

from undula.api.socket import CARRY, Session

READ_AHEAD = 4  # times the largest message
FRAGMENT = 300  # bytes of the parser's objects


class WebSocket(WebSocketsSansIOProtocol):
    transport: Any  # a `Connection`
    queue: Any  # only what ends a session

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._inbox: deque[str | bytes] = deque()
        self._queued = 0  # its bytes
        self._session: Session | None = None
        self._busy = False

    async def run_asgi(self) -> None:
        self.scope["state"][CARRY] = self._carry
        await super().run_asgi()

    async def _carry(self, session: Session) -> None:
        self._session, session.respond = session, self._respond
        self._next()
        try:
            if isinstance(end := await self.queue.get(), Exception):
                raise end
        finally:
            self._session = None

    def holding(self) -> int:
        """Bytes of the messages that the session has yet to take. Fragments count as the most that they may be."""
        fragments = len(self.frames) and self.config.ws_max_size + FRAGMENT * len(self.frames)
        return len(self.conn.reader.buffer) + fragments + self._queued

    def handle_events(self) -> None:
        events = self.conn.events
        super().handle_events()
        if events and isinstance(events[-1], Frame):
            events[-1].data = b""  # the parser keeps its last frame until it has another
        if not self._busy:
            self._next()
        if self._inbox and not self.read_paused and self._full():
            self.read_paused = True
            self.transport.pause_reading()

    def send_receive_event_to_app(self) -> None:
        data, self.frames = b"".join(self.frames), []
        if self.close_sent:
            return
        try:
            self._inbox.append(data.decode() if self.curr_msg_data_type == "text" else data)
            self._queued += _size(self._inbox[-1])
        except UnicodeDecodeError:
            self.conn.fail(CloseCode.INVALID_DATA, "a text frame is not UTF-8")
            self.handle_parser_exception()

    def _next(self) -> None:
        """A client that leaves its replies unread gets no more."""
        self._busy = False
        if self._inbox and self._session and self.writable.is_set():
            self._busy = True
            self._queued -= _size(message := self._inbox.popleft())
            if self.read_paused and not self._full():
                self.read_paused = False
                self.transport.resume_reading()
            self._session.answer(message)

    def _respond(self, response: bytes | Exception) -> None:
        if isinstance(response, Exception):
            self.queue.put_nowait(response)
        elif not self.transport.is_closing():
            self.conn.send_text(response)
            self.transport.write(b"".join(self.conn.data_to_send()))
            if self._inbox:
                self.loop.call_soon(self._next)  # a backlog of quick messages takes turns with other sessions
            else:
                self._busy = False

    def _full(self) -> bool:
        return self._queued > (0 if self.transport.crowded() else READ_AHEAD * self.config.ws_max_size)

    def resume_writing(self) -> None:
        super().resume_writing()
        if not self._busy:
            self._next()

    def connection_lost(self, exc: Exception | None) -> None:
        # These are in a reference cycle, which the collector might leave for long.
        self.frames.clear()
        self.conn.reader.buffer.clear()
        self._inbox.clear()
        super().connection_lost(exc)


def _size(message: str | bytes) -> int:
    return sys.getsizeof(message) + 8  # with its place in the queue

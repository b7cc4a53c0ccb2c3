"""uvicorn's HTTP protocol, with the bounds that it lacks, a count of what it holds, and a short way in.

uvicorn's protocol for h11 has most of the bounds, and under half the rate.
"""

import functools
from typing import Any

import httptools
from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from undula.api import metrics
from undula.api.body import Left
from undula.api.call import Call, Reply
from undula.api.endpoint import FIND, send_reply
from undula.core.errors import HeadTooLarge, UndulaError, Unreadable
from undula.core.results import Failure

LONGEST_HEAD = 2**16  # bytes, as for trailers; nginx allows half of this
MOST_HEADERS = 256
WAITING_REQUEST = 3500  # bytes of uvicorn's objects, for a request that is pipelined
SMALL_READ = 2**14


@functools.lru_cache(64)
def _head(status: int, *headers: tuple[bytes, bytes]) -> bytes:
    return STATUS_LINE[status] + b"".join(b"%s: %s\r\n" % header for header in headers)


class Http(HttpToolsProtocol):
    head = 0  # bytes in the reads since one last held a body or ended a request
    _long_head = 0  # that of the last request, which outlives it, if it took several reads
    _may_keep_alive = _refused = False
    _current: RequestResponseCycle  # `cycle` is the newest, which may be pipelined behind it
    _unstarted = False
    _call: Call | None = None  # of the current request, if it went in without ASGI

    def holding(self) -> int:
        """Bytes of the requests that no handler has yet."""
        return (
            self.head + self._long_head + sum(WAITING_REQUEST + len(cycle.body) for cycle, _ in self.pipeline)
        )

    def busy(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def data_received(self, data: bytes | memoryview) -> None:
        self.head += len(data)
        while data and not self._refused:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if self._should_upgrade():
                    self._begin()
                    self._unset_keepalive_if_required()
                    return self.handle_websocket_upgrade()
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError as error:
                cause = error.__context__
                self._refuse(
                    cause if isinstance(cause, UndulaError) else Unreadable(f"this is not HTTP/1.1: {error}")
                )
        self._begin()
        if self.head > LONGEST_HEAD:
            self._refuse(HeadTooLarge(f"the headers are over the limit of {LONGEST_HEAD:,} bytes"))

    def _without_upgrade(self) -> bytes:
        """The head again. Where a client offers another protocol, as Java's does, the parser skips the body."""
        line = b"%s %s HTTP/%s" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        self.parser = httptools.HttpRequestParser(self)
        return b"\r\n".join(
            [line, *(b"%s: %s" % pair for pair in self.headers if pair[0] != b"upgrade"), b"\r\n"]
        )

    def on_headers_complete(self) -> None:
        if len(self.headers) > MOST_HEADERS:
            raise HeadTooLarge(f"there are over {MOST_HEADERS} headers")
        if upgrading := self.parser.should_upgrade():
            if self.parser.get_method() == b"CONNECT":
                raise Unreadable("this is no proxy; expected GET or POST")
            if not self._should_upgrade():
                return
        self._long_head = self.head if self.head > SMALL_READ else 0
        super().on_headers_complete()
        if self.expect_100_continue and not upgrading:
            # Refused at once, such a client sends no body, and its next request would be taken for one.
            self._may_keep_alive, self.cycle.keep_alive = self.cycle.keep_alive, False

    def on_body(self, body: bytes) -> None:
        self.head = 0
        if self._may_keep_alive:
            self._may_keep_alive, self.cycle.keep_alive = False, True
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.head, self._may_keep_alive = 0, False
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        """It waits for the end of the read, which mostly holds the whole body."""
        self._current, self._unstarted = cycle, True

    def _begin(self) -> None:
        if not self._unstarted:
            return
        self._unstarted, cycle = False, self._current
        scope: Any = cycle.scope
        whole = cycle.body and not cycle.more_body and cycle is self.cycle and scope["method"] == "POST"
        if whole and (found := self.app_state[FIND](scope["path"])):
            endpoint, scope["path_params"] = found
            if call := endpoint.at_once(scope, cycle.body, self._respond):
                self._call, cycle.body = call if call.work else None, bytearray()
                return
        super()._start_asgi_task(cycle, self.app)

    def _respond(self, reply: Reply, request_id: bytes) -> None:
        """The headers are not checked, so they must be the server's own."""
        cycle, self._call = self._current, None
        if self.flow.write_paused or not cycle.keep_alive:
            return super()._start_asgi_task(cycle, lambda scope, _, send: send_reply(reply, request_id, send))
        cycle.response_started = cycle.response_complete = True
        head = _head(reply.status, *cycle.default_headers, *reply.headers)
        self.transport.write(
            b"%scontent-length: %d\r\nx-request-id: %s\r\n\r\n%s"
            % (head, len(reply.body), request_id, reply.body)
        )
        self.on_response_complete()

    def on_response_complete(self) -> None:
        """As uvicorn's, without the timer that it starts and cancels for each request."""
        if self.transport.is_closing():
            return
        self.flow.resume_reading()
        if self.pipeline:
            self._current, app = self.pipeline.pop()
            super()._start_asgi_task(self._current, app)
        self._last_answer = self.loop.time()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._last_answer = self.loop.time()
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._unset_keepalive_if_required()
        self.pipeline.clear()
        super().connection_lost(exc)
        if self._call:
            self._call.abandon(Left())

    def _close_if_idle(self) -> None:
        left = self.timeout_keep_alive - (0 if self.busy() else self.loop.time() - self._last_answer)
        if left > 0:
            self.timeout_keep_alive_task = self.loop.call_later(left, self._close_if_idle)
        else:
            self.transport.close()

    def eof_received(self) -> Any:
        """A client may close its side once it has asked. True keeps ours open for the answer."""
        if waiting := self.busy() and not self.cycle.more_body:
            self.cycle.keep_alive = False
        return waiting

    def _refuse(self, error: UndulaError) -> None:
        if self._refused:
            return
        self._refused = True
        metrics.REFUSALS.labels(error.code).inc()
        if not self.eof_received():  # or else an earlier request's answer is due, and ends the connection
            body = to_json(Failure.of(error))
            head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(
                body
            )
            self.transport.write(STATUS_LINE[error.status] + head + body)
            self.transport.write_eof()
            if self.cycle:
                self.cycle.disconnected = True
                self.cycle.message_event.set()
            # Closed with input unread, the connection would be reset, and the client might lose the answer.
            self.loop.call_later(2, self.transport.close)
        self.head = 0

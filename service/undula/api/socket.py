"""The one WebSocket transport: a session, and exactly one reply to each message, in order."""

import asyncio
import contextlib
import functools
import logging
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from starlette.types import Receive, Scope, Send

from undula.api import messages, metrics
from undula.api.call import parse_query
from undula.api.routes import Conversation, SocketRoute
from undula.api.service import Service
from undula.core.errors import NotFound, Overloaded, UndulaError, excerpt
from undula.core.results import Refusal, Result
from undula.serving.batcher import Batcher
from undula.serving.job import Job

CARRY = "undula.carry"  # in a socket's state, from a server that is Undula's own
log = logging.getLogger("undula")


class Session(Job):
    """Sessions are bounded by their number, so they take no room in the queue from requests."""

    respond: Callable[[bytes | Exception], None]  # with a reply, or with the server's own failure

    def __init__(self, service: Service, conversation: Conversation, batcher: Batcher) -> None:
        self._service, self.conversation, self.batcher, self._held = service, conversation, batcher, 0

    def answer(self, frame: str | bytes) -> None:
        """One at a time: the next may come once this has had its response."""
        self._held = sys.getsizeof(frame)
        self._service.bytes_in_flight += self._held
        try:
            self._service.check_room(self._held)
        except Overloaded as error:
            return self.done(error)
        self.work = self.conversation.reply(frame)
        self.resume()

    def done(self, outcome: Any) -> None:
        self.cancel()
        try:
            failed = isinstance(outcome, Exception) and not isinstance(outcome, UndulaError)
            response = outcome if failed else _json(outcome)
        except Exception as error:
            response = error
        self.respond(response)

    def cancel(self) -> None:
        self._service.bytes_in_flight -= self._held
        self.work, self._held = None, 0


async def serve(
    service: Service, routes: Mapping[str, SocketRoute], scope: Scope, receive: Receive, send: Send
) -> None:
    # A browser hangs up unless the subprotocol that carried its key is accepted.
    protocol = next((offer for offer in scope.get("subprotocols", ()) if offer.startswith("bearer.")), None)
    carry = scope.get("state", {}).get(CARRY) or functools.partial(_carry, receive, send)
    await receive()
    with contextlib.suppress(OSError):  # the client has left
        await send({"type": "websocket.accept", "subprotocol": protocol})
        try:
            await _converse(service, _open(service, routes, scope), send, carry)
        except UndulaError as error:
            await _close(send, error, 1013 if isinstance(error, Overloaded) else 1008)
        except OSError:
            raise
        except Exception:
            log.exception("session failed")
            await _close(send, UndulaError("the server failed; its log has the cause"), 1011)


def _open(service: Service, routes: Mapping[str, SocketRoute], scope: Scope) -> Session:
    service.access.check(scope, dict(scope["headers"]))
    if (route := routes.get(scope["path"])) is None:
        raise NotFound(f"there is no WebSocket at {excerpt(scope['path'])}; expected one of {list(routes)}")
    options = route.options.of(query := parse_query(scope["query_string"]))
    batcher = service.registry.get(route.kind.task, query.get("model"))
    if service.open_sessions >= (limit := service.settings.max_sessions):
        raise Overloaded(f"this worker has {limit:,} sessions open, its limit; retry shortly")
    return Session(service, route.converse(batcher.model, options), batcher)


async def _converse(
    service: Service, session: Session, send: Send, carry: Callable[[Session], Awaitable[None]]
) -> None:
    gauge = metrics.OPEN_SESSIONS.labels(session.batcher.model.name)
    service.open_sessions += 1
    gauge.inc()
    try:
        await _say(send, _json(session.conversation.ready))
        await carry(session)
    finally:
        session.cancel()
        service.open_sessions -= 1
        gauge.dec()


async def _carry(receive: Receive, send: Send, session: Session) -> None:
    """Through any ASGI server, such as Ray's."""
    responses: asyncio.Queue[bytes | Exception] = asyncio.Queue()
    session.respond = responses.put_nowait
    while (event := await receive())["type"] == "websocket.receive":
        session.answer(event["bytes"] if event.get("text") is None else event["text"])
        await asyncio.sleep(0)  # a backlog of quick messages takes turns with other sessions
        if isinstance(response := await responses.get(), Exception):
            raise response
        await _say(send, response)


async def _close(send: Send, error: UndulaError, code: int) -> None:
    await _say(send, _json(error))
    await send({"type": "websocket.close", "code": code})


async def _say(send: Send, text: bytes) -> None:
    await send({"type": "websocket.send", "text": text.decode()})


def _json(outcome: Result | UndulaError) -> bytes:
    if isinstance(outcome, UndulaError):
        metrics.REFUSALS.labels(outcome.code).inc()
        outcome = Refusal.of(outcome)
    return messages.write(outcome)

"""The one WebSocket transport: a session, and exactly one reply to each message, in order."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Mapping

from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from undula.api import metrics
from undula.api.call import query_of
from undula.api.routes import Conversation, SocketRoute
from undula.api.service import Service
from undula.core.errors import NotFound, Overloaded, UndulaError, excerpt
from undula.core.results import Refusal, Result
from undula.serving.batcher import Batcher

READ_AHEAD = 4  # times the largest message
OVERHEAD = 60  # bytes that a waiting message takes beside its text
log = logging.getLogger("undula")


class Socket:
    """Reads ahead of the replies: pings and their answers would otherwise wait behind a client's backlog."""

    def __init__(self, service: Service, receive: Receive, send: Send) -> None:
        self._settings, self._receive, self._send = service.settings, receive, send
        self._inbox: deque[str | bytes] = deque()
        self._room = READ_AHEAD * service.settings.max_message_bytes
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()

    async def read(self) -> None:
        while (event := await self._receive())["type"] == "websocket.receive":
            self._inbox.append(frame := event["bytes"] if event.get("text") is None else event["text"])
            self._room -= len(frame) + OVERHEAD
            self._arrived.set()
            while self._room < 0:
                self._taken.clear()
                await self._taken.wait()

    async def answer(self, conversation: Conversation, batcher: Batcher) -> None:
        await self.say(conversation.ready)
        while True:
            if self._inbox:
                await asyncio.sleep(0)  # a backlog of quick messages takes turns with other sessions
            else:
                self._arrived.clear()
                await self._arrived.wait()
            frame = self._inbox.popleft()
            self._room += len(frame) + OVERHEAD
            self._taken.set()
            try:
                await self.say(await batcher.converse(conversation.reply(frame)))
            except UndulaError as error:
                await self.refuse(error)

    async def say(self, message: Result) -> None:
        async with asyncio.timeout(self._settings.max_stall_seconds):
            await self._send(
                {"type": "websocket.send", "text": to_json(message, inf_nan_mode="null").decode()}
            )

    async def refuse(self, error: UndulaError) -> None:
        metrics.REFUSALS.labels(error.code).inc()
        await self.say(Refusal.of(error))

    async def close(self, error: UndulaError, code: int) -> None:
        await self.refuse(error)
        await self._send({"type": "websocket.close", "code": code})

    def drop(self) -> None:
        """ASGI can only close in good order, which would wait for ever for a client that does not read."""
        metrics.REFUSALS.labels("stalled").inc()
        with contextlib.suppress(AttributeError):
            self._send.__self__.transport.abort()  # type: ignore[attr-defined]


async def serve(
    service: Service, routes: Mapping[str, SocketRoute], scope: Scope, receive: Receive, send: Send
) -> None:
    socket = Socket(service, receive, send)
    await receive()
    # A browser hangs up unless the subprotocol that carried its key is accepted.
    protocol = next((offer for offer in scope.get("subprotocols", ()) if offer.startswith("bearer.")), None)
    try:
        await send({"type": "websocket.accept", "subprotocol": protocol})
        try:
            await _converse(service, socket, *_open(service, routes, scope))
        except UndulaError as error:
            await socket.close(error, 1013 if isinstance(error, Overloaded) else 1008)
        except OSError:
            raise
        except Exception:
            log.exception("session failed")
            await socket.close(UndulaError("the server failed; its log has the cause"), 1011)
    except TimeoutError:
        socket.drop()
    except OSError:  # the client has left
        pass


def _open(service: Service, routes: Mapping[str, SocketRoute], scope: Scope) -> tuple[Conversation, Batcher]:
    service.authorise(scope)
    if (route := routes.get(scope["path"])) is None:
        raise NotFound(f"there is no WebSocket at {excerpt(scope['path'])}; expected one of {list(routes)}")
    options = route.options.of(query := query_of(scope))
    batcher = service.registry.get(route.kind.task, query.get("model"))
    if service.open_sessions >= (limit := service.settings.max_sessions):
        raise Overloaded(f"this worker has {limit:,} sessions open, its limit; retry shortly")
    return route.converse(batcher.model, options), batcher


async def _converse(service: Service, socket: Socket, conversation: Conversation, batcher: Batcher) -> None:
    gauge = metrics.OPEN_SESSIONS.labels(batcher.model.name)
    tasks = [asyncio.create_task(socket.read()), asyncio.create_task(socket.answer(conversation, batcher))]
    service.open_sessions += 1
    gauge.inc()
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for error in [task.exception() for task in ended]:
            if error:
                raise error
    finally:
        service.open_sessions -= 1
        gauge.dec()
        for task in tasks:
            task.cancel()

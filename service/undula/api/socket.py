"""The one WebSocket transport: a session, and exactly one reply to each message, in order."""

import asyncio
import logging
import sys
from collections import deque
from collections.abc import Mapping

from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from undula.api import metrics
from undula.api.call import parse_query
from undula.api.routes import Conversation, SocketRoute
from undula.api.service import Service
from undula.core.errors import NotFound, Overloaded, UndulaError, excerpt
from undula.core.results import Refusal, Result
from undula.serving.batcher import Batcher

READ_AHEAD = 4  # times the largest message
log = logging.getLogger("undula")


class Socket:
    """Reads ahead of the replies: pings and their answers would otherwise wait behind a client's backlog."""

    def __init__(self, service: Service, receive: Receive, send: Send) -> None:
        self._service, self._receive, self._send = service, receive, send
        self._inbox: deque[str | bytes | Overloaded] = deque()
        self._held = 0  # bytes of the messages that have no reply yet
        self._arrived, self._answered = asyncio.Event(), asyncio.Event()

    async def read(self) -> None:
        service, settings = self._service, self._service.settings
        # Reading ahead is a courtesy, so all sessions together leave most of the room to requests.
        own, shared = READ_AHEAD * settings.max_message_bytes, settings.max_bytes_in_flight // 4
        while (event := await self._receive())["type"] == "websocket.receive":
            frame = event["bytes"] if event.get("text") is None else event["text"]
            del event
            self._hold(size := _size(frame))
            try:
                service.check_room(size)
            except Overloaded as error:
                frame = error.with_traceback(None)
                self._hold(_size(frame) - size)
            self._inbox.append(frame)
            del frame  # or it would outlive its count
            self._arrived.set()
            while self._held and (self._held > own or service.bytes_in_flight > shared):
                self._answered.clear()
                await self._answered.wait()

    async def answer(self, conversation: Conversation, batcher: Batcher) -> None:
        await self.say(conversation.ready)
        while True:
            if self._inbox:
                await asyncio.sleep(0)  # a backlog of quick messages takes turns with other sessions
            else:
                self._arrived.clear()
                await self._arrived.wait()
            await self._reply(conversation, batcher, self._inbox.popleft())
            self._answered.set()

    async def _reply(
        self, conversation: Conversation, batcher: Batcher, frame: str | bytes | Overloaded
    ) -> None:
        try:
            if isinstance(frame, Overloaded):
                raise frame
            await self.say(await batcher.converse(conversation.reply(frame)))
        except UndulaError as error:
            await self.refuse(error)
        self._hold(-_size(frame))

    def _hold(self, more: int) -> None:
        self._held += more
        self._service.bytes_in_flight += more

    def release(self) -> None:
        self._hold(-self._held)

    async def say(self, message: Result) -> None:
        await self._send({"type": "websocket.send", "text": to_json(message, inf_nan_mode="null").decode()})

    async def refuse(self, error: UndulaError) -> None:
        metrics.REFUSALS.labels(error.code).inc()
        await self.say(Refusal.of(error))

    async def close(self, error: UndulaError, code: int) -> None:
        await self.refuse(error)
        await self._send({"type": "websocket.close", "code": code})


def _size(frame: object) -> int:
    return sys.getsizeof(frame) + 8  # with its place in the queue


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
    except OSError:  # the client has left
        pass


def _open(service: Service, routes: Mapping[str, SocketRoute], scope: Scope) -> tuple[Conversation, Batcher]:
    service.access.check(scope, dict(scope["headers"]))
    if (route := routes.get(scope["path"])) is None:
        raise NotFound(f"there is no WebSocket at {excerpt(scope['path'])}; expected one of {list(routes)}")
    options = route.options.of(query := parse_query(scope["query_string"]))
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
        socket.release()

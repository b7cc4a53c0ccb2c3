"""The WebSocket at /forecast: one session, and exactly one reply to each message, in order."""

import asyncio
import contextlib
import logging
from collections import deque
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw
from starlette.types import Receive, Scope, Send

from undula.api import metrics
from undula.api.decoding import ABSENT, Decoder, excerpt
from undula.api.forecast import HORIZON, encode, reading
from undula.api.service import Service
from undula.core.errors import Invalid, NotFound, Overloaded, UndulaError, Unreadable
from undula.tasks.forecast.detectors import DEFAULT
from undula.tasks.forecast.model import Forecaster

PATH = "/forecast"
READ_AHEAD = 4  # times the largest message
OVERHEAD = 60  # bytes that a waiting message takes beside its text
log = logging.getLogger("undula")


class Options(msgspec.Struct, forbid_unknown_fields=True):
    model: str | None = None
    horizon: int = HORIZON
    trigger: str = DEFAULT
    dt: float | None = None


class Envelope(msgspec.Struct):
    type: Raw = ABSENT


class Message(msgspec.Struct, forbid_unknown_fields=True):
    type: str


class Observe(Message):
    values: Raw
    step: int | None = None


class Advance(Message):
    steps: int


class Checkpoint(Message):
    pass


class Resume(Message):
    token: str


_envelope = Decoder(Envelope)
_MESSAGES = {kind.__name__.lower(): Decoder[Message](kind) for kind in (Observe, Advance, Checkpoint, Resume)}


def _parse(text: str | None) -> Message:
    if text is None:
        raise Unreadable("the frame is binary; expected JSON in a text frame", "binary_frame")
    body = text.encode()
    kind = _envelope(body).type
    if decoder := _MESSAGES.get(bytes(kind).decode(errors="replace").strip('"')):
        return decoder(body)
    raise Invalid(
        f"`type` is {excerpt(kind) or 'missing'}; expected one of {list(_MESSAGES)}", "unknown_type"
    )


class Conversation:
    """One session and its messages. It changes only once a message has succeeded."""

    def __init__(self, service: Service, scope: Scope) -> None:
        service.authorise(scope)
        if scope["path"] != PATH:
            raise NotFound(f"there is no WebSocket at {scope['path'][:200]}; expected {PATH}")
        query = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True))
        try:
            options = msgspec.convert(query, Options, strict=False)
        except msgspec.ValidationError as error:
            names = list(Options.__struct_fields__)
            raise Invalid(f"in the URL: {str(error)[:300]}; the options are {names}") from None
        self.model, self.horizon = service.registry.get(Forecaster, options.model), options.horizon
        self.model.check_steps("horizon", options.horizon)
        self.model.check_dt(options.dt)
        self.session = self.model.layout.new(options.trigger)
        if service.open_sessions >= (limit := service.settings.max_sessions):
            raise Overloaded(f"this worker has {limit:,} sessions open, its limit; retry shortly")

    def ready(self) -> dict[str, Any]:
        details, (_, trigger) = self.model.details, self.model.position(self.session)
        settings = {
            "variables": details.variables,
            "dt": details.dt,
            "horizon": self.horizon,
            "trigger": trigger,
        }
        return {"type": "ready"} | self.model.identity | settings | {"readings_needed": details.delays}

    async def reply(self, text: str | None) -> dict[str, Any]:
        model = self.model
        match message := _parse(text):
            case Observe():
                values = reading("values", message.values, model.details.variables)
                self.session, answer = await model.observe(self.session, values, self.horizon, message.step)
                return {"type": "forecast", **answer}
            case Advance():
                self.session, answer = await model.advance(self.session, message.steps)
                return {"type": "trajectory", **answer}
            case Resume():
                self.session = model.layout.from_token(message.token)
                step, trigger = model.position(self.session)
                return {"type": "resumed", "step": step, "trigger": trigger}
        step, _ = model.position(self.session)
        return {"type": "checkpoint", "step": step, "token": model.layout.to_token(self.session)}


class Socket:
    """Reads ahead of the replies: pings and their answers would otherwise wait behind a client's backlog."""

    def __init__(self, service: Service, receive: Receive, send: Send) -> None:
        self._settings, self._receive, self._send = service.settings, receive, send
        self._inbox: deque[str | None] = deque()
        self._room = READ_AHEAD * service.settings.max_message_bytes
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()

    async def read(self) -> None:
        while (event := await self._receive())["type"] == "websocket.receive":
            self._inbox.append(text := event.get("text"))
            self._room -= len(text or "") + OVERHEAD
            self._arrived.set()
            while self._room < 0:
                self._taken.clear()
                await self._taken.wait()

    async def answer(self, conversation: Conversation) -> None:
        await self.say(conversation.ready())
        while True:
            if self._inbox:
                await asyncio.sleep(0)  # a backlog of quick messages takes turns with other sessions
            else:
                self._arrived.clear()
                await self._arrived.wait()
            text = self._inbox.popleft()
            self._room += len(text or "") + OVERHEAD
            self._taken.set()
            try:
                await self.say(await conversation.reply(text))
            except UndulaError as error:
                await self.refuse(error)

    async def say(self, message: dict[str, Any]) -> None:
        async with asyncio.timeout(self._settings.max_stall_seconds):
            await self._send({"type": "websocket.send", "text": encode(message).decode()})

    async def refuse(self, error: UndulaError) -> None:
        metrics.REFUSALS.labels(error.code).inc()
        await self.say({"type": "error", **error.answer()})

    async def close(self, error: UndulaError, code: int) -> None:
        await self.refuse(error)
        await self._send({"type": "websocket.close", "code": code})

    def drop(self) -> None:
        """ASGI can only close in good order, which would wait for ever for a client that does not read."""
        metrics.REFUSALS.labels("stalled").inc()
        with contextlib.suppress(AttributeError):
            self._send.__self__.transport.abort()  # type: ignore[attr-defined]


async def serve(service: Service, scope: Scope, receive: Receive, send: Send) -> None:
    socket = Socket(service, receive, send)
    await receive()
    # A browser hangs up unless the subprotocol that carried its key is accepted.
    protocol = next((offer for offer in scope.get("subprotocols", ()) if offer.startswith("bearer.")), None)
    try:
        await send({"type": "websocket.accept", "subprotocol": protocol})
        try:
            await _converse(service, Conversation(service, scope), socket)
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


async def _converse(service: Service, conversation: Conversation, socket: Socket) -> None:
    gauge = metrics.OPEN_SESSIONS.labels(conversation.model.name)
    tasks = [asyncio.create_task(socket.read()), asyncio.create_task(socket.answer(conversation))]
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

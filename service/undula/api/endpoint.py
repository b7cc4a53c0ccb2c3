"""The life of an HTTP request: the key, a bounded body, the handler, the error table, metrics and the log."""

import asyncio
import itertools
import logging
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import msgspec
from starlette.types import Receive, Scope, Send

from undula.api import metrics
from undula.api.clock import TICK_SECONDS
from undula.api.service import Service
from undula.core.errors import Overloaded, TooLarge, TooSlow, UndulaError
from undula.serving.registry import Kind

SMALL_BODY = 2**16  # never refused for want of room, so that uploads cannot crowd out small requests
LEFT = 499

Headers = tuple[tuple[bytes, bytes], ...]
JSON: Headers = ((b"content-type", b"application/json"),)
_ERROR_HEADERS = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}
_PLAIN_ID = re.compile(rb"[\w.-]{1,64}")
_ids = map((os.urandom(4).hex().encode() + b"-%x").__mod__, itertools.count())
log = logging.getLogger("undula")


@dataclass(slots=True)
class Reply:
    body: bytes
    headers: Headers = JSON
    status: int = 200


class Call:
    """One request, as its handler sees it."""

    def __init__(self, service: Service, scope: Scope, receive: Receive) -> None:
        self.service, self.scope, self._receive = service, scope, receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.body, self.model_name = b"", ""
        self.started = perf_counter()
        self._held, self._reading = 0, True
        self._task: Any = asyncio.current_task()
        self._watcher: asyncio.Task[None] | None = None
        self._interrupted: UndulaError | None = None

    def model(self, kind: type[Kind], name: str | None) -> Kind:
        model = self.service.registry.get(kind, name)
        self.model_name = model.name
        return model

    async def through(self, handler: "Handler") -> Any:
        self.service.clock.add(self._tick)
        try:
            await self._read()
            self._reading = False
            return await handler(self)
        except asyncio.CancelledError:
            if self._interrupted is None or self._task.uncancel():
                raise
            raise self._interrupted from None
        finally:
            self.service.clock.remove(self._tick)
            if self._watcher:
                self._watcher.cancel()
            self.service.bytes_in_flight -= self._held
            self.body = b""

    async def _read(self) -> None:
        limit = self.service.settings.max_body_bytes
        parts, size = [], 0
        declared = int(self.headers.get(b"content-length", 0))
        while size <= limit and declared <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise _Left("the caller left")
            parts.append(part := message.get("body", b""))
            size += len(part)
            if SMALL_BODY < size <= limit:
                self._hold(size)
            if not message.get("more_body") and size <= limit:
                self.body = b"".join(parts)
                return
        raise TooLarge(f"the body is over the limit of {limit:,} bytes")

    def _hold(self, size: int) -> None:
        service = self.service
        service.bytes_in_flight += size - self._held
        self._held = size
        if service.bytes_in_flight > max(service.settings.max_bytes_in_flight, size):
            raise Overloaded("too many large requests are under way; retry shortly")

    def _tick(self) -> None:
        age, limit = perf_counter() - self.started, self.service.settings.max_upload_seconds
        if self._reading:
            if age > limit:
                self._interrupt(TooSlow(f"the body did not arrive within {limit:g} s"))
        # Quicker requests are not worth a task that watches for the caller leaving.
        elif age > TICK_SECONDS and not self._watcher:
            self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        await self._receive()  # once the body is read, the only message left is the disconnect
        self._interrupt(_Left("the caller left"))

    def _interrupt(self, error: UndulaError) -> None:
        self.service.clock.remove(self._tick)
        self._interrupted = error
        self._task.cancel()


class _Left(UndulaError):
    status = LEFT
    code = "caller_left"


Handler = Callable[[Call], Awaitable[Any]]


@dataclass(frozen=True)
class Route:
    """A handler returns a `Reply`, or what to send as JSON. Its docstring and `docs` go into the OpenAPI page."""

    method: str
    path: str
    handler: Handler
    docs: Callable[[Service], dict[str, Any]] | None = field(default=None, kw_only=True)
    public: bool = field(default=False, kw_only=True)


class Endpoint:
    """A route as a bare ASGI app: FastAPI's request objects and dependencies would cost more than the model."""

    def __init__(self, route: Route, service: Service) -> None:
        self.route, self.service = route, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call, code = Call(self.service, scope, receive), None
        request_id = call.headers.get(b"x-request-id")
        if not (request_id and _PLAIN_ID.fullmatch(request_id)):
            request_id = next(_ids)
        try:
            if not self.route.public:
                self.service.authorise(scope)
            answer = await call.through(self.route.handler)
            reply = answer if type(answer) is Reply else Reply(msgspec.json.encode(answer))
        except Exception as error:
            if not isinstance(error, UndulaError):
                log.exception("request failed", extra={"fields": {"request_id": request_id.decode()}})
                error = UndulaError(f"the server failed; its log has the cause under {request_id.decode()}")
            code = error.code
            metrics.REFUSALS.labels(code).inc()
            reply = Reply(
                msgspec.json.encode(error.answer()), JSON + _ERROR_HEADERS.get(error.status, ()), error.status
            )
        headers = [
            *reply.headers,
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", request_id),
        ]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})
        self._record(call, request_id, reply.status, code, perf_counter() - call.started)

    def _record(self, call: Call, request_id: bytes, status: int, code: str | None, seconds: float) -> None:
        metrics.for_request(self.route.path, call.model_name, status).add(seconds)
        # Logging every refusal of an overloaded server would add to its load.
        if self.service.settings.access_log or status not in (200, Overloaded.status):
            fields = {"request_id": request_id.decode(), "route": self.route.path, "model": call.model_name}
            fields |= {"status": status, "code": code, "ms": round(seconds * 1000, 2)}  # type: ignore[dict-item]
            log.info("request", extra={"fields": fields})

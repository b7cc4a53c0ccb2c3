"""The life of an HTTP request: the key, the call, the error table, metrics and the log."""

import itertools
import logging
import os
import re
from time import perf_counter

from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from undula.api import metrics
from undula.api.call import JSON, Call, Reply
from undula.api.routes import Route
from undula.api.service import Service
from undula.core.errors import Overloaded, UndulaError
from undula.core.results import Failure

_ERROR_HEADERS = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}
_PLAIN_ID = re.compile(rb"[\w.-]{1,64}")
_ids = map((os.urandom(4).hex().encode() + b"-%x").__mod__, itertools.count())
log = logging.getLogger("undula")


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
            self.service.access.check(scope, call.headers, self.route.public)
            reply = await call.through(self.route.handler, self.route.aside)
        except Exception as error:
            if not isinstance(error, UndulaError):
                log.exception("request failed", extra={"fields": {"request_id": request_id.decode()}})
                error = UndulaError(f"the server failed; its log has the cause under {request_id.decode()}")
            code = error.code
            metrics.REFUSALS.labels(code).inc()
            reply = Reply(
                to_json(Failure.of(error)), JSON + _ERROR_HEADERS.get(error.status, ()), error.status
            )
        headers = [
            *reply.headers,
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", request_id),
        ]
        # The middleware for other origins adds its headers to ASGI's messages.
        direct = call.shortcut and b"origin" not in call.headers
        if not (direct and call.shortcut.respond(reply.status, headers, reply.body)):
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

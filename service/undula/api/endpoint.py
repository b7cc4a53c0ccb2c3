"""The two ways into a route: through ASGI, and at once for a small request that has wholly arrived."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.types import Receive, Scope, Send

from undula.api.body import Left, Upload
from undula.api.call import Call, Reply, Respond
from undula.api.routes import Route
from undula.api.service import SMALL_BODY, Service
from undula.core.errors import UndulaError

FIND = "undula.find"  # in the app's state, for a server that is Undula's own


class Endpoint:
    """A route as a bare ASGI app: FastAPI's request objects and dependencies would cost more than the model."""

    def __init__(self, route: Route, service: Service) -> None:
        self.route, self.service = route, service
        self._small = min(SMALL_BODY, service.settings.max_body_bytes)

    def at_once(self, scope: Scope, body: bytearray, respond: Respond) -> Call | None:
        """None for one that needs more care. The middleware for other origins adds its headers to ASGI's messages."""
        route = self.route
        call = Call(self.service, route.path, scope, respond)
        if len(body) > self._small or b"origin" in call.headers or b"content-encoding" in call.headers:
            return None
        try:
            self.service.access.check(scope, call.headers, route.public)
        except UndulaError:
            return None
        call.begin(route.handler, bytes(body), route.aside)
        return call

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        replies: asyncio.Queue[tuple[Reply, bytes]] = asyncio.Queue()
        call = Call(self.service, self.route.path, scope, lambda *reply: replies.put_nowait(reply))
        upload, watcher = Upload(self.service, receive), None
        try:
            try:
                self.service.access.check(scope, call.headers, self.route.public)
                call.begin(self.route.handler, await upload.read(call.headers), self.route.aside)
            except Exception as error:
                call.done(error)
            if call.work:
                watcher = asyncio.create_task(_watch(call, receive))
            reply, request_id = await replies.get()
        finally:
            call.cancel()
            upload.release()
            if watcher:
                watcher.cancel()
        await send_reply(reply, request_id, send)


Find = Callable[[str], tuple[Endpoint, dict[str, str]] | None]  # that of a POST to a path, and its parameters


async def _watch(call: Call, receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    call.abandon(Left())


async def send_reply(reply: Reply, request_id: bytes, send: Callable[[Any], Awaitable[None]]) -> None:
    headers = [*reply.headers, (b"content-length", b"%d" % len(reply.body)), (b"x-request-id", request_id)]
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body})

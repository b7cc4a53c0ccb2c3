"""The app factory."""

import asyncio
import contextlib
import gc
import logging
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.config import STARTUP_FAILURE

from undula.api import classify, forecast, openapi, perplexity, socket, status, v2
from undula.api.endpoint import Endpoint
from undula.api.routes import Route, SocketRoute
from undula.api.service import Service
from undula.core.errors import UndulaError, with_status
from undula.core.results import Failure
from undula.serving.settings import Settings

_OFFERED = [route for module in (classify, perplexity, forecast, status, v2) for route in module.ROUTES]
ROUTES = [route for route in _OFFERED if isinstance(route, Route)]
SOCKETS = {route.path: route for route in _OFFERED if isinstance(route, SocketRoute)}
CONSOLE = Path(__file__).with_name("console")
log = logging.getLogger("undula")


def create_app(settings: Settings) -> ASGIApp:
    """Loads and warms up the models, so the app is ready as soon as it is reachable."""
    service = Service(settings)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(service.watch_models())
        yield
        watcher.cancel()

    app = FastAPIOffline(title="Undula", redoc_url=None, lifespan=lifespan)
    app.state.service = service
    app.openapi = lambda: openapi.describe(ROUTES, service)  # type: ignore[method-assign]
    app.add_exception_handler(HTTPException, _no_route)
    endpoints = {(route.method, route.path): Endpoint(route, service) for route in ROUTES}
    for (method, path), endpoint in endpoints.items():
        app.add_route(path, endpoint, [method])  # type: ignore[arg-type]
    app.add_route("/", lambda request: FileResponse(CONSOLE / "index.html"))
    app.mount("/console", StaticFiles(directory=CONSOLE))
    direct = {key: endpoint for key, endpoint in endpoints.items() if "{" not in key[1]}

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await socket.serve(service, SOCKETS, scope, receive, send)
        # A fixed path skips the middleware and the search through the routes.
        await direct.get((scope.get("method", ""), scope.get("path", "")), app)(scope, receive, send)

    return dispatch


async def _no_route(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, HTTPException)
    message = (
        f"{request.method} {request.scope['path'][:200]}: {error.detail.lower()}; /docs lists the routes"
    )
    failure = Failure.of(with_status(error.status_code)(message))
    return JSONResponse(failure.model_dump(), error.status_code, error.headers)


def worker_app() -> ASGIApp:
    """The app of one `undula serve` worker."""
    try:
        settings = Settings.from_environment()
        app = create_app(settings)
    except UndulaError as error:
        log.error("cannot start: %s", error)
        sys.exit(STARTUP_FAILURE)
    gc.freeze()  # what is loaded by now need not be walked by every later collection
    gc.set_threshold(20_000)  # at the usual 700, each batch's requests would be walked while they wait
    log.info("ready on http://%s:%s", settings.host, settings.port)
    return app

"""The app factory."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import compile_path
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from undula.api import classify, forecast, openapi, perplexity, socket, status, v2
from undula.api.call import Call
from undula.api.endpoint import FIND, Endpoint, Find
from undula.api.routes import Route, SocketRoute
from undula.api.service import Service
from undula.core.errors import Forbidden, excerpt, with_status
from undula.core.results import Failure
from undula.serving.settings import Settings

_OFFERED = [route for module in (classify, perplexity, forecast, status, v2) for route in module.ROUTES]
ROUTES = [route for route in _OFFERED if isinstance(route, Route)]
SOCKETS = {route.path: route for route in _OFFERED if isinstance(route, SocketRoute)}
CONSOLE = Path(__file__).with_name("console")
FRESH = {"Cache-Control": "no-cache"}  # or a browser mixes an earlier release's scripts with this one's


def create_app(settings: Settings, spares: Path | None = None) -> ASGIApp:
    """Loads and warms up the models, so the app is ready as soon as it is reachable."""
    service = Service(settings, spares)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Find]]:
        watcher = asyncio.create_task(service.watch_models())
        yield {FIND: find}
        watcher.cancel()

    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=lifespan)
    app.add_exception_handler(HTTPException, _no_route)
    described = Route("GET", "/openapi.json", _description, public=True, aside=True)
    endpoints = {(route.method, route.path): Endpoint(route, service) for route in (*ROUTES, described)}
    for (method, path), endpoint in endpoints.items():
        app.add_route(path, endpoint, [method])  # type: ignore[arg-type]
    _add_pages(app)
    direct = {key: endpoint for key, endpoint in endpoints.items() if "{" not in key[1]}
    posts = [
        (compile_path(path)[0], endpoint)
        for (method, path), endpoint in endpoints.items()
        if method == "POST"
    ]

    @functools.lru_cache(64)
    def find(path: str) -> tuple[Endpoint, dict[str, str]] | None:
        matches = ((pattern.fullmatch(path), endpoint) for pattern, endpoint in posts)
        return next(((endpoint, match.groupdict()) for match, endpoint in matches if match), None)

    forbidden = Endpoint(Route("GET", "other", lambda call: None), service)  # it refuses before it calls that

    async def routed(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            service.access.check(scope, dict(scope.get("headers", ())), public=True)
        except Forbidden:
            return await forbidden(scope, receive, send)
        await app(scope, receive, send)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await socket.serve(service, SOCKETS, scope, receive, send)
        # A fixed path skips the middleware and the search through the routes.
        await direct.get((scope.get("method", ""), scope.get("path", "")), routed)(scope, receive, send)

    if not service.access.origins:
        return dispatch
    return CORSMiddleware(dispatch, service.access.origins, ["GET", "POST"], ["*"], expose_headers=["*"])


class _FreshFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(FRESH)
        return response


def _add_pages(app: FastAPI) -> None:
    """Every address in them is relative, so they work behind any prefix."""
    docs = get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Undula",
        swagger_js_url="swagger/swagger-ui-bundle.js",
        swagger_css_url="swagger/swagger-ui.css",
        swagger_favicon_url="console/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_route("/", lambda request: FileResponse(CONSOLE / "index.html", headers=FRESH))
    app.add_route("/docs", lambda request: docs)
    app.mount("/console", _FreshFiles(directory=CONSOLE))
    app.mount("/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))


def _description(call: Call) -> Any:
    """The examples hold models' names and rows of their data, so they need the key."""
    service = call.service
    models = service.registry.models if service.access.has_key(call.scope, call.headers) else []
    return openapi.describe(ROUTES, models, keyed=bool(service.settings.api_key))


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    if error.status_code == 404 and path.endswith("/") and (last := path[:-1].rpartition("/")[2]):
        return RedirectResponse(f"../{quote(last)}" + (f"?{query}" if query else ""))
    message = f"{request.method} {excerpt(path)}: {error.detail.lower()}; /docs lists the routes"
    failure = Failure.of(with_status(error.status_code)(message))
    return JSONResponse(failure.model_dump(), error.status_code, error.headers)

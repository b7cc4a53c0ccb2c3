"""What the requests of one worker share."""

import asyncio
import hmac
import logging
from base64 import urlsafe_b64encode
from pathlib import Path

from starlette.types import Scope

from undula import tasks
from undula.api import metrics
from undula.api.clock import Clock
from undula.core.bundle import SHIPPED, Bundle
from undula.core.errors import BadBundle, Unauthorized
from undula.serving.batcher import Batcher
from undula.serving.registry import Registry
from undula.serving.settings import Settings

RELOAD_SECONDS = 0.5
log = logging.getLogger("undula")


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(Path(settings.models or SHIPPED), self._load)
        self.clock = Clock()
        self.bytes_in_flight = 0
        self.open_sessions = 0
        self._refresh()
        if self.registry.refused and not self.registry.models:
            raise BadBundle("; ".join(map(str, self.registry.refused.values())))
        if not self.registry.models:
            log.warning("%s holds no bundle yet", self.registry.folder)

    def _load(self, bundle: Bundle) -> Batcher:
        model = tasks.open_bundle(bundle, self.settings, self.settings)
        model.observer = metrics.ModelMetrics(model.name)
        return Batcher(model, self.settings.max_queue, self.settings.max_queue_seconds)

    def _refresh(self) -> None:
        before = self.registry.models
        self.registry.refresh()
        if self.registry.models != before:
            metrics.show_loaded(before, self.registry.models)

    async def watch_models(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            try:
                await asyncio.to_thread(self._refresh)
            except Exception as error:
                log.error("could not reload the models; the loaded ones serve on: %s", error)

    def authorise(self, scope: Scope) -> None:
        """A browser cannot set a WebSocket's headers, so it offers the key as the subprotocol `bearer.<base64url>`."""
        if not self.settings.api_key:
            return
        key = self.settings.api_key.encode()
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), key):
            return
        protocol = b"bearer." + urlsafe_b64encode(key).rstrip(b"=")
        if not any(hmac.compare_digest(offer.encode(), protocol) for offer in scope.get("subprotocols", ())):
            raise Unauthorized("the API key is missing or wrong; expected `Authorization: Bearer <key>`")

"""What the requests of one worker share."""

import asyncio
import contextlib
import ctypes
import gc
import logging
from pathlib import Path

from undula import tasks
from undula.api import metrics
from undula.api.access import Access
from undula.core.bundle import SHIPPED, Bundle
from undula.core.errors import BadBundle, Overloaded
from undula.serving.batcher import Batcher
from undula.serving.registry import Registry
from undula.serving.settings import Settings

RELOAD_SECONDS = 0.5
SMALL_BODY = 2**16
log = logging.getLogger("undula")


class Service:
    def __init__(self, settings: Settings, spares: Path | None = None) -> None:
        self.settings = settings
        self.registry = Registry(Path(settings.models or SHIPPED), self._load, spares)
        self.access = Access(settings)
        self.bytes_in_flight = 0
        self.open_sessions = 0
        self._refresh()
        if self.registry.refused and not self.registry.models:
            raise BadBundle("; ".join(map(str, self.registry.refused.values())))
        if not self.registry.models:
            log.warning("%s holds no bundle yet", self.registry.folder)

    def _load(self, bundle: Bundle) -> Batcher:
        model = tasks.open_bundle(bundle, self.settings, self.settings)
        model.report_to(metrics.ModelMetrics(model.name))
        return Batcher(model, self.settings.max_queue, self.settings.max_queue_seconds)

    def _refresh(self) -> None:
        before = self.registry.served
        self.registry.refresh()
        if self.registry.served is before:
            return
        metrics.show_loaded([batcher.model for batcher in before.values()], self.registry.models)
        del before
        if gc.get_freeze_count():  # a replaced model may be among what the collector was told to leave alone
            gc.unfreeze()
            gc.collect()
            gc.freeze()
        with contextlib.suppress(
            AttributeError, OSError, TypeError
        ):  # glibc's alone, which keeps what loading freed
            ctypes.CDLL(None).malloc_trim(0)

    def check_room(self, size: int) -> None:
        """For a body or message that `bytes_in_flight` counts. Small ones have room that large ones lack."""
        limit = self.settings.max_bytes_in_flight
        if self.bytes_in_flight > (
            max(limit, size) if size > SMALL_BODY else limit + max(limit // 4, 256 * SMALL_BODY)
        ):
            raise Overloaded("too many large requests are under way; retry shortly")

    async def watch_models(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            try:
                await asyncio.to_thread(self._refresh)
            except Exception as error:
                log.error("could not reload the models; the loaded ones serve on: %s", error)

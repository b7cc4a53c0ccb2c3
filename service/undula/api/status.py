"""What the service says about itself."""

import asyncio
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST

from undula.api import metrics
from undula.api.endpoint import Call, Reply, Route
from undula.core.errors import Overloaded


async def models(call: Call) -> Any:
    """List the loaded models"""
    return {"models": [model.summary() for model in call.service.registry.models.values()]}


async def live(call: Call) -> Any:
    """Check that the process answers"""
    return {"status": "ok"}


async def ready(call: Call) -> Any:
    """Check that a model is loaded and warmed up"""
    if not call.service.registry.models:
        raise Overloaded("no model is loaded yet", "not_ready")
    return {"status": "ready"}


async def measurements(call: Call) -> Reply:
    """Read the Prometheus metrics of all workers"""
    return Reply(await asyncio.to_thread(metrics.render), ((b"content-type", CONTENT_TYPE_LATEST.encode()),))


ROUTES = [
    Route("GET", "/models", models),
    Route("GET", "/healthz", live, public=True),
    Route("GET", "/readyz", ready, public=True),
    Route("GET", "/metrics", measurements),
]

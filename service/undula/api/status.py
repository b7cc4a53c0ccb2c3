"""What the service says about itself."""

from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST

from undula.api import metrics
from undula.api.call import Call, Reply
from undula.api.routes import Route
from undula.core.errors import Overloaded
from undula.core.limits import Limits


def models(call: Call) -> Any:
    """List the loaded models"""
    return {"models": [model.summary() for model in call.service.registry.models]}


def limits(call: Call) -> Any:
    """List what one request may hold"""
    return call.service.settings.model_dump(include={*Limits.model_fields, "max_message_bytes"})


def live(call: Call) -> Any:
    """Check that the process answers"""
    return {"status": "ok"}


def ready(call: Call) -> Any:
    """Check that a model is loaded and warmed up"""
    if not call.service.registry.models:
        raise Overloaded("no model is loaded yet", "not_ready")
    return {"status": "ready"}


def measurements(call: Call) -> Reply:
    """Read the Prometheus metrics of all workers"""
    return Reply(metrics.render(), ((b"content-type", CONTENT_TYPE_LATEST.encode()),))


ROUTES = [
    Route("GET", "/models", models),
    Route("GET", "/limits", limits),
    Route("GET", "/healthz", live, public=True),
    Route("GET", "/readyz", ready, public=True),
    Route("GET", "/metrics", measurements, aside=True),
]

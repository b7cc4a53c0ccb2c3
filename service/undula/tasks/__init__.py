"""The tasks: NumPy in, results out, no HTTP."""

import pkgutil
from typing import Any

from undula.core.bundle import Bundle
from undula.core.errors import BadBundle
from undula.core.model import Model
from undula.serving.settings import Settings

# By name, so that a command imports only the task that it runs.
TASKS = {
    "classify": "undula.tasks.classify.model:Classifier",
    "forecast": "undula.tasks.forecast.model:Forecaster",
    "perplexity": "undula.tasks.perplexity.model:Scorer",
}


def load(bundle: Bundle, settings: Settings) -> Model[Any, Any]:
    if bundle.manifest.task not in TASKS:
        raise BadBundle(
            f"bundle {bundle.name!r} is for {bundle.manifest.task!r}; expected one of {list(TASKS)}"
        )
    kind: type[Model[Any, Any]] = pkgutil.resolve_name(TASKS[bundle.manifest.task])
    return kind.load(bundle, settings)

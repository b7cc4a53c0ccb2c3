"""Trains Undula's models with torch and exports them as bundles."""

from importlib import import_module
from typing import Any

from undula.core.errors import Invalid

PACKAGES = {"classify": "classifier", "perplexity": "language", "forecast": "forecaster"}


def part(task: str, name: str) -> Any:
    """A task's `model`, with `graph(checkpoint)`; or its `evaluate`, with `from_arguments` and `report`."""
    if task not in PACKAGES:
        raise Invalid(f"the task is {task!r}; expected one of {list(PACKAGES)}")
    return import_module(f"{__name__}.{PACKAGES[task]}.{name}")

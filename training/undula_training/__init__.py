"""Trains Undula's models with torch and exports them as bundles."""

from importlib import import_module
from typing import Any

from undula.core.errors import Invalid

PACKAGES = {"classify": "classifier", "perplexity": "language", "forecast": "forecaster"}


def model_of(task: str) -> Any:
    """A task's `model` module. It has `graph(checkpoint)`, and may have `upgrade(checkpoint)` for earlier formats."""
    if task not in PACKAGES:
        raise Invalid(f"the task is {task!r}; expected one of {list(PACKAGES)}")
    return import_module(f"{__name__}.{PACKAGES[task]}.model")

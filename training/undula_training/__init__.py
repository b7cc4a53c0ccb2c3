"""Trains Undula's models with torch and exports them as bundles."""

import os
from importlib import import_module
from typing import Any

from undula.core.errors import Invalid

# torch's threads wait for each other by spinning, 300,000 times unless this is set before it is imported. With one of
# two cores busy, a training of 6 s then takes minutes. With this it takes 25 s, and on idle cores a seventh longer.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")

PACKAGES = {"classify": "classifier", "perplexity": "language", "forecast": "forecaster"}


def model_of(task: str) -> Any:
    """A task's `model` module. It has `graph(checkpoint)`, and may have `upgrade(checkpoint)` for earlier formats."""
    if task not in PACKAGES:
        raise Invalid(f"the task is {task!r}; expected one of {list(PACKAGES)}")
    return import_module(f"{__name__}.{PACKAGES[task]}.model")

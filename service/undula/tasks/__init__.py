"""The tasks: synchronous, with arrays in and results out."""

import os
import pkgutil
from typing import TYPE_CHECKING, Any

from undula.core.bundle import Bundle, find
from undula.core.devices import DeviceChoice, Hardware
from undula.core.errors import BadBundle
from undula.core.limits import Limits

if TYPE_CHECKING:
    from undula.core.model import AnyModel

# By name, so that a program imports only the task that it runs, and the client none.
TASKS = {
    "classify": "undula.tasks.classify.model:Classifier",
    "forecast": "undula.tasks.forecast.model:Forecaster",
    "perplexity": "undula.tasks.perplexity.model:Scorer",
}


def load(
    model: str | os.PathLike[str], *, device: DeviceChoice = "auto", threads: int = 0, **limits: int
) -> Any:
    """A shipped model by its name, or a bundle by its path. Its calls are the client's, without `model`.

    `device`, `threads` and the `limits`, such as `max_samples`, are the settings of `undula serve`.
    """
    hardware = Hardware.of({"device": device, "threads": threads})
    return open_bundle(Bundle.read(find(model)), hardware, Limits.of(limits))


def open_bundle(bundle: Bundle, hardware: Hardware | None = None, limits: Limits | None = None) -> "AnyModel":
    from undula.core import loading

    if bundle.manifest.task not in TASKS:
        raise BadBundle(
            f"bundle {bundle.name!r} is for {bundle.manifest.task!r}; expected one of {list(TASKS)}"
        )
    kind: type[AnyModel] = pkgutil.resolve_name(TASKS[bundle.manifest.task])
    return loading.load(kind, bundle, hardware, limits)

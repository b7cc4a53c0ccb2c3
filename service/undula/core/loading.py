"""A bundle to a model that has really answered a request, on the device that it reports."""

import logging
from time import perf_counter

from undula.core.bundle import FORMAT, Bundle
from undula.core.devices import Device, Hardware
from undula.core.errors import BadBundle, DeviceUnavailable
from undula.core.limits import Limits
from undula.core.model import AnyModel, Kind

CROWD = 16  # requests at once, on which devices are compared: a lone one never repays a GPU's launches
log = logging.getLogger("undula")


def load(
    kind: type[Kind], bundle: Bundle, hardware: Hardware | None = None, limits: Limits | None = None
) -> Kind:
    if bundle.manifest.task != kind.task:
        raise BadBundle(f"bundle {bundle.name!r} is for {bundle.manifest.task}, not {kind.task}")
    hardware, limits = hardware or Hardware(), limits or Limits()
    # The CPU is tried even when it was not asked for: a graph that fails there is the bundle's fault.
    try:
        if bundle.manifest.format < FORMAT:
            bundle = kind.upgrade(bundle)
        on_cpu = _proved(kind, bundle, hardware.share("cpu", kind.threads), limits)
    except BadBundle:
        raise
    except Exception as error:
        raise BadBundle(f"bundle {bundle.name!r} does not run: {error}") from None
    if hardware.device == "cpu" or not kind.suits_gpu:
        return on_cpu
    try:
        on_gpu = _proved(kind, bundle, hardware.share("cuda", kind.threads), limits)
        if hardware.device == "cuda" or _seconds(on_gpu) < _seconds(on_cpu):
            return on_gpu
        why = "it is faster there"
    except Exception as error:
        if hardware.device == "cuda":
            raise DeviceUnavailable(
                f"CUDA was asked for, but {bundle.name!r} cannot run on it: {error}"
            ) from None
        why = str(error)
    log.info("%s runs on the CPU, not CUDA: %s", bundle.name, why)
    return on_cpu


def _proved(kind: type[Kind], bundle: Bundle, device: Device, limits: Limits) -> Kind:
    model = kind(bundle, device, limits)
    model.finish(model.example())
    model.pace.forget()  # the first run was cold
    model.finish(model.example())
    return model


def _seconds(model: AnyModel) -> float:
    times = []
    for _ in range(3):  # the first at a new shape is slow
        started = perf_counter()
        model.finish_all([model.example() for _ in range(CROWD)])
        times.append(perf_counter() - started)
    return min(times)

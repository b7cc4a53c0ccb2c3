"""What every task's model is: a bundle, a runtime and a batcher."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Self

from undula.core.bundle import GRAPH, Bundle
from undula.core.errors import BadBundle, DeviceUnavailable, UndulaError
from undula.core.runtime import Runtime, usable_cores
from undula.serving.batcher import Batcher, Item, Result
from undula.serving.settings import Settings

log = logging.getLogger("undula")


class Model(ABC, Generic[Item, Result]):
    task: ClassVar[str]
    threads: ClassVar[int] = 0  # for a graph too small to gain from every core
    overhead: ClassVar[float] = 0.0  # what a batch costs beside its items

    def __init__(self, bundle: Bundle, runtime: Runtime, settings: Settings) -> None:
        self.name, self.version, self.scores = bundle.name, bundle.version, bundle.manifest.scores
        self.runtime, self.settings = runtime, settings
        self.batcher = Batcher(
            self.run, self.cost, settings.max_queue, settings.max_queue_seconds, self.overhead
        )
        self.identity = {"model": self.name, "version": self.version}

    @abstractmethod
    def run(self, items: list[Item]) -> Sequence[Result]:
        """One batch of validated items. It may be called on another thread."""

    @abstractmethod
    def cost(self, item: Item) -> float:
        """A positive number in proportion to the time that `item` takes."""

    @abstractmethod
    def warm_up_items(self) -> list[Item]:
        """A small, typical batch."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a caller needs to know of this task's model, for `GET /models`."""

    def summary(self) -> dict[str, Any]:
        common = {
            "name": self.name,
            "task": self.task,
            "version": self.version,
            "device": self.runtime.device,
        }
        return common | self.describe() | {"scores": self.scores}

    @classmethod
    def load(cls, bundle: Bundle, settings: Settings) -> Self:
        """A model that has really run on the device it reports."""
        if bundle.manifest.task != cls.task:
            raise BadBundle(f"bundle {bundle.name!r} is for {bundle.manifest.task}, not {cls.task}")
        problem = None
        if settings.device != "cpu":
            try:
                return cls._load_on("cuda", bundle, settings)
            except Exception as error:
                problem = error
        # The CPU is tried even when it was not asked for: a graph that fails there too is the bundle's fault.
        try:
            model = cls._load_on("cpu", bundle, settings)
        except UndulaError:
            raise
        except Exception as error:
            raise BadBundle(f"bundle {bundle.name!r} does not run: {error}") from None
        if settings.device == "cuda":
            raise DeviceUnavailable(f"CUDA was asked for, but {bundle.name!r} cannot run on it: {problem}")
        if problem:
            log.info("%s runs on the CPU, not CUDA: %s", bundle.name, problem)
        return model

    @classmethod
    def _load_on(cls, device: str, bundle: Bundle, settings: Settings) -> Self:
        threads = settings.threads or cls.threads or max(usable_cores() // settings.workers, 1)
        model = cls(bundle, Runtime(bundle.file(GRAPH), device, threads), settings)
        model.batcher.warm_up(model.warm_up_items())
        return model

"""What every task's model is: a bundle's graphs, and the work that can be done with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from time import perf_counter
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from undula.core.bundle import GRAPH, Bundle
from undula.core.devices import Device
from undula.core.errors import UndulaError
from undula.core.limits import Limits
from undula.core.runtime import Runtime
from undula.core.work import SLICE_SECONDS, Finished, Pace, Value, Work, advance

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Measure(NamedTuple):
    """Something of a task's own that the service exports as `undula_<name>`, by model and by `labels`."""

    name: str
    meaning: str
    labels: tuple[str, ...] = ()  # their values come from the bundle or the code, never from a caller
    buckets: tuple[float, ...] = ()  # with these it is a histogram, and without them a counter


class Observer:
    """Is told what a model does. The service's metrics subclass it."""

    def ran(self, size: int, waits: list[float], seconds: float, depth: int) -> None:
        """A batch of `size` items ran; `depth` slices still wait."""

    def count(self, counter: Measure, times: int, *labels: str) -> None:
        pass

    def observe(self, histogram: Measure, amounts: list[float], *labels: str) -> None:
        pass


class Model(ABC, Generic[Item, Outcome]):
    """It holds no state of a request's, so threads may share it."""

    task: ClassVar[str]
    threads: ClassVar[int] = 0  # for a graph too small to gain from every core
    suits_gpu: ClassVar[bool] = True  # if not, it runs on the CPU whatever the setting
    overhead: ClassVar[float] = 0.0  # what a batch costs beside its items

    def __init__(self, bundle: Bundle, device: Device, limits: Limits) -> None:
        self.name, self.version, self.scores = bundle.name, bundle.version, bundle.manifest.scores
        self.device, self.limits = device, limits
        self.runtime = Runtime(bundle.file(GRAPH), device)
        self.pace, self.observer = Pace(self.overhead), Observer()
        self.identity: dict[str, Any] = {"model": self.name, "version": self.version}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}, version {self.version}, on {self.device.name}>"

    def report_to(self, observer: Observer) -> None:
        self.observer = observer

    @classmethod
    def upgrade(cls, bundle: Bundle) -> Bundle:
        """A bundle of an earlier format, as this release would have written it. Its version stays."""
        return bundle

    @abstractmethod
    def run(self, items: list[Item]) -> Sequence[Outcome]:
        """One batch of checked items, from any number of callers."""

    @abstractmethod
    def cost(self, item: Item) -> float:
        """A positive number in proportion to the time that `item` takes."""

    @abstractmethod
    def example(self) -> Work[Any]:
        """A small, typical request, from input to result, whatever the limits. It proves a bundle, and times it."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a caller needs to know of this task's model."""

    def summary(self) -> dict[str, Any]:
        """Its entry in `GET /models`."""
        common = {"name": self.name, "task": self.task, "version": self.version, "device": self.device.name}
        return common | self.describe() | {"scores": self.scores}

    def each(
        self, items: Iterable[Item | UndulaError], take: Callable[[Outcome | UndulaError], object]
    ) -> Work[None]:
        """Runs any number of items, drawn a slice at a time, and hands on each outcome. Errors keep their places."""
        source = iter(items)
        while drawn := self._draw(source):
            outcomes = iter((yield [item for item in drawn if not isinstance(item, UndulaError)]))
            for item in drawn:
                take(item if isinstance(item, UndulaError) else next(outcomes))

    def _draw(self, source: Iterator[Item | UndulaError]) -> list[Item | UndulaError]:
        drawn, room, deadline = [], self.pace.budget, perf_counter() + SLICE_SECONDS / 2
        for item in source:
            drawn.append(item)
            room -= 0 if isinstance(item, UndulaError) else self.cost(item)
            # Drawing an item reads and parses it, which takes time too.
            if room <= 0 or perf_counter() > deadline:
                break
        return drawn

    def finish(self, work: Work[Value]) -> Value:
        outcomes = None
        while not isinstance(step := advance(work, outcomes), Finished):
            outcomes = self._timed(list(step))
        return step.value

    def finish_all(self, works: Sequence[Work[Value]]) -> list[Value]:
        """Drives many together, so that their slices share batches."""
        steps = [advance(work, None) for work in works]
        while waiting := {at: step for at, step in enumerate(steps) if not isinstance(step, Finished)}:
            outcomes = iter(self._timed([item for step in waiting.values() for item in step]))
            for at, step in waiting.items():
                steps[at] = advance(works[at], list(islice(outcomes, len(step))))
        return [step.value for step in steps if isinstance(step, Finished)]

    def _timed(self, items: list[Item]) -> Sequence[Outcome]:
        if not items:
            return []
        started = perf_counter()
        outcomes = self.run(items)
        self.pace.record(sum(map(self.cost, items)), perf_counter() - started)
        return outcomes


AnyModel = Model[Any, Any]
Kind = TypeVar("Kind", bound=AnyModel)

"""Work is a generator. It yields bounded slices of items for a model's `run`, and is sent their outcomes.

A plain loop drives it in process, and the batcher drives it in the server.
"""

from collections.abc import Generator, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

Value = TypeVar("Value")
Work: TypeAlias = Generator[Sequence[Any], Sequence[Any], Value]

SLICE_SECONDS = 0.02  # what one slice or batch may take, and so what it holds others up for


class Finished(Generic[Value]):
    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


def advance(work: Work[Value], outcomes: Any) -> Sequence[Any] | Finished[Value]:
    """The next slice, given the outcomes of the last one, or None at the start."""
    try:
        return work.send(outcomes)
    except StopIteration as stop:
        return Finished(stop.value)


class Pace:
    """Times what a unit of a model's cost takes, so that slices grow by themselves on a faster device.

    `overhead` is what a batch costs beside its items. Charged to them, it would keep small batches small.
    """

    def __init__(self, overhead: float = 0.0) -> None:
        self.overhead, self.unit_seconds, self._timed = overhead, SLICE_SECONDS, False
        self.least = overhead  # a slice may hold this much, however long it takes

    @property
    def budget(self) -> float:
        """The cost that fits one slice."""
        return max(SLICE_SECONDS / self.unit_seconds, self.least)

    def forget(self) -> None:
        self._timed = False

    def seconds(self, cost: float) -> float:
        return (cost + self.overhead) * self.unit_seconds

    def record(self, cost: float, seconds: float) -> None:
        unit = seconds / (cost + self.overhead)
        if self._timed:
            # One stall of the machine must not shrink slices, or refuse callers, for long.
            unit = 0.75 * self.unit_seconds + 0.25 * min(unit, 3 * self.unit_seconds)
        self.unit_seconds, self._timed = unit, True

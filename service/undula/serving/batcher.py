"""Runs whatever is waiting for one model as one batch."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from time import perf_counter
from typing import Generic, TypeVar

import msgspec

from undula.core.errors import Overloaded, UndulaError

Item = TypeVar("Item")
Result = TypeVar("Result")

BATCH_SECONDS = 0.02  # what one batch may take, and so what one slice holds others up for
INLINE_SECONDS = 0.004  # a batch this quick is not worth the hop to a thread, and its fight for the GIL


class Observer:
    """Is told what a model does. The service's metrics subclass it."""

    def ran(self, size: int, waits: list[float], seconds: float, depth: int) -> None:
        """A batch of `size` items ran; `depth` slices still wait."""

    def count(self, event: str, kind: str = "", times: int = 1) -> None:
        """Something of a task's own happened. `kind` is never a caller's text."""


class _Slice(msgspec.Struct, Generic[Item, Result]):
    items: Sequence[Item]
    cost: float
    future: asyncio.Future[list[Result]]
    arrived: float


class Batcher(Generic[Item, Result]):
    """`run` gives one result for each item. `cost` is in any unit: the batcher times what a unit takes.

    `overhead` is what a batch costs beside its items. Charged to them, it would keep small batches small.
    """

    def __init__(
        self,
        run: Callable[[list[Item]], Sequence[Result]],
        cost: Callable[[Item], float],
        max_queue: int,
        max_queue_seconds: float,
        overhead: float = 0.0,
    ) -> None:
        self._run, self._cost, self._overhead = run, cost, overhead
        self._max_queue, self._max_queue_seconds = max_queue, max_queue_seconds
        self._queue: deque[_Slice[Item, Result]] = deque()
        self._queued_cost = 0.0
        self._busy = self._crowded = False
        self._unit_seconds = BATCH_SECONDS
        self._thread = ThreadPoolExecutor(1, "batcher")
        self.observer = Observer()

    @property
    def budget(self) -> float:
        """The cost that fits one batch."""
        return max(BATCH_SECONDS / self._unit_seconds, self._overhead)

    def warm_up(self, items: list[Item]) -> None:
        for _ in range(2):
            started = perf_counter()
            self._run(items)
            self._unit_seconds = (perf_counter() - started) / (self._overhead + sum(map(self._cost, items)))

    def submit(self, items: Sequence[Item], *, admitted: bool = False) -> asyncio.Future[list[Result]]:
        """Queues one slice. Work that is `admitted` already, having begun or being bounded, is never refused."""
        if not admitted:
            self.check_room()
        loop = asyncio.get_running_loop()
        entry: _Slice[Item, Result] = _Slice(
            items, sum(map(self._cost, items)), loop.create_future(), perf_counter()
        )
        self._queue.append(entry)
        self._queued_cost += entry.cost
        if not self._busy:
            self._busy = True
            loop.call_soon(self._gather)
        return entry.future

    def check_room(self) -> None:
        if (
            len(self._queue) >= self._max_queue
            or self._queued_cost * self._unit_seconds > self._max_queue_seconds
        ):
            raise Overloaded(f"the model's queue is full, with {len(self._queue)} waiting; retry shortly")

    async def map(self, items: Iterable[Item | UndulaError]) -> AsyncIterator[Result | UndulaError]:
        """Runs any number of items, drawn one slice at a time. Errors among them keep their places."""
        self.check_room()
        source = iter(items)
        while drawn := self._draw(source):
            valid = [item for item in drawn if not isinstance(item, UndulaError)]
            results = iter(await self.submit(valid, admitted=True))
            for item in drawn:
                yield item if isinstance(item, UndulaError) else next(results)

    def _draw(self, source: Iterable[Item | UndulaError]) -> list[Item | UndulaError]:
        drawn, room, deadline = [], self.budget, perf_counter() + BATCH_SECONDS / 2
        for item in source:
            drawn.append(item)
            room -= 0 if isinstance(item, UndulaError) else self._cost(item)
            # Drawing an item parses it, on the event loop.
            if room <= 0 or perf_counter() > deadline:
                break
        return drawn

    def _gather(self, seen: tuple[int, int] = (0, 0)) -> None:
        """Under load, lets in the requests that have reached their sockets. One takes two turns of the loop."""
        more = self._crowded and len(self._queue) > seen[0]
        if more and self._queued_cost * self._unit_seconds < INLINE_SECONDS / 2:
            asyncio.get_running_loop().call_soon(self._gather, (seen[1], len(self._queue)))
        else:
            self._start()

    def _start(self) -> None:
        batch: list[_Slice[Item, Result]] = []
        cost, budget = 0.0, self.budget
        while self._queue and (not batch or cost + self._queue[0].cost <= budget):
            entry = self._queue.popleft()
            self._queued_cost -= entry.cost
            if not entry.future.cancelled():
                batch.append(entry)
                cost += entry.cost
        if (cost + self._overhead * bool(batch)) * self._unit_seconds < INLINE_SECONDS:
            self._finish(batch, cost, *self._timed(batch))
            return
        loop = asyncio.get_running_loop()

        def work() -> None:
            outcome = self._timed(batch)
            with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits
                loop.call_soon_threadsafe(self._finish, batch, cost, *outcome)

        self._thread.submit(work)

    def _timed(
        self, batch: list[_Slice[Item, Result]]
    ) -> tuple[list[list[Result] | Exception], float, float]:
        started = perf_counter()
        return self._outcomes(batch), started, perf_counter() - started

    def _outcomes(self, batch: list[_Slice[Item, Result]]) -> list[list[Result] | Exception]:
        items = [item for entry in batch for item in entry.items]
        try:
            results = self._run(items) if items else []
            if len(results) != len(items):
                raise RuntimeError(f"{len(results)} results came back for {len(items)} items")
        except Exception as error:
            # Alone, only the slice at fault fails.
            return [error] if len(batch) == 1 else [self._outcomes([entry])[0] for entry in batch]
        source = iter(results)
        return [list(islice(source, len(entry.items))) for entry in batch]

    def _finish(
        self,
        batch: list[_Slice[Item, Result]],
        cost: float,
        outcomes: list[list[Result] | Exception],
        started: float,
        seconds: float,
    ) -> None:
        for entry, outcome in zip(batch, outcomes, strict=True):
            if entry.future.cancelled():
                continue
            if isinstance(outcome, Exception):
                entry.future.set_exception(outcome)
            else:
                entry.future.set_result(outcome)
        self._busy, self._crowded = bool(self._queue), len(batch) > 1
        if self._busy:
            asyncio.get_running_loop().call_soon(self._start)
        else:
            self._queued_cost = 0.0
        if cost:
            cost += self._overhead
            # One stall of the machine must not shrink batches, or refuse callers, for long.
            self._unit_seconds += 0.25 * (min(seconds / cost, 3 * self._unit_seconds) - self._unit_seconds)
        size = sum(len(entry.items) for entry in batch)
        self.observer.ran(size, [started - entry.arrived for entry in batch], seconds, len(self._queue))

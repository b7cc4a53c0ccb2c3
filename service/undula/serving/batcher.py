"""Runs whatever is waiting for one model as one batch."""

import asyncio
import contextlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from time import perf_counter
from typing import Any

from undula.core.errors import Overloaded
from undula.core.model import AnyModel
from undula.serving.job import Job

INLINE_SECONDS = 0.004  # a batch this quick is not worth the hop to a thread, and its fight for the GIL

Outcomes = list[list[Any] | Exception]


class Batcher:
    """The model does not refer to its batcher, so both are freed as soon as the last request lets go."""

    def __init__(self, model: AnyModel, max_queue: int, max_queue_seconds: float) -> None:
        self.model, self._max_queue, self._max_queue_seconds = model, max_queue, max_queue_seconds
        self._thread = ThreadPoolExecutor(1, "batcher")
        self._reset(None)

    def _reset(self, loop: Any) -> None:
        self._loop: asyncio.AbstractEventLoop = loop
        self._queue: deque[Job] = deque()
        self._counted, self._counted_cost, self._queued_cost = 0, 0.0, 0.0
        self._busy = self._crowded = False

    def check_room(self) -> None:
        """Asked as a request begins. Once it has, it is never refused."""
        waiting = self._counted_cost * self.model.pace.unit_seconds
        if self._counted >= self._max_queue or waiting > self._max_queue_seconds:
            raise Overloaded(f"the model's queue is full, with {self._counted} waiting; retry shortly")

    def submit(self, job: Job) -> None:
        """Queues the job's slice, and will resume it with the outcomes."""
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._reset(loop)  # whatever an ended loop left will never be asked for
        job.cost = sum(map(self.model.cost, job.items))
        self._queue.append(job)
        self._queued_cost += job.cost
        if job.counted:
            self._counted += 1
            self._counted_cost += job.cost
        if not self._busy:
            self._busy = True
            loop.call_soon(self._gather)

    def _gather(self, seen: tuple[int, int] = (0, 0)) -> None:
        """Under load, lets in the requests that have reached their sockets. One through ASGI takes two turns."""
        more = self._crowded and len(self._queue) > seen[0]
        if more and self._queued_cost * self.model.pace.unit_seconds < INLINE_SECONDS / 2:
            self._loop.call_soon(self._gather, (seen[1], len(self._queue)))
        else:
            self._start()

    def _start(self) -> None:
        batch: list[Job] = []
        cost, budget, loop = 0.0, self.model.pace.budget, self._loop
        while self._queue and (not batch or cost + self._queue[0].cost <= budget):
            job = self._queue.popleft()
            self._queued_cost -= job.cost
            if job.counted:
                self._counted -= 1
                self._counted_cost -= job.cost
            if job.work:
                batch.append(job)
                cost += job.cost
        if not cost or self.model.pace.seconds(cost) < INLINE_SECONDS:
            self._finish(batch, cost, *self._timed(batch))
            return

        def work() -> None:
            outcome = self._timed(batch)
            with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits
                loop.call_soon_threadsafe(self._finish, batch, cost, *outcome)

        self._thread.submit(work)

    def _timed(self, batch: list[Job]) -> tuple[Outcomes, float, float]:
        started = perf_counter()
        return self._outcomes(batch), started, perf_counter() - started

    def _outcomes(self, batch: list[Job]) -> Outcomes:
        items = [item for job in batch for item in job.items]
        try:
            results = self.model.run(items) if items else []
            if len(results) != len(items):
                raise RuntimeError(f"{len(results)} results came back for {len(items)} items")
        except Exception as error:
            # Alone, only the slice at fault fails.
            return [error] if len(batch) == 1 else [self._outcomes([job])[0] for job in batch]
        source = iter(results)
        return [list(islice(source, len(job.items))) for job in batch]

    def _finish(
        self, batch: list[Job], cost: float, outcomes: Outcomes, started: float, seconds: float
    ) -> None:
        if cost:
            self.model.pace.record(cost, seconds)
            size, waits = sum(len(job.items) for job in batch), [started - job.arrived for job in batch]
            self.model.observer.ran(size, waits, seconds, len(self._queue))
        for job, outcome in zip(batch, outcomes, strict=True):
            job.items = ()
            job.resume(outcome)
        self._busy, self._crowded = bool(self._queue), len(batch) > 1
        if self._busy:
            self._loop.call_soon(self._start)
        else:
            self._queued_cost = self._counted_cost = 0.0  # rounding would add up

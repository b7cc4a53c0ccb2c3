"""Work on an endless stream on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from threading import Condition, Thread
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

LINGER = 0.02  # seconds that a live source has to fill a batch. A file fills it at once


class _Reader(Generic[Item]):
    """Reads one batch ahead on a thread of its own, so that a silent pipe holds back nothing that has come."""

    def __init__(self, items: Iterable[Item], share: Callable[[Item], float]) -> None:
        self._batch: list[Item] = []
        self._filled, self._changed = 0.0, Condition()
        self.ended = False
        self.error: BaseException | None = None
        Thread(target=copy_context().run, args=(self._read, items, share), daemon=True).start()

    def _read(self, items: Iterable[Item], share: Callable[[Item], float]) -> None:
        try:
            for item in items:
                with self._changed:
                    self._changed.wait_for(lambda: self._filled < 1)
                    self._batch.append(item)
                    self._filled += share(item)
                    if self._filled >= 1 or len(self._batch) == 1:
                        self._changed.notify()
        except BaseException as error:
            self.error = error
        with self._changed:
            self.ended = True
            self._changed.notify()

    def take(self, wait: bool) -> list[Item]:
        """What has come. With `wait`, it is empty only at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._batch or self.ended, None if wait else LINGER)
            self._changed.wait_for(lambda: self._filled >= 1 or self.ended or not self._batch, LINGER)
            batch, self._batch, self._filled = self._batch, [], 0.0
            self._changed.notify()
        return batch


def in_order(
    items: Iterable[Item],
    share: Callable[[Item], float],
    work: Callable[[list[Item]], Sequence[Outcome]],
    threads: int,
) -> Iterator[Iterator[tuple[Item, Outcome]]]:
    """Each batch's items with their outcomes. `share` is how much of a batch an item takes."""
    reader = _Reader(items, share)
    if threads > 1:
        yield from _pooled(reader, work, threads)
    while batch := reader.take(wait=True):  # on the caller's thread, where an interrupt reaches it
        yield zip(batch, work(batch), strict=True)
    if reader.error:
        raise reader.error


def _pooled(
    reader: _Reader[Item], work: Callable[[list[Item]], Sequence[Outcome]], threads: int
) -> Iterator[Iterator[tuple[Item, Outcome]]]:
    pool = ThreadPoolExecutor(threads)
    running: deque[tuple[list[Item], Future[Sequence[Outcome]]]] = deque()
    try:
        while True:
            while len(running) < 2 * threads and not (running and running[0][1].done()):
                if not (batch := reader.take(wait=not running)):
                    break
                running.append((batch, pool.submit(copy_context().run, work, batch)))
            if not running:
                return
            batch, outcomes = running.popleft()
            yield zip(batch, outcomes.result(), strict=True)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

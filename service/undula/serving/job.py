"""One piece of work on its way through a batcher."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from time import perf_counter
from typing import TYPE_CHECKING, Any

from undula.core.work import Finished, Work, advance

if TYPE_CHECKING:
    from undula.serving.batcher import Batcher


class Job(ABC):
    """The batcher calls it back, which spares a small request about a tenth of its time in a task and a future."""

    batcher: "Batcher"  # by the time of the first slice
    work: Work[Any] | None = None  # until it ends or is cancelled
    lane: Executor | None = None  # where the work runs between its slices, if not on the event loop
    counted = False  # against the queue's limits, which may refuse its first slice

    # The slice that waits.
    items: Sequence[Any] = ()
    cost = arrived = 0.0

    @abstractmethod
    def done(self, outcome: Any) -> None:
        """With the work's value, or the exception that ended it. It must not raise."""

    def cancel(self) -> None:
        self.work = None

    def resume(self, outcomes: Sequence[Any] | Exception | None = None) -> None:
        """With what became of the last slice, or None at the start."""
        if self.work is None:
            return
        if isinstance(outcomes, Exception):
            self._take(outcomes)
        elif self.lane:
            stepping = asyncio.get_running_loop().run_in_executor(self.lane, advance, self.work, outcomes)
            stepping.add_done_callback(lambda stepped: self._take(stepped.exception() or stepped.result()))
        else:
            self._take(_step(self.work, outcomes))

    def _take(self, step: Sequence[Any] | Finished[Any] | BaseException) -> None:
        if self.work is None:
            return
        if not isinstance(step, (Finished, BaseException)):
            try:
                if self.counted and not self.arrived:
                    self.batcher.check_room()
                self.items, self.arrived = step, perf_counter()
                return self.batcher.submit(self)
            except Exception as error:
                step = error
        self.work = None
        self.done(step.value if isinstance(step, Finished) else step)
        del step  # an error's traceback holds this frame


def _step(work: Work[Any], outcomes: Sequence[Any] | None) -> Sequence[Any] | Finished[Any] | Exception:
    try:
        return advance(work, outcomes)
    except Exception as error:
        return error

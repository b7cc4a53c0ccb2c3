"""One timer for all the requests under way. A timer for each would cost a tenth of a small request."""

import asyncio
from collections.abc import Callable

TICK_SECONDS = 0.05


class Clock:
    """Calls its listeners at each tick, and stands still when it has none."""

    def __init__(self) -> None:
        self._listeners: set[Callable[[], None]] = set()
        self._running = False
        self.remove = self._listeners.discard

    def add(self, listener: Callable[[], None]) -> None:
        self._listeners.add(listener)
        if not self._running:
            self._running = True
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        if self._listeners:
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
        else:
            self._running = False
        for listener in list(self._listeners):
            listener()

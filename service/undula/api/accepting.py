"""How workers that share a listener come to share its connections.

Left alone, the one that is awake takes nearly all of a client's pool, and the others stay idle while that lasts.
"""

from time import monotonic, sleep

WAKING = 50e-6  # seconds for another worker to get a core
BURST = 0.1  # seconds without a new connection that end a burst of them


class Turns:
    def __init__(self) -> None:
        self._most, self._last = 1, 0.0

    def give_way(self, connections: int) -> None:
        """After an accept, while a pool grows. Callers that connect for each request soon stop adding to the count."""
        now = monotonic()
        if now - self._last > BURST:
            self._most = 1
        self._last = now
        if connections > self._most:
            self._most = connections
            sleep(WAKING)

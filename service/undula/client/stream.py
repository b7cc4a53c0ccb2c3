"""A forecast session that outlives its connection."""

import contextlib
import random
import time
from typing import Any, Self

import orjson
from numpy.typing import ArrayLike
from websockets.exceptions import InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect

from undula.client.results import Observation, Trajectory, build, encode, failure
from undula.core.errors import Overloaded, UndulaError

CHECKPOINT_EVERY = 64  # messages


class Stream:
    """Keeps a checkpoint and the messages since. On a new connection it resumes from one and replays the others,
    so each reply comes once, as an unbroken session would have given it. For one thread at a time.
    """

    def __init__(self, url: str, headers: dict[str, str], timeout: float, patience: float) -> None:
        self._url, self._headers, self._timeout = url, headers, timeout
        self._socket: ClientConnection | None = None
        self._open = contextlib.ExitStack()
        self._ready: dict[str, Any] = {}
        self._replay: list[bytes] = []
        self._closed = False
        self._patience = min(patience, 3)  # a wrong address should not take a minute to show
        self._ask(None)
        self._patience = patience
        self.model: str = self._ready["model"]
        self.version: str = self._ready["version"]
        self.variables: list[str] = self._ready["variables"]
        self.dt: float | None = self._ready["dt"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._hang_up()

    def observe(self, values: ArrayLike, step: int | None = None) -> Observation:
        """One reading, with NaN or None for a missed value."""
        return build(Observation, self._change({"type": "observe", "values": values, "step": step}))

    def advance(self, steps: int) -> Trajectory:
        """Runs on with no readings."""
        return build(Trajectory, self._change({"type": "advance", "steps": steps}))

    def checkpoint(self) -> str:
        """A token that `resume` takes, in this process or another."""
        token: str = self._ask(encode({"type": "checkpoint"}))["token"]
        self._replay = [encode({"type": "resume", "token": token})]
        return token

    def resume(self, token: str) -> int:
        """Returns the step that the session is then at."""
        return int(self._change({"type": "resume", "token": token})["step"])

    def _change(self, fields: dict[str, Any]) -> dict[str, Any]:
        if len(self._replay) >= CHECKPOINT_EVERY:
            self.checkpoint()
        message = encode(fields)
        reply = self._ask(message)
        self._replay.append(message)
        return reply

    def _ask(self, message: bytes | None) -> dict[str, Any]:
        if self._closed:
            raise UndulaError("the session is closed", "closed")
        deadline, pause = None, 0.05
        while True:
            try:
                socket = self._socket or self._connect()
                reply = _exchange(socket, message, self._timeout) if message else self._ready
                break
            except (OSError, WebSocketException, Overloaded) as error:
                self._hang_up()
                deadline = deadline or time.monotonic() + self._patience
                if time.monotonic() >= deadline or isinstance(error, InvalidURI):
                    code = error.code if isinstance(error, Overloaded) else "unreachable"
                    raise UndulaError(f"no session at {self._url}: {error}", code) from error
                time.sleep(pause * random.uniform(0.5, 1))  # so that a fleet does not come back all at once
                pause = min(2 * pause, 1)
            except BaseException:
                self._hang_up()  # a reply may be on its way, and must not pass for the next message's
                raise
        if reply["type"] == "error":
            raise failure(reply)
        return reply

    def _connect(self) -> ClientConnection:
        options: dict[str, Any] = {"additional_headers": self._headers, "compression": None, "max_size": None}
        socket: ClientConnection = self._open.enter_context(connect(self._url, close_timeout=1, **options))
        ready = orjson.loads(socket.recv(self._timeout))
        if ready["type"] == "error":
            raise Overloaded(ready["error"]) if ready["code"] == Overloaded.code else failure(ready)
        if self._ready and ready["version"] != self._ready["version"]:
            versions = f"from version {self._ready['version']} to {ready['version']}"
            raise UndulaError(
                f"model {self.model!r} was replaced, {versions}; start a new session", "model_changed"
            )
        for message in self._replay:
            if (reply := _exchange(socket, message, self._timeout))["type"] == "error":
                raise failure(reply)
        self._socket, self._ready = socket, ready
        return socket

    def _hang_up(self) -> None:
        self._socket = None
        self._open.close()


def _exchange(socket: ClientConnection, message: bytes, timeout: float) -> dict[str, Any]:
    socket.send(message, text=True)
    return dict(orjson.loads(socket.recv(timeout, decode=False)))

"""A session of any task that outlives its connection."""

import contextlib
import random
import time
from typing import Any, Self

from pydantic_core import from_json
from websockets.exceptions import InvalidURI, WebSocketException
from websockets.sync.client import ClientConnection, connect

from undula.client.http import encode
from undula.core.errors import Overloaded, UndulaError
from undula.core.results import Failure

CHECKPOINT_EVERY = 64  # messages
Frame = str | bytes


class Connection:
    """Keeps a checkpoint and the messages since. On a new connection it resumes from one and replays the others,
    so each reply comes once, as an unbroken session would have given it. For one thread at a time.
    """

    def __init__(self, url: str, headers: dict[str, str], timeout: float, patience: float) -> None:
        self._url, self._headers, self._timeout = url, headers, timeout
        self._socket: ClientConnection | None = None
        self._open = contextlib.ExitStack()
        self.ready: dict[str, Any] = {}
        self._replay: list[Frame] = []
        self._closed = False
        self._patience = min(patience, 3)  # a wrong address should not take a minute to show
        self._ask(None)
        self._patience = patience
        self.model: str = self.ready["model"]
        self.version: str = self.ready["version"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._hang_up()

    def checkpoint(self) -> str:
        """A token that `resume` takes, in this process or another."""
        token: str = self._ask('{"type": "checkpoint"}')["token"]
        self._replay = [_resume(token)]
        return token

    def resume(self, token: str) -> int:
        """Returns the step that the session is then at."""
        return int(self._change(_resume(token))["step"])

    def _change(self, message: Frame) -> dict[str, Any]:
        if len(self._replay) >= CHECKPOINT_EVERY:
            self.checkpoint()
        reply = self._ask(message)
        self._replay.append(message)
        return reply

    def _ask(self, message: Frame | None) -> dict[str, Any]:
        if self._closed:
            raise UndulaError("the session is closed", "closed")
        deadline, pause = None, 0.05
        while True:
            try:
                socket = self._socket or self._connect()
                reply = _exchange(socket, message, self._timeout) if message is not None else self.ready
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
            raise _failure(reply)
        return reply

    def _connect(self) -> ClientConnection:
        options: dict[str, Any] = {"additional_headers": self._headers, "compression": None, "max_size": None}
        socket: ClientConnection = self._open.enter_context(connect(self._url, close_timeout=1, **options))
        ready = from_json(socket.recv(self._timeout))
        if ready["type"] == "error":
            raise _failure(ready)
        if self.ready and ready["version"] != self.ready["version"]:
            versions = f"from version {self.ready['version']} to {ready['version']}"
            raise UndulaError(
                f"model {self.model!r} was replaced, {versions}; start a new session", "model_changed"
            )
        for message in self._replay:
            if (reply := _exchange(socket, message, self._timeout))["type"] == "error":
                raise _failure(reply)
        self._socket, self.ready = socket, ready
        return socket

    def _hang_up(self) -> None:
        self._socket = None
        self._open.close()


def _resume(token: str) -> str:
    return encode({"type": "resume", "token": token}).decode()


def _failure(reply: dict[str, Any]) -> UndulaError:
    return Failure.model_validate(reply).as_error()


def _exchange(socket: ClientConnection, message: Frame, timeout: float) -> dict[str, Any]:
    socket.send(message)
    return dict(from_json(socket.recv(timeout, decode=False)))

"""One HTTP request under way: its bounded body, and the driving of its handler's work."""

import asyncio
import functools
import zlib
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter
from types import GeneratorType
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic_core import to_json
from starlette.types import Receive, Scope

from undula.api.clock import TICK_SECONDS
from undula.api.service import SMALL_BODY, Service
from undula.core.errors import TooLarge, TooSlow, UndulaError, Unreadable, excerpt
from undula.core.model import AnyModel, Kind
from undula.core.options import Options
from undula.core.work import Finished, Work, advance
from undula.serving.batcher import Batcher

SHORTCUT = "undula.shortcut"  # in a scope's state, where the server is Undula's own
LARGE_BODY = 2**22  # the worst of which would hold the event loop for a tenth of a second
PACKED = 2**13  # bytes unpacked in a turn of the event loop; they may grow a thousandfold
_aside = ThreadPoolExecutor(4, "aside")

Headers = tuple[tuple[bytes, bytes], ...]
JSON: Headers = ((b"content-type", b"application/json"),)


@dataclass(slots=True)
class Reply:
    body: bytes
    headers: Headers = JSON
    status: int = 200


Handler = Callable[["Call"], Any]  # gives a `Reply` or what to send as JSON, at once or as `Work`


Shape = TypeVar("Shape", bound=Options)


def parse_query(query: bytes) -> dict[str, str]:
    return dict(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


def _options(shape: type[Options], query: bytes) -> Any:
    return shape.of(parse_query(query))


_remembered = functools.lru_cache(256)(_options)


class Call:
    """One request, as its handler sees it."""

    def __init__(self, service: Service, scope: Scope, receive: Receive) -> None:
        self.service, self.scope, self._receive = service, scope, receive
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.body, self.model_name = b"", ""
        # Left in the scope, it would make a reference cycle.
        self.shortcut: Any = scope.get("state", {}).pop(SHORTCUT, None)
        self.lane: Executor | None = None  # where the handler runs, if not on the event loop
        self.started = perf_counter()
        self._held, self._reading = 0, True
        self._batcher: Batcher | None = None
        self._task: Any = asyncio.current_task()
        self._watcher: asyncio.Task[None] | None = None
        self._interrupted: UndulaError | None = None

    def query(self) -> dict[str, str]:
        return parse_query(self.scope["query_string"])

    def options(self, shape: type[Shape]) -> Shape:
        """Those of the query."""
        query = self.scope["query_string"]
        return (_remembered if len(query) < 256 else _options)(shape, query)  # type: ignore[no-any-return]

    def model(self, kind: type[Kind], name: str | None) -> Kind:
        """The model that this request's work is for."""
        return self.any_model(name, kind.task)  # type: ignore[return-value]

    def any_model(self, name: str | None, task: str | None = None) -> AnyModel:
        self._batcher = self.service.registry.get(task, name)
        self.model_name = self._batcher.model.name
        # Before the input is read, since an overloaded worker must refuse cheaply.
        if self.scope["method"] == "POST":
            self._batcher.check_room()
        return self._batcher.model

    async def through(self, handler: Handler, aside: bool) -> Reply:
        self.service.clock.add(self._tick)
        try:
            small = min(SMALL_BODY, self.service.settings.max_body_bytes)
            if self.shortcut and (body := self.shortcut.body(small)):
                self.body = body
            else:
                await self._read()
            self._reading = False
            if coding := self.headers.get(b"content-encoding"):
                await self._unpack(coding.lower().decode("latin-1"))
            if aside or len(self.body) > LARGE_BODY:
                self.lane = _aside
            work, outcomes, begun = self._work(handler), None, False
            while True:
                if self.lane:
                    step = await asyncio.get_running_loop().run_in_executor(
                        self.lane, advance, work, outcomes
                    )
                else:
                    step = advance(work, outcomes)
                if isinstance(step, Finished):
                    return step.value
                assert self._batcher is not None
                if not begun:
                    self._batcher.check_room()
                outcomes, begun = await self._batcher.submit(step), True
        except asyncio.CancelledError:
            if self._interrupted is None or self._task.uncancel():
                raise
            raise self._interrupted from None
        finally:
            self.service.clock.remove(self._tick)
            if self._watcher:
                self._watcher.cancel()
            self.service.bytes_in_flight -= self._held
            self.body = b""

    def _work(self, handler: Handler) -> Work[Reply]:
        answer = handler(self)
        if type(answer) is GeneratorType:
            answer = yield from answer
        return answer if type(answer) is Reply else Reply(to_json(answer, inf_nan_mode="null"))

    async def _read(self) -> None:
        limit = self.service.settings.max_body_bytes
        parts, size = [], 0
        if len(digits := self.headers.get(b"content-length", b"0")) > 20:
            raise Unreadable("Content-Length has over 20 digits")
        declared = int(digits)
        while size <= limit and declared <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise _Left("the caller left")
            parts.append(part := message.get("body", b""))
            size += len(part)
            if size <= limit and (size > SMALL_BODY or message.get("more_body")):
                self._hold(size)
            if not message.get("more_body") and size <= limit:
                self.body = b"".join(parts)
                return
        raise TooLarge(f"the body is over the limit of {limit:,} bytes")

    async def _unpack(self, coding: str) -> None:
        if coding == "identity":
            return
        if coding not in ("gzip", "deflate"):
            raise Unreadable(f"the Content-Encoding is {excerpt(coding)}; expected gzip or deflate")
        limit = self.service.settings.max_body_bytes
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # it takes the header of either
        parts, size, packed = [], 0, memoryview(self.body)
        try:
            for start in range(0, len(packed), PACKED):
                parts.append(unpacker.decompress(packed[start : start + PACKED]))
                if (size := size + len(parts[-1])) > limit:
                    raise TooLarge(f"the body unpacks to over the limit of {limit:,} bytes")
                if unpacker.unused_data:
                    break
                self._hold(max(size, len(packed)))
                await asyncio.sleep(0)
        except zlib.error as error:
            raise Unreadable(f"the body is not {coding} data: {error}") from None
        if not unpacker.eof or unpacker.unused_data:
            raise Unreadable(f"the {coding} data is cut short, or more follows its end")
        self.body = b"".join(parts)

    def _hold(self, size: int) -> None:
        self.service.bytes_in_flight += size - self._held
        self._held = size
        self.service.check_room(size)

    def _tick(self) -> None:
        age, limit = perf_counter() - self.started, self.service.settings.max_upload_seconds
        if self._reading:
            if age > limit:
                self._interrupt(TooSlow(f"the body did not arrive within {limit:g} s"))
        # Quicker requests are not worth a task that watches for the caller leaving.
        elif age > TICK_SECONDS and not self._watcher:
            self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._interrupt(_Left("the caller left"))

    def _interrupt(self, error: UndulaError) -> None:
        self.service.clock.remove(self._tick)
        self._interrupted = error
        self._task.cancel()


class _Left(UndulaError):
    status = 499
    code = "caller_left"

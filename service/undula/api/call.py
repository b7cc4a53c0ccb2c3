"""One HTTP request, from its whole body to its reply: the handler's work, the error table, metrics and the log."""

import functools
import itertools
import logging
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter
from types import GeneratorType
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic_core import to_json
from starlette.types import Scope

from undula.api import metrics
from undula.api.service import Service
from undula.core.errors import Overloaded, UndulaError
from undula.core.model import AnyModel, Kind
from undula.core.options import Options
from undula.core.results import Failure
from undula.core.work import Work
from undula.serving.job import Job

LARGE_BODY = 2**22  # the worst of which would hold the event loop for a tenth of a second
_ERROR_HEADERS = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}
_PLAIN_ID = re.compile(rb"[\w.-]{1,64}")
_ids = map((os.urandom(4).hex().encode() + b"-%x").__mod__, itertools.count())
_aside = ThreadPoolExecutor(4, "aside")
log = logging.getLogger("undula")

Headers = tuple[tuple[bytes, bytes], ...]
JSON: Headers = ((b"content-type", b"application/json"),)


@dataclass(slots=True)
class Reply:
    body: bytes
    headers: Headers = JSON
    status: int = 200


Handler = Callable[["Call"], Any]  # gives a `Reply` or what to send as JSON, at once or as `Work`
Respond = Callable[[Reply, bytes], object]  # with the request's id
Shape = TypeVar("Shape", bound=Options)


def parse_query(query: bytes) -> dict[str, str]:
    return dict(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


def _options(shape: type[Options], query: bytes) -> Any:
    return shape.of(parse_query(query))


_remembered = functools.lru_cache(256)(_options)


class Call(Job):
    """One request, as its handler sees it. It calls `respond` once."""

    counted = True
    body, model_name = b"", ""

    def __init__(self, service: Service, path: str, scope: Scope, respond: Respond) -> None:
        self.service, self._path, self.scope, self._respond = service, path, scope, respond
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._started = perf_counter()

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
        self.batcher = batcher = self.service.registry.get(task, name)
        self.model_name = batcher.model.name
        # Before the input is read, since an overloaded worker must refuse cheaply.
        if self.scope["method"] == "POST":
            batcher.check_room()
        return batcher.model

    def begin(self, handler: Handler, body: bytes, aside: bool) -> None:
        if aside or len(body) > LARGE_BODY:
            self.lane = _aside
        self.body, self.work = body, self._work(handler)
        self.resume()

    def _work(self, handler: Handler) -> Work[Reply]:
        answer = handler(self)
        if type(answer) is GeneratorType:
            answer = yield from answer
        return answer if type(answer) is Reply else Reply(to_json(answer, inf_nan_mode="null"))

    def abandon(self, error: UndulaError) -> None:
        if self.work:
            self.cancel()
            self.done(error)

    def done(self, outcome: Reply | Exception) -> None:
        request_id, code, self.body = self.headers.get(b"x-request-id"), None, b""
        if not (request_id and _PLAIN_ID.fullmatch(request_id)):
            request_id = next(_ids)
        if not isinstance(outcome, Reply):
            if not isinstance(outcome, UndulaError):
                log.error(
                    "request failed", exc_info=outcome, extra={"fields": {"request_id": request_id.decode()}}
                )
                outcome = UndulaError(f"the server failed; its log has the cause under {request_id.decode()}")
            metrics.REFUSALS.labels(code := outcome.code).inc()
            headers = JSON + _ERROR_HEADERS.get(outcome.status, ())
            outcome = Reply(to_json(Failure.of(outcome)), headers, outcome.status)
        status, seconds = outcome.status, perf_counter() - self._started
        metrics.for_request(self._path, self.model_name, status).add(seconds)
        # Logging every refusal of an overloaded server would add to its load.
        if self.service.settings.access_log or status not in (200, Overloaded.status):
            fields = {"request_id": request_id.decode(), "route": self._path, "model": self.model_name}
            log.info(
                "request",
                extra={"fields": fields | {"status": status, "code": code, "ms": round(seconds * 1000, 2)}},
            )
        self._respond(outcome, request_id)

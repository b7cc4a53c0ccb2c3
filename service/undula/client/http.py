"""The client's requests, whatever their task."""

import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlencode

import numpy as np
import urllib3
from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from undula.core.errors import Invalid, UndulaError
from undula.core.options import as_text
from undula.core.results import Each, Failure

Shape = TypeVar("Shape")
Item = TypeVar("Item")
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class Requests:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        timeout: float = 300,
        retries: int = 5,
    ) -> None:
        self.url, self.timeout = (url if "://" in url else f"http://{url}").rstrip("/"), timeout
        key = api_key or os.environ.get("UNDULA_API_KEY")
        # Headers are sent as Latin-1, and the server compares a key's UTF-8.
        self._headers = {"Authorization": f"Bearer {key.encode().decode('latin-1')}"} if key else {}
        # A request changes nothing on the server, so even a POST is safe to repeat.
        policy = urllib3.Retry(
            retries,
            read=1,
            allowed_methods=None,
            status_forcelist=[503],
            backoff_factor=0.1,
            raise_on_status=False,
        )
        self._pool = urllib3.PoolManager(maxsize=64, headers=self._headers, retries=policy, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.clear()

    def models(self) -> list[dict[str, Any]]:
        return list(self._request(dict, "GET", "/models")["models"])

    @functools.cached_property
    def limits(self) -> dict[str, int]:
        """What one request to this server may hold."""
        return self._request(dict, "GET", "/limits")

    def _post(self, shape: type[Shape], path: str, **fields: object) -> Shape:
        return self._request(shape, "POST", path, body=encode(fields))

    def _upload(
        self, shape: type[Shape], path: str, file: str | os.PathLike[str], **options: object
    ) -> Shape:
        try:
            form = {**as_text(options), "file": (Path(file).name, Path(file).read_bytes())}
        except OSError as error:
            raise Invalid(f"{file}: {error.strerror}", "unreadable") from error
        return self._request(shape, "POST", path, fields=form)

    def _socket_url(self, path: str, **options: object) -> str:
        return f"ws{self.url.removeprefix('http')}{with_query(path, **options)}"

    def _request(self, shape: type[Shape], method: str, path: str, **content: Any) -> Shape:
        try:
            response = self._pool.request(method, self.url + path, **content)
        except urllib3.exceptions.HTTPError as error:
            raise UndulaError(
                f"no answer from {self.url}: {getattr(error, 'reason', error)}", "unreachable"
            ) from error
        try:
            if response.status != 200:
                raise Failure.model_validate_json(response.data).as_error()
            answer: Shape = _adapter(shape).validate_json(response.data)
        except ValidationError:
            message = f"{self.url} answered {response.status} with {response.data[:200]!r}; is it an Undula service?"
            raise UndulaError(message, "bad_answer") from None
        return answer


def with_query(path: str, **options: object) -> str:
    return f"{path}?{urlencode(as_text(options))}"


def encode(fields: dict[str, Any]) -> bytes:
    """Without the fields that are None. NaN is sent as null, which a forecast takes as a missed value."""
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        return to_json(given, inf_nan_mode="null", fallback=_plain)
    except (PydanticSerializationError, UnicodeError, ValueError, TypeError) as error:
        try:  # a lone surrogate is the server's to refuse, by its place
            return json.dumps(given, default=_plain).encode()
        except (TypeError, ValueError):
            raise Invalid(f"the input cannot be sent: {error}") from None


def _plain(value: Any) -> Any:
    """An array, or a series or tensor of another library."""
    return value.tolist() if hasattr(value, "tolist") else np.asarray(value, np.float64).tolist()


def in_parts(
    items: Iterable[Item | UndulaError],
    size: Callable[[Item], tuple[int, ...]],
    room: tuple[int, ...],
    send: Callable[[list[Item], int], list[Each | UndulaError]],
) -> list[Each | UndulaError]:
    """Sends as many at a time as have `room`, with the index of their first result. Errors keep their places."""
    results: list[Each | UndulaError] = []
    for part in _parts(items, size, room):
        if isinstance(part, UndulaError):
            results.append(part)
        else:
            results += send(part, len(results))
    return results


def _parts(
    items: Iterable[Item | UndulaError], size: Callable[[Item], tuple[int, ...]], room: tuple[int, ...]
) -> Iterator[list[Item] | UndulaError]:
    part: list[Item] = []
    left = room
    for item in items:
        needed = () if isinstance(item, UndulaError) else size(item)
        if part and (not needed or any(map(int.__gt__, needed, left))):
            yield part
            part, left = [], room
        if isinstance(item, UndulaError):
            yield item
        else:
            part.append(item)
            left = tuple(map(int.__sub__, left, needed))
    if part:
        yield part

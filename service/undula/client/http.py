"""The client's requests."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import orjson
import urllib3
from numpy.typing import ArrayLike

from undula.client.results import Classification, Forecast, Result, Score, build, encode, failure
from undula.client.stream import Stream
from undula.core.errors import UndulaError


class Client:
    """Safe to share between threads. Every failure is an `UndulaError`, with the server's message and `code`.

    A full server is asked again as its `Retry-After` says, and a lost connection is made again, `retries` times.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        timeout: float = 300,
        retries: int = 5,
    ) -> None:
        self.url, self.timeout = url.rstrip("/"), timeout
        key = api_key or os.environ.get("UNDULA_API_KEY")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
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
        return list(self._request("GET", "/models")["models"])

    def classify(
        self, waveform: ArrayLike, model: str | None = None, *, sample_rate: float | None = None
    ) -> Classification:
        """One waveform: [samples], or [channels, samples]."""
        return build(
            Classification, self._post("/classify", waveform=waveform, model=model, sample_rate=sample_rate)
        )

    def classify_many(
        self, waveforms: Iterable[ArrayLike], model: str | None = None, *, sample_rate: float | None = None
    ) -> list[Classification | UndulaError]:
        """A bad waveform's error stands in its place, and is not raised."""
        answer = self._post("/classify", waveforms=list(waveforms), model=model, sample_rate=sample_rate)
        return _each(Classification, answer)

    def classify_file(
        self, path: str | Path, model: str | None = None, **options: object
    ) -> list[Classification | UndulaError]:
        """`options` are those for reading files, such as `columns="CH1"`."""
        fields = {
            name: str(value) for name, value in {"model": model, **options}.items() if value is not None
        }
        form = {**fields, "file": (Path(path).name, Path(path).read_bytes())}
        return _each(Classification, self._request("POST", "/classify/file", fields=form))

    def perplexity(self, text: str, model: str | None = None, *, per_token: bool = False) -> Score:
        return build(Score, self._post("/perplexity", text=text, model=model, per_token=per_token))

    def perplexity_many(
        self, texts: Iterable[str], model: str | None = None, *, per_token: bool = False
    ) -> list[Score | UndulaError]:
        """A bad text's error stands in its place, and is not raised."""
        texts = texts if isinstance(texts, str) else list(texts)  # a string is refused, not scored by letter
        return _each(Score, self._post("/perplexity", texts=texts, model=model, per_token=per_token))

    def forecast(
        self,
        observations: ArrayLike,
        model: str | None = None,
        *,
        horizon: int | None = None,
        trigger: str | None = None,
        dt: float | None = None,
    ) -> Forecast:
        """From [steps, variables] readings, with NaN or None for a missed value."""
        options = {"model": model, "horizon": horizon, "trigger": trigger, "dt": dt}
        return build(Forecast, self._post("/forecast", observations=observations, **options))

    def stream(
        self,
        model: str | None = None,
        *,
        horizon: int | None = None,
        trigger: str | None = None,
        dt: float | None = None,
        patience: float = 60,
    ) -> Stream:
        """A live session. If the server goes away, it is tried again for `patience` seconds."""
        options = {"model": model, "horizon": horizon, "trigger": trigger, "dt": dt}
        query = urlencode({name: value for name, value in options.items() if value is not None})
        return Stream(
            f"ws{self.url.removeprefix('http')}/forecast?{query}", self._headers, self.timeout, patience
        )

    def _post(self, path: str, **fields: object) -> dict[str, Any]:
        body = encode({name: value for name, value in fields.items() if value is not None})
        return self._request("POST", path, body=body)

    def _request(self, method: str, path: str, **content: Any) -> dict[str, Any]:
        try:
            response = self._pool.request(method, self.url + path, **content)
        except urllib3.exceptions.HTTPError as error:
            raise UndulaError(
                f"no answer from {self.url}: {getattr(error, 'reason', error)}", "unreachable"
            ) from error
        try:
            answer = dict(orjson.loads(response.data))
            if response.status != 200:
                raise failure(answer)
        except (ValueError, TypeError, KeyError):
            message = f"{self.url} answered {response.status} with {response.data[:200]!r}; is it an Undula service?"
            raise UndulaError(message, "bad_answer") from None
        return answer


def _each(kind: type[Result], answer: dict[str, Any]) -> list[Result | UndulaError]:
    results = answer.pop("results")
    return [failure(result) if "error" in result else build(kind, answer | result) for result in results]

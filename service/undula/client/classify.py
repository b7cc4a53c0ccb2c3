"""The client's calls to a classifier. Waveforms travel as binary."""

import functools
import io
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undula.client.connection import Connection
from undula.client.http import Requests, in_parts, with_query
from undula.core.errors import TooLarge, UndulaError
from undula.tasks.classify.arrays import as_stacks, as_waveform, check_numbers
from undula.tasks.classify.results import Classification, FileResults, SignalClassification, Stacks, Windows

HEADER = 128  # bytes before each array's numbers


class Classifying(Requests):
    def classify(
        self,
        waveform: ArrayLike,
        model: str | None = None,
        *,
        sample_rate: float | None = None,
        novelty_limit: float | None = None,
    ) -> Classification:
        """One waveform: [samples], [channels, samples], or a data frame with a column for each channel."""
        path = with_query("/classify", model=model, sample_rate=sample_rate, novelty_limit=novelty_limit)
        values = as_waveform(waveform, names=lambda: self._channel_names(model))
        return self._request(Classification, "POST", path, body=_npy([values]))

    def classify_many(
        self,
        waveforms: Iterable[ArrayLike],
        model: str | None = None,
        *,
        sample_rate: float | None = None,
        novelty_limit: float | None = None,
    ) -> list[Classification | UndulaError]:
        """Any number, in as many requests as it takes. A bad waveform's error stands in its place."""
        room = self.limits["max_items"], self.limits["max_body_bytes"]

        def send(stacks: list[NDArray[Any]], first: int) -> list[Classification | UndulaError]:
            if (size := stacks[0].nbytes + HEADER) > room[1]:
                return [
                    TooLarge(f"waveforms[{first}] has {size:,} bytes; the limit is {room[1]:,} a request")
                ]
            path = with_query(
                "/classify",
                model=model,
                sample_rate=sample_rate,
                novelty_limit=novelty_limit,
                first=first,
                stacked=True,
            )
            return self._request(Stacks, "POST", path, body=_npy(stacks)).listed()

        stacks = _within(as_stacks(waveforms, functools.cache(lambda: self._channel_names(model))), *room)
        return in_parts(stacks, lambda stack: (len(stack), stack.nbytes + HEADER), room, send)

    def classify_file(
        self, path: str | os.PathLike[str], model: str | None = None, **options: object
    ) -> list[SignalClassification | UndulaError]:
        """`options` are `sample_rate`, `novelty_limit` and those for reading files, such as `columns="CH1"`."""
        return self._upload(FileResults, "/classify/file", path, model=model, **options).listed()

    def _channel_names(self, model: str | None) -> list[str]:
        found = [
            each for each in self.models() if each["task"] == "classify" and model in (None, each["name"])
        ]
        return list(found[0]["channel_names"]) if len(found) == 1 else []


class SampleStream(Connection):
    """A classifier's session."""

    def __init__(self, *arguments: Any, frame_bytes: int) -> None:
        super().__init__(*arguments)
        self.labels: list[str] = self.ready["labels"]
        self.channels: int = self.ready["channels"]
        self.window: int = self.ready["window"]
        self.hop: int = self.ready["hop"]
        self._room = frame_bytes - HEADER

    def observe(self, values: ArrayLike) -> Windows:
        """The next samples, any number of them: [samples], or [channels, samples]."""
        samples = as_waveform(values, "values", lambda: self.ready["channel_names"])
        step = max(self._room // (samples.itemsize * max(len(samples), 1)), 1)
        if samples.shape[1] <= step:
            return self._send(samples)
        check_numbers(
            samples[None], "values"
        )  # here, or the server would take only the frames before a fault
        parts = [self._send(samples[:, at : at + step]) for at in range(0, samples.shape[1], step)]
        windows = [window for part in parts for window in part.windows]
        return parts[-1].model_copy(
            update={"windows": windows, "changed": any(part.changed for part in parts)}
        )

    def _send(self, samples: NDArray[Any]) -> Windows:
        """Other types than float32 go as they are, so that the windows are those of the whole file."""
        bare = samples.dtype == "<f4" and len(samples) == self.channels
        return Windows.model_validate(self._change(samples.T.tobytes() if bare else _npy([samples])))


def _within(
    stacks: Iterable[NDArray[Any] | UndulaError], count: int, size: int
) -> Iterator[NDArray[Any] | UndulaError]:
    for stack in stacks:
        if isinstance(stack, UndulaError):
            yield stack
        else:
            step = max(min(count, (size - HEADER) // max(stack[0].nbytes, 1)), 1)
            yield from (stack[start : start + step] for start in range(0, len(stack), step))


def _npy(arrays: list[NDArray[Any]]) -> bytes:
    parts: list[Any] = []
    for array in map(np.ascontiguousarray, arrays):
        np.lib.format.write_array_header_1_0(
            header := io.BytesIO(), np.lib.format.header_data_from_array_1_0(array)
        )
        parts += header.getvalue(), array.reshape(-1).view(np.uint8)
    return b"".join(parts)

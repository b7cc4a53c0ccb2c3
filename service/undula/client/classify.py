"""The client's calls to a classifier. Waveforms travel as binary."""

import io
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from undula.client.http import Requests, in_parts, with_query
from undula.core.errors import TooLarge, UndulaError
from undula.core.results import Results, received
from undula.tasks.classify.arrays import as_stacks, as_waveform
from undula.tasks.classify.results import Classification

HEADER = 128  # bytes before each array's numbers


class Classifying(Requests):
    def classify(
        self, waveform: ArrayLike, model: str | None = None, *, sample_rate: float | None = None
    ) -> Classification:
        """One waveform: [samples], or [channels, samples]."""
        path = with_query("/classify", model=model, sample_rate=sample_rate)
        return self._request(Classification, "POST", path, body=_npy([as_waveform(waveform)]))

    def classify_many(
        self, waveforms: Iterable[ArrayLike], model: str | None = None, *, sample_rate: float | None = None
    ) -> list[Classification | UndulaError]:
        """Any number, in as many requests as it takes. A bad waveform's error stands in its place."""
        room = self.limits["max_items"], self.limits["max_body_bytes"]

        def send(stacks: list[NDArray[Any]], first: int) -> list[Classification | UndulaError]:
            if (size := stacks[0].nbytes + HEADER) > room[1]:
                return [
                    TooLarge(f"waveforms[{first}] has {size:,} bytes; the limit is {room[1]:,} a request")
                ]
            path = with_query("/classify", model=model, sample_rate=sample_rate, first=first)
            return received(self._request(Results[Classification], "POST", path, body=_npy(stacks)).results)

        stacks = _within(as_stacks(waveforms), *room)
        return in_parts(stacks, lambda stack: (len(stack), stack.nbytes + HEADER), room, send)

    def classify_file(
        self, path: str | os.PathLike[str], model: str | None = None, **options: object
    ) -> list[Classification | UndulaError]:
        """`options` are `sample_rate` and those for reading files, such as `columns="CH1"`."""
        return received(
            self._upload(Results[Classification], "/classify/file", path, model=model, **options).results
        )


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

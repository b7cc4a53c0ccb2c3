"""The WebSocket at /classify."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from undula.api.decoding import Fields
from undula.api.messages import Checkpoint, Messages, Resume
from undula.api.numbers import NPY, read_npy, read_waveform
from undula.api.routes import Conversation, SocketRoute
from undula.core.errors import Unreadable
from undula.core.results import Result
from undula.core.work import Work
from undula.tasks.classify.blocks import SignalOptions
from undula.tasks.classify.model import Classifier
from undula.tasks.classify.stream import Stream


class LiveOptions(SignalOptions):
    model: str | None = None


class Samples(Fields):
    values: Any


_messages = Messages(Samples, Checkpoint, Resume)


def _binary(frame: bytes, channels: int) -> NDArray[Any]:
    """Interleaved float32, or one array as `numpy.save` writes it."""
    if frame.startswith(NPY):
        array, last = next(read_npy(frame))
        if array.ndim > 2 or not last:
            raise Unreadable("expected one .npy array in a frame, of [samples] or [channels, samples]")
        return np.atleast_2d(array)
    if len(frame) % (4 * channels):
        expected = f"a multiple of {4 * channels}: a little-endian float32 for each of {channels} channels"
        raise Unreadable(f"the frame has {len(frame):,} bytes; expected {expected}", "partial_sample")
    return np.frombuffer(frame, "<f4").reshape(-1, channels).T


def converse(model: Classifier, options: LiveOptions) -> Conversation:
    stream = Stream(model, options)

    def reply(frame: str | bytes) -> Work[Result]:
        if isinstance(frame, bytes):
            return (yield from stream.observing(_binary(frame, stream.channels)))
        match _messages.read(frame):
            case Samples(values=values):
                # Written out again, they get the checks and the errors of a `waveform`.
                raw = memoryview(to_json(values))
                return (yield from stream.observing(read_waveform("values", raw, model.limits.max_samples)))
            case Resume(token=token):
                return stream.resumed(token)
        return stream.saved()

    return Conversation(stream.ready(), reply)


ROUTE = SocketRoute("/classify", Classifier, LiveOptions, converse)

"""What the client sends and returns."""

import json
from typing import Any, TypeVar

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from undula.core.errors import UndulaError

Floats = NDArray[np.float64]
Result = TypeVar("Result")


class Classification(msgspec.Struct, frozen=True):
    label: str | None  # None for a waveform that is like nothing the model knows
    probabilities: dict[str, float]
    model: str
    version: str
    name: str | None = None  # of the signal, for a file
    samples: int | None = None


class Token(msgspec.Struct, frozen=True):
    start: int
    end: int
    log_probability: float


class Score(msgspec.Struct, frozen=True):
    perplexity: float
    log_likelihood: float
    token_count: int
    bits_per_byte: float
    model: str
    version: str
    tokens: list[Token] | None = None


class Forecast(msgspec.Struct, frozen=True, eq=False):
    forecast: Floats  # [horizon, variables]
    reencoded_at: list[int]
    ignored_at: list[int]
    model: str
    version: str


class Observation(msgspec.Struct, frozen=True, eq=False):
    step: int
    state: Floats | None
    forecast: Floats | None  # None where there is none to trust, and `reason` says why
    drift: float
    reencoded: bool
    ignored: bool
    readings_needed: int
    reason: str | None = None


class Trajectory(msgspec.Struct, frozen=True, eq=False):
    step: int
    states: Floats
    reencoded_at: list[int]


def encode(message: dict[str, Any]) -> bytes:
    """NaN is sent as null, which a forecast takes as a missed value."""
    try:
        return orjson.dumps(message, _plain, orjson.OPT_SERIALIZE_NUMPY)
    except TypeError as error:
        try:  # another byte order; or a lone surrogate, which is the server's to refuse by its place
            return json.dumps(message, default=_plain).encode()
        except (TypeError, ValueError):
            raise UndulaError(f"the input cannot be sent: {error}", "invalid") from None


def _plain(value: Any) -> Any:
    """A strided array, or a series or tensor of another library."""
    return value.tolist() if hasattr(value, "tolist") else np.asarray(value, np.float64).tolist()


def failure(answer: dict[str, Any]) -> UndulaError:
    return UndulaError(answer["error"], answer["code"])


def build(kind: type[Result], answer: dict[str, Any]) -> Result:
    return msgspec.convert(answer, kind, dec_hook=lambda _, rows: np.array(rows, np.float64))

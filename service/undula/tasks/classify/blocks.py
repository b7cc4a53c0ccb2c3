"""What goes into a classifier's batch, what comes out, and the checks at the door."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from undula.core.bundle import Stored
from undula.core.errors import Invalid, TooLarge, UndulaError, option
from undula.core.limits import Limits
from undula.core.options import Options
from undula.tasks.classify.arrays import check_numbers
from undula.tasks.classify.preparation import Preparation
from undula.tasks.classify.results import Segment

RATE_TOLERANCE = 0.005


class Details(Stored):
    labels: list[str] = Field(min_length=1)
    preparation: Preparation
    rows: PositiveInt  # waveforms in one run of the graph on a CPU: more would fall out of its cache
    hop: PositiveInt | None = None  # if given, signals are cut into windows of the preparation's length
    whole_up_to: int = 0  # but not those of up to this many samples
    channel_names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if (self.hop or 0) > self.preparation.length:
            raise ValueError("the hop is longer than the window")
        return self

    @property
    def window(self) -> int | None:
        """Of a model that always answers with a timeline."""
        return self.preparation.length if self.hop and not self.whole_up_to else None


class SignalOptions(Options):
    """What every way of classifying takes."""

    sample_rate: PositiveFloat | None = Field(default=None, description="In Hz; the model's, unless given")
    novelty_limit: PositiveFloat = Field(default=1.0, description="The novelty from which no label is given")


@dataclass(slots=True)
class Block:
    """Checked waveforms of one shape."""

    values: NDArray[Any]  # [count, channels, samples]
    samples: int  # at the model's sample rate
    limit: float = 1.0  # of novelty
    framing: "Framing | None" = None  # if each is to be cut into windows


class Framing(NamedTuple):
    """Windows, in the caller's samples."""

    window: int
    hop: int


@dataclass(slots=True)
class Verdicts:
    probabilities: NDArray[np.floating]  # [count, labels]
    labels: list[str | None]
    novelty: list[float]
    segments: list[Segment] | None = None  # of one waveform that was cut into windows


class Door:
    """Admits waveforms to one model."""

    def __init__(self, name: str, details: Details, limits: Limits) -> None:
        self._name, self._details, self._limits = name, details, limits
        self._preparation = details.preparation

    def check(
        self, values: NDArray[Any], where: str, asked: SignalOptions, rate: float | None = None
    ) -> Block:
        """Admits [count, channels, samples]. In an error they are `where`. `rate` is what their file says."""
        samples, preparation, limits = values.shape[-1], self._preparation, self._limits
        self.check_channels(values, where)
        if samples > limits.max_samples:
            raise TooLarge(
                f"{where} has {samples:,} samples; the limit is {limits.max_samples:,}", "too_long"
            )
        rate, framing = asked.sample_rate or rate, None
        kept = round(samples / self._ratio(rate, where)) if rate else samples
        if self._details.hop and (self._details.window or kept > self._details.whole_up_to):
            framing = self.framing(rate, where)
            self.check_span(samples, framing, where)
        elif kept < limits.min_samples:
            expected = f"expected at least {limits.min_samples}"
            raise Invalid(f"{where} has {_counted(samples, kept)}; {expected}", "too_short")
        elif preparation.lengths == "exact" and kept != preparation.length:
            expected = f"{self._name!r} takes exactly {preparation.length}"
            raise Invalid(f"{where} has {_counted(samples, kept)}; {expected}", "length")
        check_numbers(values, where)
        return Block(values, kept, asked.novelty_limit, framing)

    def admit(
        self, values: NDArray[Any], where: str, asked: SignalOptions, rate: float | None = None
    ) -> Block | UndulaError:
        """One waveform, or its error."""
        try:
            return self.check(values[None], where, asked, rate)
        except UndulaError as error:
            return error

    def blocks(
        self, stacks: Iterable[NDArray[Any] | UndulaError], asked: SignalOptions, first: int = 0
    ) -> Iterator[Block | UndulaError]:
        """Checks `waveforms` that come as [count, channels, samples] arrays. A bad one has an error to itself."""
        for stack in stacks:
            if isinstance(stack, UndulaError):
                yield stack
                first += 1
                continue
            step = self.step(stack)
            for start in range(0, len(stack), step):
                try:
                    yield self.check(stack[start : start + step], "waveforms", asked)
                except UndulaError:
                    for index, values in enumerate(stack[start : start + step], first + start):
                        yield self.admit(values, f"waveforms[{index}]", asked)
            first += len(stack)

    def step(self, stack: NDArray[Any]) -> int:
        """How many of these waveforms make a block."""
        return max(min(4 * self._details.rows, 2**16 // max(stack[:1].size, 1)), 1)

    def check_channels(self, values: NDArray[Any], where: str) -> None:
        if (channels := values.shape[-2]) != (own := self._preparation.channels):
            raise Invalid(f"{where} has {channels} channels; {self._name!r} takes {own}", "channels")

    def check_span(self, samples: int, framing: Framing, where: str) -> None:
        if samples < framing.window:
            expected = f"{self._name!r} takes at least a window, which is {framing.window:,}"
            raise Invalid(f"{where} has {samples:,} samples; {expected}", "too_short")

    def framing(self, rate: float | None, where: str) -> Framing:
        assert self._details.hop
        ratio = self._ratio(rate, where) if rate else 1
        if ratio * self._preparation.length > (most := self._limits.max_samples):
            raise TooLarge(
                f"at a {option('sample_rate')} of {rate} a window is over {most:,} samples", "too_long"
            )
        return Framing(round(self._preparation.length * ratio), round(self._details.hop * ratio))

    def _ratio(self, rate: float, where: str) -> float:
        """The caller's samples for each of the model's."""
        own = self._preparation.sample_rate
        if own is None or abs(rate / own - 1) <= RATE_TOLERANCE:
            return 1
        if rate < own:
            message = f"{where} is sampled at {rate:g} Hz; {self._name!r} needs {own:g} Hz or more"
            raise Invalid(message, "sample_rate")
        return rate / own


def _counted(samples: int, kept: int) -> str:
    return f"{samples} samples" + ("" if kept == samples else f" ({kept} at the model's sample rate)")

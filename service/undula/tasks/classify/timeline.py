"""A long signal as windows, and their labels as segments that change only when a change has lasted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from undula.tasks.classify.blocks import Framing, Verdicts
from undula.tasks.classify.results import Segment

# A window within this share of the novelty limit could as well have fallen on its other side, and counts for less.
BORDER, BORDER_WEIGHT = 0.05, 0.125
Count = Annotated[int, Field(ge=0, le=2**53)]
Amount = Annotated[float, Field(ge=0, le=1e300)]


def cut(pending: NDArray[Any], values: NDArray[Any], framing: Framing) -> tuple[NDArray[Any], NDArray[Any]]:
    """The [count, channels, window] windows that `values` complete, and the samples that the next will start with."""
    joined = np.concatenate([pending, values], axis=1) if pending.size else values
    count = max((joined.shape[1] - framing.window) // framing.hop + 1, 0)
    if count > 1:
        windows = sliding_window_view(joined, framing.window, axis=1)[:, :: framing.hop].swapaxes(0, 1)
    else:
        windows = joined[None, :, : framing.window][:count]
    return windows, joined[:, count * framing.hop :].copy()


@dataclass(slots=True)
class Tally:
    label: str | None
    windows: Count = 0
    novelty: Amount = 0.0  # their sum

    def segment(self, start: int, end: int) -> Segment:
        return Segment(start=start, end=end, label=self.label, novelty=self.novelty / self.windows)


@dataclass(slots=True)
class Lasting:
    """A CUSUM of the windows that disagree with the label, less those that agree. The commonest of them takes over."""

    seen: Count = 0
    held: Tally | None = None  # None until a label has lasted
    start: Count = 0  # of the held label's segment
    rivals: list[Tally] = field(default_factory=list)  # the latest last
    since: Count = 0  # the first rival's window
    doubt: Amount = 0.0

    @property
    def label(self) -> str | None:
        """Until one has lasted, the commonest so far."""
        return (self.held or max(self.rivals, key=_count, default=Tally(None))).label

    def see(self, label: str | None, novelty: float, limit: float, framing: Framing) -> Segment | None:
        """Takes the next window. Returns the segment that this ends, if it ends one."""
        self.seen += 1
        if self.held and label == self.held.label:
            self.held.windows += 1
            self.held.novelty += novelty
            self.doubt = max(self.doubt - 1, 0)
            if not self.doubt:
                self.rivals.clear()
            return None
        if not self.rivals:
            self.since = self.seen - 1
        rival = next((rival for rival in self.rivals if rival.label == label), Tally(label))
        others = [other for other in self.rivals if other is not rival]
        self.rivals = [*others, Tally(label, rival.windows + 1, rival.novelty + novelty)]
        self.doubt += BORDER_WEIGHT if abs(novelty / limit - 1) < BORDER else 1
        # One knock reaches two windows' worth of samples at most; it takes one window more.
        if self.doubt < 2 * math.ceil(framing.window / framing.hop - 0.01) + 1:
            return None
        ended = None
        if self.held:
            end = self.since * framing.hop + (framing.window - framing.hop) // 2
            ended, self.start = self.held.segment(self.start, end), end
        self.held, self.rivals, self.doubt = max(reversed(self.rivals), key=_count), [], 0.0
        return ended

    def last(self, end: int) -> Segment:
        """In a signal too short for a label to last, that of most windows."""
        if self.held:
            return self.held.segment(self.start, end)
        if 2 * (best := max(self.rivals, key=_count)).windows > self.seen:
            return best.segment(0, end)
        return Tally(None, self.seen, sum(rival.novelty for rival in self.rivals)).segment(0, end)


def _count(tally: Tally) -> int:
    return tally.windows


class Timeline:
    """One signal, given a stretch at a time. Only its segments grow."""

    def __init__(self, framing: Framing, limit: float) -> None:
        self.framing, self.limit, self.samples = framing, limit, 0
        self._pending: NDArray[Any] = np.empty(0)
        self._lasting, self._segments = Lasting(), list[Segment]()
        self._probabilities: Any = 0.0

    def cut(self, values: NDArray[Any]) -> NDArray[Any]:
        windows, self._pending = cut(self._pending, values, self.framing)
        self.samples += values.shape[1]
        return windows

    def take(self, verdicts: Verdicts) -> None:
        """The verdicts on the next windows."""
        self._probabilities += verdicts.probabilities.sum(0, dtype=np.float64)
        self._segments += filter(None, self._seeing(verdicts))

    def _seeing(self, verdicts: Verdicts) -> Iterator[Segment | None]:
        for label, novelty in zip(verdicts.labels, verdicts.novelty, strict=True):
            yield self._lasting.see(label, novelty, self.limit, self.framing)

    def verdict(self) -> Verdicts:
        segments = [*self._segments, self._lasting.last(self.samples)]
        label = segments[0].label if len(segments) == 1 else None
        novelty = max(segment.novelty for segment in segments)
        return Verdicts(
            (self._probabilities[None] / self._lasting.seen).astype(np.float32), [label], [novelty], segments
        )

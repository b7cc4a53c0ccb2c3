"""Signals for the classifier, whole or in pieces."""

from collections.abc import Iterator
from itertools import chain
from typing import cast

import numpy as np

from undula.readers.account import account_of_rows
from undula.readers.channels import Channels, conform
from undula.readers.formats import read_content
from undula.readers.options import ReadOptions
from undula.readers.sources import UNLIMITED, Source, about, name_of
from undula.readers.table import Column, Signal, Signals, Table
from undula.readers.timeline import Purpose, Timeline, lay_out

ONE_CHANNEL = Channels(1)
PIECE = 1 << 20  # Numbers.


def read_signals(source: Source, options: ReadOptions, channels: Channels | None = ONE_CHANNEL) -> Signals:
    """For a model of one channel each column is a signal; otherwise the columns are one signal's channels."""
    (signals,) = read_pieces(source, options, channels, UNLIMITED)
    return signals


def read_pieces(
    source: Source, options: ReadOptions, channels: Channels | None = ONE_CHANNEL, piece: int = PIECE
) -> Iterator[Signals]:
    """The same signals a stretch at a time, in memory that does not grow with the file."""
    purpose = Purpose(channels, separate=bool(channels and channels.count == 1), unbroken=True)
    pieces = read_for(source, options, purpose, piece)
    while True:
        with about(source), np.errstate(all="ignore"):  # Neither may stay in force while the caller runs.
            found = next(pieces, None)
        if found is None:
            return
        yield found[0]


def read_for(
    source: Source, options: ReadOptions, purpose: Purpose, piece: int = UNLIMITED
) -> Iterator[tuple[Signals, Timeline | None]]:
    name, contents = name_of(source), read_content(source, options, piece)
    first = next(contents)
    if not isinstance(first, Table):
        if purpose.channels:
            first = [
                s if len(s.values) == purpose.channels.count else conform(s, purpose.channels) for s in first
            ]
        yield Signals(first, account_of_rows(name, first)), None
        return
    noun = "channel" if first.plain else "column"
    tables = chain([first], cast(Iterator[Table], contents))
    del first
    for timeline in lay_out(source, tables, options, purpose):
        rate = timeline.dt and float(f"{1 / timeline.dt:.12g}")
        if purpose.separate:
            signals = [_signal(c.name or f"{noun} {c.number}", [c], rate) for c in timeline.readings]
        else:
            signals = [_signal(name, timeline.readings, rate)]
        found, clock = Signals(signals, timeline.account), timeline.clock
        found.clock, found.step = clock and clock.holding(clock.values[:1].copy()), timeline.step
        yield found, timeline


def _signal(name: str, columns: list[Column], rate: float | None) -> Signal:
    values = (
        np.stack([c.values for c in columns]) if len(columns) > 1 else np.array(columns[0].values, ndmin=2)
    )
    names, units = tuple([column.name for column in columns]), tuple([column.unit for column in columns])
    return Signal(name, values, rate, None, names if all(names) else (), units if any(units) else ())

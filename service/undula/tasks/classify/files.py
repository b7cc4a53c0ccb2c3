"""A user's file through one model."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from undula import readers
from undula.core.errors import UndulaError
from undula.core.work import Work
from undula.tasks.classify.arrays import check_numbers
from undula.tasks.classify.blocks import Block, Details, Door, SignalOptions
from undula.tasks.classify.results import Classification, FileResults, SignalClassification, SignalFailure
from undula.tasks.classify.timeline import Timeline

if TYPE_CHECKING:
    from undula.tasks.classify.model import Classifier


def split_options(options: Mapping[str, str]) -> tuple[SignalOptions, readers.ReadOptions]:
    reading = {name.replace("-", "_"): text for name, text in options.items()}
    asked = SignalOptions.of({name: reading.pop(name, None) for name in SignalOptions.model_fields})
    return asked, readers.from_query(reading)


def channels_of(details: Details) -> "readers.Channels":
    return readers.Channels(details.preparation.channels, details.channel_names, details.units)


def classifying_signals(
    model: "Classifier", signals: "readers.Signals", asked: SignalOptions
) -> Work[FileResults]:
    outcomes = yield from model.classifying(_blocks(model.door, signals, asked))
    return _results(model, signals, asked, outcomes, [signal.values.shape[-1] for signal in signals])


def _blocks(door: Door, signals: "readers.Signals", asked: SignalOptions) -> Iterator[Block | UndulaError]:
    """Signals that are alike share a block, unless one of them has an error."""
    for (_, rate), alike in groupby(signals, lambda signal: (signal.values.shape, signal.sample_rate)):
        for first in alike:
            part = [first, *islice(alike, door.step(first.values[None]) - 1)]  # noqa: B031
            try:
                yield door.check(np.array([signal.values for signal in part]), "a signal", asked, rate)
            except UndulaError:
                yield from (door.admit(signal.values, _where(signal), asked, rate) for signal in part)


def classify_path(
    model: "Classifier", path: str | os.PathLike[str], asked: SignalOptions, options: readers.ReadOptions
) -> FileResults:
    """A windowed model takes a file of any length, a stretch at a time."""
    channels = channels_of(model.details)
    if not model.details.window:
        return model.finish(
            classifying_signals(model, readers.read_signals(Path(path), options, channels), asked)
        )
    timelines: dict[int, Timeline | UndulaError] = {}
    for signals in readers.read_pieces(Path(path), options, channels):
        for at, signal in enumerate(signals):
            try:
                if at not in timelines:
                    framing = model.door.framing(asked.sample_rate or signal.sample_rate, _where(signal))
                    timelines[at] = Timeline(framing, asked.novelty_limit)
                if isinstance(timeline := timelines[at], Timeline):
                    check_numbers(signal.values[None], _where(signal), timeline.samples)
                    take: Any = timeline.take
                    model.finish(
                        model.each(model.in_blocks(timeline.cut(signal.values), timeline.limit), take)
                    )
            except UndulaError as error:
                timelines[at] = error
    outcomes = [_ended(model, timelines[at], signal) for at, signal in enumerate(signals)]
    lengths = (
        getattr(timelines[at], "samples", signal.values.shape[-1]) for at, signal in enumerate(signals)
    )
    return _results(model, signals, asked, outcomes, lengths)


def _ended(
    model: "Classifier", timeline: Timeline | UndulaError, signal: "readers.Signal"
) -> Classification | UndulaError:
    if isinstance(timeline, UndulaError):
        return timeline
    try:
        model.door.check_span(timeline.samples, timeline.framing, _where(signal))
    except UndulaError as error:
        return error
    return model.answers(timeline.verdict())[0]


def _results(
    model: "Classifier",
    signals: "readers.Signals",
    asked: SignalOptions,
    outcomes: list[Classification | UndulaError],
    lengths: Iterable[Any],
) -> FileResults:
    results: list[SignalClassification | SignalFailure] = []
    for signal, outcome, samples in zip(signals, outcomes, lengths, strict=True):
        about: Any = {
            "name": signal.name,
            "samples": samples,
            "sample_rate": asked.sample_rate or signal.sample_rate,
        }
        results.append(
            SignalFailure.of(outcome, **about)
            if isinstance(outcome, UndulaError)
            else SignalClassification(**vars(outcome), **about)
        )
    return FileResults(**model.identity, read=signals.account, results=results)


def _where(signal: "readers.Signal") -> str:
    return f"signal {signal.name!r}"

"""Signals with their classes: from folders, from rows that start with a label, or from a label column."""

import unicodedata
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers.account import printable
from undula.readers.cells import label_of
from undula.readers.channels import Channels, conform, match
from undula.readers.options import ReadOptions
from undula.readers.signals import read_for
from undula.readers.sources import Source, Uploaded, about, entries, files_in, is_file, name_of, plain_name
from undula.readers.table import Signal, Signals, listed
from undula.readers.timeline import Purpose, Timeline

SPLITS = {"train", "training", "test", "val", "validation"}


def read_labelled(source: Source, options: ReadOptions, channels: Channels | None = None) -> Signals:
    """All have `channels`, or else the first file's. Data that names no classes is one class, after its path."""
    if not is_file(source) or isinstance(source, Uploaded) or not Path(source).is_dir():
        read = _read(source, options, channels)
        if read[0].label is not None:
            return Signals(_alike(read, options), read.account)
        label = _class_name(Path(plain_name(source)).stem) if is_file(source) else "normal"
        return Signals([replace(s, label=label) for s in _alike(read, options)], read.account, labelled=False)

    folder = Path(source)
    classes = [] if options.label_column else [entry for entry in entries(folder) if entry.is_dir()]
    if classes and all(entry.name.lower() in SPLITS for entry in classes):
        raise Invalid(f"{folder} holds splits and not classes; give one of them, such as {classes[-1]}")
    signals, accounts, own = [], [], set()
    for parent in classes or [folder]:
        if not (files := files_in(parent)):
            raise Invalid(f"{parent} holds no files; expected recordings")
        class_name = _class_name(parent.name if classes else folder.resolve().name)
        for file in files:
            read, path = _read(file, options, channels), file.relative_to(folder)
            accounts.append(read.account)
            own.add(not classes and read[0].label is not None)
            group = path.parts[1] if classes and len(path.parts) > 2 else None
            for signal in read:
                part = signal.name.removeprefix(str(file)).removeprefix(", ")
                label = signal.label if not classes and signal.label else class_name
                name = path.as_posix() + (f", {part}" if part else "")
                signals.append(replace(signal, name=name, label=label, group=group))
    if len(own) > 1:
        raise Invalid(f"some files in {folder} give labels and others do not; put each class in a folder")
    signals = _alike(signals, options)
    account = f"{folder}: {len(accounts):,} files, of which the first is {accounts[0]}"
    if classes and not channels and not options.columns and (leaks := _leaks(signals)):
        names = signals[0].channel_names
        shown = listed([names[at] if names else f"channel {at + 1}" for at in leaks])
        account += f"; left out, as it only names the class: {shown}"
        signals = [_without(signal, leaks) for signal in signals]
    return Signals(signals, printable(account), labelled=bool(classes) or own == {True})


def _read(source: Source, options: ReadOptions, channels: Channels | None) -> Signals:
    with about(source), np.errstate(all="ignore"):
        ((read, timeline),) = read_for(source, options, Purpose(channels, unbroken=not options.label_column))
        if options.label_column and not timeline:
            raise Invalid(
                f"each row is a signal here, and {option('label_column')} needs a row for each sample"
            )
        signals = _runs(read[0], timeline) if timeline and options.label_column else read
        return Signals([replace(signal, source=name_of(source)) for signal in signals], read.account)


def _runs(signal: Signal, timeline: Timeline) -> list[Signal]:
    """A signal for each unbroken run of one label. Rows with no label are left out."""
    assert timeline.labels is not None
    labels, runs = timeline.labels, []
    if labels.dtype != object:
        labels = np.nan_to_num(labels, nan=np.inf)
    starts = sorted(
        {0, len(labels), *timeline.breaks, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist()}
    )
    for start, end in pairwise(starts):
        label = _class_name(label_of(str(labels[start])))
        if label.lower() not in ("", "nan", "inf", "na", "n/a", "#n/a"):
            name = f"{signal.name}, samples {start + 1} to {end}"
            runs.append(replace(signal, name=name, values=signal.values[:, start:end], label=label))
    if not runs:
        raise Invalid(f"the column that {option('label_column')} names is empty")
    return runs


def _class_name(name: str) -> str:
    """macOS stores accented names decomposed."""
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def _alike(signals: list[Signal], options: ReadOptions) -> list[Signal]:
    """In the channel order of the first that names its channels, and the first unit that each is given in."""
    first = signals[0]
    for signal in signals:
        if len(signal.values) != len(first.values):
            raise Invalid(
                f"{signal.name} has {len(signal.values)} channels and {first.name} has {len(first.values)}; "
                f"they must agree, and {option('columns')} chooses them"
            )
    names = next((signal.channel_names for signal in signals if signal.channel_names), ())
    channels, ordered = Channels(len(first.values), names), bool(options.columns) or len(first.values) == 1
    if measured := next((signal for signal in signals if signal.units), None):
        with about(measured.name):
            places = match(measured.channel_names or ("",) * channels.count, channels, ordered=ordered)
        channels = replace(channels, units=tuple(measured.units[at] for at in places))
    for at, signal in enumerate(signals):
        if (signal.channel_names, signal.units) != (channels.names, channels.units):
            with about(signal.name):
                signals[at] = conform(signal, channels, ordered=ordered)
    return signals


def _leaks(signals: list[Signal]) -> list[int]:
    """The channels that hold one whole number for each class, beside others that hold readings."""
    leaks = []
    for at in range(len(signals[0].values)):
        if all(signal.values[at, 0] % 1 == 0 and not np.ptp(signal.values[at]) for signal in signals):
            pairs = {(signal.label, signal.values[at, 0]) for signal in signals}
            if 1 < len(pairs) == len({label for label, _ in pairs}) == len({value for _, value in pairs}):
                leaks.append(at)
    return leaks if len(leaks) < len(signals[0].values) else []


def _without(signal: Signal, leaks: list[int]) -> Signal:
    names, units = (
        tuple(np.delete(each, leaks).tolist()) if each else ()
        for each in (signal.channel_names, signal.units)
    )
    return replace(signal, values=np.delete(signal.values, leaks, axis=0), channel_names=names, units=units)

"""Signals for the classifier, with or without labels."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from undula.core.errors import Invalid
from undula.readers.formats import read_file
from undula.readers.options import ReadOptions
from undula.readers.sources import UNLIMITED, about, read_bytes
from undula.readers.table import Signal, Table, listed
from undula.readers.timeline import lay_out

SPLITS = {"train", "training", "test", "val", "validation"}
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "icon\r", "$recycle.bin", "@eadir"}


def read_signals(
    data: bytes, name: str, options: ReadOptions, *, channels: int | None = 1, limit: int
) -> list[Signal]:
    """For a model of one channel each column is a signal; otherwise the columns are one signal's channels."""
    with about(name), np.errstate(all="ignore"):
        content = read_file(data, name, options, limit)
        signals = _signals(content, name, options, channels) if isinstance(content, Table) else content
        for signal in signals:
            if channels not in (None, len(signal.values)):
                names = f" ({listed(signal.channel_names)})" if signal.channel_names else ""
                advice = "; choose them with --columns" if isinstance(content, Table) else ""
                raise Invalid(
                    f"expected {channels} channels, and the file has {len(signal.values)}{names}{advice}"
                )
        return signals


def read_labelled(path: Path, options: ReadOptions) -> list[Signal]:
    """A UCR file, or a folder that holds a folder for each class."""
    if not path.is_dir():
        signals = _read(path, options)
        if signals[0].label is None:
            raise Invalid(
                f"{path} gives no labels; expected a folder for each class, a UCR .tsv or .ts file, "
                "or --layout ucr for rows that start with their label"
            )
        return _with_same_channels(signals)
    classes = [entry for entry in _entries(path) if entry.is_dir()]
    if not classes:
        raise Invalid(f"{path} holds no folders; expected one for each class, or the path of a UCR file")
    if all(folder.name.lower() in SPLITS for folder in classes):
        raise Invalid(f"{path} holds splits and not classes; give one of them, such as {classes[-1]}")
    signals = []
    for folder in classes:
        files = list(_files(folder))
        if not files:
            raise Invalid(f"{folder} holds no files; expected the recordings of that class")
        # macOS stores accented names decomposed.
        label = unicodedata.normalize("NFC", folder.name).encode(errors="backslashreplace").decode()
        for file in files:
            for signal in _read(file, options):
                row = "" if signal.name == str(file) else f", {signal.name}"
                signals.append(replace(signal, name=f"{file.relative_to(path).as_posix()}{row}", label=label))
    return _with_same_channels(signals)


def _signals(table: Table, name: str, options: ReadOptions, channels: int | None) -> list[Signal]:
    timeline = lay_out(table, options, unbroken=True)
    rate = table.sample_rate or (float(f"{1 / timeline.dt:.12g}") if timeline.dt else None)
    groups = [[column] for column in timeline.readings] if channels == 1 else [timeline.readings]
    noun = "channel" if table.sample_rate else "column"
    return [
        Signal(
            (group[0].name or f"{noun} {group[0].number}") if channels == 1 else name,
            np.stack([column.values for column in group]),
            rate,
            channel_names=tuple(column.name for column in group) if all(c.name for c in group) else (),
        )
        for group in groups
    ]


def _read(path: Path, options: ReadOptions) -> list[Signal]:
    return read_signals(read_bytes(path), str(path), options, channels=None, limit=UNLIMITED)


def _entries(folder: Path) -> list[Path]:
    with about(folder):
        entries = sorted(folder.iterdir())
    hidden = (".", "~$")
    return [
        entry for entry in entries if not entry.name.startswith(hidden) and entry.name.lower() not in LITTER
    ]


def _files(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    for entry in _entries(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in (inside := (*parents, folder.resolve())):
            yield from _files(entry, inside)


def _with_same_channels(signals: list[Signal]) -> list[Signal]:
    """Files that name the same channels in another order are put in the order of the first."""
    first = signals[0]
    order = [name.casefold() for name in first.channel_names]
    for at, signal in enumerate(signals):
        if len(signal.values) != len(first.values):
            raise Invalid(
                f"{signal.name} has {len(signal.values)} channels and {first.name} has {len(first.values)}; "
                "they must agree, and --columns chooses them"
            )
        names = [name.casefold() for name in signal.channel_names]
        if names != order and sorted(names) == sorted(set(order)):
            values = signal.values[[names.index(name) for name in order]]
            signals[at] = replace(signal, values=values, channel_names=first.channel_names)
    return signals

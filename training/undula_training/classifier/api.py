"""`undula.train_classifier`."""

import math
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat

from undula import readers
from undula.core.errors import Invalid, UndulaError, option
from undula.readers import ReadOptions, Signal
from undula.readers.sources import about
from undula.tasks.classify.arrays import as_stacks, column_names
from undula.tasks.classify.blocks import Details
from undula.tasks.classify.files import channels_of
from undula.tasks.classify.model import Classifier
from undula_training.checkpoint import Checkpoint
from undula_training.classifier import bank_recipe
from undula_training.classifier.evaluate import evaluate, fresh_shapes, report
from undula_training.classifier.fitting import Choice
from undula_training.export import publish
from undula_training.inputs import as_paths, split_options
from undula_training.run import Run, RunOptions

FOR_SHAPES = {"preset", "minutes"}
ONLY_CLASS = "normal"  # of signals that come without labels


class ClassifierOptions(RunOptions):
    sample_rate: PositiveFloat | None = None
    window: int | str | None = None  # samples, a time such as "0.2s", or "whole"
    hop: int | str | None = None
    network: Choice = "best"
    add_to: Path | None = None
    groups: Any = Field(default=None, exclude=True)  # one for each signal
    validation: Any = Field(default=None, exclude=True)  # a path, or (signals, labels)
    preset: Literal["default", "paper"] = "default"
    minutes: PositiveFloat | None = None


def train_classifier(
    signals: Any = None, labels: Any = None, *, out: str | os.PathLike[str], **given: Any
) -> Classifier:
    """Trains on `signals` and their `labels`, writes the bundle `out`, and returns its model.

    `signals` is an array or a list of waveforms, a data frame with one in each row, or a path that holds the labels
    too; with `label_column` it is a path or a data frame of readings. With none it learns the built-in shapes.
    Signals of one of the `groups`, such as a patient or a machine, are held out together. The other options are
    those of `undula train classifier`.
    """
    own, reading = split_options(given)
    options = ClassifierOptions.of(own | {"out": out})
    if signals is None:
        if misplaced := options.model_fields_set - RunOptions.model_fields.keys() - FOR_SHAPES:
            raise Invalid(f"{option(min(misplaced))} goes with data; the built-in shapes are drawn afresh")
        with Run(options) as run:
            return _reported(run, _on_shapes(run, options))
    if options.preset == "paper" or options.minutes:
        raise Invalid(
            f"{option('preset')} and {option('minutes')} are for the built-in shapes; recordings have one recipe"
        )
    base = _base(options)
    channels = channels_of(Details.model_validate(base.details)) if base else None
    data, validation = labelled(signals, labels, reading, options.sample_rate, channels), None
    if options.groups is not None:
        groups = _one_each("groups", options.groups, len(data))
        data = [replace(signal, group=group) for signal, group in zip(data, groups, strict=True)]
    if (held := options.validation) is not None:
        others, their_labels = held if isinstance(held, tuple | list) and not as_paths(held) else (held, None)
        validation = labelled(
            others, their_labels, reading, options.sample_rate, channels or _channels(data[0])
        )
    with Run(options, [data, validation]) as run, torch.no_grad():
        if base:
            trial = bank_recipe.extended(run, data, base, bool(reading.label_column))
        else:
            trial = bank_recipe.chosen(run, data, options.window, options.hop, bool(reading.label_column))
        return _reported(run, bank_recipe.train_and_publish(trial, validation, options.network))


def _base(options: ClassifierOptions) -> Checkpoint | None:
    if options.add_to is None:
        return None
    if options.window is not None or options.hop is not None:
        raise Invalid(
            f"{option('add_to')} keeps that bundle's windows; leave out {option('window')} and its hop"
        )
    base = Checkpoint.load(options.add_to.expanduser())
    if base.task != "classify" or not base.examples:
        raise Invalid(
            f"{options.add_to} keeps no examples to add to; expected a classifier that this release trained on "
            "recordings"
        )
    return base


def labelled(
    signals: Any,
    labels: Any,
    reading: ReadOptions,
    sample_rate: float | None,
    channels: readers.Channels | None,
) -> list[Signal]:
    """All with the same channels: these, or those of the first."""
    found: list[Signal] = []
    if sources := as_paths(signals) or ([signals] if reading.label_column else None):
        if labels is not None:
            raise Invalid("a path or a label column holds its own labels; leave `labels` out")
        named: dict[str, Path] = {}
        for source in sources:
            part = readers.read_labelled(source, reading, channels)
            # As a shell makes of healthy/*.csv, which would be a class for each file.
            if not part.labelled and source.is_file():
                first = named.setdefault(re.sub(r"[\W\d_]", "", str(part[0].label)), source)
                if first is not source:
                    raise Invalid(
                        f"{first} and {source} are named alike, so they may be one class or two; "
                        "put each class's files in a folder, and give the folders"
                    )
            print(part.account, file=sys.stderr)
            found += part
            channels = _channels(found[0])
        return [replace(signal, sample_rate=sample_rate) for signal in found] if sample_rate else found
    if getattr(signals, "ndim", None) == 1 and signals.dtype != object:
        signals = [signals]
    signals = signals if hasattr(signals, "__array__") else list(signals)
    if isinstance(signals, list) and signals and all(map(column_names, signals)):
        for at, frame in enumerate(signals):  # as files are, so that time or a label is no channel
            with about(f"signals[{at}]"):
                (read,) = part = readers.read_labelled(frame, reading, channels)
            found.append(replace(read, name=f"signals[{at}]", source=""))
            channels = _channels(found[0])
            if not at:
                print(part.account, file=sys.stderr)
    else:
        found = _of_arrays(signals, channels)
    if not found:
        raise Invalid("`signals` is empty; expected at least one")
    texts = _one_each("labels", ONLY_CLASS if labels is None else labels, len(found))
    return [
        replace(signal, label=text, sample_rate=sample_rate or signal.sample_rate)
        for signal, text in zip(found, texts, strict=True)
    ]


def _of_arrays(signals: Any, channels: readers.Channels | None) -> list[Signal]:
    found, names = list[Signal](), tuple(channels.names) if channels else ()
    for stack in as_stacks(signals, lambda: names):
        if isinstance(stack, UndulaError):
            raise stack
        for values in stack.astype(np.float64):
            found.append(Signal(f"signals[{len(found)}]", values, channel_names=names))
            if len(values) != (count := channels.count if channels else len(found[0].values)):
                raise Invalid(f"{found[-1].name} has {len(values)} channels; expected {count}")
    return found


def _channels(signal: Signal) -> readers.Channels:
    return readers.Channels(len(signal.values), signal.channel_names, signal.units)


def _one_each(name: str, given: Any, count: int) -> list[str]:
    if len(shape := getattr(given, "shape", ())) > 1:
        if shape[1:] != (1,):
            raise Invalid(
                f"`{name}` has the shape {list(shape)}; expected one name or number for each signal"
            )
        given = np.asarray(given)[:, 0]
    values = (
        [given] * count if np.isscalar(given) else given.tolist() if hasattr(given, "tolist") else list(given)
    )
    if len(values) != count:
        raise Invalid(f"there are {count} signals and {len(values)} {name}; expected one for each")
    for at, value in enumerate(values):
        if value is None or str(value) in ("", "nan", "<NA>"):
            raise Invalid(f"{name}[{at}] is missing; expected a name or a number")
    return list(map(str, values))


def _on_shapes(run: Run, options: ClassifierOptions) -> Classifier:
    from undula_training.classifier import recipe

    preset = replace(recipe.PRESETS[options.preset], minutes=options.minutes or math.inf)
    split = {"split": "freshly drawn shapes"}
    return publish(
        run, recipe.train(run, preset), Classifier, lambda m: evaluate(m, fresh_shapes(m.labels)) | split
    )


def _reported(run: Run, model: Classifier) -> Classifier:
    run.say(f"\nMeasured on {model.scores['split']}:\n{report(model.scores)}\nWrote {run.out}")
    return model

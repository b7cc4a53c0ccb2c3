"""`undula.train_classifier`."""

import math
import os
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from undula.core.errors import Invalid, UndulaError, option
from undula.readers import ReadOptions, Signal, read_labelled
from undula.tasks.classify.arrays import as_stacks
from undula.tasks.classify.model import Classifier
from undula_training.classifier import bank_recipe
from undula_training.classifier.evaluate import evaluate, fresh_shapes, report
from undula_training.export import publish
from undula_training.inputs import as_paths, split_options
from undula_training.run import Run, RunOptions


class ClassifierOptions(RunOptions):
    sample_rate: PositiveFloat | None = None
    validation: Any = Field(default=None, exclude=True)  # a path, or (signals, labels)
    preset: Literal["default", "paper"] = "default"
    minutes: PositiveFloat | None = None


def train_classifier(
    signals: Any = None, labels: Any = None, *, out: str | os.PathLike[str], **given: Any
) -> Classifier:
    """Trains on `signals` and their `labels`, writes the bundle `out`, and returns its model.

    `signals` is an array or a list of waveforms, a data frame with one in each row, or a path that holds the labels
    too. With none it learns the built-in shapes. The other options are those of `undula train classifier`.
    """
    own, reading = split_options(given)
    options = ClassifierOptions.of(own | {"out": out})
    if signals is None:
        if options.validation is not None:
            raise Invalid(f"{option('validation')} goes with data; the built-in shapes are drawn afresh")
        with Run(options) as run:
            return _reported(run, _on_shapes(run, options))
    if options.preset == "paper" or options.minutes:
        raise Invalid(
            f"{option('preset')} and {option('minutes')} are for the built-in shapes; recordings have one recipe"
        )
    data, validation = labelled(signals, labels, reading, options.sample_rate), None
    if (held := options.validation) is not None:
        others, their_labels = (held, None) if as_paths(held) else held
        validation = labelled(others, their_labels, reading, options.sample_rate)
    with Run(options, [data, validation]) as run:
        return _reported(run, bank_recipe.train_and_publish(run, data, validation))


def labelled(signals: Any, labels: Any, reading: ReadOptions, sample_rate: float | None) -> list[Signal]:
    if paths := as_paths(signals):
        if labels is not None:
            raise Invalid("a path holds its own labels; leave `labels` out")
        found = [signal for path in paths for signal in read_labelled(path, reading)]
        return [replace(signal, sample_rate=sample_rate) for signal in found] if sample_rate else found
    waveforms: list[Any] = []
    for stack in as_stacks(signals):
        if isinstance(stack, UndulaError):
            raise stack
        waveforms.extend(stack.astype(np.float64))
    names = [] if labels is None else list(map(str, labels))
    if len(names) != len(waveforms):
        raise Invalid(f"there are {len(waveforms)} signals and {len(names)} labels; expected one for each")
    return [
        Signal(f"signals[{index}]", values, sample_rate, label=name)
        for index, (values, name) in enumerate(zip(waveforms, names, strict=True))
    ]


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

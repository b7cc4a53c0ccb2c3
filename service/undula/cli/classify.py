"""`undula classify` and `undula train classifier`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula import readers
from undula.cli import reading
from undula.cli.common import (
    Commands,
    add_runner,
    add_trainer,
    load_model,
    positive,
    print_json,
    training_options,
)
from undula.core.errors import Invalid

if TYPE_CHECKING:
    from undula.tasks.classify.model import Classifier
    from undula.tasks.classify.results import Classification, SignalFailure


def add_commands(commands: Commands, trainers: Commands) -> None:
    command = add_runner(commands, "classify", "label each signal in a file", classify)
    command.add_argument(
        "file", type=Path, metavar="FILE", help="delimited text, .npy, WAV, or UCR .tsv or .ts"
    )
    reading.add_arguments(command)

    command = add_trainer(trainers, "classifier", "train a three-enzyme waveform classifier", train)
    data = "a folder for each class, or a UCR file (default: the built-in shapes)"
    command.add_argument("data", type=Path, nargs="?", metavar="DATA", help=data)
    command.add_argument(
        "--validation", type=Path, metavar="DATA", help="measure on these, not on a fifth of DATA"
    )
    command.add_argument("--preset", choices=["default", "paper"], help="for the built-in shapes")
    command.add_argument("--minutes", type=positive(float), help="a time budget, for the built-in shapes")
    reading.add_arguments(command)


def add_evaluation(command: argparse.ArgumentParser) -> None:
    command.add_argument("--plot", type=Path, metavar="IMAGE", help="draw a classifier's confusion matrix")


def classify(arguments: argparse.Namespace) -> None:
    from undula.tasks.classify.model import Classifier
    from undula.tasks.classify.results import SignalFailure

    model = load_model(Classifier, arguments.model)
    channels = readers.Channels(model.preparation.channels)
    signals = readers.read_signals(arguments.file, reading.from_arguments(arguments), channels)
    results = model.finish(model.classifying_signals(signals))
    if len(failures := [result for result in results if isinstance(result, SignalFailure)]) == len(results):
        raise Invalid(failures[0].error)
    if arguments.json:
        print_json(model.identity | {"results": results})
    else:
        print("\n".join(map(_plain, results)))


def _plain(result: "Classification | SignalFailure") -> str:
    from undula.tasks.classify.results import SignalFailure

    if isinstance(result, SignalFailure):
        return f"{result.name}\terror\t{result.error}"
    if result.label is None:
        return f"{result.name}\t(no label)\tlike nothing the model was trained on"
    return f"{result.name}\t{result.label}\t{result.probabilities[result.label]:.3f}"


def train(arguments: argparse.Namespace) -> None:
    from undula import train_classifier

    train_classifier(arguments.data, **training_options(arguments, "validation", "preset", "minutes"))


def evaluate(model: "Classifier", arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from undula_training.classifier.evaluate import draw_confusion, evaluate, fresh_shapes, report

    options = reading.from_arguments(arguments)
    signals = [signal for path in arguments.data for signal in readers.read_labelled(path, options)]
    scores = evaluate(model, signals or fresh_shapes(model.labels))
    if arguments.plot:
        draw_confusion(scores, arguments.plot)
    return scores, report(scores)

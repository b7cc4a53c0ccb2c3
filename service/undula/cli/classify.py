"""`undula classify` and `undula train classifier`."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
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
from undula.core.errors import Invalid, UndulaError

if TYPE_CHECKING:
    from undula.tasks.classify.blocks import SignalOptions
    from undula.tasks.classify.model import Classifier
    from undula.tasks.classify.results import SignalClassification, SignalFailure

TRAINING = ("validation", "sample_rate", "window", "hop", "network", "add_to", "preset", "minutes")


def add_commands(commands: Commands, trainers: Commands) -> None:
    command = add_runner(commands, "classify", "label each signal in files", classify)
    command.add_argument("files", type=Path, nargs="+", metavar="FILE", help="files, or folders of them")
    _add_signal_options(command)
    command.add_argument("--plot", type=Path, metavar="IMAGE", help="draw each signal's timeline")
    reading.add_arguments(command)

    command = add_trainer(trainers, "classifier", "train a three-enzyme waveform classifier", train)
    data = (
        "a folder for each class, a UCR file, files with a --label-column, or recordings of one class "
        "(default: the built-in shapes)"
    )
    command.add_argument("data", type=Path, nargs="*", metavar="DATA", help=data)
    command.add_argument(
        "--window",
        metavar="N",
        help="cut recordings into windows of N samples, or of a time such as 0.2s; `whole` never does "
        "(default: where whole recordings are too few, or validate no better)",
    )
    command.add_argument(
        "--hop", metavar="N", help="from one window to the next, as served (default: the window)"
    )
    _add_rate(command)
    command.add_argument(
        "--add-to", type=Path, metavar="BUNDLE", help="learn DATA beside all that this one learned"
    )
    command.add_argument(
        "--validation", type=Path, metavar="DATA", help="measure on these, not on parts of DATA"
    )
    command.add_argument(
        "--network",
        choices=["best", "votes", "whole"],
        help="the ridge votes alone, or the whole network (default: best, by held-out data)",
    )
    command.add_argument("--preset", choices=["default", "paper"], help="for the built-in shapes")
    command.add_argument("--minutes", type=positive(float), help="a time budget, for the built-in shapes")
    reading.add_arguments(command)


def add_evaluation(command: argparse.ArgumentParser) -> None:
    command.add_argument("--plot", type=Path, metavar="IMAGE", help="draw a classifier's confusion matrix")
    _add_signal_options(command)


def _add_rate(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--sample-rate", type=positive(float), metavar="HZ", help="(default: each file's own)"
    )


def _add_signal_options(command: argparse.ArgumentParser) -> None:
    _add_rate(command)
    limit = "the novelty from which a classifier gives no label (default: 1)"
    command.add_argument("--novelty-limit", type=positive(float), metavar="X", help=limit)


def _signal_options(arguments: argparse.Namespace) -> "SignalOptions":
    from undula.tasks.classify.blocks import SignalOptions

    return SignalOptions.of({name: getattr(arguments, name) for name in SignalOptions.model_fields})


def classify(arguments: argparse.Namespace) -> None:
    """A file that fails does not stop the others, but the command then fails at its end."""
    from undula.readers.account import printable
    from undula.tasks.classify.files import classify_path
    from undula.tasks.classify.model import Classifier
    from undula.tasks.classify.results import SignalClassification, SignalFailure

    model = load_model(Classifier, arguments.model)
    options = _signal_options(arguments), reading.from_arguments(arguments)
    if not (paths := [file for path in arguments.files for file in readers.files_in(path)]):
        raise Invalid(f"{arguments.files[0]} holds no files")
    several = len(paths) > 1 or arguments.files[0].is_dir()
    kept, accounts, failed = list[SignalClassification | SignalFailure](), list[str](), 0
    for path in paths:
        file = printable(str(path))
        try:
            answer = classify_path(model, path, *options)
            print(answer.read, file=sys.stderr)
            accounts.append(answer.read)
            results = answer.results
        except UndulaError as error:
            results = [SignalFailure.of(error, name=file, samples=0)]
        failures = [result for result in results if isinstance(result, SignalFailure)]
        if len(failures) == len(results):
            if not several:
                raise Invalid(failures[0].error)
            failed += 1
        results = [result.model_copy(update={"file": file}) for result in results] if several else results
        if not arguments.json:
            print("\n".join(line for result in results for line in _lines(result)), flush=True)
        if arguments.json or arguments.plot:
            kept += results
    if arguments.json:
        print_json(model.identity | {"read": "\n".join(accounts), "results": kept})
    if arguments.plot and (drawn := [result for result in kept if isinstance(result, SignalClassification)]):
        from undula.tasks.classify.plot import draw_timelines

        draw_timelines(drawn, list(map(_name, drawn)), model.labels, arguments.plot)
    if failed:
        raise Invalid(f"{failed:,} of the {len(paths):,} files could not be classified")


def _name(result: "SignalClassification | SignalFailure") -> str:
    return result.name if result.file in (None, result.name) else f"{result.file}: {result.name}"


def _lines(result: "SignalClassification | SignalFailure") -> Iterator[str]:
    """A line for the signal, or for each of its segments."""
    from undula.readers.account import printable
    from undula.tasks.classify.results import SignalFailure

    def line(*cells: str) -> str:
        return "\t".join(map(printable, (_name(result), *cells)))

    if isinstance(result, SignalFailure):
        yield line("error", result.error)
    elif result.segments:
        for segment in result.segments:
            span = f"samples {segment.start} to {segment.end}"
            if rate := result.sample_rate:
                span += f" ({segment.start / rate:.6g} to {segment.end / rate:.6g} s)"
            yield line(segment.label or "(no label)", span, f"novelty {segment.novelty:.2f}")
    elif result.label is None:
        yield line("(no label)", "like nothing the model was trained on", f"novelty {result.novelty:.2f}")
    else:
        yield line(result.label, f"{result.probabilities[result.label]:.3f}", f"novelty {result.novelty:.2f}")


def train(arguments: argparse.Namespace) -> None:
    from undula import train_classifier

    train_classifier(arguments.data or None, **training_options(arguments, *TRAINING))


def evaluate(model: "Classifier", arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from undula.tasks.classify.files import channels_of
    from undula_training.classifier.evaluate import draw_confusion, evaluate, fresh_shapes, report

    options, signals = reading.from_arguments(arguments), list[readers.Signal]()
    for path in arguments.data:
        read = readers.read_labelled(path, options, channels_of(model.details))
        print(read.account, file=sys.stderr)
        if not read.labelled and read[0].label not in model.labels:
            if len(model.labels) > 1:
                raise Invalid(
                    f"{path} gives no labels; expected a folder for each class, a UCR file, or --label-column"
                )
            print(f"{path} gives no labels, so it is taken to be {model.labels[0]!r}", file=sys.stderr)
            read[:] = [replace(signal, label=model.labels[0]) for signal in read]
        signals += read
    scores = evaluate(model, signals or fresh_shapes(model.labels), _signal_options(arguments))
    if arguments.plot:
        draw_confusion(scores, arguments.plot)
    return scores, report(scores)

"""`undula classify` and `undula train classifier`."""

import argparse
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula import readers
from undula.cli import reading
from undula.cli.common import Commands, add_runner, add_trainer, load_model, positive, print_json, start_run
from undula.core.errors import Invalid

if TYPE_CHECKING:
    from undula_training.loop import Run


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


def classify(arguments: argparse.Namespace) -> None:
    import asyncio

    from undula.readers.sources import UNLIMITED
    from undula.tasks.classify.model import Classifier

    model = load_model(Classifier, arguments.model)
    signals = readers.read_signals(
        readers.read_bytes(arguments.file),
        str(arguments.file),
        reading.from_arguments(arguments),
        channels=model.preparation.channels,
        limit=UNLIMITED,
    )
    results = asyncio.run(model.classify_signals(signals))
    if all("error" in result for result in results):
        raise Invalid(results[0]["error"])
    if arguments.json:
        print_json(model.identity | {"results": results})
    else:
        print("\n".join(map(_plain, results)))


def _plain(result: dict[str, Any]) -> str:
    if "error" in result:
        return f"{result['name']}\terror\t{result['error']}"
    if result["label"] is None:
        return f"{result['name']}\t(no label)\tlike nothing the model was trained on"
    return f"{result['name']}\t{result['label']}\t{result['probabilities'][result['label']]:.3f}"


def train(arguments: argparse.Namespace) -> None:
    if arguments.data and (arguments.preset == "paper" or arguments.minutes):
        raise Invalid("--preset paper and --minutes are for the built-in shapes; recordings have one recipe")
    if arguments.validation and not arguments.data:
        raise Invalid("--validation goes with DATA; the built-in shapes are drawn afresh")
    from undula_training.classifier import evaluate

    run = start_run(arguments)
    scores = _on_recordings(run, arguments) if arguments.data else _on_shapes(run, arguments)
    print(f"\nMeasured on {scores['split']}:\n{evaluate.report(scores)}\nWrote {run.out}")


def _on_shapes(run: "Run", arguments: argparse.Namespace) -> dict[str, Any]:
    from undula.tasks.classify.model import Classifier
    from undula_training.classifier import evaluate, recipe
    from undula_training.export import publish

    def measure(model: Classifier) -> dict[str, Any]:
        return evaluate.measure(model, evaluate.fresh_shapes(model.labels)) | {
            "split": "freshly drawn shapes"
        }

    preset = replace(recipe.PRESETS[arguments.preset or "default"], minutes=arguments.minutes or math.inf)
    return publish(run, recipe.train(run, preset), Classifier, measure)


def _on_recordings(run: "Run", arguments: argparse.Namespace) -> dict[str, Any]:
    from undula_training.classifier import bank_recipe

    options = reading.from_arguments(arguments)
    validation = readers.read_labelled(arguments.validation, options) if arguments.validation else None
    return bank_recipe.train_and_publish(run, readers.read_labelled(arguments.data, options), validation)

"""`undula export` and `undula evaluate`, for a model of any task."""

import argparse
from pathlib import Path

from undula.cli import classify, forecast, perplexity, reading
from undula.cli.common import Commands, add_command, add_device, open_model, print_json
from undula.core.errors import Invalid, option

TASKS = {"classify": classify, "perplexity": perplexity, "forecast": forecast}


def add_commands(commands: Commands) -> None:
    command = add_command(commands, "export", "turn a checkpoint into a bundle or a TorchScript file", export)
    command.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="a checkpoint.pt, or its bundle")
    command.add_argument("--out", type=Path, required=True, metavar="PATH")
    command.add_argument("--format", choices=["onnx", "torchscript"], default="onnx")
    command.add_argument("--overwrite", action="store_true", help="replace what is at --out")

    command = add_command(commands, "evaluate", "measure a bundle through the code that serves it", evaluate)
    command.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or a shipped model's name")
    command.add_argument(
        "data", type=Path, nargs="*", metavar="DATA", help="not needed for built-in shapes and systems"
    )
    command.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_device(command)
    for task in TASKS.values():
        task.add_evaluation(command)
    reading.add_arguments(command)


def export(arguments: argparse.Namespace) -> None:
    from undula_training.export import export

    export(arguments.checkpoint, arguments.out, arguments.format, arguments.overwrite)
    print(f"Wrote {arguments.out}")


def evaluate(arguments: argparse.Namespace) -> None:
    model = open_model(arguments.bundle)
    for name in TASKS.keys() - {model.task}:
        TASKS[name].add_evaluation(theirs := argparse.ArgumentParser())
        for key, default in vars(theirs.parse_args([])).items():
            if getattr(arguments, key) != default:
                raise Invalid(f"{option(key)} is for {name}, and {model.name!r} is for {model.task}")
    scores, report = TASKS[model.task].evaluate(model, arguments)
    if arguments.json:
        print_json(model.identity | scores)
    else:
        print(report)

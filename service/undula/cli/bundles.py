"""`undula export` and `undula evaluate`, for a model of any task."""

import argparse
from pathlib import Path

from undula.cli import reading
from undula.cli.common import Commands, add_command, positive, print_json
from undula.cli.forecast import add_every
from undula.cli.perplexity import add_field
from undula.serving.settings import Settings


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
    command.add_argument("--plot", type=Path, metavar="IMAGE", help="draw a classifier's confusion matrix")
    add_field(command)
    command.add_argument("--horizon", type=positive(int), metavar="N", help="a forecaster's (default: 100)")
    add_every(command)
    reading.add_arguments(command)


def export(arguments: argparse.Namespace) -> None:
    from undula.core.bundle import ensure_free, write_atomically
    from undula_training import export
    from undula_training.checkpoint import Checkpoint

    ensure_free(arguments.out, arguments.overwrite)
    checkpoint = Checkpoint.load(arguments.checkpoint)
    if arguments.format == "onnx":
        export.write(export.to_bundle(checkpoint, arguments.out.name), checkpoint, arguments.out)
    else:
        write_atomically(arguments.out, export.to_torchscript(checkpoint))
    print(f"Wrote {arguments.out}")


def evaluate(arguments: argparse.Namespace) -> None:
    from undula import tasks
    from undula.serving.registry import SHIPPED, find_bundle
    from undula_training import part

    settings = Settings.from_environment()
    model = tasks.load(find_bundle(None, arguments.bundle, Path(settings.models or SHIPPED)), settings)
    evaluation = part(model.task, "evaluate")
    scores = evaluation.from_arguments(model, arguments)
    if arguments.json:
        print_json(model.identity | scores)
    else:
        print(evaluation.report(scores))

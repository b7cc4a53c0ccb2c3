"""What the commands of every task share."""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from undula.serving.settings import Settings

if TYPE_CHECKING:
    from undula.serving.registry import Kind
    from undula_training.loop import Run

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Action = Callable[[argparse.Namespace], None]
Number = TypeVar("Number", int, float)


def positive(kind: type[Number]) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"expected a number above 0, not {text}")
        return value

    return number


def add_command(commands: Commands, name: str, summary: str, action: Action) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    command.set_defaults(run=action)
    return command


def add_runner(commands: Commands, name: str, summary: str, action: Action) -> argparse.ArgumentParser:
    """A command that runs a model on a file, with no server."""
    command = add_command(commands, name, summary, action)
    command.add_argument(
        "--model", metavar="NAME_OR_BUNDLE", help="a shipped model's name, or a bundle's folder"
    )
    command.add_argument("--json", action="store_true", help="print JSON, as the service would")
    return command


def add_trainer(trainers: Commands, name: str, summary: str, action: Action) -> argparse.ArgumentParser:
    command = add_command(trainers, name, summary, action)
    command.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="the folder to write")
    command.add_argument("--seed", type=lambda text: int(text) % 2**32, default=0, help="(default: 0)")
    command.add_argument("--resume", action="store_true", help="go on with this command's interrupted run")
    command.add_argument("--overwrite", action="store_true", help="replace the bundle at --out")
    return command


def start_run(arguments: argparse.Namespace) -> "Run":
    from undula_training.loop import Run

    return Run(arguments.out, arguments.command, arguments.seed, arguments.resume, arguments.overwrite)


def load_model(kind: "type[Kind]", name: str | None) -> "Kind":
    from undula.serving.registry import SHIPPED, find_bundle

    settings = Settings.from_environment()
    return kind.load(find_bundle(kind.task, name, Path(settings.models or SHIPPED)), settings)


def print_json(value: Any) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(value)))

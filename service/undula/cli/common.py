"""What the commands of every task share."""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast, get_args

from pydantic_core import to_jsonable_python

from undula.core.devices import DeviceChoice
from undula.core.errors import Invalid
from undula.readers.options import HELP
from undula.serving.settings import Settings

if TYPE_CHECKING:
    from undula.core.model import Kind

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Action = Callable[[argparse.Namespace], None]
Number = TypeVar("Number", int, float)


def positive(kind: type[Number]) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"expected a number above 0, not {text}")
        return value

    return number


def seed(text: str) -> int:
    return int(text) % 2**32


def add_command(commands: Commands, name: str, summary: str, action: Action) -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    command.set_defaults(run=action)
    return command


def add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--device", choices=get_args(DeviceChoice), help="where the network runs (default: auto)"
    )


def add_runner(commands: Commands, name: str, summary: str, action: Action) -> argparse.ArgumentParser:
    """A command that runs a model on a file, with no server."""
    command = add_command(commands, name, summary, action)
    command.add_argument(
        "--model", metavar="NAME_OR_BUNDLE", help="a shipped model's name, or a bundle's folder"
    )
    command.add_argument("--json", action="store_true", help="print JSON, as the service would")
    add_device(command)
    return command


def add_trainer(trainers: Commands, name: str, summary: str, action: Action) -> argparse.ArgumentParser:
    command = add_command(trainers, name, summary, action)
    command.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="the folder to write")
    command.add_argument("--seed", type=seed, default=0, help="(default: 0)")
    add_device(command)
    command.add_argument("--resume", action="store_true", help="go on with this command's interrupted run")
    command.add_argument("--overwrite", action="store_true", help="replace the bundle at --out")
    return command


def training_options(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of every trainer, `names`, and any for reading files, as the keywords of a `train_*` function."""
    names = (*names, "out", "seed", "resume", "overwrite", "device", "command", *HELP)
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def open_model(name: str | None, task: str | None = None) -> Any:
    """With the settings of the environment, as `undula serve` would."""
    from undula import tasks
    from undula.core.bundle import SHIPPED, Bundle, find

    settings = Settings.from_environment()
    bundle = Bundle.read(find(name, task, Path(settings.models or SHIPPED)))
    if task not in (None, bundle.manifest.task):
        raise Invalid(f"bundle {bundle.name!r} is for {bundle.manifest.task}, not {task}")
    return tasks.open_bundle(bundle, settings, settings)


def load_model(kind: "type[Kind]", name: str | None) -> "Kind":
    return cast("Kind", open_model(name, kind.task))


def print_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value, inf_nan_mode="null")))

"""The `undula` command. Its modules import what they need only once they run, so that it starts quickly."""

import argparse
import contextlib
import gc
import os
import shlex
import sys

from undula import missing_extra
from undula.cli import bundles, classify, forecast, perplexity, serve
from undula.core.errors import ON_COMMAND_LINE, UndulaError
from undula.serving.settings import PREFIX


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser("undula", description="Train small signal models, and serve them.")
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    serve.add_commands(commands)
    train = commands.add_parser("train", help="train a model and write its bundle")
    trainers = train.add_subparsers(required=True, metavar="KIND")
    bundles.add_commands(commands)
    for task in (classify, perplexity, forecast):
        task.add_commands(commands, trainers)
    return root


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    arguments = parser().parse_args(argv)
    arguments.command = shlex.join(
        ["undula", *(word for word in argv if word not in ("--resume", "--overwrite"))]
    )
    ON_COMMAND_LINE.set(arguments.run is not serve.serve)  # a server's callers type no flags
    if sys.stdout is None and arguments.run is not serve.serve:
        sys.exit("undula: standard output is closed; to discard it, send it to the null device")
    gc.set_threshold(100_000)  # at the usual 700, collecting takes a fifth of importing torch and exporting
    if device := getattr(arguments, "device", None):
        os.environ[PREFIX + "DEVICE"] = device
    try:
        arguments.run(arguments)
        print(end="", flush=True)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UndulaError, OSError) as error:
        with contextlib.suppress(OSError):
            print(end="", flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or a failed write fails again on the way out
        named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        sys.exit(f"undula: {named or error}")
    except ModuleNotFoundError as error:
        if not isinstance(missing := missing_extra(error), UndulaError):
            raise
        sys.exit(f"undula: {missing}")
    except KeyboardInterrupt:
        sys.exit(130)

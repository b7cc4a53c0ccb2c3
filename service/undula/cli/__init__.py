"""The `undula` command. Its modules import what they need only once they run, so that it starts quickly."""

import argparse
import os
import shlex
import sys

from undula.cli import bundles, classify, forecast, perplexity, serve
from undula.core.errors import ON_COMMAND_LINE, UndulaError

TRAINING_PACKAGES = {"torch", "onnx", "onnxscript", "pytorch_optimizer", "scipy", "tqdm", "matplotlib"}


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
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UndulaError, OSError) as error:
        sys.exit(f"undula: {error}")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in TRAINING_PACKAGES:
            raise
        sys.exit(
            f"undula: this needs {error.name}; install Undula with its `train` extra: pip install '.[train]'"
        )
    except KeyboardInterrupt:
        sys.exit(130)

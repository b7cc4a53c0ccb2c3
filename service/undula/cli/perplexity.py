"""`undula perplexity` and `undula train language`."""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from undula.cli.common import Commands, add_runner, add_trainer, load_model, positive, print_json, start_run
from undula.core.errors import Invalid, UndulaError


def add_commands(commands: Commands, trainers: Commands) -> None:
    command = add_runner(commands, "perplexity", "score text", score)
    command.add_argument(
        "file", type=Path, nargs="?", default="-", metavar="FILE", help="(default: standard input)"
    )
    unit = command.add_mutually_exclusive_group()
    unit.add_argument("--lines", action="store_true", help="score each line, not the whole")
    unit.add_argument(
        "--field", metavar="NAME", help="score this field of each JSON Lines record, and write it back"
    )
    command.add_argument("--per-token", action="store_true", help="add each token's score to the JSON")

    command = add_trainer(trainers, "language", "train a Sin-FFN language model", train)
    command.add_argument(
        "text", type=Path, nargs="+", metavar="TEXT", help="plain text or JSON Lines, gzipped or not"
    )
    add_field(command)
    command.add_argument("--validation", type=Path, metavar="TEXT", help="(default: the end of TEXT)")
    command.add_argument("--preset", choices=["default", "large", "paper"], default="default")
    command.add_argument(
        "--activation", choices=["sin", "sin-neuron", "sin-phase", "mixed", "relu"], default="sin"
    )
    command.add_argument("--minutes", type=positive(float), help="the time budget (default: 10; large: 60)")
    command.add_argument("--epochs", type=positive(float), help="the most passes over the text (default: 8)")


def add_field(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--field", metavar="NAME", help="the text's field in JSON Lines (default in .jsonl: text)"
    )


def score(arguments: argparse.Namespace) -> None:
    import asyncio

    failed = asyncio.run(_score(arguments))
    if failed:
        print(f"undula: {failed:,} could not be scored; each has its error in the output", file=sys.stderr)


async def _score(arguments: argparse.Namespace) -> int:
    from undula.readers import prose
    from undula.tasks.perplexity.model import Scorer, Text

    model = load_model(Scorer, arguments.model)
    waiting: deque[str] = deque()  # the records whose scores have yet to come

    def texts() -> Iterator[Text | UndulaError]:
        if arguments.field:
            for name, line, text in prose.records(arguments.file, arguments.field):
                waiting.append(line)
                yield text if isinstance(text, UndulaError) else Text(name, [text])
        elif arguments.lines:
            yield from (Text(name, parts) for name, parts in prose.lines(arguments.file))
        else:
            yield Text(str(arguments.file), prose.whole(arguments.file))

    failed = 0
    async for result in model.score(texts(), arguments.per_token):
        if isinstance(result, UndulaError):
            if not (arguments.field or arguments.lines):
                raise result
            failed += 1
        answer = result.answer() if isinstance(result, UndulaError) else model.identity | result
        if arguments.field:
            sys.stdout.buffer.write(prose.with_field(waiting.popleft(), "undula", answer))
        elif arguments.json or arguments.per_token:
            print_json(answer)
        else:
            print(_plain(answer))
    return failed


def _plain(answer: dict[str, Any]) -> str:
    if "error" in answer:
        return f"error\t{answer['error']}"
    return "{perplexity:.2f}\t{bits_per_byte:.3f} bits a byte\t{token_count} tokens".format(**answer)


def train(arguments: argparse.Namespace) -> None:
    from undula.readers.prose import read_corpus
    from undula.tasks.perplexity.model import Scorer
    from undula_training.export import publish
    from undula_training.language import evaluate, recipe

    run = start_run(arguments)
    text = read_corpus(arguments.text, arguments.field)
    if arguments.validation:
        held_out = read_corpus([arguments.validation], arguments.field)
        if not held_out:
            raise Invalid(f"{arguments.validation} holds no text to validate on")
    else:
        text, held_out = recipe.hold_out(text)
    preset = recipe.PRESETS[arguments.preset]
    preset = replace(
        preset,
        config=replace(preset.config, activation=arguments.activation),
        minutes=arguments.minutes or preset.minutes,
        epochs=arguments.epochs or preset.epochs,
    )
    checkpoint = recipe.train(run, text, held_out, preset)
    scores = publish(run, checkpoint, Scorer, lambda model: evaluate.measure(model, held_out))
    print(f"On held-out text: {evaluate.report(scores)}\nWrote {run.out}")

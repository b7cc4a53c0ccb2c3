"""`undula perplexity` and `undula train language`."""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    from undula.tasks.perplexity.model import Scorer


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


add_evaluation = add_field


def score(arguments: argparse.Namespace) -> None:
    from undula.core.results import Failure
    from undula.readers import prose
    from undula.tasks.perplexity.model import Scorer, Text
    from undula.tasks.perplexity.results import Score

    model = load_model(Scorer, arguments.model)
    waiting: deque[str] = deque()  # the records whose scores have yet to come
    failed = 0

    def texts() -> Iterator[Text | UndulaError]:
        if arguments.field:
            for name, line, text in prose.records(arguments.file, arguments.field):
                waiting.append(line)
                yield text if isinstance(text, UndulaError) else Text(name, [text])
        elif arguments.lines:
            yield from (Text(name, parts) for name, parts in prose.lines(arguments.file))
        else:
            yield Text(str(arguments.file), prose.whole(arguments.file))

    def write(result: Score | UndulaError) -> None:
        nonlocal failed
        if isinstance(result, UndulaError):
            if not (arguments.field or arguments.lines):
                raise result
            failed += 1
        answer = Failure.of(result) if isinstance(result, UndulaError) else result
        if arguments.field:
            sys.stdout.buffer.write(prose.with_field(waiting.popleft(), "undula", answer))
        elif arguments.json or arguments.per_token:
            print_json(answer)
        elif isinstance(answer, Failure):
            print(f"error\t{answer.error}")
        else:
            print(
                f"{answer.perplexity:.2f}\t{answer.bits_per_byte:.3f} bits a byte\t{answer.token_count} tokens"
            )

    model.finish(model.scoring_each(texts(), write, arguments.per_token))
    if failed:
        print(f"undula: {failed:,} could not be scored; each has its error in the output", file=sys.stderr)


def train(arguments: argparse.Namespace) -> None:
    from undula import train_language

    options = training_options(arguments, "field", "validation", "preset", "activation", "minutes", "epochs")
    train_language(arguments.text, **options)


def evaluate(model: "Scorer", arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from undula.readers.prose import read_corpus
    from undula_training.language.evaluate import evaluate, report

    if not arguments.data:
        raise Invalid("a language model is evaluated on text; give a file after the bundle")
    scores = evaluate(model, read_corpus(arguments.data, arguments.field))
    return scores, report(scores)

"""`undula perplexity`, `undula train language` and `undula import`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula.cli.common import Commands, add_command, add_runner, add_trainer, positive, training_options
from undula.core.errors import Invalid

if TYPE_CHECKING:
    from undula.tasks.perplexity.model import Scorer

FILES = "plain text, JSON Lines, CSV or Parquet, compressed or not, or folders of them"
TRAINING = ("field", "lines", "raw", "from_", "validation", "preset", "activation", "minutes", "epochs")


def add_commands(commands: Commands, trainers: Commands) -> None:
    command = add_runner(commands, "perplexity", "score text, or keep what is worth keeping", score)
    command.add_argument(
        "files", type=Path, nargs="*", metavar="FILE", help=f"{FILES} (default: standard input)"
    )
    command.add_argument("--lines", action="store_true", help="score each line, not the whole")
    add_reading(command)
    command.add_argument(
        "--prompt", default="", metavar="TEXT", help="context for each text, which is not scored"
    )
    add_raw(command)
    command.add_argument("--per-token", action="store_true", help="add each token's score to the JSON")
    command.add_argument(
        "--keep", action="store_true", help="write only the unflagged lines or records, as they came"
    )
    command.add_argument("--rejects", type=Path, metavar="FILE", help="with --keep, write the rest here")
    command.add_argument("--into", metavar="KEY", help="where a record gets its score (default: undula)")

    command = add_trainer(trainers, "language", "train a Sin-FFN language model", train)
    command.add_argument("text", type=Path, nargs="+", metavar="TEXT", help=FILES)
    add_reading(command)
    command.add_argument(
        "--lines", action="store_true", help="each line is a text, as in a log; its end is scored"
    )
    command.add_argument("--raw", action="store_true", help="learn the exact characters, with no normalising")
    command.add_argument(
        "--from", dest="from_", metavar="MODEL", help="fine-tune this bundle or shipped model"
    )
    command.add_argument("--validation", type=Path, metavar="TEXT", help="(default: the end of TEXT)")
    command.add_argument("--preset", choices=["default", "large", "paper"])
    command.add_argument("--activation", choices=["sin", "sin-neuron", "sin-phase", "mixed", "relu"])
    command.add_argument("--minutes", type=positive(float), help="the time budget (default: 10; large: 60)")
    command.add_argument(
        "--epochs", type=positive(float), help="the most passes over the text (default: 8; with --from: 3)"
    )

    command = add_command(
        commands, "import", "make a bundle of a Hugging Face causal language model", import_model
    )
    command.add_argument("name", metavar="NAME_OR_FOLDER")
    command.add_argument("--out", type=Path, required=True, metavar="BUNDLE", help="the folder to write")
    command.add_argument(
        "--validation",
        type=Path,
        metavar="TEXT",
        help="good text of your kind, which sets percentiles and flags",
    )
    add_reading(command)
    command.add_argument(
        "--context", type=positive(int), metavar="N", help="tokens in a window (default: 1,024)"
    )
    command.add_argument("--overwrite", action="store_true", help="replace the bundle at --out")


def add_field(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--field", metavar="NAME", help="the text's field or column in records; a.b if nested (default: text)"
    )


def add_reading(command: argparse.ArgumentParser) -> None:
    add_field(command)
    command.add_argument("--encoding", metavar="NAME", help="of the files (default: utf-8)")


def add_raw(command: argparse.ArgumentParser) -> None:
    command.add_argument("--raw", action="store_true", help="score the exact characters, with no normalising")


def add_evaluation(command: argparse.ArgumentParser) -> None:
    add_field(command)
    add_raw(command)


def score(arguments: argparse.Namespace) -> None:
    from undula.cli.perplexity_corpus import score_files

    score_files(arguments)


def train(arguments: argparse.Namespace) -> None:
    from undula import train_language

    train_language(arguments.text, **training_options(arguments, *TRAINING))


def import_model(arguments: argparse.Namespace) -> None:
    from undula import import_model

    names = "out", "validation", "field", "encoding", "context", "overwrite", "command"
    import_model(arguments.name, **{name: getattr(arguments, name) for name in names})
    print(f"Wrote {arguments.out}")


def evaluate(model: "Scorer", arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from undula.readers.prose import read_texts
    from undula_training.language.evaluate import evaluate, report

    texts = read_texts(arguments.data, arguments.field, model.details.lines, arguments.encoding)
    if not texts:
        raise Invalid("a language model is evaluated on text; give a file that has some after the bundle")
    scores = evaluate(model, texts, arguments.raw)
    return scores, report(scores)

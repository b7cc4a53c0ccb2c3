"""`undula perplexity`: any amount of text, on every core, in constant memory and in order."""

import argparse
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import takewhile
from pathlib import Path
from threading import Event

from undula.cli.perplexity_output import Filter, Outcome, Scores
from undula.core.bundle import GRAPH, SHIPPED, Bundle, find
from undula.core.errors import Invalid, UndulaError
from undula.core.loading import load
from undula.readers import prose
from undula.serving.settings import Settings
from undula.tasks.perplexity.model import LARGE, Scorer
from undula.tasks.perplexity.stream import in_order
from undula.tasks.perplexity.texts import as_prompt
from undula.tasks.perplexity.windows import Asked, Text

BATCH = 2**14  # characters: about a tenth of a second for `english`
RECORD = 32  # what a record counts for beside its characters, so that empty ones fill a batch too


def score_files(arguments: argparse.Namespace) -> None:
    if arguments.rejects and not arguments.keep:
        raise Invalid("--rejects takes what --keep leaves; add --keep")
    files = _inputs(arguments)
    by_line = bool(arguments.lines or arguments.keep or arguments.field or arguments.into)
    model, threads = _load(arguments.model, len(files) > 1 or by_line or prose.holds_records(files[0]))
    if arguments.keep and not model.details.reference:
        raise Invalid(
            f"{model.name!r} stores no held-out scores, so it cannot tell what is surprising; "
            "import it with --validation TEXT, or train it again, or on from itself with --from"
        )
    asked = Asked(arguments.per_token, as_prompt(arguments.prompt), arguments.raw)
    lines = bool(arguments.lines or model.details.lines)
    progress, stopped = Progress(), Event()

    def records() -> Iterator[prose.Record]:
        for path in files:
            try:
                prefix = f"{path}: " if len(files) > 1 else ""
                yield from prose.read(path, arguments.field, lines, arguments.encoding, prefix, not by_line)
            except UndulaError as error:  # the other files are still scored
                progress.broken.append(error)

    def work(batch: list[prose.Record]) -> list[Outcome]:
        return model.score_all([_text(record, stopped) for record in batch], asked)

    with ExitStack() as stack:
        stack.callback(stopped.set)
        output = (
            Filter(arguments, model.name, stack)
            if arguments.keep
            else Scores(arguments, model.name, len(files))
        )
        for batch in in_order(records(), _share, work, threads):
            for record, outcome in batch:
                if isinstance(outcome, UndulaError) and record.is_whole and len(files) == 1:
                    raise outcome
                output.write(record, outcome)
                progress.add(record, outcome)
            output.flush()
            progress.show()
    progress.end("kept" if arguments.keep else "unflagged")


def _inputs(arguments: argparse.Namespace) -> list[Path]:
    """Never a file that is being written, which would be lost or be read for ever."""
    prose.codec(arguments.encoding)
    named = arguments.files or [Path("-")]
    files, written = [], []
    for target in filter(None, (1, arguments.rejects)):
        with suppress(OSError):
            written.append(os.stat(target))
    for path in prose.corpus_files(named):
        source = 0 if str(path) == "-" else path
        if not (os.path.isfile(source) and any(os.path.samestat(os.stat(source), each) for each in written)):
            files.append(path)
        elif path in named or os.path.getsize(path):
            raise Invalid(f"{path} is both read and written; send the output to another place")
    if not files:
        raise Invalid("there is no file to read but the output")
    return files


def _load(name: str | None, many: bool) -> tuple[Scorer, int]:
    """The model, and how many batches to run at once. A small graph is fastest with a batch on each core."""
    settings = Settings.from_environment()
    folder = find(name, Scorer.task, Path(settings.models or SHIPPED))
    bundle, cores = Bundle.read(folder), settings.share("cpu").threads
    if many and len(bundle.files.get(GRAPH, b"")) <= LARGE:
        return load(Scorer, bundle, settings.model_copy(update={"threads": 1}), settings), cores
    return load(Scorer, bundle, settings, settings), 1


def _text(record: prose.Record, stopped: Event) -> Text | UndulaError:
    if isinstance(record.text, UndulaError):
        return record.text
    if isinstance(record.text, str):
        return Text(record.name, [record.text])
    # An interrupted command waits for its threads, which must not go on to the end of a large file.
    return Text(record.name, takewhile(lambda _: not stopped.is_set(), record.text))


def _share(record: prose.Record) -> float:
    return 1 if record.is_whole else (len(record.original) + RECORD) / BATCH


class Progress:
    """Counts by flag, on standard error: as they grow, and at the end."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.broken: list[UndulaError] = []  # of files that could not be read to their end
        self._first_error: UndulaError | None = None
        self._whole = False
        # On a terminal one line is redrawn, unless the results go there too. A log gets a line now and then.
        self._redraws = sys.stderr is not None and sys.stderr.isatty() and not sys.stdout.isatty()
        self._started = self._shown = time.monotonic()

    def add(self, record: prose.Record, outcome: Outcome) -> None:
        self._whole = record.is_whole
        if isinstance(outcome, UndulaError):
            self.counts["empty" if outcome.code == "empty" else "error"] += 1
            self._first_error = self._first_error or (None if outcome.code == "empty" else outcome)
        else:
            self.counts[outcome.flag or "good"] += 1

    def show(self) -> None:
        now = time.monotonic()
        if now - self._shown > (0.5 if self._redraws else 10) and not sys.stdout.isatty():
            self._shown, rate = now, self.counts.total() / (now - self._started)
            self._say(f"{self._summary('unflagged')}; {rate:,.0f} a second", "" if self._redraws else "\n")

    def end(self, good: str) -> None:
        if self.counts.total() > self._whole or not (self.counts or self.broken):
            self._say(self._summary(good))
        nothing = self.counts["error"] + self.counts["empty"] == self.counts.total()
        problems = [str(error) for error in self.broken]
        if self._first_error and (nothing or self._whole):
            problems.append(
                f"{'nothing could be scored. ' if nothing else ''}The first error: {self._first_error}"
            )
        elif self._first_error:
            self._say(f"the first error: {self._first_error}")
        if problems:
            raise Invalid("\nundula: ".join(problems))

    def _summary(self, good: str) -> str:
        counts = self.counts
        names = {"good": good, "surprising": "surprising", "repetitive": "repetitive"}
        names |= {
            key: name for key, name in [("empty", "empty"), ("error", "could not be scored")] if counts[key]
        }
        return f"{counts.total():,} texts: " + ", ".join(
            f"{counts[key]:,} {name}" for key, name in names.items()
        )

    def _say(self, text: str, end: str = "\n") -> None:
        if sys.stderr is not None:
            print("\r\x1b[K" * self._redraws + f"undula: {text}", end=end, file=sys.stderr, flush=True)

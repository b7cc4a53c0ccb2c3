"""What `undula perplexity` writes: a score for each text, or the texts that are worth keeping."""

import argparse
import codecs
import gzip
import json
import sys
from contextlib import ExitStack
from itertools import chain, count
from typing import IO

from pydantic_core import to_jsonable_python

from undula.core.errors import Invalid, UndulaError
from undula.core.results import Failure
from undula.readers import prose
from undula.readers.prose import json_lines
from undula.readers.prose.lines import printable
from undula.readers.sources import plain_name
from undula.tasks.perplexity.results import Score

KEY = "undula"
Outcome = Score | UndulaError


def _json(outcome: Outcome, **more: str) -> str:
    answer = Failure.of(outcome) if isinstance(outcome, UndulaError) else outcome
    return json.dumps(to_jsonable_python(answer) | more)


def _with_score(record: prose.Record, outcome: Outcome, into: str | None, model: str) -> str:
    """The record as JSON. Nothing in it is lost, but for an earlier score under a key that the caller chose."""
    fields = record.fields or json.dumps({prose.FIELD: printable(record.original)}, ensure_ascii=False)
    taken = json_lines.members(fields)
    if into in taken:
        place = taken[into]
        earlier = json.loads(fields[place])
        if not (isinstance(earlier, dict) and earlier.keys() & {"bits_per_byte", "error"}):
            raise Invalid(f"{record.name} has data of its own in {into!r}; choose another --into")
        return f"{fields[: place.start]}{_json(outcome)}{fields[place.stop :]}\n"
    keys = chain([into or KEY, f"{KEY}_{model}"], (f"{KEY}_{model}_{number}" for number in count(2)))
    return (
        json_lines.with_member(fields, next(key for key in keys if key not in taken), _json(outcome)) + "\n"
    )


class Scores:
    def __init__(self, arguments: argparse.Namespace, model: str, files: int) -> None:
        self.arguments, self.model, self.named = arguments, model, files > 1

    def write(self, record: prose.Record, outcome: Outcome) -> None:
        if record.fields or self.arguments.into:
            line = _with_score(record, outcome, self.arguments.into, self.model)
        elif self.arguments.json or self.arguments.per_token:
            line = _json(outcome, **({"name": record.name} if self.named else {})) + "\n"
        else:
            line = "\t".join(_columns(outcome) + [repr(record.name)[1:-1]] * self.named) + "\n"
        sys.stdout.buffer.write(line.encode(errors="backslashreplace"))

    def flush(self) -> None:
        sys.stdout.buffer.flush()


def _columns(outcome: Outcome) -> list[str]:
    if isinstance(outcome, UndulaError):
        return ["error", str(outcome)]
    return [
        f"{outcome.perplexity:.2f}",
        f"{outcome.bits_per_byte:.3f} bits a byte",
        f"{outcome.token_count} tokens",
        "-" if outcome.percentile is None else f"percentile {outcome.percentile:.0f}",
        outcome.flag or "-",
    ]


class _Sink:
    """Takes lines as they came: in their own encoding, bad bytes included, under their own header."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile, encoding: str) -> None:
        self.file = file
        self.encode = codecs.getincrementalencoder(encoding)("surrogateescape").encode

    def write(self, line: str) -> None:
        self.file.write(self.encode(line if line.endswith(("\n", "\r")) else line + "\n"))


class Filter:
    def __init__(self, arguments: argparse.Namespace, model: str, stack: ExitStack) -> None:
        self.into, self.model = arguments.into, model
        encoding = "utf-8" if self.into else prose.codec(arguments.encoding)
        self.sinks = [_Sink(sys.stdout.buffer, encoding)]
        self.header: str | None = None
        if path := arguments.rejects:
            if plain_name(path) != str(path) and path.suffix != ".gz":
                raise Invalid(f"--rejects is written plain or as .gz, not as {path.suffix}")
            file = gzip.open(path, "wb", 6) if path.suffix == ".gz" else path.open("wb")  # noqa: SIM115
            self.sinks.append(_Sink(stack.enter_context(file), encoding))

    def write(self, record: prose.Record, outcome: Outcome) -> None:
        if not self.into:
            self._check_header(record)
        rejected = isinstance(outcome, UndulaError) or outcome.flag is not None
        if rejected < len(self.sinks):
            line = _with_score(record, outcome, self.into, self.model) if self.into else record.original
            self.sinks[rejected].write(line)

    def _check_header(self, record: prose.Record) -> None:
        if self.header is None:
            self.header = record.header.strip()
            for sink in self.sinks if record.header else ():
                sink.write(record.header)
        elif record.header.strip() != self.header:
            problem = f"{record.name} has other columns than the records before it"
            raise Invalid(f"{problem}; filter its file alone, or add --into KEY to write JSON Lines")

    def flush(self) -> None:
        for sink in self.sinks:
            if not isinstance(sink.file, gzip.GzipFile):  # which would compress worse
                sink.file.flush()

"""Text to score or to train on, streamed: whole files, their lines, or a field of each of their records."""

import codecs
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from undula.core.errors import Invalid, UndulaError, Unreadable
from undula.readers.options import ReadOptions
from undula.readers.prose import columns, json_lines
from undula.readers.prose.lines import PART, Record, bad_byte, decoding, each_line, whole
from undula.readers.sources import about, files_in, open_bytes, plain_name

__all__ = ["FIELD", "Record", "codec", "corpus_files", "holds_records", "read", "read_texts"]

FIELD = "text"
_JSON_LINES, _CSV = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
_OPENS_RECORD = re.compile(r'\s*\{[ \t]*"')
_OPENS_DOCUMENT = re.compile(r"\s*(\[|\{\s*$)")
_NOTES = re.compile("readme|licen[cs]e|_", re.IGNORECASE)  # that lie beside a data set's records
log = logging.getLogger("undula")


def holds_records(path: Path) -> bool:
    return plain_name(path).lower().endswith((*_JSON_LINES, *_CSV, ".parquet"))


def corpus_files(paths: Iterable[Path]) -> list[Path]:
    """With each folder's files in its place."""
    files = []
    for path in paths:
        if str(path) != "-" and not path.exists():
            raise Unreadable(f"{path}: No such file or directory")
        if any(map(holds_records, found := files_in(path))):
            found = [file for file in found if holds_records(file) or not _NOTES.match(file.name)]
        if not found:
            raise Invalid(f"{path} holds no files")
        files += found
    return files


def codec(encoding: str | None) -> str:
    return codecs.lookup(ReadOptions(encoding=encoding).encoding or "utf-8").name.removesuffix("-sig")


def read(
    path: Path,
    field: str | None = None,
    lines: bool = False,
    encoding: str | None = None,
    prefix: str = "",
    at_once: bool = True,
) -> Iterator[Record]:
    """A file's records; or else its whole text, if `at_once` and not `lines`; or else its lines.

    A bad line is a record whose text is its error.
    """
    name, encoding = plain_name(path).lower(), codec(encoding)
    with ExitStack() as stack, about(path), decoding(encoding):
        stream = stack.enter_context(open_bytes(path))
        if stream.peek(4).startswith(b"PAR1"):
            yield from columns.parquet_records(prefix, stream, field or FIELD)
            return
        newline = "" if name.endswith((*_JSON_LINES, *_CSV)) else "\n"
        file = io.TextIOWrapper(
            stream, "utf-8-sig" if encoding == "utf-8" else encoding, "surrogateescape", newline
        )
        head = [file.readline(PART)]
        while head[-1].isspace() and len(head) < PART:
            head.append(file.readline(PART))
        if "\0" in head[-1] and (error := bad_byte("it", head[-1])):
            raise error
        plain = not (field or holds_records(path) or _OPENS_RECORD.match(head[-1]))
        if plain and at_once and not lines:
            stack.pop_all()
            yield Record(str(path), whole(str(path), "".join(head), file))
            return
        if len(head[-1]) == PART and not head[-1].endswith("\n"):
            head[-1] += file.readline()
        yield from _split(prefix, name, head[-1], filter(None, chain(head, file)), field, lines or plain)


def _split(
    prefix: str, name: str, first: str, rest: Iterator[str], field: str | None, lines: bool
) -> Iterator[Record]:
    """By what the file is called, and by its first line that is not empty."""
    is_csv, key = name.endswith(_CSV), field or FIELD
    if (
        lines
        and not field
        and not (columns.header_in(first, key) if is_csv else json_lines.has_text(first, key))
    ):
        return each_line(prefix, rest)
    if is_csv or (not first.lstrip().startswith("{") and columns.header_in(first, key)):
        return columns.csv_records(prefix, rest, key)
    if _OPENS_DOCUMENT.match(first) and name.endswith(_JSON_LINES):
        raise Unreadable("it is one JSON document; expected an object on each line, as `jq -c '.[]'` writes")
    return json_lines.records(prefix, rest, key)


def read_texts(
    paths: Sequence[Path], field: str | None = None, lines: bool = False, encoding: str | None = None
) -> list[str]:
    """All the texts of these files and folders. Lines and records that cannot be read are left out, if they are few."""
    texts: list[str] = []
    errors: list[UndulaError] = []
    for path in corpus_files(paths):
        for record in read(path, field, lines, encoding, f"{path}: "):
            if isinstance(record.text, UndulaError):
                errors.append(record.text)
            elif re.search("[\ud800-\udfff]", text := "".join(record.text)):
                errors.append(Invalid(f"{record.name} has a lone surrogate; expected valid Unicode"))
            elif text.strip():
                texts.append(text)
    if len(errors) > len(texts):
        raise errors[0]
    if errors:
        log.warning("%s of the lines or records are left out. The first: %s", f"{len(errors):,}", errors[0])
    return texts

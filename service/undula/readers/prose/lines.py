"""What every kind of text file is read into, and the plainest two: a whole file, and its lines."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple, TextIO

from undula.core.errors import UndulaError, Unreadable, option
from undula.readers.sources import about

PART = 2**16  # characters of a whole file that are read at a time
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")  # what the surrogateescape handler leaves for a bad byte


class Record(NamedTuple):
    name: str
    text: str | Iterator[str] | UndulaError  # a whole file's is read only as it is used
    original: str = ""  # as it came, with its line end
    fields: str | None = None  # as a JSON object, unless it is plain text
    header: str = ""  # what a file of such originals starts with

    @property
    def is_whole(self) -> bool:
        return not self.original


def bad_byte(name: str, text: str) -> Unreadable | None:
    if text.isascii() or not (found := _ESCAPED_BYTE.search(text)):
        return None
    near = text[max(found.start() - 30, 0) : found.end() + 10].encode(errors="surrogateescape")
    advice = f"name the file's encoding with {option('encoding')}"
    return Unreadable(f"{name} is not UTF-8, near {near!r}; {advice}", "encoding")


def printable(line: str) -> str:
    return line.rstrip("\r\n").encode(errors="surrogateescape").decode(errors="backslashreplace")


@contextmanager
def decoding(encoding: str) -> Iterator[None]:
    """For the faults that cannot be left to a line, as in UTF-16."""
    try:
        yield
    except UnicodeError as error:
        raise Unreadable(f"it is not {encoding} ({error})", "encoding") from None


def whole(name: str, head: str, file: TextIO) -> Iterator[str]:
    """The text exactly as the file has it. Closes the file."""
    number = 1
    with file, about(name), decoding(file.encoding):
        for part in chain([head], iter(lambda: file.read(PART), "")):
            for offset, line in enumerate(part.split("\n")):
                if error := bad_byte(f"line {number + offset}", line):
                    raise error
            number += part.count("\n")
            yield part


def each_line(prefix: str, lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        name = f"{prefix}line {number}"
        yield Record(name, bad_byte(name, line) or line.removesuffix("\n").removesuffix("\r"), line)

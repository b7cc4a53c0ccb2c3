"""Text to lines, and lines to cells: the separator and the decimal mark."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from math import nan
from typing import IO, NamedTuple

import numpy as np

from undula.core.errors import Invalid, TooLarge, Unreadable, option
from undula.readers.dates import is_moment
from undula.readers.options import DECIMALS, SEPARATORS, ReadOptions
from undula.readers.table import MOST_COLUMNS, Integers

FIRST_CHUNK, CHUNK = 1 << 16, 1 << 20  # Characters. The first's lines are looked at one by one.
LONGEST_LINE = 1 << 22
CELL_LINES = 20  # The line breaks that a quoted cell may hold.
BLANK = ' \t,;|"\x1a\xa0\0'
SWAP_MARKS = str.maketrans(",.", ".,")

# Wider than what is parsed: a cell that was meant as a number must be reported, not taken for a caption.
NUMBER = re.compile(
    r"(?i)(?!\d+\.\d\d?\.)[-+−]?(?:[.,]?\d+(?:[.,'\xa0\u202f]\d+)*\.?(?:e[-+−]?\d+)?|nan|inf(?:inity)?)"
)
WHOLE = re.compile(r"[-+]?\d{1,15}(?:[.,]0*(?:[eE]\+?\d\d?)?)?")
# Quoted cells with line breaks, and the rest of their row. A stray quote must not swallow rows, which have numbers.
_IN_CELL = r'(?:[^"\n]|"")*+'
_BREAKS = rf'"{_IN_CELL}(?:\n(?![^"\n]*?[,;\t|][-+.\d]+[,;\t|\n]|[-+.:/ \d]+[,;\t|\n]){_IN_CELL}){{1,{CELL_LINES}}}"'
_BROKEN_CELL = re.compile(rf'(?m)^(?:(?:"{_IN_CELL}"|[^"\n])*+(?<![^,;\t|\n]){_BREAKS})++.*')
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Chunk(NamedTuple):
    """Whole lines, each with its line end."""

    start: int
    text: str

    def since(self, line: int) -> "Chunk":
        skipped = max(line - self.start, 0)
        return Chunk(line, "".join(self.text.split("\n", skipped)[skipped:])) if skipped else self

    def lines(self) -> tuple[Integers, list[str]]:
        """Those that hold anything, with their numbers."""
        lines = self.text.split("\n")[:-1]
        keep = np.fromiter(map(bool, map(str.strip, lines, repeat(BLANK))), bool, len(lines))
        if '""' in self.text and '""' in lines:  # An empty cell, where there is only one column.
            keep |= [line == '""' for line in lines]
        kept = lines if keep.all() else list(compress(lines, keep.tolist()))
        return np.flatnonzero(keep) + self.start, kept


def chunks(stream: IO[bytes], options: ReadOptions) -> Iterator[Chunk]:
    """The text up to `last_line`, without the stretches that hold nothing."""
    reader, last = io.TextIOWrapper(stream, options.encoding or "utf-8"), options.last_line
    start, size, single = 1, FIRST_CHUNK, False
    try:
        while (last is None or start <= last) and (text := reader.read(size)):
            rest = reader.readline(LONGEST_LINE)
            text = (text.removeprefix("\ufeff") if start == 1 else text) + rest
            if single := (text.startswith("'") if start == 1 else single):  # As PhysioNet quotes its cells.
                text = text.replace("'", '"')
            if '"' in text and are_quoted(text, "\n"):
                for _ in range(CELL_LINES):  # The chunk may end inside a cell.
                    if text.count('"') % 2 and len(text) < LONGEST_LINE:
                        text += (rest := reader.readline(LONGEST_LINE))
                text = _BROKEN_CELL.sub(_on_one_line, text)
            text += "" if text.endswith("\n") else "\n"
            count = text.count("\n")
            if len(rest) == LONGEST_LINE:
                raise TooLarge(
                    f"line {start + count - 1} has over {LONGEST_LINE:,} characters, which is the limit"
                )
            if last and last < start + count - 1:
                text = "\n".join([*text.split("\n")[: last - start + 1], ""])
            if text.lstrip(BLANK + "\n"):
                yield Chunk(start, text)
            start, size = start + count, CHUNK
    except UnicodeError as error:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f", near {error.object[max(error.start - 20, 0) : error.end + 10]!r}"
        raise Unreadable(
            f"the text is not in the encoding {options.encoding or 'UTF-8'}{near}; give {option('encoding')}, "
            "such as cp1252 for Western Windows programs, or utf-16"
        ) from None
    finally:
        if not stream.closed:
            reader.detach()


def are_quoted(text: str, mark: str) -> bool:
    """Does the mark ever stand inside quotes, or is a quote left open?"""
    others = bytes(set(range(256)) - {ord('"'), ord(mark)})
    return b'"' in text.encode(errors="replace").translate(None, others).replace(b'""', b"")


def _on_one_line(match: re.Match[str]) -> str:
    """Empty lines follow in place of the breaks, so that later lines keep their numbers."""
    return match[0].replace("\n", " ") + "\n" * match[0].count("\n")


def numbered(text: Iterable[Chunk]) -> Iterator[tuple[int, str]]:
    for chunk in text:
        numbers, lines = chunk.lines()
        yield from zip(numbers.tolist(), lines, strict=True)


def is_number(cell: str) -> bool:
    return len(cell) < 64 and bool(NUMBER.fullmatch(cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_moment(cell)


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str = "."

    @property
    def delimiter(self) -> str | None:
        return None if self.separator == " " else self.separator

    def cells(self, line: str, most: int = MOST_COLUMNS + 1) -> list[str]:
        if '"' not in line:
            return list(map(str.strip, line.split(self.delimiter, most)[:most]))
        try:
            cells = next(csv.reader([line.strip(" ")], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise Unreadable(f"the line that starts {line[:40]!r} cannot be split: {error}") from None
        return list(map(str.strip, cells[:most]))

    def with_points(self, text: str) -> str:
        """A point in a file of decimal commas becomes a comma, so 1.234 is refused and not misread."""
        return (text.translate(SWAP_MARKS) if self.decimal == "," else text).replace("−", "-")

    def number(self, cell: str) -> float:
        try:
            return nan if not cell or "_" in cell else float(self.with_points(cell))
        except ValueError:
            return nan


def settle_dialect(above: Sequence[str], sample: Sequence[str], ahead: str, options: ReadOptions) -> Dialect:
    """From a sample of the lines of numbers, the lines above them, and the text `ahead` for rare marks."""
    separator = SEPARATORS[options.separator] if options.separator else _separator(above, sample, options)
    if options.decimal:
        return Dialect(separator, DECIMALS[options.decimal])
    rows = [Dialect(separator).cells(line, 64) for line in sample]
    numbers = [(place, cell) for row in rows for place, cell in enumerate(row) if is_number(cell)]
    commas = [(place, cell) for place, cell in numbers if cell.rfind(",") > cell.rfind(".")]
    points = [(place, cell) for place, cell in numbers if cell.rfind(".") > cell.rfind(",")]
    if not commas and not points:
        return Dialect(separator, "," if separator != "," and ahead.count(",") > ahead.count(".") else ".")
    sure = [sum(not _THOUSANDS.fullmatch(cell) for _, cell in marked) for marked in (commas, points)]
    if any(sure):
        return Dialect(separator, "," if sure[0] > sure[1] else ".")
    bare = {place for place, cell in numbers if cell.lstrip("+-").isdigit()}
    doubtful = [point for point in points if point[0] in bare] if separator == ";" else commas
    if doubtful:
        raise Invalid(
            f"column {doubtful[0][0] + 1} holds {doubtful[0][1]!r}, whose mark may be a decimal mark or a "
            f"thousands separator; give {option('decimal')} comma or {option('decimal')} point, and save numbers "
            "without grouping"
        )
    return Dialect(separator, "," if commas else ".")


def _separator(above: Sequence[str], sample: Sequence[str], options: ReadOptions) -> str:
    """The one that leaves the most digits in cells that are numbers or dates."""

    def digits(separator: str) -> int:
        cells = (cell for line in sample[-6:] for cell in Dialect(separator).cells(line, 32))
        return sum(sum(map(str.isdigit, cell)) for cell in cells if is_value(cell))

    common = [mark for mark in SEPARATORS.values() if 2 * sum(mark in line for line in sample) > len(sample)]
    if len(common) > 1:
        # Cut to one length, so that each separator is judged on the same digits.
        sample = [line[:64] if len(line) > 1024 else line for line in sample]
        return max(common, key=digits)
    if common == [","] and all(re.fullmatch(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?", line) for line in sample):
        return _comma_or_one_column(above, sample, options)
    # One column: a separator that its numbers do not hold keeps a name of several words whole.
    return common[0] if common else "\t"


def _comma_or_one_column(above: Sequence[str], sample: Sequence[str], options: ReadOptions) -> str:
    """Is 1,5 two whole numbers or one and a half?"""
    if options.decimal:
        return "\t" if options.decimal == "comma" else ","
    header = next((line for line in reversed(above) if not is_number(line)), "")
    if "," in header:
        return ","
    if any(re.search(r"^-0,|,0\d|[eE]", line) for line in sample):
        return "\t"
    steps = np.diff([float(line.partition(",")[0][:30]) for line in sample])
    if len(steps) > 1 and steps[0] > 0 and (steps == steps[0]).all():
        return ","
    if header:
        return "\t"
    raise Invalid(
        f"a line such as {sample[0][:40]!r} may be two columns or one number with a decimal comma; "
        f"give {option('separator')} comma or {option('decimal')} comma"
    )

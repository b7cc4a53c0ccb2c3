"""Find the block of numbers in delimited text, and the header above it, from the first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from statistics import median_high

from undula.core.errors import Invalid, Unreadable
from undula.readers import words
from undula.readers.options import ReadOptions
from undula.readers.text import Dialect, is_number, is_value, numbered, settle_dialect

HEAD_LINES = 1000
HEAD_CHARACTERS = 1 << 18
SAMPLE_LINES = 16

_ALMOST_NUMBER = re.compile(r"[-+−(<>$€£]?[.,]?\d")
_ENDS_IN_DECIMAL = re.compile(r"[^:=]* [-+]?\d+[.,]\d+|[-+]?\d+[.,]\d+ ?\w+")

Row = list[str]


@dataclass(frozen=True)
class Block:
    dialect: Dialect
    first_line: int
    kinds: list[str]  # For each column: "number", "date", "text" or "empty".
    names: Row  # Empty when there is no header.
    subtitles: Row
    sample: list[Row]


def find_block(data: bytes, options: ReadOptions) -> Block:
    numbers, lines = _head(data, options)
    begin = sum(number < (options.first_line or 0) for number in numbers)
    candidates = [at for at in range(begin, len(lines)) if re.search(r"\d", lines[at])]
    chosen = candidates[len(candidates) // 2 if len(candidates) > 2 else -1 :][-SAMPLE_LINES:]
    if not chosen:
        raise Unreadable("no numbers were found; expected delimited text, .npy, WAV, or a UCR .tsv or .ts")
    dialect = settle_dialect(data, lines[: chosen[0]], [lines[at] for at in chosen], options)
    sample = [dialect.cells(lines[at]) for at in chosen]
    kinds = [_kind(cells) for cells in zip_longest(*sample, fillvalue="")][: median_high(map(len, sample))]
    used = [place for place, kind in enumerate(kinds) if kind in ("number", "date")]
    if not used:
        raise Unreadable(
            f"no column of numbers was found: line {numbers[chosen[0]]} is {lines[chosen[0]][:60]!r}; "
            "--separator and --first-line say where to look"
        )

    def values(at: int) -> Row:
        return _pick(dialect.cells(lines[at]), used)

    start = begin
    if options.first_line is None:
        complete = (at for at in candidates if all(map(is_value, values(at))))
        start = next(complete, chosen[0])
        rising = is_rising([_pick(row, used)[0] for row in sample], dialect)
        while start and _is_damaged(values(start - 1), values(start - 2) if start > 1 else [], rising):
            start -= 1
        if len(used) > 2 and values(start) == list(map(str, range(len(used)))) and "." in "".join(sample[-1]):
            raise Invalid(
                f"line {numbers[start]} may be readings or the columns' numbers; "
                f"give --first-line {numbers[start]} or --first-line {numbers[start] + 1}"
            )
    above = [_captions(line, dialect, len(kinds)) for line in reversed(lines[max(start - 50, 0) : start])]
    names, subtitles = _header(above, used)
    for place, name in enumerate(names[: len(kinds)]):
        # Times in a spelling that is not known must be reported, not passed over as words.
        timed = words.says(words.PERHAPS_TIME, name) and re.search(r"\d", _pick(sample[0], [place])[0])
        if kinds[place] == "text" and timed and options.time_column is None:
            kinds[place] = "date"
    return Block(dialect, numbers[start], kinds, names, subtitles, sample)


def is_rising(cells: Sequence[str], dialect: Dialect) -> bool:
    return all(before < after for before, after in pairwise(map(dialect.number, cells)))


def _head(data: bytes, options: ReadOptions) -> tuple[list[int], list[str]]:
    if b"\0" in data[:4096]:
        raise Unreadable(
            "this is not UTF-8 text, .npy or WAV; save a spreadsheet or UTF-16 text as CSV (UTF-8)"
        )
    numbers: list[int] = []
    lines: list[str] = []
    size = 0
    for number, line in numbered(data, max((options.first_line or 1) - 50, 1), options.last_line):
        numbers.append(number)
        lines.append(line)
        size += len(line) if number >= (options.first_line or 1) else 0
        if len(lines) == HEAD_LINES or (size > HEAD_CHARACTERS and len(lines) > 3):
            break
    return numbers, lines


def _pick(row: Row, places: Sequence[int]) -> Row:
    return [row[place] if place < len(row) else "" for place in places]


def _kind(cells: Sequence[str]) -> str:
    if all(map(is_number, cells)):
        return "number"
    counts = Counter(map(_kind_of_cell, cells))
    if 2 * (counts["number"] + counts["date"]) >= len(cells):
        return "date" if counts["date"] > counts["number"] else "number"
    return "text" if counts["text"] > counts["empty"] else "empty"


def _kind_of_cell(cell: str) -> str:
    if is_value(cell):
        return "number" if is_number(cell) else "date"
    return "number" if _ALMOST_NUMBER.match(cell) else "text" if cell else "empty"


def _is_damaged(cells: Row, above: Row, rising: bool) -> bool:
    """Is this row, just above the first complete one, a row of readings and not a header or a setting?"""
    if is_value(cells[0]):
        return True
    if _is_header(cells) and any(map(is_number, cells)):
        return False
    if not any(map(is_value, cells)):
        missing = all(words.MISSING.fullmatch(cell) for cell in cells if cell)
        dirty = _is_header(above) and all(_ENDS_IN_DECIMAL.fullmatch(cell[:64]) for cell in cells)
        return dirty or (missing and not set(cells) <= {"", "-"}) or (cells == [""] and _is_header(above))
    first = cells[0][:64]
    if (
        not first
        or words.MISSING.fullmatch(first)
        or _ALMOST_NUMBER.match(first)
        or _ENDS_IN_DECIMAL.fullmatch(first)
    ):
        return True
    # A word and then numbers. It is a setting unless a header, or more readings, stand right above it.
    if above and is_value(above[0]):
        return True
    return all(cells) and _is_header(above) and (not rising or _names_time(above))


def _captions(line: str, dialect: Dialect, width: int) -> Row:
    line = re.sub(r"^\s*(?:[#%]+|//) *(?=[\w\"])", "", line)
    if dialect.separator != " " or '"' in line:
        return dialect.cells(line)
    cells = re.split(r"\s\s+|\t", line.strip(), maxsplit=width)
    if len(cells) != width:
        cells = re.findall(r"\S+(?: [(\[][^\s)\]]*[)\]])?", line[:HEAD_CHARACTERS])
    # Spaces cannot mark an empty cell, so a short header names the last columns.
    return [""] * (width - len(cells)) + cells if min(2, width) <= len(cells) <= width else []


def _header(above: list[Row], used: list[int]) -> tuple[Row, Row]:
    """Names and subtitles, from the rows above the block, nearest first."""
    headers: list[Row] = []
    for row in above:
        cells = _pick(row, used)
        if _is_header(cells, over_header=bool(headers)):
            headers.append(row)
        elif any(map(is_value, cells)) and not headers:
            break
    if not headers:
        return [], []
    nearest = _pick(headers[0], used)
    for row in headers[1:]:
        cells = _pick(row, used)
        distinct = len(set(cells)) == len(cells) and all(cells[1:])
        if distinct and _is_subtitle(nearest, cells):
            return row, headers[0]
    return headers[0], []


def _is_header(cells: Row, *, over_header: bool = False) -> bool:
    if not any(cells) or cells[0].endswith(("=", ":")) or (len(cells) > 1 and not any(cells[1:])):
        return False
    if not any(map(is_value, cells)):
        return True
    # Channels that are named 1, 2, ... beside a time column or an unnamed index.
    counted = all(cell.isdecimal() and len(cell) < 5 for cell in cells[1:]) and not is_value(cells[0])
    if not counted or not is_rising(cells[1:], Dialect(",")) or int(cells[1]) > 8:
        return False
    axis = _names_time(cells[:1]) or words.says(words.INDEX, cells[0]) or cells[:2] == ["", "0"]
    return axis or (over_header and cells[1:3] == ["1", "2"])


def _is_subtitle(cells: Row, names: Row) -> bool:
    filled = [cell for cell in cells if cell]
    units = sum(bool(words.UNIT.fullmatch(cell[:40]) or _is_unit_of_time(cell)) for cell in filled)
    return (
        len(set(filled)) < len(filled)
        or 2 * units > len(filled)
        or (
            (_names_time(names) and not _names_time([cell for cell in filled if not _is_unit_of_time(cell)]))
            and len(names) > 1
        )
    )


def _is_unit_of_time(cell: str) -> bool:
    return " " not in words.words(cell) and words.seconds_in(cell) is not None


def _names_time(cells: Row) -> bool:
    return words.says(words.PERHAPS_TIME, *cells[:8], *cells[-1:])

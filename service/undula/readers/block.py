"""Find the block of numbers in delimited text, and the header above it, from the first lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile, zip_longest
from statistics import median_high

from undula.core.errors import Invalid, Unreadable, option
from undula.readers import words
from undula.readers.captions import ABOVE, find_settings
from undula.readers.cells import ALMOST_NUMBER, kind_of, read_matrix
from undula.readers.options import ReadOptions
from undula.readers.text import Chunk, Dialect, is_number, is_value, numbered, settle_dialect
from undula.readers.units import is_unit

HEAD_LINES = 1000
HEAD_CHARACTERS = 1 << 18
SAMPLE_LINES = 16

_DIGIT = re.compile(r"\d")
_ENDS_IN_DECIMAL = re.compile(r"[^:=]* [-+]?\d+[.,]\d+|[-+]?\d+[.,．]\d+ ?\w+")

Row = list[str]


@dataclass(frozen=True)
class Block:
    dialect: Dialect
    first_line: int
    kinds: list[str]  # For each column: "number", "date", "text" or "empty".
    names: Row  # One for each column, and empty where the file gives none.
    subtitles: Row
    sample: list[Row]
    sample_rate: float | None  # As a setting states it.


def find_block(head: Sequence[Chunk], options: ReadOptions) -> Block:
    numbers, lines = _first_lines(head, options)
    begin = sum(number < (options.first_line or 0) for number in numbers)
    candidates = [at for at in range(begin, len(lines)) if _DIGIT.search(lines[at])]
    chosen = candidates[len(candidates) // 2 if len(candidates) > 2 else -1 :][-SAMPLE_LINES:]
    if not chosen:
        raise Unreadable("no numbers were found; expected a table of them")
    dialect = settle_dialect(lines[: chosen[0]], [lines[at] for at in chosen], head[-1].text, options)
    sample = [dialect.cells(lines[at]) for at in chosen]
    kinds = ["number"] * (width := median_high(map(len, sample)))
    if not all(sample[0]) or read_matrix("".join(f"{lines[at]}\n" for at in chosen), dialect, width) is None:
        kinds = [kind_of(cells) for cells in zip_longest(*sample, fillvalue="")][:width]
    used = [place for place, kind in enumerate(kinds) if kind in ("number", "date")]
    if not used:
        raise Unreadable(
            f"no column of numbers was found: line {numbers[chosen[0]]} is {lines[chosen[0]][:60]!r}; "
            f"{option('separator')} and {option('first_line')} say where to look"
        )

    def values(at: int) -> Row:
        return _pick(dialect.cells(lines[at]), used)

    start = begin
    if options.first_line is None:
        if kinds[0] == "empty":  # Captions in a column that is empty further down, and then a header.
            captioned = list(takewhile(lambda at: dialect.cells(lines[at])[0], range(min(chosen[0], ABOVE))))
            begin = max((at for at in captioned if all(map(_is_word, values(at)))), default=0)
        start = next((at for at in candidates if at >= begin and all(map(is_value, values(at)))), chosen[0])
        rising = is_rising([_pick(row, used[:1])[0] for row in sample], dialect)
        while start and _is_damaged(values(start - 1), values(start - 2) if start > 1 else [], rising):
            start -= 1
        if len(used) > 2 and values(start) == list(map(str, range(len(used)))) and "." in "".join(sample[-1]):
            raise Invalid(
                f"line {numbers[start]} may be readings or the columns' numbers; give {option('first_line')} "
                f"{numbers[start]} or {option('first_line')} {numbers[start] + 1}"
            )
    above = lines[max(start - ABOVE, 0) : start]
    names, subtitles = _header([_captions(line, dialect, len(kinds)) for line in reversed(above)], used)
    for place, name in enumerate(names[: len(kinds)]):
        # Times in a spelling that is not known must be reported, not passed over as words.
        unread = kinds[place] == "text" and options.time_column is None
        if unread and words.says(words.PERHAPS_TIME, name) and _DIGIT.search(_pick(sample[0], [place])[0]):
            kinds[place] = "date"
    beside = lines[start : start + ABOVE] if kinds.count("empty") > 1 else []
    settings = find_settings(
        list(map(dialect.cells, above)), list(map(dialect.cells, beside)), kinds, dialect
    )
    kinds += ["empty"] * (len(names) - len(kinds))
    names, subtitles = (
        [cell or stated.get(place, "") for place, cell in enumerate(_pick(row, range(len(kinds))))]
        for row, stated in ((names, settings.names), (subtitles, settings.units))
    )
    if words.says(words.TIME, names[used[0]]) and not words.seconds_in(names[used[0]]):
        subtitles[used[0]] = subtitles[used[0]] or settings.time_unit
    return Block(dialect, numbers[start], kinds, names, subtitles, sample, settings.sample_rate)


def is_rising(cells: Sequence[str], dialect: Dialect) -> bool:
    return all(before < after for before, after in pairwise(map(dialect.number, cells)))


def read_head(text: Iterator[Chunk], options: ReadOptions) -> list[Chunk]:
    """Enough chunks to find the block in."""
    head: list[Chunk] = []
    first, count = options.first_line or 1, 0
    for chunk in text:
        end = chunk.start + chunk.text.count("\n")
        head += [chunk.since(first - ABOVE)] if end > first - ABOVE else []
        count += max(end - max(chunk.start, first), 0)
        if count >= HEAD_LINES or (len(head) > 1 and count > 3):
            break
    return head


def _first_lines(head: Sequence[Chunk], options: ReadOptions) -> tuple[list[int], list[str]]:
    numbers: list[int] = []
    lines: list[str] = []
    size = 0
    for number, line in numbered(head):
        numbers.append(number)
        lines.append(line)
        size += len(line) if number >= (options.first_line or 1) else 0
        if len(lines) == HEAD_LINES or (size > HEAD_CHARACTERS and len(lines) > 3):
            break
    return numbers, lines


def _is_word(cell: str) -> bool:
    return bool(cell) and not is_value(cell) and not words.MISSING.fullmatch(cell)


def _pick(row: Row, places: Sequence[int]) -> Row:
    return [row[place] if place < len(row) else "" for place in places]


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
        or ALMOST_NUMBER.match(first)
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
    if len(headers) < 2:
        return headers[0] if headers else [], []
    names, subtitles = headers[0], list[str]()
    for row in headers[1:]:
        cells, below = _pick(row, used), _pick(names, used)
        distinct = len(set(cells)) == len(cells) and all(cells[1:])
        if distinct and (_are_units(below) if subtitles else _is_subtitle(below, cells)):
            names, subtitles = row, names
    return names, subtitles


def _is_header(cells: Row, *, over_header: bool = False) -> bool:
    if not any(cells) or cells[0].endswith(("=", ":")) or (len(cells) > 1 and not any(cells[1:])):
        return False
    if not any(map(is_value, cells)):
        return len(cells) > 1 or "=" not in cells[0]
    # Channels that are named 1, 2, ... beside a time column or an unnamed index.
    counted = all(cell.isdecimal() and len(cell) < 5 for cell in cells[1:]) and not is_value(cells[0])
    if not counted or not is_rising(cells[1:], Dialect(",")) or int(cells[1]) > 8:
        return False
    axis = _names_time(cells[:1]) or words.says(words.INDEX, cells[0]) or cells[:2] == ["", "0"]
    return axis or (over_header and cells[1:3] == ["1", "2"])


def _is_subtitle(cells: Row, names: Row) -> bool:
    filled = [cell for cell in cells if cell]
    timed = len(names) > 1 and _names_time(names)
    untimed = not _names_time([cell for cell in filled if not _is_unit_of_time(cell)])
    return len(set(filled)) < len(filled) or _are_units(cells) or (timed and untimed)


def _are_units(cells: Row) -> bool:
    filled = [cell[:40] for cell in cells if cell]
    return 2 * sum(bool(words.UNIT.fullmatch(c) or is_unit(c) or _is_unit_of_time(c)) for c in filled) > len(
        filled
    )


def _is_unit_of_time(cell: str) -> bool:
    return " " not in words.words(cell) and words.seconds_in(cell) is not None


def _names_time(cells: Row) -> bool:
    return any(words.says(words.PERHAPS_TIME, cell) for cell in (*cells[:8], *cells[-1:]))

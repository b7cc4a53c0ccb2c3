"""Choose the reader for a source. The content decides the format; the name matters only to the UCR layout."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO

from undula.core.errors import Invalid, TooLarge, Unreadable, option
from undula.readers import binary, containers, frames, rows
from undula.readers.block import find_block, read_head
from undula.readers.delimited import read_tables
from undula.readers.isolated import isolated
from undula.readers.options import ReadOptions
from undula.readers.sources import UNLIMITED, Source, Uploaded, is_file, limit_of, open_bytes, plain_name
from undula.readers.table import Signal, Table, join
from undula.readers.text import chunks

Content = Table | list[Signal]

_STREAMED = {
    rb"(RIFF|RIFX|RF64)....WAVE": binary.read_sound,
    rb"fLaC": binary.read_sound,
    rb"\x93NUMPY": binary.read_npy,
    rb"PAR1\x15": frames.read_parquet,
}
_WHOLE = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": containers.read_sheet,
    rb"MATLAB \d\.\d MAT-file": containers.read_matlab,
    rb"(0 {7}|\xffBIOSEMI)[^\n]{160}\d\d\.\d\d\.": containers.read_edf,
    rb"TDSm": containers.read_tdms,
}
_NOT_READ = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0": "an image",
    rb"%PDF-": "a PDF document",
    rb"\x89HDF": "an HDF5 file",
    rb"OggS|ID3[\2-\4]|....ftyp[Mim]": "compressed audio or video",
    rb"(#\d{10})?WAVEDESC": "a LeCroy oscilloscope's own format",
}


def read_content(source: Source, options: ReadOptions, piece: int = UNLIMITED) -> Iterator[Content]:
    """Signals, or a table in pieces of at least so many numbers."""
    held: list[Table] = []
    first, length = True, 0
    for part in _parts(source, options):
        if not isinstance(part, Table):
            yield part
            return
        width = len(part.columns)
        # The newest part stays behind, so that the last piece is never a few rows.
        if len(held) > 1 and length * width >= piece and length >= width:
            yield join(held[:-1])
            held, first, length = held[-1:], False, 0
        length += len(held[-1]) if held else 0
        held.append(part)
    if not held:
        raise Unreadable("no numbers were found; expected a table of them")
    table, held = join(held), []
    width, settled = len(table.columns), options.layout or options.columns or table.plain
    if (
        first
        and not settled
        and width > len(table)
        and width >= rows.SHORTEST
        and not any(c.name for c in table.columns)
    ):
        layout = option("layout")
        raise Invalid(
            f"the file has {len(table)} rows of {width} columns and no header, so each row may be a signal; "
            f"give {layout} rows, {layout} ucr if each starts with its label, or {layout} columns"
        )
    yield table


def _parts(source: Source, options: ReadOptions) -> Iterator[Content]:
    if not is_file(source):
        yield frames.read_frame(source, options)
        return
    limit = limit_of(source)
    with open_bytes(source) as stream:
        if not (head := stream.peek(4096)[:4096]):
            raise Unreadable("the file is empty")
        for magic, streamed in _STREAMED.items():
            if _starts(head, magic):
                yield from streamed(stream, options, limit)
                return
        for magic, reader in _WHOLE.items():
            if _starts(head, magic):
                if isinstance(source, Uploaded) and source.hurried:
                    raise TooLarge("this format takes time to read at any size")
                run = partial(isolated, reader) if limit < UNLIMITED else reader
                content = run(stream.read(), options, limit)
                if isinstance(content, bytes):
                    yield from _text(
                        io.BytesIO(content), "", replace(options, separator="tab", encoding=None), limit
                    )
                else:
                    yield content
                return
        _refuse_binary(head, options)
        yield from _text(stream, plain_name(source).lower(), options, limit)


def _text(stream: IO[bytes], name: str, options: ReadOptions, limit: int) -> Iterator[Content]:
    rest = chunks(stream, options)
    head = read_head(rest, options)
    if head and rows.is_ts(head[0].text):
        yield rows.read_ts(chain(head, rest), limit)
        return
    block = find_block(head, options)
    text = chain([chunk.since(block.first_line) for chunk in head], rest)
    by_column = options.columns or options.time_column or options.label_column
    layout = options.layout or ("ucr" if not by_column and rows.is_ucr(name, block) else "columns")
    if layout == "columns":
        yield from read_tables(text, block, options, limit)
    else:
        yield rows.read_rows(text, block, limit, labelled=layout == "ucr")


def _refuse_binary(head: bytes, options: ReadOptions) -> None:
    kind = next((kind for magic, kind in _NOT_READ.items() if _starts(head, magic)), None)
    if not kind and not options.encoding:
        # Text of two bytes a letter is told from a binary file only to name the right remedy.
        if _starts(head, rb"\xff\xfe|\xfe\xff|\0?([\t-~]\0){8}"):
            order = "" if head[0] > 0xFD else "-le" if head[0] else "-be"
            raise Unreadable(
                f"the text is not in the encoding UTF-8; give {option('encoding')} utf-16{order}"
            )
        # Random bytes hold one of these in thirty, and text at most a stray one, or padding at its end.
        if len(re.findall(rb"[\0-\x08]", text := head.rstrip(b"\0"))) > max(len(text) / 100, 1):
            kind = "a binary file of a format that is not known"
    if kind:
        raise Unreadable(
            f"this is {kind}, which is not read; export the numbers as delimited text, WAV, FLAC, .npy, Parquet, "
            "xlsx, MATLAB, EDF or TDMS"
        )


def _starts(data: bytes, magic: bytes) -> bool:
    return bool(re.match(magic, data, re.DOTALL))

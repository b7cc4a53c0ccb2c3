"""Bytes from a path, standard input or an upload, unpacked where needed."""

import io
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

from undula.core.errors import TooLarge, UndulaError, Unreadable

UNLIMITED = 1 << 48
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "icon\r", "$recycle.bin", "@eadir"}
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# How each kind of packed data starts, and the module that opens it. zstd may start with a skippable frame.
_PACKED = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _ZSTD,
    rb"BZh\d1AY&SY": "bz2",
    rb"\xfd7zXZ\0": "lzma",
}


@dataclass(frozen=True, eq=False)
class Uploaded:
    """A file that is in memory already, and may unzip to `limit` bytes."""

    name: str
    data: bytes
    limit: int = UNLIMITED
    hurried: bool = False  # Others wait, so a format that may be slow is TooLarge.

    def __str__(self) -> str:
        return self.name


File: TypeAlias = str | PathLike[str] | Uploaded
Source: TypeAlias = Any  # A File, a data frame, a dict of columns or an array.


def is_file(source: Source) -> bool:
    return isinstance(source, str | PathLike | Uploaded)


def name_of(source: Source) -> str:
    return str(source) if is_file(source) else "the table"


def limit_of(source: Source) -> int:
    return source.limit if isinstance(source, Uploaded) else UNLIMITED


def plain_name(file: File) -> str:
    """Without the suffix that packing adds."""
    return re.sub(r"(?i)\.(gz|zst|zstd|bz2|xz)$", "", str(file))


def entries(folder: Path) -> list[Path]:
    """In order, without hidden files and the like."""
    with about(folder):
        found = sorted(folder.iterdir())
    return [
        path for path in found if not path.name.startswith((".", "~$")) and path.name.lower() not in LITTER
    ]


def files_in(path: Path, parents: tuple[Path, ...] = ()) -> list[Path]:
    """Itself, or a folder's to any depth. Links are followed, unless they lead round in a circle."""
    if not path.is_dir():
        return [path]
    if (real := path.resolve()) in parents:
        return []
    return [file for entry in entries(path) for file in files_in(entry, (*parents, real))]


def open_bytes(file: File) -> io.BufferedReader:
    """Stream a file, or standard input for "-". Opening and reading raise Unreadable."""
    with about(file):
        source: Any
        if isinstance(file, Uploaded):
            source = io.BytesIO(unzip(file.data, file.limit))
            return io.BufferedReader(source)
        if (piped := str(file) == "-") and sys.stdin is None:
            raise Unreadable("standard input is closed; give a file")
        source = open(sys.stdin.fileno() if piped else file, "rb", closefd=not piped)  # noqa: SIM115
        return io.BufferedReader(_Stream(source, file))


def unzip(data: bytes, limit: int) -> bytes:
    if len(data) > limit:
        raise TooLarge(f"the file has {len(data):,} bytes; the limit is {limit:,}")
    if not (packing := _packing(data)):
        return data
    whole = io.BytesIO()
    with _unpacking(packing), import_module(packing).open(_Rationed(data, whole)) as stream:
        while piece := stream.read(1 << 20):
            whole.write(piece)
            if whole.tell() > limit:
                raise TooLarge(
                    f"the file is over the limit of {limit:,} bytes, which also holds once unzipped"
                )
    return whole.getvalue()


def need(module: str, format_name: str) -> Any:
    """A library of the extra `formats`."""
    try:
        return import_module(module)
    except ImportError:
        raise Unreadable(
            f"reading {format_name} needs the extra `formats`: pip install '.[formats]'"
        ) from None


@contextmanager
def about(source: Source) -> Iterator[None]:
    """Name the file once in every error, and report what the system raises as Unreadable."""
    lead = f"{name_of(source)}: "
    try:
        yield
    except UndulaError as error:
        raise type(error)(lead + str(error).removeprefix(lead), error.code) from None
    except OSError as error:
        raise Unreadable(f"{lead}{error.strerror or error}") from None


def _packing(head: bytes) -> str | None:
    return next((module for magic, module in _PACKED.items() if re.match(magic, head)), None)


@contextmanager
def _unpacking(packing: str | None) -> Iterator[None]:
    try:
        yield
    except UndulaError:
        raise
    except Exception as error:  # Each library has error classes of its own.
        if not packing:
            raise
        kind = packing.rpartition(".")[2].replace("lzma", "xz")
        raise Unreadable(f"the {kind} data is damaged or cut short ({error})") from None


class _Stream(io.RawIOBase):
    def __init__(self, source: io.BufferedReader, file: File) -> None:
        self.source, self.file, self.packing = source, file, _packing(source.peek(10))
        self.content = import_module(self.packing).open(source) if self.packing else source

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return not self.packing and self.source.seekable()

    def seek(self, offset: int, whence: int = 0, /) -> int:
        return self.source.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with about(self.file), _unpacking(self.packing):
            data = self.content.read1(len(buffer))  # After a peek, readinto1 would wait on a live pipe.
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self.source.close()
        super().close()


class _Rationed(io.BytesIO):
    """Padding and empty members take time and unpack to nothing, and an upload may hold nothing else."""

    def __init__(self, data: bytes, output: IO[bytes]) -> None:
        super().__init__(data)
        self.output, self.start = output, time.thread_time()

    def read(self, size: int | None = -1, /) -> bytes:
        # bzip2, the slowest, unpacks several times faster than 4 MB a second.
        if time.thread_time() - self.start > 1 + self.output.tell() / 4e6:
            raise Unreadable("the packed data is in too many pieces; unzip it and zip it again")
        return super().read(size)

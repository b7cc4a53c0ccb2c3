"""Bytes from a path, standard input or an upload, gunzipped where needed."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from undula.core.errors import TooLarge, UndulaError, Unreadable

UNLIMITED = 1 << 48
GZIP = b"\x1f\x8b"


@dataclass(frozen=True, eq=False)
class Uploaded:
    """A file that is in memory already, and may unzip to `limit` bytes."""

    name: str
    data: bytes
    limit: int

    def __str__(self) -> str:
        return self.name


def open_bytes(path: Path | str) -> BinaryIO:
    """Stream a file, or standard input for "-". Opening and reading raise Unreadable."""
    with about(path):
        source = open(sys.stdin.fileno() if str(path) == "-" else path, "rb", closefd=str(path) != "-")  # noqa: SIM115
        return io.BufferedReader(_Stream(source, path))


def read_bytes(path: Path | str, limit: int = UNLIMITED) -> bytes:
    """All of what `open_bytes` streams."""
    with open_bytes(path) as stream:
        return _drain(stream, limit)


def unzip(data: bytes, limit: int) -> bytes:
    if len(data) > limit:
        raise TooLarge(f"the file has {len(data):,} bytes; the limit is {limit:,}")
    return _drain(gzip.GzipFile(fileobj=_Rationed(data)), limit) if data.startswith(GZIP) else data


@contextmanager
def about(name: Path | Uploaded | str) -> Iterator[None]:
    """Name the file in every error, and report what the system and gzip raise as Unreadable."""
    try:
        yield
    except UndulaError as error:
        raise type(error)(f"{name}: {error}", error.code) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"{name}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise Unreadable(f"{name}: {error.strerror or error}") from None


def _drain(stream: BinaryIO | gzip.GzipFile, limit: int) -> bytes:
    whole = io.BytesIO()
    while piece := stream.read(1 << 20):
        whole.write(piece)
        if whole.tell() > limit:
            raise TooLarge(f"the file is over the limit of {limit:,} bytes, which also holds once unzipped")
    return whole.getvalue()


class _Stream(io.RawIOBase):
    def __init__(self, source: io.BufferedReader, path: Path | str) -> None:
        self.source, self.path = source, path
        self.content = gzip.GzipFile(fileobj=source) if source.peek(2).startswith(GZIP) else source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with about(self.path):
            return self.content.readinto1(buffer)

    def close(self) -> None:
        self.source.close()
        super().close()


class _Rationed(io.BytesIO):
    """gzip reads padding and empty members a few bytes at a time, and an upload may hold nothing else."""

    reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads += 1
        if self.reads > 200_000 + self.tell() // 1024:
            raise Unreadable("the gzip data is in too many pieces; unzip it and zip it again")
        return super().read(size)

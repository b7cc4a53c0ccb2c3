"""The bundle: the folder that passes from training to serving."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from undula.core.errors import BadBundle, Invalid

FORMAT = 1
MANIFEST = "manifest.json"
GRAPH = "model.onnx"

Details = TypeVar("Details")


class Manifest(msgspec.Struct, frozen=True):
    format: int
    task: str
    details: dict[str, Any]  # the task's own: labels or variables, preprocessing, calibration
    files: dict[str, str]  # name -> SHA-256
    training: dict[str, Any] = {}
    scores: dict[str, Any] = {}


class _AnyFormat(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Bundle:
    name: str
    manifest: Manifest
    files: dict[str, bytes]

    @classmethod
    def assemble(cls, name: str, task: str, files: dict[str, bytes], **described: dict[str, Any]) -> "Bundle":
        hashes = {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}
        return cls(name, Manifest(FORMAT, task, files=hashes, **described), files)

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        name = Path(os.path.abspath(folder)).name
        manifest = read_manifest(folder)
        files = {}
        for file, expected in manifest.files.items():
            if Path(file).name != file:
                raise BadBundle(f"bundle {name!r} lists {file!r}, which is not a plain file name")
            files[file] = _read(folder / file)
            if hashlib.sha256(files[file]).hexdigest() != expected:
                raise BadBundle(f"bundle {name!r} is damaged: {file} does not match its manifest's SHA-256")
        return cls(name, manifest, files)

    def write(self, folder: Path) -> None:
        for file, data in self.files.items():
            write_atomically(folder / file, data)
        # Last, so that a half-written bundle is never served.
        write_atomically(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n")

    @cached_property
    def version(self) -> str:
        """A hash of all that affects the answers."""
        described = [self.manifest.task, self.manifest.details, self.manifest.files]
        return hashlib.sha256(msgspec.json.encode(described, order="sorted")).hexdigest()[:12]

    def details(self, shape: type[Details]) -> Details:
        try:
            return msgspec.convert(self.manifest.details, shape)
        except msgspec.ValidationError as error:
            raise BadBundle(f"bundle {self.name!r} has damaged details in its manifest: {error}") from None

    def file(self, name: str) -> bytes:
        if name not in self.files:
            raise BadBundle(f"bundle {self.name!r} is damaged: its manifest does not list {name}")
        return self.files[name]


def read_manifest(folder: Path) -> Manifest:
    text = _read(folder / MANIFEST)
    try:
        found = msgspec.json.decode(text, type=_AnyFormat).format
        if found > FORMAT:
            raise BadBundle(
                f"bundle {folder.name!r} has format {found}, and this Undula reads up to {FORMAT}: upgrade it"
            )
        return msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadBundle(f"bundle {folder.name!r} has a damaged {MANIFEST}: {error}") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadBundle(f"bundle {path.parent.name!r}: cannot read {path.name} ({error.strerror})") from None


def ensure_free(path: Path, overwrite: bool) -> None:
    if not overwrite and (path.is_file() or (path / MANIFEST).exists()):
        raise Invalid(f"{path} already exists; choose another --out, or pass --overwrite")


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    temporary.write_bytes(data)
    temporary.replace(path)

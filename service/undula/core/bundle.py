"""The bundle: the folder that passes from training to serving."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

import undula_models
from undula.core.errors import BadBundle, Invalid, NotFound, explain, option
from undula.core.versions import version_of

FORMAT = 2
MANIFEST = "manifest.json"
GRAPH = "model.onnx"
SHIPPED = Path(undula_models.__file__).parent


class Stored(BaseModel):
    """A part of a manifest. What this release does not know might change the answers, so it is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Manifest(Stored):
    format: int
    task: str
    details: dict[str, Any]  # the task's own: labels or variables, preprocessing, calibration
    files: dict[str, str]  # name -> SHA-256
    training: dict[str, Any] = {}
    scores: dict[str, Any] = {}


class _AnyFormat(BaseModel):
    format: int


Details = TypeVar("Details", bound=Stored)


@dataclass(frozen=True)
class Bundle:
    name: str
    manifest: Manifest
    files: dict[str, bytes]
    version: str

    @classmethod
    def assemble(cls, name: str, task: str, files: dict[str, bytes], **described: dict[str, Any]) -> "Bundle":
        hashes = {file: hashlib.sha256(data).hexdigest() for file, data in files.items()}
        return cls._of(name, Manifest(format=FORMAT, task=task, files=hashes, **described), files)

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        name = name_of(folder)
        manifest = read_manifest(folder)
        files = {}
        for file, expected in manifest.files.items():
            if Path(file).name != file:
                raise BadBundle(f"bundle {name!r} lists {file!r}, which is not a plain file name")
            files[file] = _read(folder / file)
            if hashlib.sha256(files[file]).hexdigest() != expected:
                raise BadBundle(f"bundle {name!r} is damaged: {file} does not match its manifest's SHA-256")
        return cls._of(name, manifest, files)

    @classmethod
    def _of(cls, name: str, manifest: Manifest, files: dict[str, bytes]) -> "Bundle":
        return cls(name, manifest, files, version_of(manifest.task, manifest.details, manifest.files))

    def write(self, folder: Path) -> None:
        # The manifest is last, so that a half-written bundle is never served.
        write_atomically(
            folder, self.files | {MANIFEST: self.manifest.model_dump_json(indent=2).encode() + b"\n"}
        )

    def changed(self, files: dict[str, bytes] | None = None, **parts: Any) -> "Bundle":
        """With other files, or other parts of the manifest, and the same version: for notes and migrations."""
        return replace(self, manifest=self.manifest.model_copy(update=parts), files=files or self.files)

    def details(self, shape: type[Details]) -> Details:
        try:
            return shape.model_validate(self.manifest.details)
        except ValidationError as error:
            raise BadBundle(
                f"bundle {self.name!r} has damaged details in its manifest: {_fault(error)}"
            ) from None

    def file(self, name: str) -> bytes:
        if name not in self.files:
            raise BadBundle(f"bundle {self.name!r} is damaged: its manifest does not list {name}")
        return self.files[name]


def name_of(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name


def read_manifest(folder: Path) -> Manifest:
    text = _read(folder / MANIFEST)
    try:
        found = _AnyFormat.model_validate_json(text).format
        if found > FORMAT:
            raise BadBundle(
                f"bundle {folder.name!r} has format {found}, and this Undula reads up to {FORMAT}: upgrade it"
            )
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise BadBundle(f"bundle {folder.name!r} has a damaged {MANIFEST}: {_fault(error)}") from None


def _fault(error: ValidationError) -> str:
    newer = error.errors()[0]["type"] == "extra_forbidden"
    return explain(error) + (" to this Undula; if a later one wrote it, upgrade" if newer else "")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadBundle(f"bundle {path.parent.name!r}: cannot read {path.name} ({error.strerror})") from None


def find(name: str | os.PathLike[str] | None, task: str | None = None, folder: Path = SHIPPED) -> Path:
    """A bundle's folder: by path, by name in `folder`, or as the only one there for `task`."""
    for path in () if name is None else (Path(name).expanduser(), folder / name):
        if (path / MANIFEST).exists():
            return path
    paths = [manifest.parent for manifest in sorted(folder.glob(f"*/{MANIFEST}"))]
    fitting = [path for path in paths if task in (None, read_manifest(path).task)]
    if name is None and len(fitting) == 1:
        return fitting[0]
    problem = f"there is no bundle {str(name)!r}" if name else f"{option('model')} is needed"
    names = [path.name for path in fitting]
    raise NotFound(f"{problem}; expected a bundle's folder, or one of {names}", "unknown_model")


def ensure_free(path: Path, overwrite: bool) -> None:
    if not overwrite and (path.is_file() or (path / MANIFEST).exists()):
        raise Invalid(f"{path} already exists; choose another {option('out')}, or pass {option('overwrite')}")


def write_atomically(folder: Path, files: dict[str, bytes]) -> None:
    """All are written before any takes its place, so a full disk leaves what was there."""
    temporary = {name: folder / f".{name}.{os.getpid()}" for name in files}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            temporary[name].write_bytes(data)
        for name, path in temporary.items():
            path.replace(folder / name)
    except OSError as error:
        raise Invalid(
            f"cannot write {', '.join(files)} in {folder}: {error.strerror}", "unwritable"
        ) from None
    finally:
        for path in filter(Path.exists, temporary.values()):
            path.unlink()

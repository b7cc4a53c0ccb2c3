"""The models being served, kept in step with a folder of bundles."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar, cast

import undula_models
from undula.core.bundle import MANIFEST, Bundle
from undula.core.errors import BadBundle, Invalid, NotFound, UndulaError
from undula.core.model import Model

SHIPPED = Path(undula_models.__file__).parent
GRACE_SECONDS = 2.0  # a folder that is replaced is gone for a moment

AnyModel = Model[Any, Any]
Kind = TypeVar("Kind", bound=AnyModel)
log = logging.getLogger("undula")


class Registry:
    def __init__(self, folder: Path, load: Callable[[Bundle], AnyModel]) -> None:
        if not folder.is_dir():
            raise Invalid(f"{folder} is not a folder; expected one that holds a folder for each bundle")
        self.folder, self._load = folder, load
        self.models: dict[str, AnyModel] = {}
        self.refused: dict[str, UndulaError] = {}
        self._stamps: dict[str, object] = {}
        self._last_seen: dict[str, float] = {}

    def get(self, kind: type[Kind], name: str | None) -> Kind:
        """The named model, or the only one of its task."""
        models = self.models
        if name is None:
            names = self._names(kind)
            if len(names) > 1:
                raise Invalid(
                    f"several models serve {kind.task}; set `model` to one of {names}", "model_required"
                )
            if not names:
                raise NotFound(f"no model for {kind.task} is loaded", "unknown_model")
            name = names[0]
        model = models.get(name)
        if model is None:
            why = self.refused.get(name) or f"there is no model {name[:80]!r}"
            raise NotFound(f"{why}; the models are {self._names(kind)}", "unknown_model")
        if kind is not Model and model.task != kind.task:
            message = (
                f"model {name!r} is for {model.task}; the models for {kind.task} are {self._names(kind)}"
            )
            raise NotFound(message, "unknown_model")
        return cast(Kind, model)

    def _names(self, kind: type[AnyModel]) -> list[str]:
        return [name for name, model in self.models.items() if kind is Model or model.task == kind.task]

    def refresh(self) -> None:
        """Loads what has changed. Requests go on meanwhile, since `models` is replaced and never altered."""
        for folder in [self.folder] if (self.folder / MANIFEST).exists() else sorted(self.folder.iterdir()):
            name = Path(os.path.abspath(folder)).name
            if name.startswith(".") or (stamp := _stamp(folder)) is None:
                continue
            if stamp != self._stamps.get(name) and (name in self.models or (folder / MANIFEST).exists()):
                self._stamps[name] = stamp
                self._open(name, folder)
            self._last_seen[name] = monotonic()
        for name, seen in list(self._last_seen.items()):
            if monotonic() - seen > GRACE_SECONDS and not (self.folder / name).exists():
                self._forget(name)

    def _open(self, name: str, folder: Path) -> None:
        try:
            model = self._load(Bundle.read(folder))
        except BadBundle as error:
            self.refused[name] = error
            log.error("%s%s", error, "; the loaded version serves on" if name in self.models else "")
        else:
            self.models = dict(sorted({**self.models, name: model}.items()))
            self.refused.pop(name, None)
            log.info("serving %s version %s on %s", name, model.version, model.runtime.device)

    def _forget(self, name: str) -> None:
        for record in (self.refused, self._stamps, self._last_seen):
            record.pop(name, None)
        if name in self.models:
            self.models = {other: model for other, model in self.models.items() if other != name}
            log.info("no longer serving %s: its folder is gone", name)


def _stamp(folder: Path) -> object:
    """Changes whenever a file does. None for what is not a folder, or is changing under our eyes."""
    try:
        files = {path.name: path.stat() for path in folder.iterdir()}
    except OSError:
        return None
    return {name: (stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in files.items()}


def find_bundle(task: str | None, name: str | None, folder: Path) -> Bundle:
    """For the command line: a bundle by path, by name in `folder`, or as the only one there for `task`."""
    if name is not None:
        for path in (Path(name), folder / name):
            if (path / MANIFEST).exists():
                return Bundle.read(path)
    bundles = [Bundle.read(manifest.parent) for manifest in sorted(folder.glob(f"*/{MANIFEST}"))]
    fitting = [bundle for bundle in bundles if task in (None, bundle.manifest.task)]
    if name is None and len(fitting) == 1:
        return fitting[0]
    problem = f"there is no bundle {name!r}" if name else "--model is needed"
    raise NotFound(f"{problem}; expected a bundle's folder, or one of {[bundle.name for bundle in fitting]}")

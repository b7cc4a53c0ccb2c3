"""The models being served, kept in step with a folder of bundles."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path
from time import monotonic

from undula.core.bundle import MANIFEST, Bundle, name_of
from undula.core.errors import BadBundle, Invalid, NotFound, Overloaded, UndulaError, excerpt
from undula.core.model import AnyModel
from undula.serving.batcher import Batcher

GRACE_SECONDS = 2.0  # a folder that is replaced is gone for a moment

log = logging.getLogger("undula")


class Registry:
    """Workers share the folder `spares`, with a copy of each bundle that they serve.

    One that starts while a bundle is broken serves the copy, as the others serve what they have loaded.
    """

    def __init__(self, folder: Path, load: Callable[[Bundle], Batcher], spares: Path | None = None) -> None:
        if not folder.is_dir():
            raise Invalid(f"{folder} is not a folder; expected one that holds a folder for each bundle")
        self.folder, self._load, self._spares = folder, load, spares
        self.served: dict[str, Batcher] = {}
        self.refused: dict[str, UndulaError] = {}
        self._stamps: dict[str, object] = {}
        self._last_seen: dict[str, float] = {}

    @property
    def models(self) -> list[AnyModel]:
        return [batcher.model for batcher in self.served.values()]

    def get(self, task: str | None, name: str | None) -> Batcher:
        """That of the named model, or of the only one for `task`."""
        served = self.served
        if name in served and task in (None, served[name].model.task):
            return served[name]
        names = [other for other, batcher in served.items() if task in (None, batcher.model.task)]
        if name is None and len(names) == 1:
            return served[names[0]]
        if not served:
            raise Overloaded("no model is loaded yet; retry shortly", "not_ready")
        if name is None and names:
            raise Invalid(f"several models serve {task}; set `model` to one of {names}", "model_required")
        if name is None:
            raise NotFound(f"no model for {task} is loaded", "unknown_model")
        if name in served:
            why = f"model {name!r} is for {served[name].model.task}; the models for {task} are"
        else:
            why = f"{self.refused.get(name) or f'there is no model {excerpt(name)!r}'}; the models are"
        raise NotFound(f"{why} {names}", "unknown_model")

    def refresh(self) -> None:
        """Loads what has changed. Requests go on meanwhile, since `served` is replaced and never altered."""
        for folder in [self.folder] if (self.folder / MANIFEST).exists() else sorted(self.folder.iterdir()):
            name = name_of(folder)
            if name.startswith(".") or (stamp := _stamp(folder)) is None:
                continue
            if stamp != self._stamps.get(name) and (
                name in self.served or MANIFEST in stamp or self._spare(name)
            ):
                self._stamps[name] = stamp
                self._open(name, folder)
                if name not in self.served and (spare := self._spare(name)):
                    self._open(name, spare)
            self._last_seen[name] = monotonic()
        for name, seen in list(self._last_seen.items()):
            if monotonic() - seen > GRACE_SECONDS and not (self.folder / name).exists():
                self._forget(name)

    def _open(self, name: str, folder: Path) -> None:
        try:
            batcher = self._load(bundle := Bundle.read(folder))
        except BadBundle as error:
            self.refused[name] = BadBundle(str(error))  # its traceback would keep the bundle's bytes
            log.error("%s%s", error, "; the loaded version serves on" if name in self.served else "")
        else:
            self.served = dict(sorted({**self.served, name: batcher}.items()))
            self.refused.pop(name, None)
            log.info("serving %s version %s on %s", name, batcher.model.version, batcher.model.device.name)
            if self._spares and folder.parent != self._spares:
                try:
                    bundle.write(self._spares / name)
                except UndulaError as error:
                    log.warning("no spare copy of %s is kept for a worker that restarts: %s", name, error)

    def _spare(self, name: str) -> Path | None:
        return self._spares / name if self._spares and (self._spares / name / MANIFEST).exists() else None

    def _forget(self, name: str) -> None:
        for record in (self.refused, self._stamps, self._last_seen):
            record.pop(name, None)
        if spare := self._spare(name):
            shutil.rmtree(spare, ignore_errors=True)
        if name in self.served:
            self.served = {other: batcher for other, batcher in self.served.items() if other != name}
            log.info("no longer serving %s: its folder is gone", name)


def _stamp(folder: Path) -> dict[str, object] | None:
    """Changes whenever a file does, or a link's target. None for what is not a folder, or is changing just now."""
    try:
        files = {path.name: path.stat(follow_symlinks=path.exists()) for path in folder.iterdir()}
    except OSError:
        return None
    return {name: (stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in files.items()}

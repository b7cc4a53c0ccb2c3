"""The training of one bundle, through any number of stages: seeded, resumable, with early stopping."""

import contextlib
import copy
import dataclasses
import hashlib
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from pydantic import Field
from torch import nn
from tqdm import tqdm

from undula.core.bundle import FORMAT, ensure_free, write_atomically
from undula.core.devices import DeviceChoice, Hardware
from undula.core.errors import DeviceUnavailable, Invalid, option
from undula.core.options import Options
from undula_training import checkpoint
from undula_training.stage import Progress, Stage, has_bfloat16

UNFINISHED = "unfinished.pt"
LOCK = ".writing"


class RunOptions(Options):
    """What every trainer takes. Each adds its own."""

    out: Path
    seed: int = Field(default=0, ge=0, lt=2**32)
    resume: bool = False
    overwrite: bool = False
    device: DeviceChoice = "auto"
    command: str = ""  # as typed, for the manifest


@contextlib.contextmanager
def claimed(out: Path, overwrite: bool) -> Iterator[None]:
    """The folder `out`, for one writer at a time. The system frees the lock of one that is killed."""
    ensure_free(out, overwrite)
    new, lock = not out.exists(), FileLock(out / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise Invalid(
            f"another run is writing {out}; wait for it, or choose another {option('out')}"
        ) from None
    except OSError as error:
        raise Invalid(f"cannot write in {out}: {error.strerror}", "unwritable") from None
    try:
        ensure_free(out, overwrite)  # another may have ended just now
        yield
    finally:
        with contextlib.suppress(OSError):
            (out / LOCK).unlink()
        lock.release()
        if new:
            with contextlib.suppress(OSError):
                out.rmdir()  # if nothing was written


def device_for(choice: DeviceChoice) -> torch.device:
    """torch may see a GPU for which it has no kernels, so one is really used."""
    if choice != "cpu":
        try:
            (torch.ones(2, 2, device="cuda") @ torch.ones(2, device="cuda")).cpu()
            return torch.device("cuda")
        except (RuntimeError, AssertionError) as error:
            if choice == "cuda":
                raise DeviceUnavailable(f"CUDA was asked for, but torch cannot use it: {error}") from None
    return torch.device("cpu")


def fingerprint(data: Any) -> str:
    """Of arrays, text and plain values, in lists, dicts and dataclasses."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if dataclasses.is_dataclass(part):
            part = [getattr(part, field.name) for field in dataclasses.fields(part)]
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.tobytes())
        elif isinstance(part, list | tuple | dict):
            for each in (len(part), *(part.items() if isinstance(part, dict) else part)):
                add(each)
        else:
            digest.update(ascii(part).encode())

    add(data)
    return digest.hexdigest()


class Run:
    """A context, within which `out` is this run's alone. A resumed run must have the same options and `data`."""

    def __init__(self, options: RunOptions, data: Any = None) -> None:
        self.options, self.out, self.seed = options, options.out.expanduser(), options.seed
        chosen = options.model_dump(
            mode="json", exclude_defaults=True, exclude={"resume", "overwrite", "device", "command"}
        )
        self.command = options.command or ", ".join(f"{name}={value!r}" for name, value in chosen.items())
        self.device = device_for(options.device)
        # onnxruntime may lack the CUDA that torch has, and measuring needs none.
        self.hardware = Hardware(device="cpu" if options.device == "cpu" else "auto")
        self.stages: list[Progress] = []
        self._identity = {"options": chosen | {"out": ""}, "data": fingerprint(data)}
        self._saved: dict[str, Any] = {"stages": []}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(claimed(self.out, self.options.overwrite))
            if self.options.resume:
                self._saved = self._unfinished()
            # A notebook's own random numbers and arithmetic are left as they were.
            stack.enter_context(torch.random.fork_rng([self.device] if self.device.type == "cuda" else []))
            stack.callback(torch.set_flush_denormal, False)
            torch.manual_seed(self.seed)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def say(self, text: str) -> None:
        """Training goes on when nobody reads, as after `| head`."""
        try:
            tqdm.write(text)
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _unfinished(self) -> dict[str, Any]:
        if not (self.out / UNFINISHED).exists():
            raise Invalid(f"{self.out} holds no unfinished run to resume")
        saved = checkpoint.load(self.out / UNFINISHED)
        afresh = f"start afresh, without {option('resume')}"
        if saved["format"] != FORMAT:
            raise Invalid(
                f"the unfinished run in {self.out} is an earlier release's; finish it with that, or {afresh}"
            )
        if saved["options"] != self._identity["options"]:
            raise Invalid(
                f"the unfinished run in {self.out} was `{saved['command']}`; add {option('resume')} to that"
            )
        if saved["data"] != self._identity["data"]:
            raise Invalid(f"the data has changed since the unfinished run in {self.out} began; {afresh}")
        return saved

    def fit(self, network: nn.Module, stage: Stage) -> float:
        """Leaves `network` with its best weights, and returns their validation score."""
        rates = [group["lr"] for group in stage.optimizer.param_groups]
        progress = self._begin(network, stage)
        with tqdm(total=100, desc=stage.name, disable=None, bar_format=_BAR) as bar:
            while not progress.finished:
                network.train()
                losses: list[float] = []
                until = (math.floor(progress.done(stage) * stage.validations + 1e-9) + 1) / stage.validations
                while not losses or progress.done(stage) < min(until, 1.0):
                    for group, rate in zip(stage.optimizer.param_groups, rates, strict=True):
                        group["lr"] = rate * stage.schedule(progress.done(stage))
                    losses.append(self._step(network, stage, progress))
                    bar.update(int(100 * progress.done(stage)) - bar.n)
                progress.record(stage, network, float(np.mean(losses)))
                self._save(network, stage)
                self.say(_LINE.format(name=stage.name, **progress.history[-1]))
        if not math.isfinite(progress.best):
            raise Invalid(f"training diverged: {stage.name} never had a finite validation score")
        if not progress.best_step:
            self.say(f"{stage.name}: nothing beat the starting weights, so they are kept")
        network.load_state_dict(progress.best_weights)
        network.eval()
        return progress.best

    def _begin(self, network: nn.Module, stage: Stage) -> Progress:
        if len(self.stages) < len(self._saved["stages"]):
            progress = Progress(**self._saved["stages"][len(self.stages)])
            if not progress.finished:
                network.load_state_dict(self._saved["weights"])
                stage.optimizer.load_state_dict(self._saved["optimizer"])
        else:
            progress = Progress(copy.deepcopy(network.state_dict()))
            progress.record(stage, network, math.nan)
        self.stages.append(progress)
        return progress

    def _step(self, network: nn.Module, stage: Stage, progress: Progress) -> float:
        started = time.monotonic()
        # Each step has a seed of its own, so a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([self.seed, len(self.stages), progress.step])
        torch.manual_seed(int(rng.integers(2**63)))
        network.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, stage.bfloat16 and has_bfloat16(self.device)):
            loss = stage.loss(rng, progress.step)
        total = 0.0
        for term in [loss] if isinstance(loss, torch.Tensor) else loss:
            term.backward()
            total += term.item()
        if nn.utils.clip_grad_norm_(network.parameters(), stage.clip).isfinite():
            stage.optimizer.step()
        progress.step += 1
        progress.seconds += time.monotonic() - started
        return total

    def _save(self, network: nn.Module, stage: Stage) -> None:
        record = {
            **self._identity,
            "command": self.command,
            "stages": [vars(progress) for progress in self.stages],
            "weights": network.state_dict(),
            "optimizer": stage.optimizer.state_dict(),
        }
        write_atomically(self.out, {UNFINISHED: checkpoint.dump(record)})


_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_LINE = "{name}: step {step}, {seconds:.0f} s, loss {loss:.4g}, validation {validation:.4g}"

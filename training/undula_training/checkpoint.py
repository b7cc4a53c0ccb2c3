"""Checkpoints: tensors and plain values only, so that loading one runs no code."""

import io
import pickle
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from undula.core.bundle import FORMAT, find
from undula.core.errors import Invalid, option
from undula_training import model_of

NAME = "checkpoint.pt"


@dataclass
class Checkpoint:
    """All that is needed to export a trained network again."""

    task: str
    config: dict[str, Any]
    weights: dict[str, torch.Tensor]
    details: dict[str, Any]
    files: dict[str, str] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    examples: dict[str, torch.Tensor] = field(default_factory=dict)  # for a later training to add to
    format: int = FORMAT

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """One of an earlier format comes back in this one."""
        if not path.is_file():
            path = (path if path.is_dir() else find(path)) / NAME
        if not path.exists():
            raise Invalid(
                f"{path.parent.name!r} has no {NAME}; training writes one, and shipped bundles leave it out"
            )
        try:
            checkpoint = cls(**load(path))
        except TypeError:
            raise Invalid(
                f"{path} is not a finished checkpoint; finish its run with {option('resume')}"
            ) from None
        if checkpoint.format < FORMAT and (upgrade := getattr(model_of(checkpoint.task), "upgrade", None)):
            checkpoint = upgrade(checkpoint)
        return replace(checkpoint, format=FORMAT)


def dump(record: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, **record}, buffer)
    return buffer.getvalue()


def load(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = torch.load(io.BytesIO(path.read_bytes()), "cpu", weights_only=True)
        found = int(record["format"])
    except (
        pickle.UnpicklingError,
        RuntimeError,
        ValueError,
        EOFError,
        LookupError,
        AttributeError,
        TypeError,
    ):
        raise Invalid(f"{path} is damaged, or is not an Undula checkpoint") from None
    if found > FORMAT:
        raise Invalid(f"{path} has checkpoint format {found}; this Undula reads up to {FORMAT}: upgrade it")
    return record

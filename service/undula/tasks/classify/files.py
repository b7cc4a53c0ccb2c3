"""A user's file as one model's signals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import PositiveFloat

from undula import readers
from undula.core.options import Options
from undula.readers.sources import Uploaded

if TYPE_CHECKING:
    from undula.tasks.classify.model import Classifier


class _Rate(Options):
    sample_rate: PositiveFloat | None = None


def read_for(model: "Classifier", file: Uploaded, options: Mapping[str, str]) -> "list[readers.Signal]":
    """`options` are those for reading files, and `sample_rate`, which overrides the file's."""
    reading = dict(options)
    rate = _Rate.of({"sample_rate": reading.pop("sample_rate", None)}).sample_rate
    signals = readers.read_signals(
        file, readers.from_query(reading), readers.Channels(model.preparation.channels)
    )
    return [replace(signal, sample_rate=rate) for signal in signals] if rate else signals

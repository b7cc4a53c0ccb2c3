"""What the `train_*` functions of every task do with their arguments."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from undula.core.options import as_text
from undula.readers import ReadOptions, from_query
from undula.readers.options import HELP


def split_options(given: Mapping[str, Any]) -> tuple[dict[str, Any], ReadOptions]:
    """Training's own options, and those for reading files."""
    reading = as_text({name: value for name, value in given.items() if name in HELP})
    return {name: value for name, value in given.items() if name not in HELP}, from_query(reading)


def as_paths(data: Any, *, strings: bool = True) -> list[Path] | None:
    """If `data` is a path, or a list of them. Without `strings`, a string in a list is no path."""
    if isinstance(data, str | os.PathLike):
        return [Path(data).expanduser()]
    kinds = (str, os.PathLike) if strings else (os.PathLike,)
    if isinstance(data, list | tuple) and data and all(isinstance(part, kinds) for part in data):
        return [Path(part).expanduser() for part in data]
    return None

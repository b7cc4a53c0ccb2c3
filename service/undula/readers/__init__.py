"""Users' files to arrays. Names load on first use, so that the command line starts without NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING

from undula.readers.options import ReadOptions, from_query
from undula.readers.sources import open_bytes, read_bytes

__all__ = [
    "ReadOptions",
    "Recordings",
    "Signal",
    "TimeColumn",
    "from_query",
    "open_bytes",
    "read_bytes",
    "read_labelled",
    "read_recordings",
    "read_signals",
]

if TYPE_CHECKING:
    from undula.readers.recordings import Recordings, TimeColumn, read_recordings
    from undula.readers.signals import read_labelled, read_signals
    from undula.readers.table import Signal
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "recordings" if name in ("Recordings", "TimeColumn", "read_recordings") else "signals"
        return getattr(import_module(f"{__name__}.{module}"), name)

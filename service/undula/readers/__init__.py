"""Users' files to arrays. Names load on first use, so that the command line starts without NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING

from undula.readers.options import ReadOptions, from_query
from undula.readers.sources import Uploaded, files_in, open_bytes

__all__ = [
    "Channels",
    "ReadOptions",
    "Recordings",
    "Signal",
    "Signals",
    "TimeColumn",
    "Uploaded",
    "files_in",
    "from_query",
    "open_bytes",
    "read_labelled",
    "read_pieces",
    "read_recordings",
    "read_signals",
]

if TYPE_CHECKING:
    from undula.readers.channels import Channels
    from undula.readers.labelled import read_labelled
    from undula.readers.recordings import Recordings, TimeColumn, read_recordings
    from undula.readers.signals import read_pieces, read_signals
    from undula.readers.table import Signal, Signals
else:

    def __getattr__(name):
        if name in __all__:
            for module in ("table", "channels", "signals", "labelled", "recordings"):
                if hasattr(found := import_module(f"{__name__}.{module}"), name):
                    return getattr(found, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

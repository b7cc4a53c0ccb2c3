"""Figures that go straight to a file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from undula.core.errors import Invalid


@contextlib.contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    # Labels are users' text, in which $ is a dollar and starts no formula.
    with matplotlib.rc_context({"text.parse_math": False}):
        canvas = Figure((width, height), dpi=110, layout="constrained")
        if path.suffix.lower()[1:] not in canvas.canvas.get_supported_filetypes():
            raise Invalid(f"cannot draw to {path}; expected a name that ends in .png, .svg or .pdf")
        yield canvas
        canvas.savefig(path)

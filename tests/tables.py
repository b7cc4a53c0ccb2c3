"""Small files for the readers' tests."""

from datetime import datetime

import numpy as np

from undula.readers import Channels, ReadOptions, Uploaded, read_signals
from undula.readers.timeline import read_timeline

N = 60
STEPS = np.arange(N)
WAVE = np.sin(STEPS).round(5)


def table(header, *columns, separator=","):
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=True)]
    return "\n".join([header, *rows])


def dated(form, step, start=datetime(2024, 1, 10, 22)):
    return [(start + at * step).strftime(form) for at in range(N)]


def upload(data, name="a.csv", limit=1 << 26):
    return Uploaded(name, data.encode() if isinstance(data, str) else data, limit)


def signals(data, channels=Channels(1), **options):  # noqa: B008
    return read_signals(upload(data), ReadOptions(**options), channels)


def timeline(data, *names, **options):
    return read_timeline(upload(data), ReadOptions(**options), Channels(len(names), names) if names else None)


def values(read):
    """[signals, samples]"""
    if hasattr(read, "readings"):
        return np.array([column.values for column in read.readings])
    return np.concatenate([signal.values for signal in read])


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root

"""Reading files, beside pandas and Arrow on one thread, and `undula classify` on them from start to end."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks.harness import table
from undula.readers import ReadOptions, read_signals


def timed(action, *arguments):
    """The median of up to nine runs, in milliseconds."""
    times = []
    while len(times) < 9 and sum(times) < 2:
        started = time.perf_counter()
        action(*arguments)
        times.append(time.perf_counter() - started)
    return f"{1000 * statistics.median(times):,.0f}"


def command(path):
    """Seconds and peak megabytes. The child reports its own peak: the system's count starts from this process's."""
    status = "atexit.register(lambda: print(open('/proc/self/status').read()))"
    code = f"import atexit, undula.cli; {status}; undula.cli.main()"
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", code, "classify", path], capture_output=True, text=True, check=True
    )
    peak = int(done.stdout.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return f"{time.perf_counter() - started:.1f} s, {peak:.0f} MB"


def log(rows, times):
    return pd.DataFrame({"time": times(np.arange(rows)), "v": np.sin(np.arange(rows) / 5000).round(6)})


def moments(rows):
    return np.datetime64("2024-01-13T00:00:00") + rows


FILES = {
    "500,000 rows: seconds, one signal": lambda: log(500_000, lambda rows: rows / 1e5),
    "1,000 signals of 700 samples": lambda: pd.DataFrame(
        np.sin(np.arange(700)[:, None] / np.linspace(5, 50, 1000)).round(5)
    ).add_prefix("CH"),
    "2,000,000 rows: seconds, one signal": lambda: log(2_000_000, lambda rows: rows / 1e5),
    "2,000,000 rows: ISO 8601, one signal": lambda: log(2_000_000, moments),
}


def measure(path, frame):
    frame.to_csv(path, index=False)
    signals = read_signals(path, ReadOptions())
    assert np.array_equal(signals[-1].values[0], frame.iloc[:, -1])
    dates = ["time"] if frame.dtypes.iloc[0].kind == "M" else None
    return [
        f"{os.path.getsize(path) / 1e6:.0f}",
        timed(read_signals, path, ReadOptions()),
        timed(lambda: pd.read_csv(path, parse_dates=dates)),
        timed(pyarrow.csv.read_csv, path, pyarrow.csv.ReadOptions(use_threads=False)),
        command(path),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        log(1000, moments).to_csv(Path(folder) / "file.csv", index=False)
        command(Path(folder) / "file.csv")  # A first start fills the caches of compiled code.
        table(
            ["CSV file", "MB", "Undula, ms", "pandas, ms", "Arrow, ms", "`undula classify`"],
            ([name, *measure(Path(folder) / "file.csv", make())] for name, make in FILES.items()),
        )

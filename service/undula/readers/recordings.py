"""Recordings for the forecaster: a row is a time step and a column is a variable."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from undula.core.errors import Invalid
from undula.readers.channels import Channels
from undula.readers.dates import DAY
from undula.readers.options import ReadOptions
from undula.readers.sources import Uploaded, about
from undula.readers.table import Floats, Kind
from undula.readers.timeline import Timeline, read_timeline

STEP_TOLERANCE = 0.01


@dataclass(frozen=True)
class TimeColumn:
    """Where a time or index column ends: in its own unit, or for dates in seconds since 1970."""

    name: str
    last: float
    step: float
    kind: Kind = "number"

    def following(self, count: int) -> list[str]:
        """The next cells of the column; dates are written as in ISO 8601."""
        times = self.last + self.step * np.arange(1, count + 1)
        if self.kind == "number":
            decimals = max(6 - math.floor(math.log10(self.step)), 0)
            return [np.format_float_positional(time + 0.0, trim="-") for time in np.round(times, decimals)]
        if self.kind == "unordered":
            raise Invalid("the dates may have the day or the month first; give --date-order dmy or mdy")
        ticks = np.round(times * 1e6).astype(np.int64)
        units = {"D": 86_400_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
        if self.kind != "date":
            del units["D"]
        unit = next(unit for unit, size in units.items() if not (ticks % size).any())
        moments = ticks.astype("datetime64[us]").astype(f"datetime64[{unit}]")
        if self.kind == "date" and 28 * DAY <= self.step <= 31 * DAY:
            last = np.datetime64(round(self.last), "s").astype("datetime64[D]")
            if last == (month := last.astype("datetime64[M]")):
                moments = (month + np.arange(1, count + 1)).astype("datetime64[D]")
        cells = [str(moment).replace("T", " ") for moment in moments]
        if self.kind == "time of day":
            return [cell.partition(" ")[2] for cell in cells]
        return [cell + "Z" for cell in cells] if self.kind == "zoned" else cells


@dataclass(frozen=True, eq=False)
class Recordings:
    variables: tuple[str, ...]
    dt: float | None  # Seconds from one kept row to the next.
    segments: list[Floats]  # [steps, variables] each, with no gap inside.
    time: TimeColumn | None = None  # That of the last file.
    account: str = ""  # What was read, in a line for each file.


def read_recordings(
    paths: Sequence[Path | Uploaded],
    options: ReadOptions,
    *,
    every: int = 1,
    variables: Sequence[str] | None = None,
) -> Recordings:
    """`every` counts back from the end of each segment, so the newest reading is always kept."""
    if every < 1 or not paths:
        raise Invalid(f"--every is {every}; expected 1 or more" if paths else "no files were given")
    names = tuple(variables or ())
    channels = Channels(len(names), names) if names else None
    steps: dict[Path | Uploaded, float | None] = {}
    segments: list[Floats] = []
    accounts = []
    for path in paths:
        timeline = read_timeline(path, options, channels)
        readings = timeline.readings
        names = names or tuple(column.name or f"x{at}" for at, column in enumerate(readings, 1))
        channels = channels or Channels(len(names), names, [column.unit for column in readings])
        accounts.append(timeline.account)
        with about(path):
            if len(readings[0].values) > 1:
                steps[path] = timeline.dt
                _check_step(timeline.dt, *next(iter(steps.items())))
        whole = np.column_stack([column.values for column in readings])
        holes = np.flatnonzero(np.diff(np.isnan(whole).any(axis=1))) + 1
        for part in np.split(whole, sorted({*timeline.breaks, *holes.tolist()})):
            if not np.isnan(part).any():
                segments.append(np.ascontiguousarray(part[(len(part) - 1) % every :: every]))
    if not segments:
        raise Invalid(f"{paths[0]}: every row has an empty cell")
    dt = next(iter(steps.values()), None)
    time = _time_column(timeline)
    return Recordings(
        names,
        dt and float(f"{dt * every:.15g}"),
        segments,
        time and replace(time, step=time.step * every),
        "\n".join(accounts),
    )


def _check_step(dt: float | None, first: Path | Uploaded, expected: float | None) -> None:
    if dt != expected and not (dt and expected and math.isclose(dt, expected, rel_tol=STEP_TOLERANCE)):
        here, there = (f"{step:.6g}" if step else "not given" for step in (dt, expected))
        raise Invalid(f"the time step is {here}, and in {first} it is {there}; they must agree")


def _time_column(timeline: Timeline) -> TimeColumn | None:
    clock = timeline.clock
    if clock is None or timeline.step is None:
        return None
    name = clock.name or ("time" if timeline.dt else "step")
    return TimeColumn(name, float(clock.values[-1]), timeline.step, clock.kind)

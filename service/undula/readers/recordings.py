"""Recordings for the forecaster: a row is a time step and a column is a variable."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers.channels import Channels, find, place_of
from undula.readers.dates import DAY
from undula.readers.options import ReadOptions
from undula.readers.sources import Source, about, name_of
from undula.readers.table import Floats, Kind, listed
from undula.readers.timeline import Timeline, read_timeline

STEP_TOLERANCE = 0.01
LONGEST_BRIDGE = 1000  # Missed steps; after more, the past says too little to be worth following.


@dataclass(frozen=True)
class TimeColumn:
    """Where a time or index column ends: in its own unit, or for dates in seconds since 1970."""

    name: str
    last: float
    step: float
    kind: Kind = "number"

    def following(self, count: int) -> list[str]:
        """The next cells of the column."""
        return self.cells(self.last + self.step * np.arange(1, count + 1), np.arange(1.0, count + 1))

    def cells(self, times: Floats, steps: Floats | None = None) -> list[str]:
        """Dates are written as in ISO 8601. Months are counted, by `steps` from the last if those are known."""
        if self.kind == "number":
            decimals = max(6 - math.floor(math.log10(self.step)), 0)
            return [np.format_float_positional(time + 0.0, trim="-") for time in np.round(times, decimals)]
        if self.kind == "unordered":
            raise Invalid(
                f"the dates may have the day or the month first; give {option('date_order')} dmy or mdy"
            )
        ticks = np.round(times * 1e6).astype(np.int64)
        units = {"D": 86_400_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
        if self.kind != "date":
            del units["D"]
        unit = next(unit for unit, size in units.items() if not (ticks % size).any())
        moments = ticks.astype("datetime64[us]").astype(f"datetime64[{unit}]")
        if self.kind == "date" and 28 * DAY <= self.step <= 31 * DAY:
            last = np.datetime64(round(self.last), "s").astype("datetime64[D]")
            if last == (month := last.astype("datetime64[M]")):
                steps = np.rint((times - self.last) / self.step) if steps is None else steps
                moments = (month + steps.astype(int)).astype("datetime64[D]")
        cells = [str(moment).replace("T", " ") for moment in moments]
        if self.kind == "time of day":
            return [cell.partition(" ")[2] for cell in cells]
        return [cell + "Z" for cell in cells] if self.kind == "zoned" else cells


@dataclass(frozen=True, eq=False)
class Recordings:
    variables: tuple[str, ...]
    dt: float | None  # Seconds from one kept row to the next.
    segments: list[Floats]  # [steps, variables + inputs] each, with no break inside. NaN is a missed value.
    time: TimeColumn | None = None  # That of the last file, at its last reading.
    account: str = ""  # What was read, in a line for each file.
    inputs: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    planned: Floats | None = None  # The inputs of the last file's rows after its last reading.
    times: Sequence[Floats] = ()  # Of each segment's rows; NaN where a file has none.


def read_recordings(
    sources: Sequence[Source],
    options: ReadOptions,
    *,
    every: int = 1,
    variables: Sequence[str] | None = None,
    inputs: Sequence[str] = (),
    units: Sequence[str] = (),
    dt: float | None = None,
) -> Recordings:
    """`every` counts back from each segment's newest reading, which is always kept.

    Without `variables`, they are all of the first file's columns but the `inputs`. `dt` is for a varying step.
    """
    if every < 1 or not sources:
        raise Invalid(
            f"{option('every')} is {every}; expected 1 or more" if sources else "no files were given"
        )
    if (
        options.columns
        and inputs
        and len(options.columns) != len(variables or ()) + len(inputs) * bool(variables)
    ):
        unlisted = (
            name for name, place in zip(inputs, find(options.columns, inputs), strict=True) if place is None
        )
        options = replace(
            options, columns=(*options.columns, *(name for name in unlisted if not name.isdecimal()))
        )
    channels = Channels(len(variables) + len(inputs), (*variables, *inputs), units) if variables else None
    steps, segments, times, accounts = [], [], [], []
    for source in sources:
        timeline = read_timeline(source, options, channels, dt)
        readings = timeline.readings
        with about(source):
            if not channels:
                names = [column.name or f"x{at}" for at, column in enumerate(readings, 1)]
                driving = places_of(names, inputs, "inputs")
                order = [at for at in range(len(names)) if at not in driving] + driving
                readings, names = [readings[at] for at in order], [names[at] for at in order]
                channels = Channels(len(names), names, [column.unit for column in readings])
            if not (count := channels.count - len(inputs)):
                raise Invalid(f"every column is among {option('inputs')}; expected one to forecast")
            if len(readings[0].values) > 1:
                steps.append((name_of(source), timeline.dt))
                _check_step(timeline.dt, *steps[0])
            clock = timeline.clock.values if timeline.clock else np.full(len(readings[0].values), np.nan)
            stretches = _stretches(
                np.column_stack([*(column.values for column in readings), clock]), timeline
            )
            if not (stretches := [part for part in stretches if not np.isnan(part[:, :count]).all()]):
                raise Invalid(f"no row has a value of {listed(channels.names[:count])}")
        for part in stretches:
            last = int(np.flatnonzero(~np.isnan(part[:, :count]).all(axis=1))[-1])
            kept, planned = part[last % every : last + 1 : every], part[last + every :: every, count:-1]
            segments.append(np.ascontiguousarray(kept[:, :-1]))
            times.append(kept[:, -1])
        accounts.append(timeline.account)
    assert channels
    dt, time = steps[0][1] if steps else None, None
    if timeline.clock and timeline.step is not None:
        name = timeline.clock.name or ("time" if timeline.dt else "step")
        time = TimeColumn(name, float(kept[-1, -1]), timeline.step * every, timeline.clock.kind)
    return Recordings(
        tuple(channels.names[:count]),
        dt and float(f"{dt * every:.15g}"),
        segments,
        time,
        "\n".join(accounts),
        tuple(channels.names[count:]),
        tuple(channels.units),
        planned if planned.size else None,
        times,
    )


def places_of(names: Sequence[str], wanted: Sequence[str], name: str) -> list[int]:
    """Where the columns that the option `name` gives, by name or by number from 1, are among `names`."""
    places = []
    for one in wanted:
        if (place := place_of(names, one)) is None or place in places:
            raise Invalid(f"{option(name)} has {one[:60]!r}; expected each once, from among {listed(names)}")
        places.append(place)
    return places


def _stretches(rows: Floats, timeline: Timeline) -> list[Floats]:
    """The last column is the time. A gap that is short enough is missed rows, and not a break."""
    first, *others = np.split(rows, timeline.breaks)
    stretches, room = [[first]], len(rows) + LONGEST_BRIDGE  # Bridges at most double a long file.
    for part in others:
        last = stretches[-1][-1][-1, -1]
        missed = (part[0, -1] - last) / timeline.step - 1 if timeline.step else 0
        if 1 <= missed <= min(LONGEST_BRIDGE, room):
            bridge = np.full((round(missed), rows.shape[1]), np.nan)
            bridge[:, -1] = np.linspace(last, part[0, -1], len(bridge) + 2)[1:-1]
            stretches[-1] += [bridge, part]
            room -= len(bridge)
        else:
            stretches.append([part])
    return [np.concatenate(parts) for parts in stretches]


def _check_step(dt: float | None, first: str, expected: float | None) -> None:
    if dt != expected and not (dt and expected and math.isclose(dt, expected, rel_tol=STEP_TOLERANCE)):
        here, there = (f"{step:.6g}" if step else "not given" for step in (dt, expected))
        raise Invalid(f"the time step is {here}, and in {first} it is {there}; they must agree")

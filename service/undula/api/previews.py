"""What an upload's answer holds for a plot of the file."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from undula.core.options import Options
from undula.core.results import TimeAxis
from undula.readers.options import SECONDS
from undula.readers.units import split_unit
from undula.tasks.classify.results import FileResults
from undula.tasks.forecast.results import Log

if TYPE_CHECKING:
    from undula.readers import Recordings, Signals

MOST_POINTS = 2_000_000  # in one answer: writing them as JSON holds the interpreter for a tenth of a second


class PreviewOptions(Options):
    preview: Annotated[int, Field(gt=0, le=MOST_POINTS)] | None = Field(
        default=None, description="Adds each signal, or its outline, in at most so many points a channel"
    )


def with_previews(answer: FileResults, signals: "Signals", points: int) -> FileResults:
    points = min(points, MOST_POINTS // sum(len(signal.values) for signal in signals))
    time, rate = None, signals[0].sample_rate
    if (clock := signals.clock) and signals.step:
        time = time_axis(clock.name, clock.kind, clock.values[0], signals.step, rate and 1 / rate)
    results = [
        result.model_copy(
            update={
                "preview": outline(signal.values, points),
                "channel_names": titles(signal.channel_names, signal.units),
            }
        )
        for result, signal in zip(answer.results, signals, strict=True)
    ]
    return answer.model_copy(update={"results": results, "time": time})


def whole_log(recordings: "Recordings") -> Log:
    rows, names = np.concatenate(recordings.segments), (*recordings.variables, *recordings.inputs)
    first = max(len(rows) - MOST_POINTS // max(len(names), 2), 0)
    ends = np.cumsum([len(segment) for segment in recordings.segments[:-1]], dtype=int)
    time = times = None
    if clock := recordings.time:
        times = np.concatenate(recordings.times)[first:]
        time = time_axis(clock.name, clock.kind, times[0], clock.step, recordings.dt)
    return Log(
        names=titles(names, recordings.units),
        columns=list(rows[first:].T),
        starts=[0, *(ends[ends > first] - first).tolist()],
        first=first,
        time=time,
        times=times,
    )


def time_axis(name: str, kind: str, start: float, step: float, dt: float | None) -> TimeAxis | None:
    """Its name gains its unit. A column that counts samples at a stated rate has none, and gives way to that rate."""
    unit = "UTC" if kind == "zoned" else ""
    if kind == "number" and dt:
        unit = next(
            (unit for unit, seconds in SECONDS.items() if math.isclose(step * seconds, dt, rel_tol=1e-3)), ""
        )
        if not unit:
            return None
    (title,) = titles([name or ("Time" if dt else "Step")], ["" if split_unit(name)[1] else unit])
    return TimeAxis(name=title, kind=kind, start=start, step=step)


def titles(names: Sequence[str], units: Sequence[str]) -> list[str]:
    """Each name with the unit that its values now have, which is the model's where they were converted."""
    return [
        name if unit in ("", split_unit(name)[1]) else f"{split_unit(name)[0]} ({unit})".strip()
        for name, unit in zip_longest(names, units, fillvalue="")
    ]


def outline(values: NDArray[Any], points: int) -> Any:
    """The lowest and highest of each stretch, in turn, so that no peak is lost."""
    if values.shape[1] > points:
        starts = np.linspace(0, values.shape[1], max(points // 2, 1), endpoint=False).astype(int)
        extremes = [extreme.reduceat(values, starts, axis=1) for extreme in (np.minimum, np.maximum)]
        values = np.stack(extremes, axis=-1).reshape(len(values), -1)
    return values.tolist()

"""What an upload's answer holds for a plot of the file."""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from undula.core.options import Options
from undula.core.results import TimeAxis
from undula.tasks.classify.results import FileResults

if TYPE_CHECKING:
    from undula.readers import Signals

MOST_POINTS = 2_000_000  # in one answer: writing them as JSON holds the interpreter for a tenth of a second


class PreviewOptions(Options):
    preview: Annotated[int, Field(gt=0, le=MOST_POINTS)] | None = Field(
        default=None, description="Adds each signal, or its outline, in at most so many points a channel"
    )


def with_previews(answer: FileResults, signals: "Signals", points: int) -> FileResults:
    points = min(points, MOST_POINTS // sum(len(signal.values) for signal in signals))
    time = None
    if (clock := signals.clock) and signals.step:
        time = TimeAxis(name=clock.name, kind=clock.kind, start=clock.values[0], step=signals.step)
    results = [
        result.model_copy(
            update={
                "preview": outline(signal.values, points),
                "channel_names": list(signal.channel_names),
                "units": list(signal.units),
            }
        )
        for result, signal in zip(answer.results, signals, strict=True)
    ]
    return answer.model_copy(update={"results": results, "time": time})


def outline(values: NDArray[Any], points: int) -> Any:
    """The lowest and highest of each stretch, in turn, so that no peak is lost."""
    if values.shape[1] > points:
        starts = np.linspace(0, values.shape[1], max(points // 2, 1), endpoint=False).astype(int)
        extremes = [extreme.reduceat(values, starts, axis=1) for extreme in (np.minimum, np.maximum)]
        values = np.stack(extremes, axis=-1).reshape(len(values), -1)
    return values.tolist()

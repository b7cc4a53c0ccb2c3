"""A forecast, or a log's alarms, with a panel for each variable."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.plots import figure
from undula.readers import Recordings
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.results import Alarm, Forecast


def draw_forecast(
    path: Path, variables: list[str], history: Floats, answer: Forecast, share: float | None
) -> None:
    history, steps = history[-max(2 * len(answer.forecast), 100) :], range(1, len(answer.forecast) + 1)
    with figure(path, 8, 1 + 1.4 * len(variables)) as canvas:
        panels = canvas.subplots(len(variables), sharex=True, squeeze=False)[:, 0]
        for at, (axes, name) in enumerate(zip(panels, variables, strict=True)):
            axes.plot(range(1 - len(history), 1), history[:, at], color="0.35", label="history")
            axes.plot([0, *steps], [history[-1, at], *answer.forecast[:, at]], label="forecast")
            if share and answer.lower is not None and answer.upper is not None:
                bounds = answer.lower[:, at], answer.upper[:, at]
                axes.fill_between(steps, *bounds, alpha=0.25, linewidth=0, label=f"{100 * share:g}% interval")
            axes.set_ylabel(name)
        panels[-1].set_xlabel("steps from the last reading")
        canvas.legend(
            *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
        )


def draw_alarms(path: Path, variables: list[str], recordings: Recordings, alarms: list[Alarm]) -> None:
    rows, time = np.concatenate(recordings.segments), recordings.time
    places: NDArray[Any] = np.arange(len(rows))
    label = "step"
    if time and time.kind != "unordered" and (np.diff(times := np.concatenate(recordings.times)) > 0).all():
        places, label = times if time.kind == "number" else (times * 1e6).astype("datetime64[us]"), time.name
    with figure(path, 10, 1 + 1.2 * len(variables)) as canvas:
        panels = canvas.subplots(len(variables), sharex=True, squeeze=False)[:, 0]
        for axes, name, values in zip(panels, variables, rows.T, strict=False):
            axes.plot(places, values, color="0.35", linewidth=0.7)
            for alarm in (alarm for alarm in alarms if name in alarm.variables):
                axes.axvspan(places[alarm.start], places[alarm.end or -1], color="tab:red", alpha=0.25)
            axes.set_ylabel(name, fontsize="small")
        panels[-1].set_xlabel(label)
        canvas.suptitle(f"Alarms, shaded on the variables that they name: {len(alarms):,}")

"""A user's files as one model's readings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers import ReadOptions, Recordings, read_recordings
from undula.readers.sources import Source, name_of
from undula.tasks.forecast.model import Forecaster
from undula.tasks.forecast.results import Alarm


def read_for(
    model: Forecaster, sources: Sequence[Source], options: ReadOptions, every: int | None
) -> Recordings:
    """Columns are matched by name, and the time step must be the model's."""
    details = model.details
    recordings = read_recordings(
        sources,
        options,
        every=every or 1,
        variables=details.variables,
        inputs=details.inputs,
        units=details.logged.units if details.logged else (),
        dt=details.dt and details.dt / (every or 1),
    )
    if recordings.dt and details.dt:
        try:
            model.check_dt(recordings.dt)
        except Invalid as error:
            ratio = details.dt / recordings.dt * (every or 1)
            fits = round(ratio) >= 1 and abs(ratio / round(ratio) - 1) < 0.01
            hint = f"; {option('every')} {round(ratio)} makes them agree" if fits else ""
            raise Invalid(f"{name_of(sources[0])}: {error}{hint}", error.code) from None
    elif details.every > 1 and every is None:
        raise Invalid(
            f"{model.name!r} was trained on one row in {details.every}, and no time step tells what "
            f"{name_of(sources[0])} holds; give {option('every')} {details.every}, or 1 if it is thinned already",
            "wrong_dt",
        )
    return recordings


def alarms_of(model: Forecaster, recordings: Recordings, **options: Any) -> list[Alarm]:
    """Steps count through all of the segments. Each is a session of its own, and a break ends an alarm."""
    alarms, first, total = [], 0, sum(map(len, recordings.segments))
    for segment in recordings.segments:
        readings, inputs = np.hsplit(segment, [len(recordings.variables)])
        for alarm in model.forecast(
            readings, inputs=inputs if inputs.size else None, horizon=0, **options
        ).alarms:
            end = first + (alarm.end or len(segment))
            alarms.append(
                Alarm(start=first + alarm.start, end=end if end < total else None, variables=alarm.variables)
            )
        first += len(segment)
    return alarms

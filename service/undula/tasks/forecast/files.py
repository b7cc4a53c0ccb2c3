"""A user's files as one model's readings."""

from collections.abc import Sequence
from pathlib import Path

from undula.core.errors import Invalid, option
from undula.readers import ReadOptions, Recordings, read_recordings
from undula.readers.sources import Uploaded
from undula.tasks.forecast.model import Forecaster


def read_for(
    model: Forecaster, paths: Sequence[Path | Uploaded], options: ReadOptions, every: int | None
) -> Recordings:
    """Columns are matched by name, and the time step must be the model's."""
    details = model.details
    recordings = read_recordings(paths, options, every=every or 1, variables=details.variables)
    if recordings.dt and details.dt:
        try:
            model.check_dt(recordings.dt)
        except Invalid as error:
            ratio = details.dt / recordings.dt * (every or 1)
            fits = round(ratio) >= 1 and abs(ratio / round(ratio) - 1) < 0.01
            hint = f"; {option('every')} {round(ratio)} makes them agree" if fits else ""
            raise Invalid(f"{paths[0]}: {error}{hint}", error.code) from None
    elif details.every > 1 and every is None:
        raise Invalid(
            f"{model.name!r} was trained on one row in {details.every}, and no time step tells what {paths[0]} "
            f"holds; give {option('every')} {details.every}, or 1 if it is thinned already",
            "wrong_dt",
        )
    return recordings

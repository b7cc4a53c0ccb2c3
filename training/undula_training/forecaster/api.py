"""`undula.train_forecaster`."""

import os
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from undula.core.errors import Invalid, option
from undula.readers import ReadOptions, Recordings, read_recordings
from undula.tasks.forecast.arrays import as_readings
from undula.tasks.forecast.model import Forecaster
from undula_training.export import publish
from undula_training.forecaster import data, evaluate, recipe
from undula_training.inputs import as_paths, split_options
from undula_training.run import Run, RunOptions

SLOW_STEPS = 40  # a recording that takes longer to change is oversampled


class ForecasterOptions(RunOptions):
    dt: PositiveFloat | None = None
    system: Literal["duffing", "repressilator", "irma"] | None = None
    preset: Literal["default", "paper"] = "default"
    minutes: PositiveFloat | None = None
    delays: PositiveInt | None = None
    every: PositiveInt | None = None


def train_forecaster(readings: Any = None, *, out: str | os.PathLike[str], **given: Any) -> Forecaster:
    """Trains on `readings`, writes the bundle `out`, and returns its model.

    `readings` is a [steps, variables] array, a data frame, or paths. The other options are `dt`, in seconds, and
    those of `undula train forecaster`.
    """
    own, reading = split_options(given)
    options = ForecasterOptions.of(own | {"out": out})
    system, every, preset = options.system, options.every or 1, recipe.PRESETS[options.preset]
    if (readings is None) == (system is None):
        raise Invalid(f"expected either data or {option('system')}")
    if system and (options.delays or options.every):
        names = f"{option('delays')} and {option('every')}"
        raise Invalid(f"{names} are for data; a built-in system's variables are its whole state")
    recordings = None if system else _recordings(readings, reading, options.dt, every)
    with Run(options, recordings) as run:
        if recordings is None:
            material = data.simulated(str(system), max(phase.length for phase in preset.phases), run.seed)
        else:
            material = data.recorded(recordings, every)
            preset = recipe.RECORDED if options.preset == "default" else preset
            if (steps := data.steps_to_change(material)) > SLOW_STEPS:
                better = f"{option('every')} {every * round(steps / 12)}"
                run.say(f"The readings take {steps:.0f} rows to change much; {better} would forecast further")
        if options.minutes:
            preset = preset.within(options.minutes)

        def measure(model: Forecaster) -> dict[str, Any]:
            if system:
                return evaluate.on_runs(model, evaluate.fresh_runs(system, 600, run.seed))
            run.say(f"Readings to a state: {model.details.delays}. Held out: {material.split}.")
            return evaluate.on_recordings(model, material.held_out)

        model = publish(run, recipe.train(run, material, preset, options.delays), Forecaster, measure)
        run.say(f"{evaluate.report(model.scores)}\nWrote {run.out}")
    return model


def _recordings(readings: Any, reading: ReadOptions, dt: float | None, every: int) -> Recordings:
    if paths := as_paths(readings):
        recordings = read_recordings(paths, reading, every=every)
        return replace(recordings, dt=dt * every) if dt else recordings
    count = np.shape(readings)[1] if np.ndim(readings) > 1 else 1
    named = [name for name in getattr(readings, "columns", ()) if isinstance(name, str)]
    variables = tuple(named or (f"x{number}" for number in range(1, count + 1)))
    rows = as_readings(readings, "readings", variables)
    if np.isnan(rows).any():
        raise Invalid(
            f"readings[{np.isnan(rows).any(axis=1).argmax()}] has a missed value; expected whole rows"
        )
    return Recordings(variables, dt and dt * every, [rows[(len(rows) - 1) % every :: every]])

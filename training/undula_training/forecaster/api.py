"""`undula.train_forecaster`."""

import os
import sys
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, PositiveFloat, PositiveInt

from undula.core.errors import Invalid, option
from undula.readers import ReadOptions, Recordings, read_recordings
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.model import Forecaster
from undula_training.export import publish
from undula_training.forecaster import data, evaluate, recipe
from undula_training.forecaster.log import Rows
from undula_training.forecaster.logs import Trained
from undula_training.forecaster.record import Record, unwrapped
from undula_training.forecaster.report import report
from undula_training.inputs import as_paths, split_options
from undula_training.run import Run, RunOptions


def _names(given: Any) -> Any:
    parts = given.split(",") if isinstance(given, str) else given if np.ndim(given) else [given]
    return [str(part).strip() for part in parts]


Names = Annotated[list[str], BeforeValidator(_names)]


class ForecasterOptions(RunOptions):
    dt: PositiveFloat | None = None
    inputs: Names = []
    angles: Names = []
    system: Literal["duffing", "repressilator", "irma"] | None = None
    preset: Literal["default", "paper"] = "default"
    minutes: PositiveFloat | None = None
    delays: PositiveInt | None = None
    every: PositiveInt | None = None


def train_forecaster(readings: Any = None, *, out: str | os.PathLike[str], **given: Any) -> Forecaster:
    """Trains on `readings`, writes the bundle `out`, and returns its model.

    `readings` is a [steps, variables] array, a data frame, a path, or a list of any of those, oldest first. `inputs`
    names the columns that drive the system, or holds their values, a row for each reading. The other options are
    those of `undula train forecaster`.
    """
    own, reading = split_options(given)
    if not isinstance(inputs := own.get("inputs"), str | int | None) and not _are_names(inputs):
        readings, own["inputs"] = _joined(readings, inputs)
    options = ForecasterOptions.of(own | {"out": out})
    if (readings is None) == (options.system is None):
        raise Invalid(f"expected either data or {option('system')}")
    for name in ("delays", "every", "dt", "inputs", "angles") if options.system else ():
        if getattr(options, name):
            raise Invalid(f"{option(name)} is for data; a built-in system's variables are its whole state")
    if options.preset == "paper" and (options.inputs or options.angles):
        raise Invalid(
            f"the paper's network takes no {option('inputs')} or {option('angles')}; use the default preset"
        )

    recordings = None if options.system else _recordings(readings, reading, options)
    record = recordings and Record.of(recordings, options.every or 1, options.angles)
    preset = recipe.PRESETS[options.preset]
    preset = preset.within(options.minutes) if options.minutes else preset
    with Run(options, recordings and recordings.segments) as run:
        trained = None
        if not record:
            material = data.simulated(
                str(options.system), max(phase.length for phase in preset.phases), run.seed
            )
            checkpoint = recipe.train(run, material, preset)
        elif options.preset == "paper":
            checkpoint = recipe.train(run, data.recorded(record), preset, options.delays or 1)
        else:
            checkpoint = (trained := Trained(run, record, options.delays, options.minutes)).checkpoint

        def measure(model: Forecaster) -> dict[str, Any]:
            if record:
                return _on_last_part(run, model, record, trained)
            return evaluate.on_runs(model, evaluate.fresh_runs(str(options.system), 600, run.seed))

        model = publish(run, checkpoint, Forecaster, measure)
        run.say(f"{report(model.scores)}\nWrote {run.out}")
    return model


def _on_last_part(run: Run, model: Forecaster, record: Record, trained: Trained | None) -> dict[str, Any]:
    segments, first, details = record.recordings.segments, record.first_tested, model.details
    total = sum(map(len, segments))
    run.say(
        f"Readings to a state: {details.delays}, of which a first forecast needs {details.readings_needed}."
    )
    run.say(f"Scored on rows {first + 1:,} to {total:,}, which chose nothing:")

    def linear(origins: Rows, steps: int) -> Floats:
        assert trained
        log, lags = record.log(unwrapped(segments, record.turn)), trained.linear_rows
        known, errors = np.minimum(log.before[origins], lags), np.empty((len(origins), steps, log.variables))
        for count in np.unique(known).tolist():
            errors[known == count] = log.errors(trained.linear, origins[known == count], lags, steps, count)
        return errors

    horizon = min(evaluate.HORIZONS[-1], max((total - first) // 2, 1))
    scores = evaluate.on_recordings(
        model, segments, horizon, first, linear if trained and trained.kept["lifting"] else None
    )
    if trained:
        scores.setdefault("the_linear_model", scores["error_over_variance"])
        scores["kept"] = trained.kept
    return scores


def _recordings(readings: Any, reading: ReadOptions, options: ForecasterOptions) -> Recordings:
    several = (
        isinstance(readings, list | tuple) and readings and all(np.ndim(part) == 2 for part in readings[:1])
    )
    sources, every = as_paths(readings) or (readings if several else [readings]), options.every or 1
    recordings = read_recordings(sources, reading, every=every, inputs=options.inputs)
    print(recordings.account, file=sys.stderr)
    return replace(recordings, dt=options.dt * every) if options.dt else recordings


def _are_names(inputs: Any) -> bool:
    """Names, or numbers from 1. There are never as many of those as there are rows."""
    return (
        not isinstance(inputs, dict)
        and np.ndim(inputs) == 1
        and (len(inputs) <= 64 or isinstance(next(iter(inputs)), str))
    )


def _joined(readings: Any, inputs: Any) -> tuple[dict[str, Any], list[str]]:
    """The columns of both, by name, and the names of the inputs."""
    if as_paths(readings) or readings is None:
        raise Invalid(
            f"{option('inputs')} holds values, and the readings are in files; name the files' columns"
        )
    variables, driving = _columns(readings, "x"), _columns(inputs, "u")
    lengths = [len(next(iter(columns.values()), ())) for columns in (driving, variables)]
    if lengths[0] != lengths[1]:
        raise Invalid(
            f"{option('inputs')} has {lengths[0]:,} rows; expected one for each of the {lengths[1]:,} readings"
        )
    index = getattr(readings, "index", None)
    times = {"time": np.asarray(index)} if getattr(getattr(index, "dtype", None), "kind", "") == "M" else {}
    return times | variables | driving, list(driving)


def _columns(table: Any, letter: str) -> dict[str, Any]:
    if hasattr(table, "columns") or isinstance(table, dict):
        keys = list(getattr(table, "columns", table))
        return {
            key if isinstance(key, str) else f"{letter}{at}": np.asarray(table[key])
            for at, key in enumerate(keys, 1)
        }
    rows = np.asarray(table)
    if isinstance(name := getattr(table, "name", None), str):
        return {name: rows}
    return {f"{letter}{at}": column for at, column in enumerate(rows.reshape(len(rows), -1).T, 1)}

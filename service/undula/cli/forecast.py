"""`undula forecast` and `undula train forecaster`."""

import argparse
import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula import readers
from undula.cli import reading
from undula.cli.common import Commands, add_runner, add_trainer, load_model, positive, print_json, start_run
from undula.core.errors import Invalid

if TYPE_CHECKING:
    from undula.tasks.forecast.details import Floats

SLOW_STEPS = 40  # a recording that takes longer to change is oversampled


def add_commands(commands: Commands, trainers: Commands) -> None:
    command = add_runner(commands, "forecast", "continue a recording, as CSV", forecast)
    command.add_argument("file", type=Path, metavar="FILE", help="a row a time step, a column a variable")
    command.add_argument(
        "--horizon", type=positive(int), default=100, metavar="N", help="steps (default: 100)"
    )
    command.add_argument("--trigger", default="cusum", help="what decides to re-encode (default: cusum)")
    command.add_argument("--plot", type=Path, metavar="IMAGE", help="draw the history and the forecast")
    add_every(command)
    reading.add_arguments(command)

    command = add_trainer(trainers, "forecaster", "train a Koopman forecaster", train)
    command.add_argument(
        "data", type=Path, nargs="*", metavar="DATA", help="recordings of one undriven system"
    )
    command.add_argument("--system", choices=["duffing", "repressilator", "irma"], help="in place of DATA")
    command.add_argument("--preset", choices=["default", "paper"], default="default")
    command.add_argument("--minutes", type=positive(float), help="the time budget (default: 8; for DATA: 6)")
    command.add_argument(
        "--delays", type=positive(int), metavar="N", help="readings to a state (default: chosen)"
    )
    add_every(command)
    reading.add_arguments(command)


def add_every(command: argparse.ArgumentParser) -> None:
    command.add_argument("--every", type=positive(int), metavar="N", help="keep one row in N of a recording")


def forecast(arguments: argparse.Namespace) -> None:
    import asyncio

    from undula.tasks.forecast.files import read_for
    from undula.tasks.forecast.model import Forecaster

    model = load_model(Forecaster, arguments.model)
    recordings = read_for(model, [arguments.file], reading.from_arguments(arguments), arguments.every)
    # Steps count from the first of these. The filter has long forgotten any reading before them.
    history = recordings.segments[-1][-model.settings.max_observations :]
    answer = asyncio.run(model.forecast(history, arguments.horizon, arguments.trigger))
    states, time = answer["forecast"], recordings.time
    if arguments.plot:
        _plot(arguments.plot, model.details.variables, history, states)
    if answer["ignored_at"]:
        count = len(answer["ignored_at"])
        print(f"undula: ignored {count:,} of the rows, as far outside the training range", file=sys.stderr)
    if arguments.json:
        print_json(model.identity | answer | {"forecast": states.tolist()})
        return
    times = time.following(len(states)) if time else range(len(history), len(history) + len(states))
    output = csv.writer(sys.stdout, lineterminator="\n")
    output.writerow([time.name if time else "step", *model.details.variables])
    output.writerows([when, *row] for when, row in zip(times, states.tolist(), strict=True))


def _plot(path: Path, variables: list[str], history: "Floats", states: "Floats") -> None:
    from undula.plots import figure

    history = history[-max(2 * len(states), 100) :]
    with figure(path, 8, 1 + 1.4 * len(variables)) as canvas:
        rows = canvas.subplots(len(variables), sharex=True, squeeze=False)[:, 0]
        for axes, name, past, future in zip(rows, variables, history.T, states.T, strict=True):
            axes.plot(range(1 - len(past), 1), past, color="0.35", label="history")
            axes.plot(range(len(future) + 1), [past[-1], *future], label="forecast")
            axes.set_ylabel(name)
        rows[-1].set_xlabel("steps from the last reading")
        canvas.legend(
            *rows[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
        )


def train(arguments: argparse.Namespace) -> None:
    if bool(arguments.data) == bool(arguments.system):
        raise Invalid("expected either DATA or --system")
    if arguments.system and (arguments.delays or arguments.every):
        raise Invalid("--delays and --every are for DATA; a built-in system's variables are its whole state")

    from undula.tasks.forecast.model import Forecaster
    from undula_training.export import publish
    from undula_training.forecaster import data, evaluate, recipe

    run, every = start_run(arguments), arguments.every or 1
    preset = recipe.PRESETS[arguments.preset]
    if arguments.system:
        material = data.simulated(arguments.system, max(phase.length for phase in preset.phases), run.seed)
    else:
        recordings = readers.read_recordings(arguments.data, reading.from_arguments(arguments), every=every)
        material = data.recorded(recordings, every)
        preset = recipe.RECORDED if arguments.preset == "default" else preset
        if (steps := data.steps_to_change(material)) > SLOW_STEPS:
            better = every * round(steps / 12)
            print(
                f"The readings take {steps:.0f} rows to change much; --every {better} would forecast further"
            )
    if arguments.minutes:
        preset = preset.within(arguments.minutes)
    checkpoint = recipe.train(run, material, preset, arguments.delays)

    def measure(model: Forecaster) -> dict[str, Any]:
        if arguments.system:
            return evaluate.on_runs(model, evaluate.fresh_runs(arguments.system, 600, run.seed))
        print(f"Readings to a state: {model.details.delays}. Held out: {material.split}.")
        return evaluate.on_recordings(model, material.held_out)

    print(f"{evaluate.report(publish(run, checkpoint, Forecaster, measure))}\nWrote {run.out}")

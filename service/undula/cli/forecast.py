"""`undula forecast` and `undula train forecaster`."""

import argparse
import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from undula.cli import reading
from undula.cli.common import (
    Commands,
    add_runner,
    add_trainer,
    load_model,
    positive,
    print_json,
    training_options,
)

if TYPE_CHECKING:
    from undula.tasks.forecast.details import Floats
    from undula.tasks.forecast.model import Forecaster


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


def add_evaluation(command: argparse.ArgumentParser) -> None:
    command.add_argument("--horizon", type=positive(int), metavar="N", help="a forecaster's (default: 100)")
    add_every(command)


def add_every(command: argparse.ArgumentParser) -> None:
    command.add_argument("--every", type=positive(int), metavar="N", help="keep one row in N of a recording")


def forecast(arguments: argparse.Namespace) -> None:
    from undula.tasks.forecast.files import read_for
    from undula.tasks.forecast.model import Forecaster

    model = load_model(Forecaster, arguments.model)
    recordings = read_for(model, [arguments.file], reading.from_arguments(arguments), arguments.every)
    # Steps count from the first of these. The filter has long forgotten any reading before them.
    history = recordings.segments[-1][-model.limits.max_observations :]
    answer = model.forecast(history, horizon=arguments.horizon, trigger=arguments.trigger)
    states, time = answer.forecast, recordings.time
    if arguments.plot:
        _plot(arguments.plot, model.details.variables, history, states)
    if answer.ignored_at:
        count = len(answer.ignored_at)
        print(f"undula: ignored {count:,} of the rows, as far outside the training range", file=sys.stderr)
    if arguments.json:
        print_json(answer)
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
    from undula import train_forecaster

    options = training_options(arguments, "system", "preset", "minutes", "delays", "every")
    train_forecaster(arguments.data or None, **options)


def evaluate(model: "Forecaster", arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from undula.tasks.forecast.files import read_for
    from undula_training.forecaster.evaluate import evaluate, report

    options = reading.from_arguments(arguments)
    segments = read_for(model, arguments.data, options, arguments.every).segments if arguments.data else None
    scores = evaluate(model, segments, arguments.horizon)
    return scores, report(scores)

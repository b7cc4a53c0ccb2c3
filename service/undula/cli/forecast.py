"""`undula forecast` and `undula train forecaster`."""

import argparse
import csv
import sys
from collections.abc import Iterable, Sequence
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
from undula.core.errors import Invalid

if TYPE_CHECKING:
    from undula.readers import Recordings
    from undula.tasks.forecast.model import Forecaster

HORIZON = 100


def add_commands(commands: Commands, trainers: Commands) -> None:
    command = add_runner(commands, "forecast", "continue a recording or list its alarms, as CSV", forecast)
    command.add_argument("file", type=Path, metavar="FILE", help="a row a time step, a column a variable")
    command.add_argument(
        "--horizon",
        type=int,
        metavar="N",
        help=f"steps (default: {HORIZON}, or the rows of inputs that end the file)",
    )
    command.add_argument(
        "--interval", type=float, metavar="SHARE", help="add bounds that hold this share, such as 0.9"
    )
    command.add_argument(
        "--include-noise", action="store_true", help="widen a simulated system's bounds to readings"
    )
    command.add_argument(
        "--alarms", action="store_true", help="list the whole file's alarms, in place of a forecast"
    )
    command.add_argument("--sensitivity", type=float, help="multiplies the alarm statistics (default: 1)")
    command.add_argument("--trigger", help="what decides to re-encode (default: cusum)")
    command.add_argument("--plot", type=Path, metavar="IMAGE", help="draw the forecast, or the alarms")
    add_every(command)
    reading.add_arguments(command)

    command = add_trainer(trainers, "forecaster", "train a Koopman forecaster", train)
    command.add_argument(
        "data", type=Path, nargs="*", metavar="DATA", help="logs of one system, oldest first"
    )
    command.add_argument("--inputs", metavar="A,B", help="the columns that drive the system")
    command.add_argument(
        "--angles", metavar="A,B", help="the columns that are angles (default: those seen to wrap)"
    )
    command.add_argument(
        "--dt", type=positive(float), metavar="SECONDS", help="the time step, if DATA has no times"
    )
    command.add_argument("--system", choices=["duffing", "repressilator", "irma"], help="in place of DATA")
    command.add_argument("--preset", choices=["default", "paper"], default="default")
    command.add_argument(
        "--minutes", type=positive(float), help="the most to spend (default: 8; for DATA: 6)"
    )
    command.add_argument(
        "--delays", type=positive(int), metavar="N", help="readings to a state (default: chosen)"
    )
    add_every(command)
    reading.add_arguments(command)


def add_evaluation(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--horizon", type=positive(int), metavar="N", help=f"a forecaster's (default: {HORIZON})"
    )
    add_every(command)


def add_every(command: argparse.ArgumentParser) -> None:
    command.add_argument("--every", type=positive(int), metavar="N", help="keep one row in N of a recording")


def forecast(arguments: argparse.Namespace) -> None:
    from undula.tasks.forecast.model import Forecaster

    model = load_model(Forecaster, arguments.model)
    recordings = _read(model, [arguments.file], arguments)
    options = {
        name: getattr(arguments, name) for name in ("trigger", "sensitivity", "interval", "include_noise")
    }
    if arguments.horizon is not None:
        model.check_steps("horizon", arguments.horizon, None, least=0)
    if arguments.alarms and (arguments.horizon or arguments.interval):
        raise Invalid("--alarms makes no forecast, so it takes no --horizon or --interval")
    (_alarms if arguments.alarms or arguments.horizon == 0 else _continue)(
        model, recordings, arguments, options
    )


def _read(model: "Forecaster", paths: Sequence[Path], arguments: argparse.Namespace) -> "Recordings":
    from undula.tasks.forecast.files import read_for

    recordings = read_for(model, paths, reading.from_arguments(arguments), arguments.every)
    print(recordings.account, file=sys.stderr)
    return recordings


def _continue(
    model: "Forecaster", recordings: "Recordings", arguments: argparse.Namespace, options: dict[str, Any]
) -> None:
    import numpy as np

    variables, planned, time = model.details.variables, recordings.planned, recordings.time
    # Steps count from the first of these. The filter has long forgotten any reading before them.
    history, inputs = np.hsplit(recordings.segments[-1][-model.limits.max_observations :], [len(variables)])
    horizon = arguments.horizon or (HORIZON if planned is None else len(planned))
    if planned is not None:
        planned = np.pad(planned[:horizon], [(0, max(horizon - len(planned), 0)), (0, 0)], "edge")
    answer = model.forecast(
        history, inputs=inputs if inputs.size else None, planned_inputs=planned, horizon=horizon, **options
    )
    if arguments.plot:
        from undula.tasks.forecast.plots import draw_forecast

        draw_forecast(arguments.plot, variables, history, answer, arguments.interval)
    if count := len(answer.ignored_at):
        print(f"undula: ignored a value in {count:,} of the rows, as off scale or stuck", file=sys.stderr)
    if answer.alarms and answer.alarms[-1].end is None:
        print(
            f"undula: the file ends in an alarm, on {answer.alarms[-1].variables}; see --alarms",
            file=sys.stderr,
        )
    if arguments.json:
        print_json(answer)
        return
    times = time.following(horizon) if time else range(len(history), len(history) + horizon)
    parts = {"": answer.forecast, "_lower": answer.lower, "_upper": answer.upper}
    given = {suffix: values for suffix, values in parts.items() if values is not None}
    header = [time.name if time else "step", *(name + suffix for suffix in given for name in variables)]
    rows = np.hstack(list(given.values())).tolist()
    _write(header, ([when, *row] for when, row in zip(times, rows, strict=True)))


def _alarms(
    model: "Forecaster", recordings: "Recordings", arguments: argparse.Namespace, options: dict[str, Any]
) -> None:
    import numpy as np

    from undula.tasks.forecast.files import alarms_of

    alarms, variables = alarms_of(model, recordings, **options), model.details.variables
    if arguments.plot:
        from undula.tasks.forecast.plots import draw_alarms

        draw_alarms(arguments.plot, variables, recordings, alarms)
    steps = [step for alarm in alarms for step in (alarm.start, alarm.end) if step is not None]
    cells: dict[int | None, Any] = dict(zip(steps, steps, strict=True))
    if recordings.time and steps:
        cells = dict(zip(steps, recordings.time.cells(np.concatenate(recordings.times)[steps]), strict=True))
    if arguments.json:
        times = ({"start_time": cells[alarm.start], "end_time": cells.get(alarm.end)} for alarm in alarms)
        listed = [
            alarm.model_dump() | (when if recordings.time else {})
            for alarm, when in zip(alarms, times, strict=True)
        ]
        print_json(model.identity | {"alarms": listed})
        return
    rows = (
        [cells[alarm.start], cells.get(alarm.end), _as_text(", ".join(alarm.variables))] for alarm in alarms
    )
    _write(["start", "end", "variables"], rows)


def _write(header: list[str], rows: Iterable[list[Any]]) -> None:
    output = csv.writer(sys.stdout, lineterminator="\n")
    output.writerow(map(_as_text, header))
    output.writerows(rows)


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts as a formula does."""
    return "'" + name if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def train(arguments: argparse.Namespace) -> None:
    from undula import train_forecaster

    names = "inputs", "angles", "dt", "system", "preset", "minutes", "delays", "every"
    train_forecaster(arguments.data or None, **training_options(arguments, *names))


def evaluate(model: "Forecaster", arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from undula_training.forecaster.evaluate import evaluate
    from undula_training.forecaster.report import report

    segments = _read(model, arguments.data, arguments).segments if arguments.data else None
    scores = evaluate(model, segments, arguments.horizon or HORIZON)
    return scores, report(scores)

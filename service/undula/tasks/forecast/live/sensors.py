"""Whether a sensor's value can be used at all: it may be off scale, or stuck."""

import numpy as np

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.records import LARGEST, Record, Records

SETTLED = 8  # values in a row off scale; by then they are no passing glitch


@compiled
def nearest(value: float, reference: float, turn: float) -> float:
    """An angle, by whole turns. Anything else stays as it is."""
    return value + turn * np.rint((reference - value) / turn) if turn > 0 else value


@compiled
def screen(
    plan: Record, columns: Records, sensors: Records, row: Floats, values: Floats, y: Floats, faulty: Floats
) -> bool:
    """Puts the row in `values`, in spreads, and in `y` too with NaN for what is left out. Says if anything is.

    `faulty` becomes 1 for a sensor that is off scale or stuck.
    """
    live = False
    for i in range(plan.variables):
        column, sensor = columns[i], sensors[i]
        values[i] = y[i] = (row[i] - column.centre) / column.spread
        faulty[i] = 0
        if np.isnan(row[i]):
            continue
        sensor.repeats = sensor.repeats + 1 if row[i] == sensor.raw else 0
        sensor.raw = row[i]
        if _on_scale(plan.bounded, column, sensor, values[i]):
            values[i] = y[i] = sensor.last
            sensor.off_scale = 0
            live |= column.stuck_after < np.inf and not _stuck(plan, column, sensor)
        else:
            y[i] = np.nan
            sensor.off_scale += 1
        faulty[i] = sensor.off_scale > 0 or sensor.shift != 0

    left_out = False
    for i in range(plan.variables):
        if not np.isnan(row[i]) and _stuck(plan, columns[i], sensors[i]):
            # When nothing moves, the system may be at rest. Only a noisy log shows that its sensors never are.
            if live or not plan.learns_noise:
                faulty[i] = 1
            if live:
                y[i] = np.nan
        left_out |= np.isnan(y[i]) and not np.isnan(row[i])
    return left_out


@compiled
def hold_inputs(plan: Record, columns: Records, last: Floats, row: Floats, inputs: Floats) -> None:
    """The row's `inputs`, in spreads. One that is missed, or beyond all reason, stays as in the `last` row."""
    for k in range(plan.variables, plan.width):
        value = (row[k] - columns[k].centre) / columns[k].spread
        inputs[k - plan.variables] = value if abs(value) < LARGEST else last[k]


@compiled
def _stuck(plan: Record, column: Record, sensor: Record) -> bool:
    """A sensor with no noise repeats itself whenever its variable settles."""
    return bool(
        sensor.repeats >= column.stuck_after and (sensor.noise > column.tolerance or not plan.learns_noise)
    )


@compiled
def _on_scale(bounded: bool, column: Record, sensor: Record, value: float) -> bool:
    """If it is, `sensor.last` becomes the value to use.

    A model that is not bounded follows a value to any level that it drifts to. Only a leap out of the range, by
    more than the range's whole width, is off scale. If the sensor goes on working out there, the leap is taken off
    its values and put back on its forecasts, until it leaps back.
    """
    if not abs(value) < LARGEST or (bounded and not column.low <= value <= column.high):
        return False
    if not bounded and not np.isnan(sensor.last):
        value = nearest(value, sensor.last, column.turn)
        if abs(value - sensor.last) < abs(value - sensor.shift - sensor.last):
            sensor.shift = 0
        value -= sensor.shift
        if abs(value - sensor.last) > column.high - column.low and not column.low <= value <= column.high:
            if sensor.off_scale % SETTLED == 0:
                sensor.jump = value - sensor.last
            # A sensor that is pinned to the end of its scale repeats itself more than it ever did in training.
            if (sensor.off_scale + 1) % SETTLED or sensor.repeats >= column.stuck_after / 3:
                return False
            if abs(value - sensor.jump - sensor.last) > column.high - column.low:
                return False
            sensor.shift += sensor.jump
            value -= sensor.jump
    sensor.last = value
    return True

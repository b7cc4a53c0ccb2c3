"""Each variable's alarm: EWMA control charts on its residual, which is its innovation over its usual size."""

from typing import Any

import numpy as np

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.noise import normal_score
from undula.tasks.forecast.live.records import FILLED, LARGEST, STARTED, STATISTICS, Record, Records, Track
from undula.tasks.forecast.live.sensors import nearest

# The first charts follow the residual, over 1, 4, 16 and 64 readings: each finds a shift of half the size that
# the one before does. The last follows how far its magnitude is above the usual, and finds what changes sign.
WEIGHTS = np.array([1, 1 / 4, 1 / 16, 1 / 64, 1 / 16])
# Of each chart, when residuals are independent standard normals. A folded normal's variance is 1 - 2 / π.
DEVIATIONS = np.sqrt(WEIGHTS / (2 - WEIGHTS)) * np.array([1, 1, 1, 1, np.sqrt(1 - 2 / np.pi)])
# In such deviations. A textbook's 3 would cry wolf every few hundred readings on each chart of each variable, and
# a plant's residuals are neither normal nor independent.
LIMIT = 6.0
MEAN_MAGNITUDE = np.sqrt(2 / np.pi)
RELEASE = 0.7  # an alarm ends when every chart has been under this share of its limit for a while
SHORTEST_HOLD, LONGEST_HOLD = 5.0, 64.0  # that while, in readings
# In limits. A chart goes no higher, so it falls back as soon after a gross fault as after a slight one.
WIND_UP = 1.2


def smoothed(level: Any, chart: int, residual: Any) -> Any:
    """A chart's next level. A lone wild residual is the first chart's business, so the others see it cut down."""
    if chart > 0:
        residual = np.minimum(np.maximum(residual, -LIMIT), LIMIT)
    if chart == STATISTICS - 1:
        residual = np.abs(residual) - MEAN_MAGNITUDE
    return level + WEIGHTS[chart] * (residual - level)


_smoothed = compiled(smoothed)


@compiled
def residual(
    plan: Record,
    column: Record,
    head: Record,
    sensor: Record,
    track: Track,
    Q: Floats,
    i: int,
    value: float,
    expected: float,
) -> float:
    """Of variable i, to four decimals. Its S has the model's usual error on held-out data in place of Q."""
    if np.isnan(value) or not track.progress[STARTED]:
        return np.nan
    nu = nearest(value, expected, column.turn) - expected
    nu = min(max(nu, -LARGEST), LARGEST) if not np.isnan(nu) else LARGEST
    S = max(track.P[i, i] - Q[i, i], 0.0) + sensor.noise + column.usual
    if track.progress[FILLED] <= plan.settles_after:
        S *= plan.early_errors * plan.early_errors
    return float(np.rint(normal_score(plan, head.degrees, nu, S) * 1e4) / 1e4)


@compiled
def watch(
    plan: Record, column: Record, sensor: Record, residual: float, faulty: bool, sensitivity: float
) -> bool:
    """Whether the variable is in alarm. With no residual and no fault to judge by, it stays as it was."""
    if np.isnan(residual) and not faulty:
        return bool(sensor.hold > 0)
    if abs(residual) < LIMIT:
        residual = np.copysign(
            max(abs(residual) - column.slack / np.sqrt(column.usual + sensor.noise), 0.0), residual
        )
    statistic = 0.0
    for chart in range(0 if np.isnan(residual) else STATISTICS):
        limit = column.limits[chart] / sensitivity
        level = min(max(_smoothed(sensor.levels[chart], chart, residual), -WIND_UP * limit), WIND_UP * limit)
        sensor.levels[chart] = level
        statistic = max(statistic, (level if chart == STATISTICS - 1 else abs(level)) / limit)

    if statistic >= (RELEASE if sensor.hold > 0 else 1):
        # A filter that re-encodes hides a fault for a while each time. The older the alarm, the longer it waits.
        sensor.lasted += 1
        sensor.hold = min(SHORTEST_HOLD + sensor.lasted // 2 * plan.learns_noise, LONGEST_HOLD)
    else:
        sensor.hold = max(sensor.hold - 1, 1.0 if faulty else 0.0)
        sensor.lasted *= sensor.hold > 0
    return bool(sensor.hold > 0)


@compiled
def chronicle(head: Record, sensors: Records, note: Record, marks: Records) -> None:
    """A session's alarm lasts while any variable's does, and names all that were in it."""
    some = False
    for i in range(len(sensors)):
        marks[i].named = marks[i].alarm or sensors[i].named > 0
        some |= marks[i].alarm
    for i in range(len(sensors)):
        sensors[i].named = some and marks[i].named
    if some and head.alarm_start < 0:
        head.alarm_start = head.step
    note.alarm_start, note.ended = head.alarm_start, head.alarm_start >= 0 and not some
    if not some:
        head.alarm_start = -1

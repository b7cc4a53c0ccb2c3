"""What a caller is told: states and free runs in the user's units, and whether they can be trusted."""

import numpy as np
from numpy.typing import NDArray

from undula.core.compiling import compiled, entry
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live import records, views
from undula.tasks.forecast.live.records import FILLED, LARGEST, STARTED, Record, Records
from undula.tasks.forecast.live.sensors import SETTLED

VAGUEST = 0.5**2  # variance of an estimate; with more, the variable's mean would be nearly as good a one


@compiled
def summarise(plan: Record, columns: Records, session: Floats, summary: Record, state: Floats) -> None:
    head, sensors = views.heads(session)[0], views.sensors(plan, session)
    track, blind, vague = views.track(plan, session, views.OWN), True, False
    for i in range(plan.variables):
        blind &= sensors[i].off_scale >= SETTLED
        vague |= not (track.P[i, i] < VAGUEST and columns[i].low <= track.window[0, i] <= columns[i].high)
        state[i] = _in_units(columns[i], sensors[i], sensors[i].estimate)
    if not track.progress[STARTED]:
        summary.refusal = records.TOO_FEW
    elif head.ahead > 0:  # a free run goes on for as long as it stays in range
        summary.refusal = 0
    elif blind:
        summary.refusal = records.OFF_SCALE
    elif vague and plan.bounded:
        summary.refusal = records.TOO_UNCERTAIN
    summary.step, summary.trigger, summary.ahead = head.step, head.trigger, head.ahead
    summary.needed = max(plan.needed - track.progress[FILLED], 1) if summary.refusal else 0


@entry
def present(
    plans: Records, columns: Records, sessions: Floats, runs: Floats, trusted: NDArray[np.int64]
) -> None:
    """Turns free runs, [session, step, variable], into the user's units.

    `trusted` becomes the number of steps before each leaves the model's range.
    """
    plan = plans[0]
    for b in range(len(sessions)):
        sensors, trusted[b] = views.sensors(plan, sessions[b]), runs.shape[1]
        for step in range(runs.shape[1] - 1, -1, -1):
            for i in range(plan.variables):
                value, column = runs[b, step, i], columns[i]
                runs[b, step, i] = _in_units(column, sensors[i], value)
                if not (column.low <= value <= column.high if plan.bounded else abs(value) < LARGEST):
                    trusted[b] = step


@compiled
def _in_units(column: Record, sensor: Record, value: float) -> float:
    """Rounded: digits that the network cannot know would double an answer's size."""
    value = (max(value, column.floor) + sensor.shift) * column.spread
    value += column.centre
    if not np.isnan(column.wraps_at):
        value = (value - column.wraps_at) % (column.turn * column.spread) + column.wraps_at
    return float(np.rint(value * column.grid) / column.grid)

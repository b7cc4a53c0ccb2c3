"""One reading of one session, once its track has been moved on to that step."""

import numpy as np

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live import alarms, jumps, kalman, noise, start, views
from undula.tasks.forecast.live.records import STARTED, Record, Records
from undula.tasks.forecast.live.sensors import hold_inputs, screen

SCRATCH, EXPECTED = 4, 3  # rows to work in; this one comes with what the alarms expect the reading to be


@compiled
def correct(
    plan: Record,
    columns: Records,
    Q: Floats,
    session: Floats,
    row: Floats,
    sensitivity: float,
    scratch: Floats,
    residuals: Floats,
    note: Record,
    marks: Records,
) -> float:
    """Fills the last three, and returns the trigger's statistic."""
    head, sensors, V = views.heads(session)[0], views.sensors(plan, session), plan.variables
    track, rival = views.track(plan, session, views.OWN), views.track(plan, session, views.RIVAL)
    values, y, faulty, expected = scratch[0], scratch[1], scratch[2], scratch[EXPECTED]
    head.step, head.ahead, drift, whole = head.step + 1, 0, 0.0, True

    # The measurement y: the values that can be used.
    note.ignored = screen(plan, columns, sensors, row, values, y, faulty)
    for i in range(V):
        whole &= not np.isnan(y[i])

    # Its innovation, as one score for the trigger and as a residual of each variable for the alarms.
    score = noise.surprise(plan, columns, head, sensors, track, y)
    if head.rival:
        head.rival -= 1
        former = noise.surprise(plan, columns, head, sensors, rival, y)
        if whole and jumps.was_false(score, former):
            jumps.undo(plan, session)
            score, expected = former, track.window[0]
    for i in range(V):
        residuals[i] = alarms.residual(
            plan, columns[i], head, sensors[i], track, Q, i, values[i], expected[i]
        )

    # It is a jump, or else a lesson in the noise.
    if track.progress[STARTED] and not np.isnan(score):
        drift = jumps.detect(head, score)
        if plan.learns_noise and drift >= 1:
            noise.doubt(head, sensors)
            jumps.reencode(plan, session, whole)
        elif plan.learns_noise:
            noise.learn(plan, columns, head, sensors, track, y)
    note.fired = drift >= 1

    # The update.
    prior = values
    for i in range(V):
        prior[i] = track.window[0, i] if track.progress[STARTED] and not note.fired else np.nan
    if track.progress[STARTED]:
        kalman.update(plan, columns, sensors, track, y)
    else:
        start.gather(plan, columns, sensors, track, y)
    hold_inputs(plan, columns, track.window[0], row, track.window[0, V:])
    views.copy(track.window[0, V:], rival.window[0, V:])
    if track.progress[STARTED]:
        start.pad(columns, track)

    # Where R is zero x takes the reading with its noise, so the estimate takes only a share of the innovation.
    for i in range(V):
        noisy = (1 - columns[i].gain) * (track.window[0, i] - prior[i])
        sensors[i].estimate = track.window[0, i] - (0.0 if np.isnan(noisy) else noisy)

    for i in range(V):
        residual = np.nan if np.isnan(y[i]) else residuals[i]
        marks[i].alarm = alarms.watch(plan, columns[i], sensors[i], residual, faulty[i] > 0, sensitivity)
    alarms.chronicle(head, sensors, note, marks)
    return drift

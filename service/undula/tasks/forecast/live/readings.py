"""One reading of each session in a batch, from the raw row to the alarms."""

import numpy as np
from numpy.typing import NDArray

from undula.core.compiling import compiled, entry
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live import alarms, detectors, kalman, noise, records, start
from undula.tasks.forecast.live.records import (
    AGE,
    FILLED,
    HEAD,
    LARGEST,
    PROGRESS,
    SENSOR,
    STARTED,
    Record,
    Records,
    Track,
)
from undula.tasks.forecast.live.sensors import SETTLED, nearest, screen

Singles = NDArray[np.float32]
Counts = NDArray[np.int64]

RIVAL_READINGS = 4  # after a jump, the old track is followed for so long, in case the reading was at fault
PLAUSIBLE = 3.0  # a score below this is no surprise
VAGUEST = 0.5**2  # variance of an estimate from which a bounded model still forecasts

_HEAD, _SENSOR, _PROGRESS = (record.itemsize // 8 for record in (HEAD, SENSOR, PROGRESS))
_cusum, _ewma, _two_sample, _window, _threshold, _periodic, _none = map(
    compiled, detectors.DETECTORS.values()
)


@entry
def take(
    t: int,
    plans: Records,
    columns: Records,
    Q: Floats,
    sessions: Floats,
    rows: Floats,
    starts: Counts,
    sensitivities: Floats,
    moved: Floats,
    expected: Floats,
    moved_memories: Singles,
    states: Floats,
    memories: Singles,
    ages: Counts,
    summaries: Records,
    notes: Records,
    marks: Records,
    shown: Floats,
) -> int:
    """Takes in each session's reading t - 1, and poses the states from which to predict its reading t.

    Session b's readings are rows[starts[b]:starts[b + 1]]. `moved`, `expected` and `moved_memories` are the network's
    answers to what the call before posed in `states`, `memories` and `ages`. Returns how many states this one did.
    """
    plan, read, posed = plans[0], 0, 0
    scratch = np.empty((3, plan.width))
    for b in range(len(sessions)):
        at, head, sensors = starts[b] + t, _heads(sessions[b])[0], _sensors(plan, sessions[b])
        track, rival = _track(plan, sessions[b], 0), _track(plan, sessions[b], 1)
        if starts[b] < at <= starts[b + 1]:
            first = read
            for followed, wanted in ((track, True), (rival, head.rival > 0)):
                if wanted and followed.progress[STARTED]:
                    if plan.remembered:
                        _copy(moved_memories[read].reshape(-1), followed.memory)
                    followed.progress[AGE] = min(followed.progress[AGE] + 1, plan.oldest)
                    read = kalman.predict(plan, columns, sensors, Q, followed, moved, read)
            note, summary = notes[at - 1], summaries[b]
            note.ignored = screen(plan, columns, sensors, rows[at - 1], scratch[0], scratch[1], scratch[2])
            watched = expected[first] if track.progress[STARTED] else expected[0][:0]
            summary.drift = _filter(
                plan, columns, Q, sessions[b], rows[at - 1], watched, scratch, shown[1, b]
            )
            note.fired = summary.drift >= 1
            _alarm(plan, columns, head, sensors, shown[1, b], scratch, sensitivities[b], note, marks[at - 1])
            summary.eventful |= note.fired or note.ignored or note.alarm_start >= 0
        if at < starts[b + 1]:
            _inputs(plan, columns, track, rows[at], scratch[0])
            for followed, wanted in ((track, True), (rival, head.rival > 0)):
                if wanted and followed.progress[STARTED]:
                    first, posed = posed, kalman.pose(plan, followed, scratch[0], states, posed)
                    for copy in range(first, posed):
                        ages[copy] = followed.progress[AGE]
                        _copy(followed.memory, memories[copy].reshape(-1))
        elif at == starts[b + 1]:
            _summarise(plan, columns, head, sensors, track, summaries[b], shown[0, b])
    return posed


@compiled
def _filter(
    plan: Record,
    columns: Records,
    Q: Floats,
    session: Floats,
    row: Floats,
    expected: Floats,
    scratch: Floats,
    residuals: Floats,
) -> float:
    """The update, after the predictions. Fills `residuals`, and returns the trigger's statistic."""
    head, sensors = _heads(session)[0], _sensors(plan, session)
    track, rival = _track(plan, session, 0), _track(plan, session, 1)
    values, y, V = scratch[0], scratch[1], plan.variables
    head.step, head.ahead, whole, drift = head.step + 1, 0, True, 0.0
    for i in range(V):
        whole &= not np.isnan(y[i])
    score = noise.surprise(plan, columns, head, sensors, track, y) if track.progress[STARTED] else np.inf
    if head.rival > 0:
        head.rival -= 1
        former = noise.surprise(plan, columns, head, sensors, rival, y) if rival.progress[STARTED] else np.inf
        if whole and former < PLAUSIBLE <= score:
            _copy_track(plan, session, 1, 0)
            score, head.rival, expected = former, 0, track.window[0]

    for i in range(V):
        residuals[i] = np.nan
        if track.progress[STARTED]:
            nu = nearest(values[i], expected[i], columns[i].turn) - expected[i]
            S = max(track.P[i, i] - Q[i, i], 0.0) + sensors[i].noise + columns[i].usual
            S *= plan.early_errors**2 if track.progress[FILLED] <= plan.settles_after else 1.0
            if not np.isnan(values[i]):
                nu = min(max(nu, -LARGEST), LARGEST) if not np.isnan(nu) else LARGEST
                residuals[i] = np.rint(noise.normal_score(plan, head.degrees, nu, S) * 1e4) / 1e4
    if track.progress[STARTED] and not np.isnan(score):
        drift = _detect(head, score)
        if plan.learns_noise and drift < 1:
            noise.learn(plan, columns, head, sensors, track, y)
        elif plan.learns_noise:
            noise.doubt(head, sensors)
            if head.rival == 0:
                _copy_track(plan, session, 0, 1)
            head.rival = head.rival or RIVAL_READINGS
            # A whole reading is the start of a new state. From a part of one, the filter must find the rest.
            start.begin(track)
            for j in range(len(track.P)):
                track.P[j, j] = start.UNKNOWN
            track.progress[STARTED], track.progress[FILLED] = not whole, track.progress[FILLED] * (not whole)

    for i in range(V):
        sensors[i].estimate = track.window[0, i] if track.progress[STARTED] and drift < 1 else np.nan
    if track.progress[STARTED]:
        kalman.update(plan, columns, sensors, track, y)
    else:
        start.gather(plan, columns, sensors, track, y)
    _inputs(plan, columns, track, row, values)
    for k in range(V, plan.width):
        track.window[0, k] = rival.window[0, k] = values[k - V]
    if track.progress[STARTED]:
        start.pad(columns, track)
    for i in range(V):
        noisy = (1 - columns[i].gain) * (track.window[0, i] - sensors[i].estimate)
        sensors[i].estimate = track.window[0, i] - (0.0 if np.isnan(noisy) else noisy)
    return drift


@compiled
def _detect(head: Record, score: float) -> float:
    history, last, trigger = head.history, head.statistic, head.trigger
    for k in range(len(history) - 1, 0, -1):
        history[k] = history[k - 1]
    history[0] = score = min(score, 1e3)
    if trigger == 0:
        statistic = _cusum(last, score, history)
    elif trigger == 1:
        statistic = _ewma(last, score, history)
    elif trigger == 2:
        statistic = _two_sample(last, score, history)
    elif trigger == 3:
        statistic = _window(last, score, history)
    elif trigger == 4:
        statistic = _threshold(last, score, history)
    else:
        statistic = _periodic(last, score, history) if trigger == 5 else _none(last, score, history)
    head.statistic = statistic if statistic < 1 else 0.0
    return float(statistic) if statistic > 0 else 0.0


@compiled
def _alarm(
    plan: Record,
    columns: Records,
    head: Record,
    sensors: Records,
    residuals: Floats,
    scratch: Floats,
    sensitivity: float,
    note: Record,
    marks: Records,
) -> None:
    y, faulty, some = scratch[1], scratch[2], False
    for i in range(len(sensors)):
        residual = np.nan if np.isnan(y[i]) else residuals[i]
        marks[i].alarm = alarms.watch(plan, columns[i], sensors[i], residual, faulty[i] > 0, sensitivity)
        marks[i].named = marks[i].alarm or sensors[i].named > 0
        some |= marks[i].alarm
    for i in range(len(sensors)):
        sensors[i].named = some and marks[i].named
    if some and head.alarm_start < 0:
        head.alarm_start = head.step
    note.alarm_start, note.ended = head.alarm_start, head.alarm_start >= 0 and not some
    if not some:
        head.alarm_start = -1


@compiled
def _inputs(plan: Record, columns: Records, track: Track, row: Floats, inputs: Floats) -> None:
    """An input that is missed, or beyond all reason, holds its last value."""
    for k in range(plan.variables, plan.width):
        value = (row[k] - columns[k].centre) / columns[k].spread
        inputs[k - plan.variables] = value if abs(value) < LARGEST else track.window[0, k]


@compiled
def _summarise(
    plan: Record,
    columns: Records,
    head: Record,
    sensors: Records,
    track: Track,
    summary: Record,
    state: Floats,
) -> None:
    blind, vague = True, False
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
def present(plans: Records, columns: Records, sessions: Floats, runs: Floats, trusted: Counts) -> None:
    """Turns free runs, [session, step, variable], into the user's units.

    `trusted` becomes the number of steps before each leaves the model's range.
    """
    plan = plans[0]
    for b in range(len(sessions)):
        sensors, trusted[b] = _sensors(plan, sessions[b]), runs.shape[1]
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


@compiled
def _heads(session: Floats) -> Records:
    """There is one, but Numba cannot return a lone record."""
    return np.frombuffer(session[:_HEAD], HEAD)


@compiled
def _sensors(plan: Record, session: Floats) -> Records:
    return np.frombuffer(session[_HEAD : _HEAD + plan.variables * _SENSOR], SENSOR)


@compiled
def _track(plan: Record, session: Floats, which: int) -> Track:
    n, at = plan.tracked * plan.variables, plan.track + which * plan.track_size
    window = at + _PROGRESS
    P = window + plan.delays * plan.width
    return Track(
        np.frombuffer(session[at:window], np.int64),
        session[window:P].reshape((plan.delays, plan.width)),
        session[P : P + n * n].reshape((n, n)),
        np.frombuffer(session[P + n * n : at + plan.track_size], np.float32),
    )


@compiled
def _copy(source: Singles, target: Singles) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@compiled
def _copy_track(plan: Record, session: Floats, source: int, target: int) -> None:
    for k in range(plan.track, plan.track + plan.track_size):
        session[k + target * plan.track_size] = session[k + source * plan.track_size]

"""A track's first state, from its first readings as they are."""

import numpy as np

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.kalman import push
from undula.tasks.forecast.live.records import (
    AGE,
    FILLED,
    LARGEST,
    MOST_VARIANCE,
    STARTED,
    Record,
    Records,
    Track,
)
from undula.tasks.forecast.live.sensors import SETTLED

UNKNOWN = 1.0  # the variance of a value of which nothing is known but its variable


@compiled
def gather(plan: Record, columns: Records, sensors: Records, track: Track, y: Floats) -> None:
    """Adds a reading, holes and all. The track starts once the rows that it needs are at least half there.

    After twice as long, it makes do with less.
    """
    some, progress = False, track.progress
    for i in range(plan.variables):
        some |= not np.isnan(y[i])
    if not some and progress[FILLED] == 0:
        return
    push(track)
    fewest, most = plan.needed, 0
    for i in range(plan.variables):
        track.window[0, i] = y[i] if np.isnan(y[i]) else max(y[i], columns[i].floor)
        seen = 0
        for row in range(min(progress[FILLED], plan.needed)):
            seen += not np.isnan(track.window[row, i])
        fewest, most = min(fewest, seen), max(most, seen)
    waited = progress[FILLED] >= 2 * plan.needed + SETTLED and (fewest if plan.bounded else most) > 0
    if (progress[FILLED] >= plan.needed and 2 * fewest >= plan.needed) or waited:
        begin(track)
        for i in range(plan.variables):
            _interpolate(plan, track, i, sensors[i].noise)


@compiled
def begin(track: Track) -> None:
    track.progress[STARTED], track.progress[AGE] = 1, 0
    track.P.fill(0.0)
    track.memory.fill(0.0)


@compiled
def _interpolate(plan: Record, track: Track, i: int, R: float) -> None:
    """Fills a variable's holes. One between two values may be out by as much as they differ."""
    window, rows, newer = track.window, min(track.progress[FILLED], plan.delays), -1
    for row in range(rows + 1):
        if row < rows and np.isnan(window[row, i]):
            continue
        for hole in range(newer + 1, row):
            if newer >= 0 and row < rows:
                change = window[row, i] - window[newer, i]
                window[hole, i] = window[newer, i] + change * (hole - newer) / (row - newer)
                variance = R + change**2
            else:
                window[hole, i] = window[newer, i] if newer >= 0 else window[row, i] if row < rows else 0.0
                variance = UNKNOWN
            if hole < plan.tracked:
                track.P[hole * plan.variables + i, hole * plan.variables + i] = min(variance, MOST_VARIANCE)
        if row < min(rows, plan.tracked):
            track.P[row * plan.variables + i, row * plan.variables + i] = R
        newer = row


@compiled
def pad(columns: Records, track: Track) -> None:
    """A long window is not waited for. Until it is full, its older rows are backcast, as by Box and Jenkins.

    An autoregression is the same backwards in time. Without one, they are the mean of the rows that have come.
    """
    window, filled = track.window, track.progress[FILLED]
    for i in range(window.shape[1] if filled < len(window) else 0):
        order, total = columns[i].order if columns[i].order <= filled else 0, 0.0
        for row in range(filled):
            total += window[row, i]
        for row in range(filled, len(window)):
            value = 0.0 if order else total / filled
            for lag in range(order):
                value += columns[i].backcast[lag] * window[row - 1 - lag, i]
            window[row, i] = min(max(value, -LARGEST), LARGEST)

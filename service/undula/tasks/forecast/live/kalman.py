"""The extended Kalman filter, in the symbols of Simon's Optimal State Estimation, chapters 6.1 and 13.2.

    predict     x = f(x)        P = F P Fᵀ + Q
    update      ν = y - H x     S = H P Hᵀ + R     K = P Hᵀ / S     x += K ν     P -= K S Kᵀ

x is the newest few rows of readings, so f puts the network's forecast on top and moves the others down, and H picks
the top row. R is diagonal, so the variables update one at a time: nothing is inverted, and a missed one is skipped.

A model of a noisy log is already the best predictor from noisy readings. For it R is zero, and so is P, except in
the places of missed values.
"""

import numpy as np

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.records import FILLED, LARGEST, MOST_VARIANCE, STARTED, Record, Records, Track
from undula.tasks.forecast.live.sensors import nearest
from undula.tasks.forecast.live.views import copy

NUDGE = 1e-3  # for F by finite differences: about the square root of float32's precision
# Process noise, as a share of R, for what linearising about a noisy estimate gets wrong (Simon, 5.5). It makes the
# filter forget over some 700 readings, and is calibrated so that P matches the true error on Duffing.
FICTITIOUS = 1.5e-3**2


@compiled
def pose(plan: Record, track: Track, inputs: Floats, states: Floats, first: int) -> int:
    """Writes the state in row `first`, and after it a copy nudged in each entry of x that is uncertain.

    Returns the row after the last.
    """
    V, U, at = plan.variables, plan.width - plan.variables, first
    for j in range(-1, len(track.P)):
        if j < 0 or track.P[j, j] > 0:
            state = states[at]
            copy(inputs[:U], state)
            copy(track.window.reshape(-1), state[U:])
            if j >= 0:
                state[U + j // V * plan.width + j % V] += NUDGE
            at += 1
    return at


@compiled
def predict(
    plan: Record, columns: Records, sensors: Records, Q: Floats, track: Track, moved: Floats, first: int
) -> int:
    """`moved` is f of the states that `pose` wrote from row `first` on. Returns the row after the last.

    A track that leaves the model's range is lost.
    """
    V, n, P = plan.variables, len(track.P), track.P
    F, FP, at = np.zeros((V, n)), np.zeros((V, n)), first + 1  # the top rows; the others only move x down
    for j in range(n):
        if P[j, j] > 0:
            for i in range(V):
                F[i, j] = (moved[at, i] - moved[first, i]) / NUDGE
                for k in range(n):
                    FP[i, k] += F[i, j] * P[j, k]
            at += 1
    for i in range(V):
        low, high = (columns[i].low, columns[i].high) if plan.bounded else (-LARGEST, LARGEST)
        for nudged in range(first, at):
            if not low <= moved[nudged, i] <= high:
                track.progress[STARTED] = track.progress[FILLED] = 0
                return at

    push(track)
    if at > first + 1:
        for j in range(n - 1, V - 1, -1):
            for k in range(n - 1, V - 1, -1):
                P[j, k] = P[j - V, k - V]
    for i in range(V):
        track.window[0, i] = max(moved[first, i], columns[i].floor)
        for k in range(V, n):
            P[i, k] = P[k, i] = FP[i, k - V]
        for j in range(i + 1):
            total = Q[i, j] + (FICTITIOUS * sensors[i].noise if i == j else 0.0)
            for k in range(n if at > first + 1 else 0):
                total += FP[i, k] * F[j, k]
            P[i, j] = P[j, i] = total
    for i in range(V):
        if P[i, i] > MOST_VARIANCE:
            rescale(P, i, np.sqrt(MOST_VARIANCE / P[i, i]))
    return at


@compiled
def innovation(columns: Records, track: Track, y: Floats, i: int) -> float:
    x: float = track.window[0, i]
    return nearest(y[i], x, columns[i].turn) - x


@compiled
def update(plan: Record, columns: Records, sensors: Records, track: Track, y: Floats) -> None:
    V, n, P = plan.variables, len(track.P), track.P
    PH = np.empty(n)
    for i in range(V):
        if np.isnan(y[i]):
            continue
        R = sensors[i].noise
        nu, S = innovation(columns, track, y, i), P[i, i] + R
        if not S > 0:
            continue
        for j in range(n):
            PH[j] = P[i, j]
        for j in range(n):
            if PH[j] != 0:
                x = track.window[j // V, j % V] + PH[j] / S * nu
                track.window[j // V, j % V] = min(max(x, columns[j % V].floor, -LARGEST), LARGEST)
                for k in range(n):
                    P[j, k] -= PH[j] * PH[k] / S
        if R == 0:
            rescale(P, i, 0.0)  # as it is already, but for rounding
    for j in range(n):
        if P[j, j] < 0:
            rescale(P, j, 0.0)


@compiled
def rescale(P: Floats, j: int, factor: float) -> None:
    """Multiplies the deviation of x[j], and keeps its correlations."""
    for k in range(len(P)):
        P[j, k] *= factor
        P[k, j] *= factor


@compiled
def push(track: Track) -> None:
    """Moves the rows down by one. The top row stays as it was."""
    newer, older = track.window[:-1].reshape(-1), track.window[1:].reshape(-1)
    for k in range(len(newer) - 1, -1, -1):
        older[k] = newer[k]
    track.progress[FILLED] = min(track.progress[FILLED] + 1, 2**53)

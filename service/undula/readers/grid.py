"""Put rows on an even grid of time."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid
from undula.readers.table import Floats, Integers, check_size

WINDOW = 32  # Rows within which jitter cancels out, and a change of rate adds up.
RATE_TOLERANCE = 0.01
LONGEST_GAP = 16
EDGE_STEPS = 16  # Rows for the shortest pulse of a list of edges.

Flags = NDArray[np.bool_]


class UnevenTime(Invalid):
    def __init__(self, row: int, usual: float) -> None:
        super().__init__("time is uneven")
        self.row, self.usual = row, usual


@dataclass(frozen=True)
class Grid:
    step: float
    how: str = ""  # "rounded", "dropped", "varying" or "edges", where the rows were not plainly even.
    positions: Floats | None = None  # Where each row lies among the file's rows; None if they are the same.
    breaks: dict[int, int] = field(default_factory=dict)  # Rows that start a stretch, each with the file's.

    def hold(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.positions is None else values[self.positions.astype(np.intp)]

    def interpolate(self, values: Floats, *, holes: bool = False) -> Floats:
        """With `holes`, a dropped row is NaN."""
        if self.positions is None or self.how == "edges":
            return self.hold(values)
        result = np.interp(self.positions, np.arange(len(values)), values)
        if holes and self.how == "dropped":
            result[self.positions % 1 > 0] = np.nan
        return result


@dataclass(frozen=True)
class Plan:
    """What the caller knows of the grid."""

    limit: int
    columns: int
    longest_gap: int | None = None
    edges: bool = False  # Each row is a change of level.
    newest: bool = False  # An interpolated grid ends on the last row, and need not start on the first.
    step: float | None = None  # For rows whose step varies.
    lead: float | None = None  # In a later piece of a file: the grid has `step`, and starts this late.


def even_grid(times: Floats, cuts: Flags, plan: Plan) -> Grid:
    """`cuts` marks the steps at which another recording starts."""
    steps = np.diff(times)
    mean = float(steps.mean())
    if not (plan.edges or cuts.any()) and steps.min() > 0.5 * mean > 0 and steps.max() < 1.5 * mean:
        lags = steps - mean
        if not _drifts(lags, mean) and _suits(mean, plan):
            return Grid(_simplest(mean, max(lags.max(), -lags.min()) / len(steps)))
    if not (steps > 0).any():
        raise UnevenTime(1, 0.0)
    usual = usual_step(steps)
    backs = steps <= -0.5 * usual
    if (backs & ~cuts).sum() > max(len(steps) / 4, 1):
        raise UnevenTime(int((backs & ~cuts).argmax()) + 1, usual)
    cuts = cuts | backs
    if plan.edges:
        return _between_edges(np.maximum(steps, 0), cuts, plan)
    if not cuts.any() and (rounded := _rounded(times, steps, usual)) and _suits(rounded.step, plan):
        return rounded
    if np.mean(steps == 0) > 0.1:
        steps = _spread(steps, cuts)
        if not (usual := usual_step(steps)):  # No whole tick tells the step.
            raise UnevenTime(1, 0.0)
    longest = plan.longest_gap
    longest = min(max(len(times) // 20, 3), LONGEST_GAP) if longest is None else longest
    counts = np.maximum(np.rint(steps / usual), 0)
    joined = ~cuts & (counts <= longest + 1)
    if np.mean(counts[~cuts] == 1) >= 0.5 and np.mean(counts[~cuts] == 0) <= 0.1:
        step = float(steps[joined].sum() / counts[joined].sum())
        lags = (steps - counts * step)[joined]
        if not _drifts(lags, step) and _suits(step, plan):
            doubt = float(np.abs(lags).max()) * (np.sum(~joined) + 1) / len(lags)
            return _grid(_simplest(step, doubt), "dropped", counts, ~joined, plan)
    steps = np.maximum(steps, 0)
    gaps = cuts | (steps > (longest + 1) * max(np.quantile(steps[~cuts], 0.9, method="lower"), usual))
    # A simulator crowds its rows at edges, so the median alone could ask for millions of rows.
    step = float(f"{max(usual, steps[~gaps].mean() / 8):.2g}")
    if plan.step and (plan.lead is not None or 0.5 <= plan.step / step <= 2):
        step = plan.step
    return _grid(step, "varying", steps / step, gaps, plan)


def usual_step(steps: Floats) -> float:
    forward = steps[steps > 0]
    return float(np.quantile(forward, 0.5, method="lower")) if len(forward) else 0.0


def _suits(step: float, plan: Plan) -> bool:
    return plan.lead is None or (not plan.lead and abs(step / (plan.step or step) - 1) < RATE_TOLERANCE)


def _drifts(lags: Floats, step: float) -> bool:
    lag = np.cumsum(lags)
    window = max(min(WINDOW, len(lag) // 2), 1)
    moved = lag[window:] - lag[:-window]
    return bool(max(moved.max(initial=0), -moved.min(initial=0)) > max(0.75, 0.04 * window) * step)


def _rounded(times: Floats, steps: Floats, usual: float) -> Grid | None:
    """Even rows whose times are rounded, or noted late, stay near a straight line: nearly all within a tick."""
    repeats = steps < 0.5 * usual
    rows = np.flatnonzero(~repeats) + 1  # Those at which the clock ticks, whose times are the truest.
    if repeats.sum() <= 2 or len(rows) < 2:
        return None
    ticks = steps[1:][repeats[:-1] & ~repeats[1:]]
    tick = max(float(np.median(ticks)), usual) if len(ticks) else usual
    elapsed, centred = times - times[0], rows - rows.mean()
    step = float(centred @ elapsed[rows] / (centred @ centred))
    least, low, high, most = np.quantile(elapsed - step * np.arange(len(times)), [0, 0.05, 0.95, 1])
    if high - low > 1.1 * tick or most - least > tick + LONGEST_GAP * step:
        return None
    return Grid(_simplest(step, step / float(rows[-1] - rows[0])), "rounded")


def _spread(steps: Floats, cuts: Flags) -> Floats:
    """Rows that share a time are spread over its tick. The first and the last tick may be partly there."""
    ends = np.flatnonzero((steps != 0) | cuts)
    counts = np.diff(ends, prepend=-1)
    each = steps[ends] / counts
    usual = usual_step(each[1:])
    tick = usual_step(steps)
    whole = (steps[ends] < 1.5 * tick) & ~cuts[ends] & (ends > ends[0])
    spread = np.full(len(steps), usual)
    spread[: ends[-1] + 1] = np.repeat(np.where(whole, each, usual), counts)
    late = ~whole & (steps[ends] >= 1.5 * tick)
    spread[ends[late]] = np.maximum(steps[ends] - usual * (counts - 1), usual)[late]
    return spread


def _between_edges(steps: Floats, cuts: Flags, plan: Plan) -> Grid:
    lasting = np.where(cuts | (steps == 0), np.inf, steps)
    shortest = float(lasting.min())
    # The grid stays near a million numbers, unless the list itself is longer.
    coarsest = steps[~cuts].sum() / max((1 << 20) // plan.columns, 4 * len(steps))
    step = plan.step if plan.step and plan.lead is not None else max(shortest / EDGE_STEPS, coarsest)
    if step > shortest / 2:
        raise Invalid(
            f"the file lists a logic signal's edges, and its shortest pulse ({shortest:.3g}) is too brief for "
            "an even grid of the whole; save a shorter stretch"
        )
    return _grid(float(f"{step:.6g}"), "edges", (steps / step).round(6), cuts, plan)


def _grid(step: float, how: str, advances: Floats, breaks: Flags, plan: Plan) -> Grid:
    """From each row's advance on the one before, in steps of the grid."""
    along = np.concatenate([[0], np.cumsum(np.where(breaks, 1, advances))])
    firsts: Integers = np.concatenate([[0], np.flatnonzero(breaks) + 1])
    starts, ends = along[firsts], along[np.append(firsts[1:], len(along)) - 1]
    starts[0] += (plan.lead or 0) / step
    lengths = np.floor(ends - starts + 1e-6) + 1
    check_size(int(min(lengths.sum(), 1e18)), plan.columns, plan.limit)
    counts = lengths.astype(np.intp)
    if plan.newest and how == "varying":
        starts = np.maximum(ends - (lengths - 1), starts)
    rows = np.cumsum(counts) - counts
    targets = np.minimum(np.repeat(starts - rows, counts) + np.arange(counts.sum()), np.repeat(ends, counts))
    positions = np.interp(targets, along, np.arange(len(along)))
    same = len(positions) == len(along) and not (positions % 1).any()
    later = dict(zip(rows[1:].tolist(), firsts[1:].tolist(), strict=True))
    return Grid(step, "" if same else how, None if same else positions, later)


def _simplest(step: float, doubt: float) -> float:
    """The simplest step or rate that the printed times allow: 1/44100, not 0.0000226757."""
    for digits in range(12):
        for guess in (float(f"{step:.{digits}e}"), 1 / (float(f"{1 / step:.{digits}e}") or np.inf)):
            if abs(guess - step) <= max(doubt, 1e-12 * step):
                return guess
    return step

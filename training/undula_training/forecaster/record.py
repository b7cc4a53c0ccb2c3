"""A user's recordings, checked and described, with their last part set aside for the report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undula.core.errors import Invalid, option
from undula.readers import Recordings
from undula.readers.recordings import places_of
from undula.readers.units import converted
from undula.tasks.forecast.details import Details, Flags, Floats
from undula_training.forecaster.log import Log

EXAMPLE_ROWS = 300
FEWEST_ROWS = 100
SHORTEST = 6  # rows in a usual stretch
MOST_COLUMNS = 64
TESTED = 0.1  # of the rows
LONGEST_HOLE = 32  # rows with no reading; training does not interpolate across more
TURNS = 2 * np.pi, 360.0
LARGEST = 1e100  # its square must be a number


@dataclass(frozen=True, eq=False)
class Record:
    recordings: Recordings
    details: Details  # as far as the fitted rows tell them
    fitted: list[Floats]  # in the user's units, with angles unwrapped
    first_tested: int  # counting through all of the segments
    mean: Floats  # of each variable and input
    spread: Floats
    turn: Floats  # of each variable, in its own unit; 0 unless it is an angle
    wraps_at: list[float | None]
    constant: Flags

    @classmethod
    def of(cls, recordings: Recordings, every: int, angles: Sequence[str] | None) -> "Record":
        names, count = [*recordings.variables, *recordings.inputs], len(recordings.variables)
        rows = np.concatenate(recordings.segments)
        read = np.flatnonzero(~np.isnan(rows[:, :count]).all(axis=1))
        if len(read) < FEWEST_ROWS:
            raise Invalid(f"there are {len(read)} rows to train on; expected at least {FEWEST_ROWS}")
        if len(names) > MOST_COLUMNS:
            raise Invalid(
                f"there are {len(names)} columns; choose up to {MOST_COLUMNS} with {option('columns')}"
            )
        first_tested = int(read[round(len(read) * (1 - TESTED))])
        for name, column in zip(names, rows[:first_tested].T, strict=True):
            if (seen := np.count_nonzero(~np.isnan(column))) < 2 * SHORTEST or np.nanmax(
                np.abs(column)
            ) > LARGEST:
                fault = (
                    f"has {seen} values to train on"
                    if seen < 2 * SHORTEST
                    else f"has a value beyond {LARGEST:g}"
                )
                raise Invalid(f"{name} {fault}; mend it, or leave it out with {option('columns')}")

        ends = np.cumsum([len(segment) for segment in recordings.segments])
        fitted = [part for whole in np.split(rows[:first_tested], ends) for part in _stretches(whole, count)]
        raw = np.concatenate(fitted)
        low, high = np.nanmin(raw, axis=0), np.nanmax(raw, axis=0)
        if (constant := low == high)[:count].all():
            raise Invalid("no column ever changes; expected the readings of a system in motion")
        given = places_of(recordings.variables, angles or (), "angles")
        units = recordings.units or ("",) * count
        found = [_angle(raw[:, at], at in given, names[at], units[at]) for at in range(count)]
        turn = np.array([turn for turn, _ in found]) * ~constant[:count]

        # A constant has no spread, so its changes count against its own size.
        mean = np.where(constant, low, np.nanmean(raw, axis=0))
        spread = np.where(constant, np.where(low == 0, 1, np.abs(low)), np.nanstd(raw, axis=0))
        spread[:count] = np.where(turn > 0, np.minimum(spread[:count], turn / 12**0.5), spread[:count])
        details = Details(
            variables=names[:count],
            dt=recordings.dt,
            low=low[:count].tolist(),
            high=high[:count].tolist(),
            spread=spread[:count].tolist(),
            mean=mean[:count].tolist(),
            deviation=spread[:count].tolist(),
            example=[],
            every=every,
        )
        wraps_at = [start if whole else None for whole, (_, start) in zip(turn, found, strict=True)]
        record = cls(
            recordings, details, unwrapped(fitted, turn), first_tested, mean, spread, turn, wraps_at, constant
        )
        if (stretch := record.log().stretch) < SHORTEST:
            raise Invalid(
                f"gaps and restarts leave stretches of about {stretch} rows; expected {SHORTEST} or more"
            )
        details.example.extend(record.example(EXAMPLE_ROWS)[:, :count].tolist())
        return record

    def log(self, segments: Sequence[Floats] | None = None) -> Log:
        count = len(self.turn)
        scaled = [(segment - self.mean) / self.spread for segment in segments or self.fitted]
        return Log.of(scaled, count, self.turn / self.spread[:count])

    def example(self, count: int) -> Floats:
        """The start of the longest stretch, with its holes filled."""
        rows = max(self.fitted, key=len)[:count]
        rows = np.where(np.isnan(rows), self.log([rows]).table * self.spread + self.mean, rows)
        for at, start in enumerate(self.wraps_at):
            rows[:, at] = rows[:, at] if start is None else (rows[:, at] - start) % self.turn[at] + start
        return rows


def unwrapped(segments: Sequence[Floats], turn: Floats) -> list[Floats]:
    copies = [segment.copy() for segment in segments]
    for rows in copies:
        for at in np.flatnonzero(turn):
            known = ~np.isnan(rows[:, at])
            rows[known, at] = np.unwrap(rows[known, at], period=turn[at])
    return copies


def _stretches(rows: Floats, variables: int) -> list[Floats]:
    read = np.flatnonzero(~np.isnan(rows[:, :variables]).all(axis=1))
    runs = np.split(read, np.flatnonzero(np.diff(read) > LONGEST_HOLE + 1) + 1)
    return [rows[run[0] : run[-1] + 1] for run in runs if len(run)]


def _angle(column: Floats, given: bool, name: str, unit: str) -> tuple[float, float | None]:
    """Its whole turn, or 0 if it is no angle; and the least value that it is given as, if it wraps.

    Unless it was `given` as an angle, it must be seen to wrap: to leap by nearly a turn, and else move little.
    """
    values = column[~np.isnan(column)]
    steps, width = np.abs(np.diff(values)), np.ptp(values)
    stated = converted(np.array(TURNS[1]), "deg", unit) if unit else None  # a turn, in the header's unit
    if stated is not None:
        turn = float(stated)
    elif min(width, steps.max()) > 1.2 * TURNS[0]:
        turn = TURNS[1]
    elif given and np.abs(values).max() > 1.2 * TURNS[0]:
        raise Invalid(
            f"{name} passes a turn in radians and never wraps, so it may be in degrees; "
            f"name its column '{name} (rad)' or '{name} (deg)', or leave it out of {option('angles')}"
        )
    else:
        turn = TURNS[0]
    leaps, start = (
        steps > turn / 2,
        0.0 if values.min() > -turn / 8 and values.max() > 0.6 * turn else -turn / 2,
    )
    wraps = leaps.any() and start - turn / 20 < values.min() and values.max() < start + turn * 21 / 20
    if given:
        return turn, start if wraps else None
    # Across a leap, an angle goes on as it was going. Noise, or a level that switches, does not.
    moves = np.diff(np.unwrap(values, period=turn))
    usual = np.quantile(np.abs(moves[~leaps]), 0.99) if leaps.mean() < 0.25 else 0
    seen = (
        wraps
        and 0 < usual < turn / 4
        and np.abs(moves[leaps]).max() <= min(3 * usual, turn / 4)
        and moves[leaps].all()
    )
    return (turn, start) if seen else (0.0, None)

"""What a forecaster learns from: stretches of readings, simulated or recorded, some of them held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid
from undula.readers import Recordings
from undula.tasks.forecast.details import Details, Floats
from undula_training.forecaster.systems import SYSTEMS

EXAMPLE_ROWS = 300
FEWEST_ROWS = 100
MOST_VARIABLES = 64


@dataclass(frozen=True)
class Material:
    details: Details  # as far as the data tell them
    training: Sequence[Floats]  # [steps, variables] each
    held_out: Sequence[Floats]
    stride: int = 1  # between the rows at which a training window may begin
    split: str = ""  # how `held_out` was chosen

    @property
    def stretch(self) -> int:
        """How many rows usually follow one another without a break."""
        return min(usual_length(self.training), usual_length(self.held_out))


class Windows:
    """Every stretch of `length` rows that lies within one segment."""

    def __init__(self, segments: Sequence[Floats], length: int, stride: int = 1) -> None:
        self.rows: Floats = np.concatenate(segments)
        self._offsets = np.arange(length)
        sizes = np.array([len(segment) for segment in segments])
        place = np.arange(len(self.rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
        self.starts = np.flatnonzero((place + length <= np.repeat(sizes, sizes)) & (place % stride == 0))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self._at(rng.choice(self.starts, count))

    def evenly(self, count: int) -> Floats:
        chosen = np.linspace(0, len(self.starts) - 1, min(count, len(self.starts))).astype(int)
        return self._at(self.starts[chosen])

    def _at(self, starts: NDArray[np.intp]) -> Floats:
        return self.rows.take(starts[:, None] + self._offsets, axis=0)


def usual_length(segments: Sequence[Floats]) -> int:
    """Half of all rows are in segments at least this long."""
    sizes = np.sort([len(segment) for segment in segments])
    return int(sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)])


def room(segments: Sequence[Floats], delays: int) -> int:
    """The longest rollout for which these segments hold plenty of examples."""
    return max((usual_length(segments) - delays) // 2, 1)


def simulated(name: str, steps: int, seed: int, size: int = 2_250_000) -> Material:
    system, rng = SYSTEMS[name], np.random.default_rng([seed, 1])
    runs = system.runs(size // 375, rng)
    segments = system.segments(runs, size // (steps + 1), steps, rng)
    held_out = system.simulate(system.starts(256, rng), 1000)
    rows = segments.reshape(-1, len(system.variables))
    offset = 0.05 * np.median(rows, axis=0) if system.concentrations else None
    usual = held_out[:, : runs.shape[1]].reshape(-1, rows.shape[1])
    example = [[float(f"{value:.7g}") for value in row] for row in held_out[0, :EXAMPLE_ROWS]]
    details = Details(
        variables=list(system.variables),
        dt=system.dt,
        low=[0.0] * rows.shape[1] if system.concentrations else runs.min(axis=(0, 1)).tolist(),
        high=runs.max(axis=(0, 1)).tolist(),
        spread=usual.std(axis=0).tolist(),
        example=example,
        system=name,
        **_scaling(rows, offset),
    )
    return Material(details, list(segments), list(held_out), stride=steps + 1)


def recorded(recordings: Recordings, every: int) -> Material:
    variables, segments = list(recordings.variables), recordings.segments
    rows = np.concatenate(segments)
    if len(rows) < FEWEST_ROWS:
        raise Invalid(f"there are {len(rows)} rows to train on; expected at least {FEWEST_ROWS}")
    if len(variables) > MOST_VARIABLES:
        raise Invalid(f"there are {len(variables)} variables; choose up to {MOST_VARIABLES} with --columns")
    training, held_out, split = _hold_out(segments, len(rows))
    if not np.ptp(rows, axis=0).any():
        raise Invalid("no column ever changes; expected the readings of a system in motion")
    details = Details(
        variables=variables,
        dt=recordings.dt,
        low=rows.min(axis=0).tolist(),
        high=rows.max(axis=0).tolist(),
        spread=_spread(rows),
        example=max(segments, key=len)[:EXAMPLE_ROWS].tolist(),
        every=every,
        **_scaling(rows, None),
    )
    material = Material(details, training, held_out, split=split)
    if material.stretch < 6:
        raise Invalid(
            f"gaps and restarts leave stretches of about {material.stretch} rows; expected 6 or more"
        )
    return material


def _hold_out(segments: Sequence[Floats], total: int) -> tuple[list[Floats], list[Floats], str]:
    """Blocks from within the data. The end is what the next readings will be most like, so it is learned."""
    middles, share = ([0.25, 0.55, 0.85], 0.04) if total >= 3000 else ([0.75], 0.15)
    edges = np.array([total * (middle + side * share / 2) for middle in middles for side in (-1, 1)], int)
    parts: tuple[list[Floats], list[Floats]] = [], []
    start = 0
    for segment in segments:
        for index, piece in enumerate(np.split(segment, np.clip(edges - start, 0, len(segment)))):
            if len(piece):
                parts[index % 2].append(piece)
        start += len(segment)
    blocks = ", ".join(f"{first + 1:,} to {last:,}" for first, last in edges.reshape(-1, 2))
    return *parts, f"rows {blocks} of the {total:,} kept"


def _spread(rows: Floats) -> list[float]:
    """A column that never changes is given a tiny one, so that it stays as it is."""
    spread: list[float] = np.where(np.ptp(rows, axis=0), rows.std(axis=0), 1e-6 * (1 + abs(rows[0]))).tolist()
    return spread


def _scaling(rows: Floats, offset: Floats | None) -> dict[str, Any]:
    if offset is not None:
        rows = np.log(rows + offset)
    return {
        "offset": None if offset is None else offset.tolist(),
        "mean": rows.mean(axis=0).tolist(),
        "deviation": _spread(rows),
    }


def steps_to_change(material: Material) -> float:
    """About how many rows the quickest variable takes to move by its spread."""
    moves = np.concatenate([np.diff(segment, axis=0) for segment in material.training])
    return float(1 / max((moves.std(axis=0) / material.details.spread).max(), 1e-6))

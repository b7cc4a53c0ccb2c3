"""What a Koopman network learns from: stretches of readings, simulated or recorded, some of them held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import Invalid
from undula.tasks.forecast.details import Details, Floats
from undula_training.forecaster.record import EXAMPLE_ROWS, SHORTEST, Record
from undula_training.forecaster.systems import SYSTEMS


@dataclass(frozen=True)
class Material:
    details: Details  # as far as the data tell them
    training: Sequence[Floats]  # [steps, variables] each
    held_out: Sequence[Floats]
    stride: int = 1  # between the rows at which a training window may begin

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


def recorded(record: Record) -> Material:
    """For the paper's network, which takes only whole rows of an undriven system."""
    segments = [
        part
        for segment in record.fitted
        for part in np.split(segment, np.flatnonzero(np.diff(np.isnan(segment).any(axis=1))) + 1)
        if not np.isnan(part).any()
    ]
    training, held_out = _hold_out(segments, sum(map(len, segments)))
    if (
        not (training and held_out)
        or (material := Material(record.details, training, held_out)).stretch < SHORTEST
    ):
        raise Invalid(
            f"the paper's network needs stretches of {SHORTEST} or more whole rows; use the default preset"
        )
    return material


def _hold_out(segments: Sequence[Floats], total: int) -> tuple[list[Floats], list[Floats]]:
    """Blocks from within the data."""
    middles, share = ([0.25, 0.55, 0.85], 0.04) if total >= 3000 else ([0.75], 0.15)
    edges = np.array([total * (middle + side * share / 2) for middle in middles for side in (-1, 1)], int)
    parts: tuple[list[Floats], list[Floats]] = [], []
    start = 0
    for segment in segments:
        for index, piece in enumerate(np.split(segment, np.clip(edges - start, 0, len(segment)))):
            if len(piece):
                parts[index % 2].append(piece)
        start += len(segment)
    return parts


def _scaling(rows: Floats, offset: Floats | None) -> dict[str, Any]:
    if offset is not None:
        rows = np.log(rows + offset)
    return {
        "offset": None if offset is None else offset.tolist(),
        "mean": rows.mean(axis=0).tolist(),
        "deviation": rows.std(axis=0).tolist(),
    }

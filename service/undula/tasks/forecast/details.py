"""What a forecaster's manifest says: its variables, its units and its calibration."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from undula.core.bundle import Stored

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]  # a structured array, with a row for each session
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]

MARGIN = 0.1  # of the training range's width; healthy runs and noisy readings pass its ends a little


class Calibration(Stored):
    """How one trigger reads latent drift."""

    unit: Positive = 1.0  # the drift that scores 1
    longest_gap: Count | None = None  # steps after which it re-encodes, whatever the detector says


class Details(Stored):
    variables: list[str]
    dt: Positive | None
    low: list[float]
    high: list[float]
    spread: list[Positive]  # standard deviations in training
    offset: list[Positive] | None  # concentrations reach the network as log(x + offset)
    mean: list[float]
    deviation: list[Positive]
    example: list[list[float]]
    system: str | None = None
    every: Count = 1  # training kept one row in so many of its files
    delays: Count = 1  # a state is this many readings, newest first
    latent: Count = 1
    memory: Count = 1
    model_error: list[Positive] = []  # the root mean square of one step's error, in spreads
    tolerance: list[Positive] = []  # an error in one step that is no cause for alarm, in spreads
    triggers: dict[str, Calibration] = {}


class Units:
    """Readings in the user's units to and from the network's, and the range that can be trusted."""

    def __init__(self, details: Details) -> None:
        self.details = details
        self.spread = np.array(details.spread)
        self._offset = None if details.offset is None else np.array(details.offset)
        self._mean, self._deviation = np.array(details.mean), np.array(details.deviation)
        margin = MARGIN * np.maximum(np.subtract(details.high, details.low), self.spread)
        self._low: Floats = details.low - margin
        self._high: Floats = details.high + margin
        self._grid = 10.0 ** np.clip(8 - np.ceil(np.log10(self.spread)), -22, 300)

    def possible(self, values: Floats) -> Floats:
        """Noise may push a concentration below zero; the system cannot."""
        return values if self._offset is None else np.maximum(values, 0.0)

    def to_network(self, values: Floats) -> NDArray[np.float32]:
        if self._offset is not None:
            values = np.log(self.possible(values) + self._offset)
        return np.asarray((values - self._mean) / self._deviation, np.float32)

    def from_network(self, scaled: NDArray[np.float32]) -> Floats:
        values: Floats = scaled * self._deviation + self._mean
        return values if self._offset is None else np.exp(values) - self._offset

    def rounded(self, values: Floats) -> Floats:
        """Without the digits that the network's float32 cannot know, which would double an answer's size."""
        rounded: Floats = np.rint(self.possible(values) * self._grid) / self._grid
        return rounded

    def outside(self, values: Floats) -> Flags:
        """False for NaN, which is a missed reading."""
        return (values < self._low) | (values > self._high)

    def inside(self, values: Floats) -> Flags:
        """False for NaN, which is a failed prediction."""
        return (values >= self._low) & (values <= self._high)

    def range_of(self, variable: int) -> str:
        return f"{self.details.low[variable]:.4g} to {self.details.high[variable]:.4g}"

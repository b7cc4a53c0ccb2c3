"""What a forecaster's manifest says: its variables, its units and its calibration.

A spread is a variable's standard deviation in training. Sessions and calibrations measure in spreads.
"""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from undula.core.bundle import Stored

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

BACKCAST_LAGS = 64
MARGIN = 0.1  # of the training range's width; healthy runs and noisy readings pass its ends a little


class Calibration(Stored):
    """How one trigger reads latent drift."""

    unit: PositiveFloat = 1.0  # the drift that scores 1
    longest_gap: PositiveInt | None = None  # steps after which it re-encodes, whatever the detector says


class Errors(Stored):
    """Of held-out forecasts."""

    horizons: list[PositiveInt]
    sizes: list[
        list[NonNegativeFloat]
    ]  # [horizon, variable]: the deviation of a normal with the same 90% interval
    shares: list[PositiveFloat]
    quantiles: list[list[NonNegativeFloat]]  # [share, variable]: so many sizes hold that share of the errors


class Channel(Stored):
    """What a log told of one of its variables."""

    usual: PositiveFloat  # the size of its innovation
    limits: list[PositiveFloat]  # for each of the alarm's statistics
    stuck_after: PositiveInt | None  # repeats of one value; None if it never changed
    gain: NonNegativeFloat  # the share of an innovation that is the system's own move, and not noise
    # Its autoregression on a few lags, which run backwards stands in for the rows before a session's first.
    backcast: Annotated[list[float], Field(max_length=BACKCAST_LAGS)] = []
    turn: NonNegativeFloat = 0.0  # of an angle, in its own unit
    wraps_at: float | None = None  # the least value that an angle is given as


class Logged(Stored):
    """A model of a log. Its graph takes a state in spreads, and gives the next reading."""

    channels: list[Channel]
    inputs: list[str]
    input_mean: list[float]
    input_spread: list[PositiveFloat]
    example_inputs: list[list[float]]
    units: list[str]  # of the variables and then the inputs, as the log's header gave them
    readings_needed: PositiveInt
    # Until so many readings have come, errors are larger by up to this factor.
    settles_after: PositiveInt = 1
    early_errors: PositiveFloat = 1.0
    tracked: PositiveInt  # the newest so many rows have a covariance
    correlation: list[list[float]]  # of the errors of one step
    season: PositiveInt | None  # in rows
    clean: bool  # the log had no noise to learn from, so a session learns its own readings'


class Details(Stored):
    variables: list[str]
    dt: PositiveFloat | None
    low: list[float]
    high: list[float]
    spread: list[PositiveFloat]
    offset: list[PositiveFloat] | None = None  # concentrations reach the network as log(x + offset)
    mean: list[float]
    deviation: list[PositiveFloat]
    example: list[list[float]]
    system: str | None = None
    every: PositiveInt = 1  # training kept one row in so many of its files
    delays: PositiveInt = 1  # a state is this many rows, newest first
    latent: PositiveInt = 1
    memory: PositiveInt = 1
    stride: PositiveInt = 1  # steps of a free run between two looks at the drift
    model_error: list[PositiveFloat] = []  # the root mean square of one step's error
    tolerance: list[PositiveFloat] = []  # an error in one step that is no sign of a jump
    triggers: dict[str, Calibration] = {}
    errors: Errors | None = None
    logged: Logged | None = None

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        """The filter's compiled loops check no index."""
        if (logged := self.logged) and max(logged.tracked, logged.readings_needed) > self.delays:
            raise ValueError("`tracked` and `readings_needed` may not be more than `delays`")
        if logged and np.shape(logged.correlation) != (len(self.variables),) * 2:
            raise ValueError("expected a correlation for each pair of variables")
        return self

    @property
    def inputs(self) -> list[str]:
        return self.logged.inputs if self.logged else []

    @property
    def readings_needed(self) -> int:
        return self.logged.readings_needed if self.logged else self.delays

    @property
    def centre(self) -> Floats:
        """What a session's values are measured from."""
        return np.array(self.mean if self.offset is None else np.zeros(len(self.mean)))

    def to_network(self, values: Floats) -> NDArray[np.float32]:
        """From the user's units, as a Koopman network is trained."""
        if self.offset is not None:
            values = np.log(np.maximum(values, 0) + self.offset)
        return np.asarray((values - self.mean) / self.deviation, np.float32)

    def trusted_range(self) -> tuple[Floats, Floats]:
        """In spreads from the centre."""
        low, high = (np.subtract(end, self.centre) / self.spread for end in (self.low, self.high))
        margin = MARGIN * np.maximum(high - low, 1)
        return low - margin, high + margin

    def range_of(self, variable: int) -> str:
        return f"{self.low[variable]:.4g} to {self.high[variable]:.4g}"

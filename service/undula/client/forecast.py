"""The client's calls to a forecaster."""

from typing import Any

from numpy.typing import ArrayLike

from undula.client.connection import Connection
from undula.client.http import Requests, encode
from undula.tasks.forecast.arrays import as_readings
from undula.tasks.forecast.results import Forecast, Observation, Trajectory


class Forecasting(Requests):
    def forecast(
        self,
        observations: ArrayLike,
        model: str | None = None,
        *,
        horizon: int | None = None,
        trigger: str | None = None,
        dt: float | None = None,
    ) -> Forecast:
        """From [steps, variables] readings, with NaN or None for a missed value."""
        for listed in (
            self.models() if hasattr(observations, "keys") else ()
        ):  # a data frame is matched by name
            if listed["task"] == "forecast" and model in (None, listed["name"]):
                observations = as_readings(observations, "observations", listed["variables"])
                break
        options = {"model": model, "horizon": horizon, "trigger": trigger, "dt": dt}
        return self._post(Forecast, "/forecast", observations=observations, **options)


class Stream(Connection):
    """A forecast session."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.variables: list[str] = self.ready["variables"]
        self.dt: float | None = self.ready["dt"]

    def observe(self, values: ArrayLike, step: int | None = None) -> Observation:
        """One reading, with NaN or None for a missed value."""
        message = {
            "type": "observe",
            "values": as_readings(values, "values", self.variables, 1),
            "step": step,
        }
        return Observation.model_validate(self._change(encode(message).decode()))

    def advance(self, steps: int) -> Trajectory:
        """Runs on with no readings."""
        return Trajectory.model_validate(self._change(encode({"type": "advance", "steps": steps}).decode()))

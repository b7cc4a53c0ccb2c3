"""The client's calls to a forecaster."""

from typing import Any

from numpy.typing import ArrayLike

from undula.client.connection import Connection
from undula.client.http import Requests, encode
from undula.tasks.forecast.arrays import as_inputs, as_observed, as_readings, check_times
from undula.tasks.forecast.results import Forecast, Observation, Trajectory


class Forecasting(Requests):
    def forecast(
        self,
        observations: ArrayLike,
        model: str | None = None,
        *,
        inputs: ArrayLike | None = None,
        planned_inputs: ArrayLike | None = None,
        **options: Any,
    ) -> Forecast:
        """From [steps, variables] readings, with NaN or None for a missed value. The options are `SessionOptions`."""
        arrays: dict[str, Any] = {
            "observations": observations,
            "inputs": inputs,
            "planned_inputs": planned_inputs,
        }
        # A data frame is matched by name, and a flat series is a column: both need the model's own names.
        if any(hasattr(array, "keys") or _is_flat(array) for array in arrays.values()):
            fitting = [
                each for each in self.models() if each["task"] == "forecast" and model in (None, each["name"])
            ]
            if len(fitting) == 1:  # otherwise the server says which there are
                (listed,) = fitting
                check_times(observations, "observations", listed["dt"])
                arrays = {
                    "observations": as_readings(observations, "observations", listed["variables"]),
                    "inputs": as_inputs(inputs, "inputs", listed["inputs"], beside=observations),
                    "planned_inputs": as_inputs(planned_inputs, "planned_inputs", listed["inputs"]),
                }
        return self._post(Forecast, "/forecast", model=model, **arrays, **options)


def _is_flat(array: Any) -> bool:
    return hasattr(array, "__len__") and not hasattr(next(iter(array), ()), "__len__")


class Stream(Connection):
    """A forecast session."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.variables: list[str] = self.ready["variables"]
        self.inputs: list[str] = self.ready["inputs"]
        self.dt: float | None = self.ready["dt"]

    def observe(
        self,
        values: ArrayLike | None = None,
        step: int | None = None,
        *,
        readings: ArrayLike | None = None,
        inputs: ArrayLike | None = None,
        planned_inputs: ArrayLike | None = None,
    ) -> Observation:
        """One reading, or a block of `readings`, with NaN or None for a missed value."""
        arrays = as_observed(self.variables, self.inputs, values, readings, inputs, planned_inputs, self.dt)
        return Observation.model_validate(
            self._change(encode({"type": "observe", "step": step, **arrays}).decode())
        )

    def advance(self, steps: int, *, planned_inputs: ArrayLike | None = None) -> Trajectory:
        """Runs on with no readings."""
        planned = as_inputs(planned_inputs, "planned_inputs", self.inputs)
        message = encode({"type": "advance", "steps": steps, "planned_inputs": planned})
        return Trajectory.model_validate(self._change(message.decode()))

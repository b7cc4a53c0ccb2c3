"""The forecaster as it is served and as Python calls it."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from undula.core.bundle import Bundle
from undula.core.devices import Device
from undula.core.errors import BadBundle, Invalid, option
from undula.core.limits import Limits
from undula.core.model import Measure, Model, Observer
from undula.core.work import Work
from undula.tasks.forecast.arrays import as_inputs, as_readings, check_times
from undula.tasks.forecast.details import Details, Floats
from undula.tasks.forecast.live.detectors import TRIGGERS
from undula.tasks.forecast.results import HORIZON, Forecast, SessionOptions

if TYPE_CHECKING:
    from undula.tasks.forecast.engine import Done, Job
    from undula.tasks.forecast.following import Outcome
    from undula.tasks.forecast.session import Session
    from undula.tasks.forecast.stream import Stream

REENCODINGS = Measure("reencodings", "Re-encodings", ("trigger",))
ALARMS = Measure("alarms", "Alarms that began")
ALARM_READINGS = Measure("alarm_readings", "Readings at which a variable was in alarm", ("variable",))
DT_TOLERANCE = 0.01


class Forecaster(Model["Job", "Done"]):
    task = "forecast"
    threads = 1
    suits_gpu = False  # a step is some thirty small operations, each of which waits for the last
    overhead = 1500  # a horizon for one session takes about as long as for twenty more

    def __init__(self, bundle: Bundle, device: Device, limits: Limits) -> None:
        # Numba and onnx take half a second to import, which a server with no forecaster is spared.
        from undula.tasks.forecast.engine import Engine
        from undula.tasks.forecast.following import Follower
        from undula.tasks.forecast.graphs import Graphs
        from undula.tasks.forecast.session import Layout

        super().__init__(bundle, device, limits)
        self.details = details = bundle.details(Details)
        if not details.logged and (missing := set(TRIGGERS) - set(details.triggers)):
            raise BadBundle(f"bundle {bundle.name!r} has no calibration for the triggers {sorted(missing)}")
        self.layout = Layout(details, self.version)
        self.engine = Engine(Graphs(bundle, details, self.runtime, device), self.layout)
        self.follower = Follower(self.layout)

    def report_to(self, observer: Observer) -> None:
        """Prometheus sees a counter rise only from a value that it has scraped, so these start at zero."""
        super().report_to(observer)
        observer.count(ALARMS, 0)
        for variable in self.details.variables:
            observer.count(ALARM_READINGS, 0, variable)

    def forecast(
        self,
        observations: ArrayLike,
        *,
        inputs: ArrayLike | None = None,
        planned_inputs: ArrayLike | None = None,
        **options: Any,
    ) -> Forecast:
        """From [steps, variables] readings, with NaN or None for a missed value. The options are `SessionOptions`."""
        check_times(observations, "observations", self.details.dt)
        readings, names = (
            as_readings(observations, "observations", self.details.variables),
            self.details.inputs,
        )
        given = as_inputs(inputs, "inputs", names, beside=observations)
        planned = as_inputs(planned_inputs, "planned_inputs", names)
        return self.finish(self.forecasting(readings, given, planned, SessionOptions.of(options)))

    def stream(self, **options: Any) -> "Stream":
        """A live session. The options are `SessionOptions`."""
        return self.streaming(SessionOptions.of(options))

    def streaming(self, options: SessionOptions) -> "Stream":
        from undula.tasks.forecast.stream import Stream

        return Stream(self, options)

    def describe(self) -> dict[str, Any]:
        details, logged = self.details, self.details.logged
        return {
            "variables": details.variables,
            "inputs": details.inputs,
            "dt": details.dt,
            "readings_needed": details.readings_needed,
            "readings_used": details.delays,
            "ranges": dict(zip(details.variables, zip(details.low, details.high, strict=True), strict=True)),
            "spreads": dict(zip(details.variables, details.spread, strict=True)),
            "triggers": TRIGGERS,
            "intervals": details.errors is not None,
            "example": details.example,
        } | ({"example_inputs": logged.example_inputs} if logged and logged.inputs else {})

    def run(self, items: list["Job"]) -> list["Done"]:
        return self.engine.run(items)

    def cost(self, item: "Job") -> float:
        return 1 + self.follower.step_cost * item.steps + self.follower.reading_cost * len(item.rows)

    def example(self) -> Work[Any]:
        details, count, options = self.details, self.details.readings_needed + 1, SessionOptions()
        inputs = (
            np.array(details.logged.example_inputs[:count]) if details.logged and details.inputs else None
        )
        rows = self.rows(np.array(details.example[:count]), inputs)
        return self.follower.follow(self.layout.new(options.trigger), rows, HORIZON, options)

    def horizon_of(self, options: SessionOptions, planned: Floats | None = None) -> int:
        """Checks all of the options."""
        self.check_dt(options.dt)
        if options.interval and not self.details.errors:
            raise Invalid(
                f"{option('interval')} needs errors by horizon, and an earlier release trained {self.name!r} "
                "without them; train it again"
            )
        horizon = (
            options.horizon if options.horizon is not None else HORIZON if planned is None else len(planned)
        )
        self.check_steps("horizon", horizon, planned, least=0)
        return horizon

    def check_dt(self, dt: float | None) -> None:
        own = self.details.dt
        if dt is not None and not (own and math.isclose(dt, own, rel_tol=DT_TOLERANCE)):
            has = f"has {own:.6g}" if own else "was trained on readings without one"
            raise Invalid(f"the time step is {dt:.6g}, and model {self.name!r} {has}", "wrong_dt")

    def check_steps(self, name: str, steps: int, planned: Floats | None, least: int = 1) -> None:
        if not least <= steps <= self.limits.max_horizon:
            expected = f"1 to {self.limits.max_horizon:,}" + (", or 0 to monitor only" if not least else "")
            raise Invalid(f"{option(name)} is {steps}; expected {expected}", "bad_horizon")
        if planned is not None and len(planned) != steps:
            message = (
                f"`planned_inputs` has {len(planned):,} rows; expected one for each of the {steps:,} steps"
            )
            raise Invalid(message, "wrong_count")

    def rows(self, readings: Floats, inputs: Floats | None) -> Floats:
        """Each reading with its inputs."""
        if inputs is None and (names := self.details.inputs):
            message = f"`inputs` is missing; {self.name!r} needs {', '.join(names)} with each reading"
            raise Invalid(message, "wrong_count")
        if inputs is not None and len(inputs) != len(readings):
            message = (
                f"`inputs` has {len(inputs):,} rows; expected one for each of the {len(readings):,} readings"
            )
            raise Invalid(message, "wrong_count")
        return readings if inputs is None else np.concatenate([readings, inputs], axis=1)

    def forecasting(
        self, observations: Floats, inputs: Floats | None, planned: Floats | None, options: SessionOptions
    ) -> Work[Forecast]:
        """A whole session at once."""
        horizon, rows = self.horizon_of(options, planned), self.rows(observations, inputs)
        outcome = yield from self.follow(self.layout.new(options.trigger), rows, horizon, options, planned)
        return Forecast(
            **self.identity,
            forecast=outcome.trusted(),
            lower=outcome.lower,
            upper=outcome.upper,
            reencoded_at=outcome.events.reencoded_at + outcome.reencoded_at,
            ignored_at=outcome.events.ignored_at,
            alarms=outcome.events.alarms,
        )

    def follow(
        self,
        session: "Session",
        rows: Floats,
        steps: int,
        options: SessionOptions,
        planned: Floats | None = None,
        advance: bool = False,
    ) -> Work["Outcome"]:
        """As the follower does, and counts what came of it."""
        outcome = yield from self.follower.follow(session, rows, steps, options, planned, advance)
        events, standing = outcome.events, outcome.taken.standing
        if count := len(events.reencoded_at) + sum(map(np.count_nonzero, outcome.reencoded)):
            self.observer.count(REENCODINGS, int(count), TRIGGERS[standing.trigger])
        if events.in_alarm:
            self.observer.count(
                ALARMS, sum(alarm.start > standing.step - len(rows) for alarm in events.alarms)
            )
            for variable, count in events.in_alarm.items():
                self.observer.count(ALARM_READINGS, count, variable)
        return outcome

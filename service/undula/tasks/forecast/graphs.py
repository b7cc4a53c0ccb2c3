"""The graphs that run: a bundle's own step, wrapped for the filter, and in a loop for a whole horizon.

Both take states in spreads, with the inputs of the row to come first, and then whole rows, newest first.
"""

from collections.abc import Mapping

import numpy as np
import onnx

from undula.core.bundle import GRAPH, Bundle
from undula.core.devices import Device
from undula.core.runtime import Runtime
from undula.tasks.forecast.details import Details
from undula.tasks.forecast.live.detectors import DETECTORS, HISTORY, NEED_HISTORY, TRIGGERS
from undula.tasks.forecast.tracing import Tensor, Trace

ENCODER = "encode.onnx"
# What a free run carries beside its latent: whether it has begun, the trigger's statistic, the steps since it fired,
# and its recent scores.
CARRIED = 3 + HISTORY


class Graphs:
    def __init__(self, bundle: Bundle, details: Details, step: Runtime, device: Device) -> None:
        self._details, self._device, self._step = details, device, onnx.load_from_string(bundle.file(GRAPH))
        self._rollouts: dict[int, Runtime] = {}
        if details.logged:
            self.predictor = step
            self._rollouts = dict.fromkeys(range(len(TRIGGERS)), self._roll_delays())
        else:
            self._encoder = onnx.load_from_string(bundle.file(ENCODER))
            self.predictor = self._predict_latent()

    def rollout(self, trigger: int) -> Runtime:
        """Each trigger's is built when it is first asked for, in a few hundredths of a second."""
        if trigger not in self._rollouts:
            self._rollouts[trigger] = self._roll_latent(TRIGGERS[trigger])
        return self._rollouts[trigger]

    def _roll_delays(self) -> Runtime:
        """A log's model re-encodes at every step, so it has no use for a trigger."""
        width = len(self._details.variables) + len(self._details.inputs)
        body = Trace()
        window, inputs = body.input(np.float64), body.input(np.float64)
        state = body.join(inputs, window) if self._details.inputs else window
        reading = body.call(self._step, state=state)["reading"]
        following = body.join(reading, state[:-width])

        trace = Trace()
        first, planned = trace.input(np.float64, "window"), trace.input(np.float64, "planned", 3)
        return self._runtime(
            trace, {"readings": trace.scan(body, [first], [following], planned, [reading])[1]}
        )

    def _predict_latent(self) -> Runtime:
        trace = Trace()
        latent = self._encoded(trace, trace.input(np.float64, "state"))
        moved = trace.call(
            self._step,
            latent=latent,
            memory=trace.input(np.float32, "memory", 3),
            age=trace.input(np.int64, "age", 1),
        )
        return self._runtime(
            trace, {"reading": self._in_spreads(moved["reading"]), "remembered": moved["next_memory"]}
        )

    def _roll_latent(self, trigger: str) -> Runtime:
        calibration, detector = self._details.triggers[trigger], DETECTORS[trigger]
        body = Trace()
        latent, memory, statistic, since = (body.input(np.float32, axes=axes) for axes in (2, 3, 2, 2))
        history = [body.input(np.float32)] if detector in NEED_HISTORY else []
        moved = body.call(self._step, latent=latent, memory=memory, age=body.input(np.int64, axes=1))
        score = body.apply("Unsqueeze", moved["drift"], body.indices(1)) / calibration.unit
        history = [body.join(score, earlier[:-1]) for earlier in history]
        statistic, since = detector(statistic, score, history[0] if history else None), since + 1
        fired = (statistic >= 1) | (since >= (calibration.longest_gap or np.inf))
        latent = body.where(fired, moved["projected"], moved["next_latent"])
        following = [
            latent,
            moved["next_memory"],
            body.where(fired, 0, statistic),
            body.where(fired, 0, since),
        ]

        trace = Trace()
        encoded = self._encoded(trace, trace.input(np.float64, "window"))
        carried, memory = trace.input(np.float32, "carried"), trace.input(np.float32, "memory", 3)
        first = [trace.where(carried[0] >= 1, carried[CARRIED:], encoded), memory, carried[1], carried[2]]
        earlier, ages = carried[3:CARRIED], trace.input(np.int64, "ages")
        latent, memory, statistic, since, *history, readings, fired = trace.scan(
            body, first + [earlier] * len(history), following + history, ages, [moved["reading"], fired]
        )
        carried = trace.join(
            trace.apply("Max", carried[0], 1), statistic, since, *history or [earlier], latent
        )
        outputs = {
            "readings": self._in_spreads(readings),
            "fired": fired,
            "left": carried,
            "remembered": memory,
        }
        return self._runtime(trace, outputs)

    def _encoded(self, trace: Trace, state: Tensor) -> Tensor:
        details = self._details
        spread, offset, mean, deviation = (
            np.tile(each or 0.0, details.delays)
            for each in (details.spread, details.offset, details.mean, details.deviation)
        )
        if details.offset is None:
            state = state * (spread / deviation)
        else:
            state = (trace.apply("Log", trace.apply("Max", state * spread, 0) + offset) - mean) / deviation
        return trace.call(self._encoder, state=state.astype(np.float32))["latent"]

    def _in_spreads(self, reading: Tensor) -> Tensor:
        details, reading = self._details, reading.astype(np.float64)
        if details.offset is None:
            return reading * np.divide(details.deviation, details.spread)
        in_units: Tensor = np.exp(reading * details.deviation + details.mean) - details.offset
        return in_units / details.spread

    def _runtime(self, trace: Trace, outputs: Mapping[str, Tensor]) -> Runtime:
        versions = {"opset_imports": self._step.opset_import, "ir_version": self._step.ir_version}
        return Runtime(
            onnx.helper.make_model(trace.graph(outputs), **versions).SerializeToString(), self._device
        )

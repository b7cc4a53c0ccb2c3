"""The graphs that run: a bundle's own step, wrapped for the filter, and in a loop for a whole horizon.

Both take states in spreads, with the inputs of the row to come first, and then whole rows, newest first.
"""

from collections.abc import Mapping

import numpy as np
import onnx

from undula.core.bundle import GRAPH, Bundle
from undula.core.devices import Device
from undula.core.runtime import Runtime
from undula.tasks.forecast.details import Details, Floats
from undula.tasks.forecast.live.detectors import DETECTORS, HISTORY, NEED_HISTORY, TRIGGERS
from undula.tasks.forecast.tracing import Tensor, Trace

ENCODER, LEAP = "encode.onnx", "leap.onnx"
# What a free run carries beside its latent: the trigger's statistic, the steps since it fired, and its recent scores.
CARRIED = 2 + HISTORY


class Graphs:
    """Those of a Koopman network's free runs are built when first asked for, in a few hundredths of a second each."""

    def __init__(self, bundle: Bundle, details: Details, step: Runtime, device: Device) -> None:
        self._details, self._device, self._step = details, device, onnx.load_from_string(bundle.file(GRAPH))
        self._rollouts: dict[tuple[int, bool], Runtime] = {}
        if details.logged:
            self.predictor, self.delays = step, self._roll_delays()
        else:
            self._encoder = onnx.load_from_string(bundle.file(ENCODER))
            self._leap = onnx.load_from_string(bundle.file(LEAP)) if details.stride > 1 else self._step
            self.predictor, trace = self._predict_latent(), Trace()
            self.encoder = self._runtime(
                trace, {"latent": self._encoded(trace, trace.input(np.float64, "window"))}
            )

    def rollout(self, trigger: int, resumable: bool) -> Runtime:
        if (trigger, resumable) not in self._rollouts:
            self._rollouts[trigger, resumable] = self._roll_latent(TRIGGERS[trigger], resumable)
        return self._rollouts[trigger, resumable]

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

    def _roll_latent(self, trigger: str, resumable: bool) -> Runtime:
        """A leap for each row of `ages`: from a window; or if `resumable`, from and to what is carried."""
        calibration, detector = self._details.triggers[trigger], DETECTORS[trigger]
        body = Trace()
        latent, memory, statistic, since = (body.input(np.float32, axes=axes) for axes in (2, 3, 2, 2))
        history = [body.input(np.float32)] if detector in NEED_HISTORY else []
        moved = body.call(self._leap, latent=latent, memory=memory, age=body.input(np.int64, axes=1))
        score = body.apply("Unsqueeze", moved["drift"], body.indices(1)) / calibration.unit
        history = [body.join(score, earlier[:-1]) for earlier in history]
        statistic = detector(statistic, score, history[0] if history else None)
        since = since + self._details.stride
        fired = (statistic >= 1) | (since >= (calibration.longest_gap or np.inf))
        latent = body.where(fired, moved["projected"], moved["next_latent"])
        following = [
            latent,
            moved["next_memory"],
            body.where(fired, 0, statistic),
            body.where(fired, 0, since),
        ]

        trace = Trace()
        if resumable:
            carried = trace.input(np.float32, "carried")
            latent, statistic, since, earlier = carried[CARRIED:], carried[0], carried[1], carried[2:CARRIED]
        else:
            latent = self._encoded(trace, trace.input(np.float64, "window"))
            statistic = since = latent[0] * 0
            earlier = statistic + np.full(HISTORY, np.nan)
        first = [latent, trace.input(np.float32, "memory", 3), statistic, since, *[earlier] * len(history)]
        latent, memory, statistic, since, *history, readings, fired = trace.scan(
            body, first, following + history, trace.input(np.int64, "ages"), [moved["reading"], fired]
        )
        outputs = {"readings": self._in_spreads(readings, self._details.stride), "fired": fired}
        if resumable:
            outputs |= {
                "left": trace.join(statistic, since, *history or [earlier], latent),
                "remembered": memory,
            }
        return self._runtime(trace, outputs)

    def _encoded(self, trace: Trace, state: Tensor) -> Tensor:
        spread, offset, mean, deviation = self._scaling(self._details.delays)
        if self._details.offset is None:
            state = state * (spread / deviation)
        else:
            state = (trace.apply("Log", trace.apply("Max", state * spread, 0) + offset) - mean) / deviation
        return trace.call(self._encoder, state=state.astype(np.float32))["latent"]

    def _in_spreads(self, readings: Tensor, rows: int = 1) -> Tensor:
        (spread, offset, mean, deviation), readings = self._scaling(rows), readings.astype(np.float64)
        if self._details.offset is None:
            return readings * (deviation / spread)
        return (readings.trace.apply("Exp", readings * deviation + mean) - offset) / spread

    def _scaling(self, rows: int) -> list[Floats]:
        details = self._details
        return [
            np.tile(each or 0.0, rows)
            for each in (details.spread, details.offset, details.mean, details.deviation)
        ]

    def _runtime(self, trace: Trace, outputs: Mapping[str, Tensor]) -> Runtime:
        versions = {"opset_imports": self._step.opset_import, "ir_version": self._step.ir_version}
        return Runtime(
            onnx.helper.make_model(trace.graph(outputs), **versions).SerializeToString(), self._device
        )

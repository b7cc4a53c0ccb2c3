"""Sets a Koopman network's triggers and filter on held-out data, through the code that will serve it."""

from dataclasses import replace

import numpy as np

from undula.core.bundle import GRAPH
from undula.core.devices import Device
from undula.core.runtime import Runtime
from undula.tasks.forecast.details import Calibration, Details, Floats
from undula.tasks.forecast.engine import Engine, Job
from undula.tasks.forecast.graphs import ENCODER, Graphs
from undula.tasks.forecast.live.detectors import DEFAULT, DETECTORS
from undula.tasks.forecast.session import Layout
from undula_training.checkpoint import Checkpoint
from undula_training.export import to_bundle
from undula_training.forecaster.calibration import LEAST_TOLERANCE, by_horizon
from undula_training.forecaster.data import Material, Windows, room

LEAST_ERROR = 1e-5  # in spreads: a filter with no process noise stops listening
LONGEST_GAP = 6
STRIDES = 3, 2
BY_LEVEL = ("cusum", "ewma", "threshold")  # the others do not heed the drift's size
NEARLY = 1.05  # of the least error
AS_GOOD = 1.5  # of an error; a few runs beside a separatrix move it by as much from one setting to the next


class Bench:
    """Free runs from held-out states."""

    def __init__(self, checkpoint: Checkpoint, details: Details, stride: int) -> None:
        blank = [1.0] * len(details.variables)
        self.details = details.model_copy(update={"model_error": blank, "tolerance": blank, "stride": stride})
        self.checkpoint = replace(checkpoint, config=checkpoint.config | {"stride": stride})
        self._bundle = to_bundle(self.checkpoint, "uncalibrated")
        self._step = Runtime(self._bundle.file(GRAPH))

    def usual_drift(self, windows: Floats) -> float:
        details, states = self.details, self.details.to_network(windows)[:, ::-1].reshape(len(windows), -1)
        latent = Runtime(self._bundle.file(ENCODER)).run({"state": states})["latent"]
        memory = np.zeros((len(latent), details.memory - 1, 2 * details.latent), np.float32)
        drift = self._step.run({"latent": latent, "memory": memory, "age": np.zeros(len(latent), np.int64)})[
            "drift"
        ]
        return max(float(np.median(drift)), 1e-9)

    def run(self, windows: Floats, trigger: str, calibration: Calibration) -> tuple[Floats, float]:
        """Errors in spreads, and how often the trigger fired."""
        details = self.details.model_copy(update={"triggers": {trigger: calibration}})
        engine = Engine(Graphs(self._bundle, details, self._step, Device()), Layout(details, ""))
        session, (starts, truth) = engine.layout.new(trigger), np.split(windows, [details.delays], axis=1)
        jobs = [Job(session, start, truth.shape[1]) for start in starts]
        dones = [done for at in range(0, len(jobs), 1000) for done in engine.run(jobs[at : at + 1000])]
        ran = [at for at, done in enumerate(dones) if len(done.states)]
        with np.errstate(all="ignore"):
            errors = np.fmin(np.abs([dones[at].states for at in ran] - truth[ran]) / details.spread, 10)
        return errors, float(np.mean([dones[at].reencoded for at in ran]))


def calibrate(checkpoint: Checkpoint, details: Details, material: Material) -> Checkpoint:
    """With the longest stride that forecasts held-out runs as well as single steps do."""
    delays, held_out = details.delays, material.held_out
    runs = (
        np.stack(held_out)
        if details.system
        else Windows(held_out, delays + min(100, room(held_out, delays))).evenly(256)
    )
    bench, always = Bench(checkpoint, details, 1), Calibration(longest_gap=1)
    errors = bench.run(Windows(held_out, delays + 1).evenly(20_000), "none", Calibration())[0][:, 0]
    drift = bench.usual_drift(Windows(held_out, delays).evenly(2000))
    stepwise = _error(bench.run(runs, "periodic", always)[0])
    for stride in STRIDES if checkpoint.config["codec"] == "lifted" else ():
        leaping = Bench(checkpoint, details, stride)
        if _error(leaping.run(runs, "periodic", always)[0]) <= AS_GOOD * stepwise:
            bench = leaping
            break
    triggers = {name: _best(bench, runs, name, drift) for name in DETECTORS}
    calibrated = {
        "model_error": np.maximum(np.sqrt(np.square(errors).mean(axis=0)), LEAST_ERROR).tolist(),
        "tolerance": np.maximum(errors.max(axis=0) / 2, LEAST_TOLERANCE).tolist(),
        "triggers": triggers,
        "errors": by_horizon(bench.run(runs, DEFAULT, triggers[DEFAULT])[0]),
    }
    return replace(bench.checkpoint, details=bench.details.model_copy(update=calibrated).plain())


def _error(errors: Floats) -> float:
    return float(np.sqrt(np.square(errors).mean(axis=(1, 2))).mean())


def _best(bench: Bench, runs: Floats, trigger: str, drift: float) -> Calibration:
    """The setting that fires least, among those that are nearly the most accurate."""
    if trigger == "none":
        return Calibration()
    if trigger in BY_LEVEL:
        candidates = [
            Calibration(unit=drift * 2 ** (power / 2), longest_gap=LONGEST_GAP) for power in range(-8, 10)
        ]
    else:
        gaps = (gap for gap in (1, 2, 3, 4, LONGEST_GAP) if gap % bench.details.stride == 0)
        candidates = [Calibration(unit=drift, longest_gap=gap) for gap in gaps]
    trials = (bench.run(runs, trigger, calibration) for calibration in candidates)
    errors, firings = np.array([(_error(errors), firing) for errors, firing in trials]).T
    return candidates[int(np.where(errors <= NEARLY * errors.min(), firings, np.inf).argmin())]

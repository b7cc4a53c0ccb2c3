"""Sets a Koopman network's triggers and filter on held-out data, through the code that will serve it."""

import itertools

import numpy as np

from undula.core.bundle import GRAPH, Bundle
from undula.core.devices import Device
from undula.core.runtime import Runtime
from undula.tasks.forecast.details import Calibration, Details, Floats
from undula.tasks.forecast.engine import Engine, Job
from undula.tasks.forecast.graphs import ENCODER, Graphs
from undula.tasks.forecast.live.detectors import DEFAULT, DETECTORS
from undula.tasks.forecast.session import Layout
from undula_training.forecaster.calibration import LEAST_ERROR, LEAST_TOLERANCE, by_horizon
from undula_training.forecaster.data import Material, Windows, room

LONGEST_GAP = 8
EARLY = 200  # steps; a run drifts most before it settles
BY_LEVEL = ("cusum", "ewma", "threshold")  # the others do not heed the drift's size
MOST_FIRING = 0.46  # of the steps: under half, with a margin for other starts


class Bench:
    """Free runs from held-out states."""

    def __init__(self, bundle: Bundle, details: Details) -> None:
        blank = [1.0] * len(details.variables)
        self.details = details.model_copy(update={"model_error": blank, "tolerance": blank})
        self._bundle, self._step = bundle, Runtime(bundle.file(GRAPH))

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


def calibrate(bundle: Bundle, details: Details, material: Material) -> Details:
    bench, delays, held_out = Bench(bundle, details), details.delays, material.held_out
    errors = bench.run(Windows(held_out, delays + 1).evenly(20_000), "none", Calibration())[0][:, 0]
    runs = (
        np.stack(held_out)
        if details.system
        else Windows(held_out, delays + min(100, room(held_out, delays))).evenly(256)
    )
    drift = bench.usual_drift(Windows(held_out, delays).evenly(2000))
    triggers = {
        name: _best(bench, runs, name, drift, MOST_FIRING if details.system else 1) for name in DETECTORS
    }
    calibrated = {
        "model_error": np.maximum(np.sqrt(np.square(errors).mean(axis=0)), LEAST_ERROR).tolist(),
        "tolerance": np.maximum(errors.max(axis=0) / 2, LEAST_TOLERANCE).tolist(),
        "triggers": triggers,
        "errors": by_horizon(bench.run(runs, DEFAULT, triggers[DEFAULT])[0]),
    }
    return details.model_copy(update=calibrated)


def _best(bench: Bench, runs: Floats, trigger: str, drift: float, most_firing: float) -> Calibration:
    """The most accurate setting among those that fire seldom enough; or else the one that fires least."""
    if trigger == "none":
        return Calibration()
    if trigger in BY_LEVEL:
        candidates = [
            Calibration(unit=drift * 2 ** (power / 3), longest_gap=LONGEST_GAP) for power in range(-9, 15)
        ]
    else:
        candidates = [Calibration(unit=drift, longest_gap=gap) for gap in (2, 3, 4, LONGEST_GAP)]
    allowed = max(most_firing, 0.5) if trigger == "periodic" else most_firing  # its rate needs no margin
    early = runs[:, : bench.details.delays + EARLY]
    seldom = (
        calibration
        for calibration in [Calibration(unit=drift, longest_gap=1), *candidates]
        if bench.run(early, trigger, calibration)[1] <= allowed
    )

    def rank(calibration: Calibration) -> tuple[float, float]:
        errors, firing = bench.run(runs, trigger, calibration)
        return max(firing - allowed, 0.0), np.sqrt(np.square(errors).mean(axis=(1, 2))).mean()

    finalists = list(seldom if allowed == 1 else itertools.islice(seldom, 6 if trigger in BY_LEVEL else 2))
    return min(finalists or candidates[-1:], key=rank)

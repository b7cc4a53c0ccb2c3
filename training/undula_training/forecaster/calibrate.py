"""Sets a trained forecaster's triggers and filter on held-out data, through the code that will serve it."""

import itertools
from collections.abc import Sequence

import numpy as np

from undula.core.bundle import GRAPH, Bundle
from undula.core.devices import Hardware
from undula.core.loading import load
from undula.core.runtime import Runtime
from undula.tasks.forecast.details import Calibration, Details, Floats, Records
from undula.tasks.forecast.detectors import DETECTORS
from undula.tasks.forecast.dynamics import Dynamics
from undula.tasks.forecast.model import ENCODER, Forecaster
from undula.tasks.forecast.session import Layout
from undula_training.checkpoint import Checkpoint
from undula_training.export import to_bundle
from undula_training.forecaster.data import Material, Windows, room
from undula_training.forecaster.evaluate import on_recordings

LEAST_ERROR = 1e-4  # in spreads: a filter with no process noise stops listening
LEAST_TOLERANCE = 3e-3
LONGEST_GAP = 8
EARLY = 200  # steps; a run drifts most before it settles
BY_LEVEL = ("cusum", "ewma", "threshold")  # the others do not heed the drift's size


class Bench:
    """Free runs from held-out states."""

    def __init__(self, files: dict[str, bytes], details: Details) -> None:
        self.details, self.layout = details, Layout(details, "")
        self.graphs = Runtime(files[GRAPH]), Runtime(files[ENCODER])
        self.dynamics = Dynamics(details, *self.graphs)

    def start(self, windows: Floats, trigger: str = "none") -> Records:
        sessions = self.layout.stack([self.layout.new(trigger)] * len(windows))
        sessions["track"]["state"] = windows[:, self.details.delays - 1 :: -1]
        sessions["latent"] = self.dynamics.encode(sessions["track"]["state"])
        return sessions

    def usual_drift(self, windows: Floats) -> float:
        sessions = self.start(windows)
        tracks = sessions["track"]
        drift = self.graphs[0].run(
            {"latent": sessions["latent"], "memory": tracks["memory"], "age": tracks["age"]}
        )["drift"]
        return max(float(np.median(drift)), 1e-9)

    def one_step(self, segments: Sequence[Floats]) -> Floats:
        windows = Windows(segments, self.details.delays + 1).evenly(20_000)
        parts = np.split(windows, range(1000, len(windows), 1000))
        return np.concatenate([self.run(part, "none", Calibration())[0][:, 0] for part in parts])

    def run(self, windows: Floats, trigger: str, calibration: Calibration) -> tuple[Floats, float]:
        """Errors in spreads, and how often the trigger fired."""
        truth = windows[:, self.details.delays :]
        details = self.details.model_copy(update={"triggers": {trigger: calibration}})
        with np.errstate(all="ignore"):
            states, fired = Dynamics(details, *self.graphs).roll(self.start(windows, trigger), truth.shape[1])
            errors = np.fmin(np.abs(states - truth) / self.details.spread, 10)
        return errors, fired.mean()


def calibrate(checkpoint: Checkpoint, details: Details, material: Material, most_firing: float) -> Details:
    blank = [1.0] * len(details.variables)
    files = to_bundle(checkpoint, "uncalibrated").files
    bench = Bench(files, details.model_copy(update={"model_error": blank}))
    delays, held_out = details.delays, material.held_out
    errors = bench.one_step(held_out)
    worst = errors.max(axis=0)
    if details.system:
        runs = np.stack(held_out)
    else:
        runs = Windows(held_out, delays + min(100, room(held_out, delays))).evenly(256)
        worst = np.maximum(worst, bench.one_step(material.training).max(axis=0))
    drift = bench.usual_drift(Windows(held_out, delays).evenly(2000))
    details = details.model_copy(
        update={
            "model_error": np.maximum(np.sqrt(np.square(errors).mean(axis=0)), LEAST_ERROR).tolist(),
            "tolerance": np.maximum(worst / 2, LEAST_TOLERANCE).tolist(),
            "triggers": {trigger: _best(bench, runs, trigger, drift, most_firing) for trigger in DETECTORS},
        }
    )
    return details if details.system else _without_noise(files, details, held_out)


def _without_noise(files: dict[str, bytes], details: Details, held_out: Sequence[Floats]) -> Details:
    """A step's error on a recording is partly its readings' noise. Keeps the share that forecasts best."""

    def error(candidate: Details) -> float:
        bundle = Bundle.assemble("candidate", Forecaster.task, files, details=candidate.plain())
        scores = on_recordings(load(Forecaster, bundle, Hardware(device="cpu")), held_out, 50, origins=200)
        return float(np.log(np.add(list(scores["error_over_variance"].values()), 1e-30)).mean())

    shares = ([share * error for error in details.model_error] for share in (1, 0.3, 0.1, 0.03))
    return min((details.model_copy(update={"model_error": share}) for share in shares), key=error)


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

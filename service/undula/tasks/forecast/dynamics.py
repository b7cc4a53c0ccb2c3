"""The exported network, run over a batch of sessions: one step with its Jacobian, or many running free."""

from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from undula.core.runtime import Runtime
from undula.tasks.forecast.details import Calibration, Details, Flags, Floats, Records, Units
from undula.tasks.forecast.detectors import ALARM, TRIGGERS, watching

NUDGE = 1e-3  # in spreads, for finite differences
MOST_DOUBT = 0.1  # the variance, in spreads, at which running free leaves an estimate at worst
_STEPPED = itemgetter("reading", "next_latent", "projected", "drift", "next_memory")


class Dynamics:
    def __init__(self, details: Details, stepper: Runtime, encoder: Runtime) -> None:
        self.details, self.units = details, Units(details)
        self._step, self._encode = stepper.run, encoder.run
        self._shape = delays, variables = details.delays, len(details.variables)
        size = delays * variables
        self._nudges = NUDGE * np.eye(size + 1, size, -1).reshape(-1, *self._shape) * self.units.spread
        self._shift = np.eye(size, k=-variables)
        calibrations = [details.triggers.get(trigger, Calibration()) for trigger in TRIGGERS]
        self._gaps = np.array([calibration.longest_gap or 2**60 for calibration in calibrations])
        self._per_unit = np.array([1 / calibration.unit for calibration in calibrations])
        self.process_noise = np.diag(np.pad(np.square(details.model_error), (0, size - variables)))

    def encode(self, states: Floats) -> NDArray[np.float32]:
        """[..., delays, variables] to [rows, latent]."""
        return self._encode({"state": self.units.to_network(states).reshape(-1, len(self._shift))})["latent"]

    def predict(self, tracks: Records) -> None:
        """Moves estimates and their covariances one step on. One that leaves the trusted range is lost."""
        state, copies, variables = tracks["state"], len(self._nudges), self._shape[1]
        inputs = {
            "latent": self.encode(state[:, None] + self._nudges),
            "memory": tracks["memory"].repeat(copies, axis=0),
            "age": tracks["age"].repeat(copies),
        }
        stepped = self._step(inputs)
        readings, memory = stepped["reading"], stepped["next_memory"]
        moved = self.units.from_network(readings).reshape(len(tracks), copies, variables)
        jacobian = self._shift[None].repeat(len(tracks), axis=0)
        jacobian[:, :variables] = ((moved[:, 1:] - moved[:, :1]) / (NUDGE * self.units.spread)).mT
        covariance = jacobian @ tracks["covariance"] @ jacobian.mT + self.process_noise

        known = tracks["filled"] == self.details.delays
        moves = known & self.units.inside(moved[:, 0]).all(axis=1) & (covariance.trace(0, 1, 2) < 1e4)
        tracks["filled"][known & ~moves] = 0
        state[:, 1:] = state[:, :-1]
        np.copyto(state[:, 0], self.units.possible(moved[:, 0]), where=moves[:, None])
        np.copyto(tracks["covariance"], (covariance + covariance.mT) / 2, where=moves[:, None, None])
        tracks["memory"] = np.where(moves[:, None, None], memory[::copies], 0)
        tracks["age"] = np.minimum(tracks["age"] + 1, self.details.memory - 1) * moves

    def roll(self, sessions: Records, steps: int) -> tuple[Floats, Flags]:
        """Runs sessions free. Returns [session, step, variable], and after which steps each was re-encoded."""
        tracks, triggers, level = sessions["track"], sessions["trigger"], sessions["drift"]["level"]
        detect = watching(triggers, sessions["drift"])
        ages = np.minimum(tracks["age"] + np.arange(steps + 1)[:, None], self.details.memory - 1)
        gap, per_unit = self._gaps[triggers], self._per_unit[triggers]
        due = gap - 1 - sessions["free"]
        soonest, shortest = int(due.min()), int(gap.min())
        latent, memory, readings, fired = sessions["latent"], tracks["memory"], [], []
        # For one session, every NumPy call in this loop is a twentieth of the time. Hence the shortcuts.
        for step in range(steps):
            inputs = {"latent": latent, "memory": memory, "age": ages[step]}
            reading, latent, projected, drift, memory = _STEPPED(self._step(inputs))
            fire = detect(drift * per_unit) >= ALARM
            if step >= soonest:
                fire |= due <= step
            if (count := np.count_nonzero(fire)) == len(fire):
                latent, due, soonest = projected, gap + step, shortest + step
                level.fill(0.0)
            elif count:
                np.copyto(latent, projected, where=fire[:, None])
                np.copyto(due, gap + step, where=fire)
                level[fire] = 0.0
            readings.append(reading)
            fired.append(fire)

        values = self.units.from_network(np.array(readings).swapaxes(0, 1))
        delays = self.details.delays
        newest = self.units.possible(values[:, : -delays - 1 : -1])
        tracks["state"] = np.concatenate([newest, tracks["state"]], axis=1)[:, :delays]
        tracks["memory"], tracks["age"] = memory, ages[-1]
        sessions["latent"], sessions["free"] = latent, gap - 1 + steps - due
        sessions["step"] += steps
        sessions["reprieve"] = 0
        # A Jacobian a step would cost several times the step, so the covariance only grows by a rule of thumb.
        covariance = tracks["covariance"]
        grown = 1.03**steps * covariance.diagonal(0, 1, 2) + steps * self.process_noise.diagonal()
        covariance[:] = np.minimum(grown, MOST_DOUBT)[:, None] * np.eye(grown.shape[1])
        return values, np.array(fired).T

"""Live readings: an extended Kalman filter that learns their noise, with a detector on its innovation.

Between alarms the estimate moves a little toward each reading. An alarm starts it again from the reading.
Every variance here is in spreads.
"""

from typing import NamedTuple

import numpy as np

from undula.tasks.forecast.details import Flags, Floats, Records
from undula.tasks.forecast.detectors import ALARM, watching
from undula.tasks.forecast.dynamics import Dynamics

MOST_IGNORED = 8  # readings in a row; then it is the system that has left the range, not a sensor that erred
REPRIEVE = 4  # readings for which the track before an alarm may prove to have been right
RESTLESS = 4.0  # so many recent alarms mean that the noise has grown
SLOWEST_LEARNING = 0.02
KEENNESS = 1.07  # trades false alarms, here about one in 3,000 readings, for small jumps caught
PLAUSIBLE = 3.0  # a score below this is no surprise


class Report(NamedTuple):
    drift: Floats
    alarm: Flags
    ignored: Flags


class Filter:
    def __init__(self, dynamics: Dynamics) -> None:
        details = dynamics.details
        self.dynamics, self.units, self.delays = dynamics, dynamics.units, details.delays
        self._variables = len(details.variables)
        self._identity, self._state_identity = np.eye(self._variables), np.eye(self._variables * self.delays)
        self._tolerance = np.square(details.tolerance)
        self._least_noise = np.maximum(0.01 * np.square(details.model_error), 1e-12)

    def observe(self, sessions: Records, readings: Floats) -> Report:
        """Takes one reading into each session. NaN is a missed value."""
        tracks = sessions["track"]
        sessions["step"] += 1
        readings, ignored = self._screen(sessions, readings)
        seen = ~np.isnan(readings)
        self.dynamics.predict(tracks)
        score = self._score(sessions, tracks, readings, seen)
        if sessions["reprieve"].any():
            self._reconsider(sessions, readings, seen, score)

        tested = (tracks["filled"] == self.delays) & seen.any(axis=1)
        drift = np.zeros(len(sessions))
        if len(watched := sessions["innovation"][tested]):
            drift[tested] = np.maximum(watching(sessions["trigger"][tested], watched)(score[tested]), 0.0)
            sessions["innovation"][tested] = watched
        alarm = drift >= ALARM
        sessions["unrest"] = np.where(tested, 0.9 * sessions["unrest"] + alarm, sessions["unrest"])

        innovation = self._innovation(tracks, readings, seen)
        self._learn_noise(sessions, innovation, seen & (tested & ~alarm)[:, None])
        if alarm.any():
            self._restart(sessions, alarm, innovation, seen)
        self._correct(sessions, innovation, seen & (tracks["filled"] == self.delays)[:, None])
        if (tracks["filled"] < self.delays).any():
            self._fill(sessions, readings, seen)
        return Report(drift, alarm, ignored)

    def settle(self, sessions: Records) -> None:
        """After the last reading: the latent from which the session would run free."""
        sessions["latent"] = self.dynamics.encode(sessions["track"]["state"])
        sessions["free"] = sessions["drift"]["level"] = sessions["drift"]["seen"] = 0

    def _screen(self, sessions: Records, readings: Floats) -> tuple[Floats, Flags]:
        outside = self.units.outside(readings)
        ignored = np.asarray(outside.any(axis=1))
        sessions["ignored"] *= ignored | np.isnan(readings).all(axis=1)
        if ignored.any():
            sessions["ignored"] += ignored
            sessions["wild"][ignored] = outside[ignored].argmax(axis=1)
            sessions["track"]["filled"][sessions["ignored"] >= MOST_IGNORED] = 0
            readings = np.where(ignored[:, None], np.nan, readings)
        return readings, ignored

    def _innovation(self, tracks: Records, readings: Floats, seen: Flags) -> Floats:
        return np.where(seen, (readings - tracks["state"][:, 0]) / self.units.spread, 0.0)

    def _expected(self, tracks: Records, noise: Floats, seen: Flags) -> Floats:
        """The innovation's covariance, in which a missed value stands apart."""
        covariance = tracks["covariance"][:, : self._variables, : self._variables]
        total = covariance + np.maximum(noise, self._least_noise)[:, None] * self._identity
        return np.where(seen[:, None] & seen[:, :, None], total, self._identity)

    def _score(self, sessions: Records, tracks: Records, readings: Floats, seen: Flags) -> Floats:
        """The innovation's χ², made about standard normal by the Wilson-Hilferty transform."""
        noise, learned = sessions["noise"], sessions["learned"][:, None] + 1.0
        # While little is known of the noise, only a large jump is an alarm.
        doubt = (
            noise * (4 / learned) + noise.max(axis=1, keepdims=True) * (20 / learned**2) + 0.03 / learned**5
        )
        innovation = self._innovation(tracks, readings, seen)[:, :, None]
        expected = self._expected(tracks, noise + doubt + self._tolerance, seen)
        squared = (innovation * np.linalg.solve(expected, innovation)).sum(axis=(1, 2))
        count = np.maximum(seen.sum(axis=1), 1)
        score = (np.cbrt(squared / count) - 1 + 2 / (9 * count)) * np.sqrt(4.5 * count)
        return np.asarray(np.fmin(np.fmax(KEENNESS * score, -2.0), 1e3))

    def _reconsider(self, sessions: Records, readings: Floats, seen: Flags, score: Floats) -> None:
        """Goes back to the track before an alarm when it explains this reading and the new track does not."""
        rows = np.flatnonzero(sessions["reprieve"])
        held = sessions[rows]
        former = held["former"]
        self.dynamics.predict(former)
        former_score = self._score(held, former, readings[rows], seen[rows])
        right = (former["filled"] == self.delays) & (former_score < PLAUSIBLE) & seen[rows].all(axis=1)
        back = right & ((score[rows] >= PLAUSIBLE) | (held["track"]["filled"] < self.delays))
        sessions["former"][rows] = former
        sessions["reprieve"][rows] = np.where(back, 0, held["reprieve"] - 1)
        sessions["track"][rows[back]], score[rows[back]] = former[back], former_score[back]

    def _learn_noise(self, sessions: Records, innovation: Floats, usable: Flags) -> None:
        """Scales the noise by how far the innovation is from its expected size, and the covariance with it."""
        noise, covariance = np.maximum(sessions["noise"], self._least_noise), sessions["track"]["covariance"]
        sessions["learned"] += usable.any(axis=1)
        rate = np.maximum(1 / np.maximum(sessions["learned"], 1), SLOWEST_LEARNING)[:, None]
        ratio = innovation**2 / (covariance.diagonal(0, 1, 2)[:, : self._variables] + noise)
        # One reading says little of a variable's noise, so at first the others' count too.
        shared = (ratio * usable).sum(axis=1, keepdims=True) / np.maximum(
            usable.sum(axis=1, keepdims=True), 1
        )
        ratio += rate * (shared - ratio)
        # Once the noise is known, a jump too small for an alarm at once must not be learned away.
        ratio = np.where(rate < 0.1, np.minimum(ratio, 8.0), ratio)
        learned = np.clip(noise * (1 + usable * rate * (ratio - 1)), self._least_noise, 100.0)
        factor = np.tile(np.sqrt(learned / noise), self.delays)
        covariance *= factor[:, None] * factor[:, :, None]
        sessions["noise"] = learned

    def _restart(self, sessions: Records, alarm: Flags, innovation: Floats, seen: Flags) -> None:
        tracks = sessions["track"]
        first = alarm & (sessions["reprieve"] == 0)
        sessions["former"][first], sessions["reprieve"][first] = tracks[first], REPRIEVE
        sessions["innovation"]["level"][alarm] = 0.0
        # With a value missing the reading is no state, so the filter is left to find one.
        tracks["filled"][alarm & seen.all(axis=1)] = 0
        tracks["covariance"][alarm], tracks["memory"][alarm], tracks["age"][alarm] = (
            self._state_identity,
            0,
            0,
        )

        restless = alarm & (sessions["unrest"] > RESTLESS)
        size = np.square(innovation[restless]).mean(axis=1, keepdims=True) / 2
        sessions["noise"][restless] = np.minimum(size, 100.0)
        sessions["learned"][restless] = sessions["unrest"][restless] = sessions["reprieve"][restless] = 0

    def _correct(self, sessions: Records, innovation: Floats, seen: Flags) -> None:
        tracks = sessions["track"]
        state, covariance = tracks["state"], tracks["covariance"]
        cross = covariance[:, : self._variables] * seen[:, :, None]
        gain = np.linalg.solve(self._expected(tracks, sessions["noise"], seen), cross).mT
        change = (gain @ innovation[:, :, None]).reshape(state.shape)
        state[:] = self.units.possible(state + change * self.units.spread)
        shrink = gain @ cross
        covariance -= (shrink + shrink.mT) / 2

    def _fill(self, sessions: Records, readings: Floats, seen: Flags) -> None:
        """Takes readings as they are, until enough whole ones in a row make a state."""
        tracks = sessions["track"]
        filling = tracks["filled"] < self.delays
        whole = filling & seen.all(axis=1)
        tracks["state"][whole, 0] = self.units.possible(readings[whole])
        tracks["filled"][filling] = ((tracks["filled"] + 1) * whole)[filling]
        variance = np.tile(sessions["noise"][filling], self.delays)
        tracks["covariance"][filling] = variance[:, None] * self._state_identity

"""A session is a value: one record of fixed size, held as bytes. Its token is the same bytes, as text."""

import struct
from collections.abc import Iterable
from typing import Any, NewType

import numpy as np

from undula.core.tokens import damaged, seal, unseal
from undula.tasks.forecast.details import Details, Floats
from undula.tasks.forecast.graphs import CARRIED
from undula.tasks.forecast.live import alarms, detectors, jumps, noise
from undula.tasks.forecast.live.records import (
    COLUMN,
    HEAD,
    LARGEST,
    MOST_VARIANCE,
    PLAN,
    PROGRESS,
    SENSOR,
    Record,
    Records,
)

Session = NewType("Session", bytes)

TOKEN_FORMAT = "u2"
LAST_STEP = 2**53  # JSON's clients count no further
STUCK_AFTER = (
    16  # repeats, where no log told what is usual; noise of even one count all but never makes so many
)
TRANSIENT = 100  # steps of a fast transient, in which a network errs one way, so that its errors add up
DIGITS = 8  # of a spread, in an answer; a network's float32 has fewer
_POSITION = struct.Struct("<qq")


def position(session: Session) -> tuple[int, int]:
    """The record's first two fields: the step that it has reached, and its trigger's number."""
    return _POSITION.unpack_from(session)


class Layout:
    """One model's sessions, and what the filter knows of the model."""

    def __init__(self, details: Details, version: str) -> None:
        self.details, self.version, logged = details, version, details.logged
        variables, width = len(details.variables), len(details.variables) + len(details.inputs)
        tracked, memory = (
            logged.tracked if logged else details.delays,
            (details.memory - 1, 2 * details.latent),
        )
        track = np.dtype(
            [
                ("progress", PROGRESS),
                ("window", "<f8", (details.delays, width)),
                ("P", "<f8", (tracked * variables,) * 2),
                ("memory", "<f4", memory),
            ]
        )
        carried = 0 if logged else CARRIED + details.latent
        fields = [("head", HEAD), ("sensors", SENSOR, variables), ("track", track), ("rival", track)]
        self.dtype = np.dtype([*fields, ("carried", "<f4", carried), ("padding", "<f4", carried % 2)])
        self.plans = np.zeros(1, PLAN)
        self.plans[0] = (
            *(variables, width, details.delays, tracked, details.readings_needed),
            details.memory - 1,
            *((HEAD.itemsize + variables * SENSOR.itemsize) // 8, track.itemsize // 8),
            *((logged.settles_after, logged.early_errors) if logged else (1, 1)),
            *(not logged, not logged or logged.clean),
        )
        self.columns, errors = _columns(details), np.array(details.model_error)
        self.Q = errors * errors[:, None] * (logged.correlation if logged else np.eye(variables))

        blank = np.zeros(1, self.dtype)
        blank["head"]["step"] = blank["head"]["alarm_start"] = -1
        blank["head"]["degrees"] = 1
        if not logged or logged.clean:
            blank["sensors"]["noise"] = (
                self.columns["least_noise"][:variables] if logged else noise.FIRST_NOISE
            )
        blank["head"]["history"] = blank["sensors"]["raw"] = blank["sensors"]["last"] = np.nan
        self._new = []
        for blank["head"]["trigger"] in range(len(detectors.TRIGGERS)):
            self._new.append(Session(blank.tobytes()))

    def new(self, trigger: str) -> Session:
        return self._new[detectors.trigger_number(trigger)]

    def forget(self, session: Session, step: int) -> Session:
        """The session at a much later step, when all that it still knows is the noise, and its alarms."""
        records = self.records(self.stack([session]))
        records["head"]["step"], records["head"]["rival"], records["track"]["progress"] = step, 0, (0, 0, 0)
        records["sensors"]["last"], records["sensors"]["shift"] = np.nan, 0
        return Session(records.tobytes())

    def stack(self, sessions: Iterable[Session]) -> Floats:
        """As the compiled loops take them: a row of 8-byte words each."""
        return np.frombuffer(bytearray().join(sessions)).reshape(-1, self.dtype.itemsize // 8)

    def records(self, sessions: Floats) -> Records:
        return np.frombuffer(sessions, self.dtype)

    def to_token(self, session: Session) -> str:
        return seal(TOKEN_FORMAT, self.version, session)

    def from_token(self, token: str) -> Session:
        session = Session(unseal(TOKEN_FORMAT, self.version, token))
        with np.errstate(all="ignore"):
            if len(session) != self.dtype.itemsize or not self._sound(np.frombuffer(session, self.dtype)[0]):
                raise damaged("it holds values that no session can")
        return session

    def _sound(self, record: Record) -> bool:
        head, sensors, far = record["head"], record["sensors"], 4 * LARGEST
        least = self.columns["least_noise"][: len(sensors)] * self.plans["learns_noise"]
        bounds: list[tuple[Any, Any, Any]] = [
            (head["step"], -1, LAST_STEP),
            (head["trigger"], 0, len(detectors.TRIGGERS) - 1),
            (head["alarm_start"], -1, head["step"]),
            (head["degrees"], 1, noise.MOST_DEGREES),
            (head["statistic"], -far, 1),
            (sensors["noise"], least, MOST_VARIANCE * self.plans["learns_noise"]),
            (head["ahead"], 0, LAST_STEP),
            (head["rival"], 0, jumps.RIVAL_READINGS * self.plans["learns_noise"]),
            *((sensors[name], 0, LAST_STEP) for name in ("repeats", "off_scale", "hold", "lasted", "named")),
            *((sensors[name], -far, far) for name in ("jump", "levels")),
            (np.abs(sensors["shift"]), 0, far * bool(self.details.logged)),
            (sensors["previous"], -1e20, 1e20),
            *(
                (np.nan_to_num(values), -far, far)
                for values in (head["history"], sensors["last"], sensors["estimate"])
            ),
        ]
        for track in record["track"], record["rival"]:
            progress, window = track["progress"], track["window"]
            bounds += [
                (progress["started"], 0, 1),
                (progress["filled"], progress["started"], LAST_STEP),
                (progress["age"], 0, self.details.memory - 1),
                (window if progress["started"] else np.nan_to_num(window), -far, far),
                (track["memory"][:, : self.details.latent], 0, np.inf),
                (track["P"], -2 * MOST_VARIANCE, 2 * MOST_VARIANCE),
            ]
        return all(np.all((low <= values) & (values <= high)) for values, low, high in bounds) and all(
            np.array_equal(P, P.T) and np.linalg.eigvalsh(P)[0] >= -1e-6
            for P in (record["track"]["P"], record["rival"]["P"])
        )


def _columns(details: Details) -> Records:
    logged, count = details.logged, len(details.variables)
    columns = np.zeros(count + len(details.inputs), COLUMN)
    own, errors = columns[:count], np.square(details.model_error)
    own["centre"], own["spread"], (own["low"], own["high"]) = (
        details.centre,
        details.spread,
        details.trusted_range(),
    )
    own["grid"] = 10.0 ** np.clip(DIGITS - np.ceil(np.log10(details.spread)), -22, 250)
    own["floor"] = -np.inf if details.offset is None else 0
    own["least_noise"] = np.maximum(errors / 100, 1e-12)  # a tenth of the model's own error changes nothing
    own["tolerance"] = own["usual"] = np.square(details.tolerance)
    own["wraps_at"], own["gain"], own["stuck_after"] = np.nan, 1, STUCK_AFTER
    own["limits"] = alarms.LIMIT * alarms.DEVIATIONS
    if not logged:
        own["slack"] = np.minimum(TRANSIENT * np.array(details.model_error), 2 * np.array(details.tolerance))
    else:
        columns["centre"][count:], columns["spread"][count:] = logged.input_mean, logged.input_spread
        for column, channel in zip(own, logged.channels, strict=True):
            column["usual"], column["gain"], column["limits"] = channel.usual**2, channel.gain, channel.limits
            column["turn"], column["stuck_after"] = (
                channel.turn / column["spread"],
                channel.stuck_after or np.inf,
            )
            column["order"] = len(channel.backcast)
            column["backcast"][: column["order"]] = channel.backcast
            column["wraps_at"] = np.nan if channel.wraps_at is None else channel.wraps_at
            if (
                channel.turn or not channel.stuck_after
            ):  # an angle has no scale to be off, and nor has a constant
                column["low"], column["high"] = -np.inf, np.inf
    return columns

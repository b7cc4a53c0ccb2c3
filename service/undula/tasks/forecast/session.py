"""A session is a value: one record of fixed size, held as bytes. Its token is the same bytes, as text."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NewType

import numpy as np
from numpy.typing import NDArray

from undula.core import tokens
from undula.tasks.forecast import detectors
from undula.tasks.forecast.details import Details, Records

Session = NewType("Session", bytes)

TOKEN_FORMAT = "u1"
LAST_STEP = 2**53  # JSON's clients count no further
FIRST_NOISE = 1e-4  # a variance in spreads, until readings tell
_POSITION = struct.Struct("<qq")


def position(session: Session) -> tuple[int, int]:
    """The record's first two fields: the step that it has reached, and its trigger's number."""
    return _POSITION.unpack_from(session)


class Layout:
    """The record of one model's sessions."""

    def __init__(self, details: Details, version: str) -> None:
        self.details, self.version = details, version
        variables = len(details.variables)
        size = variables * details.delays
        track = [
            ("state", "<f8", (details.delays, variables)),  # the estimate, in the user's units
            ("covariance", "<f8", (size, size)),  # its uncertainty, in spreads
            ("filled", "<i8"),  # how many of its readings are known
            ("age", "<i8"),  # how many latents the memory holds
            ("memory", "<f4", (details.memory - 1, 2 * details.latent)),
        ]
        fields = [
            ("step", "<i8"),
            ("trigger", "<i8"),
            ("track", track),
            ("former", track),  # the track that an alarm ended, in case the reading was at fault
            ("reprieve", "<i8"),  # for how many more readings that is kept
            ("noise", "<f8", (variables,)),  # the readings' variance, in spreads
            ("learned", "<i8"),  # from how many readings
            ("unrest", "<f8"),  # a fading count of alarms
            ("ignored", "<i8"),  # readings in a row
            ("wild", "<i8"),  # the variable for which the last of those was ignored
            ("innovation", detectors.RECORD),
            ("drift", detectors.RECORD),
            ("free", "<i8"),  # steps since the latent was encoded
            ("latent", "<f4", (details.latent,)),
        ]
        self.dtype = np.dtype(fields, align=True)

    def new(self, trigger: str) -> Session:
        records = np.zeros(1, self.dtype)
        records["step"], records["noise"] = -1, FIRST_NOISE
        records["trigger"] = detectors.trigger_number(trigger)
        records["track"]["state"] = self.details.low
        return Session(records.tobytes())

    def forget(self, session: Session, step: int) -> Session:
        """The session at a much later step, when all that it still knows is the noise."""
        records = self.stack([session])
        records["step"], records["track"]["filled"], records["reprieve"] = step, 0, 0
        return Session(records.tobytes())

    def stack(self, sessions: Iterable[Session]) -> Records:
        return np.frombuffer(bytearray().join(sessions), self.dtype)

    def unstack(self, records: Records) -> list[Session]:
        sessions: list[Session] = records.view(f"V{self.dtype.itemsize}").tolist()
        return sessions

    def to_token(self, session: Session) -> str:
        return tokens.seal(TOKEN_FORMAT, self.version, session)

    def from_token(self, token: str) -> Session:
        session = Session(tokens.unseal(TOKEN_FORMAT, self.version, token))
        with np.errstate(all="ignore"):
            if len(session) != self.dtype.itemsize or not self._sound(self.stack([session])[0]):
                raise tokens.damaged("it holds values that no session can")
        return session

    def _sound(self, record: Any) -> bool:
        details = self.details
        bounds: list[tuple[Any, float, float]] = [
            (record["step"], -1, LAST_STEP),
            (record["trigger"], 0, len(detectors.TRIGGERS) - 1),
            (record["wild"], 0, len(details.variables) - 1),
            (record["noise"], 0, 1e6),
            *((record[name], 0, LAST_STEP) for name in ("reprieve", "learned", "unrest", "ignored", "free")),
        ]
        tracks = record["track"], record["former"]
        for track in tracks:
            bounds += [(track["filled"], 0, details.delays), (track["age"], 0, details.memory - 1)]
            bounds += [(track["memory"][:, : details.latent], 0, np.inf), (track["covariance"], -1e12, 1e12)]
        return (
            all(np.isfinite(values).all() for values in _leaves(record))
            and all(np.all((low <= values) & (values <= high)) for values, low, high in bounds)
            and all(_is_covariance(track["covariance"]) for track in tracks)
        )


def _leaves(record: Any) -> Iterator[NDArray[Any]]:
    for name in record.dtype.names:
        yield from _leaves(record[name]) if record[name].dtype.names else [record[name]]


def _is_covariance(matrix: NDArray[Any]) -> bool:
    values = np.linalg.eigvalsh(matrix)
    return bool(np.array_equal(matrix, matrix.T) and values[0] >= -1e-6 * values[-1] - 1e-12)

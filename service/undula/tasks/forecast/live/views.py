"""The parts of a session, as views of its row of 8-byte words. `Layout.dtype` names the same parts for NumPy.

That type has each model's sizes in it, so Numba would compile everything again for each.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.records import HEAD, PROGRESS, SENSOR, Record, Records, Track

OWN, RIVAL = 0, 1  # a session's two tracks
_HEAD, _SENSOR, _PROGRESS = (record.itemsize // 8 for record in (HEAD, SENSOR, PROGRESS))


@compiled
def heads(session: Floats) -> Records:
    """There is one, but Numba cannot return a lone record."""
    return np.frombuffer(session[:_HEAD], HEAD)


@compiled
def sensors(plan: Record, session: Floats) -> Records:
    return np.frombuffer(session[_HEAD : _HEAD + plan.variables * _SENSOR], SENSOR)


@compiled
def words(plan: Record, session: Floats, which: int) -> Floats:
    """All of one track."""
    first = plan.track + which * plan.track_size
    return session[first : first + plan.track_size]


@compiled
def track(plan: Record, session: Floats, which: int) -> Track:
    own, n, P = (
        words(plan, session, which),
        plan.tracked * plan.variables,
        _PROGRESS + plan.delays * plan.width,
    )
    return Track(
        np.frombuffer(own[:_PROGRESS], np.int64),
        own[_PROGRESS:P].reshape((plan.delays, plan.width)),
        own[P : P + n * n].reshape((n, n)),
        np.frombuffer(own[P + n * n :], np.float32),
    )


@compiled
def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Numba takes seconds to compile an assignment to a slice."""
    for k in range(len(source)):
        target[k] = source[k]

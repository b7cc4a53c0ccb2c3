"""The records that the compiled loops work on: what is fixed for a model, what a session holds, and the results.

Values are in spreads from the centre, and variances in squared spreads, unless a field says otherwise.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from undula.tasks.forecast.details import BACKCAST_LAGS, Floats
from undula.tasks.forecast.live.detectors import HISTORY

Record = Any
Records = NDArray[Any]

STATISTICS = 5  # of each variable's alarm
LARGEST = 1e12  # value; beyond it, nothing is a reading
MOST_VARIANCE = 100.0  # ten spreads say that nothing is known

PLAN = np.dtype(
    [
        ("variables", "i8"),
        ("width", "i8"),  # variables and inputs
        ("delays", "i8"),  # rows in a state
        ("tracked", "i8"),  # of those, the newest so many have a covariance
        ("needed", "i8"),  # readings before the first forecast
        ("oldest", "i8"),  # the most latents that the memory holds
        ("track", "i8"),  # where in a session its two tracks begin, in words of 8 bytes
        ("track_size", "i8"),
        ("settles_after", "i8"),
        ("early_errors", "f8"),
        ("bounded", "?"),  # the model knows nothing beyond its training range
        ("learns_noise", "?"),  # if not, it is a predictor of noisy readings, and takes them as exact
    ],
    align=True,
)
COLUMN = np.dtype(
    [
        ("centre", "f8"),  # in the user's units, as are the next three
        ("spread", "f8"),
        ("wraps_at", "f8"),  # the least value that an angle is given as; NaN if it goes on round
        ("grid", "f8"),  # answers are rounded to 1 / grid
        ("low", "f8"),  # the range that can be trusted
        ("high", "f8"),
        ("floor", "f8"),  # noise may push a concentration below zero; the system cannot
        ("turn", "f8"),  # of an angle; otherwise 0
        ("least_noise", "f8"),
        ("tolerance", "f8"),  # the variance of an error that is no sign of a jump
        ("usual", "f8"),  # the variance of the model's own error, for alarms
        ("slack", "f8"),  # a lasting error that is the network's own, and that the alarms overlook
        ("gain", "f8"),
        ("stuck_after", "f8"),
        ("limits", "f8", STATISTICS),
        ("order", "i8"),
        ("backcast", "f8", BACKCAST_LAGS),
    ]
)

HEAD = np.dtype(
    [
        ("step", "<i8"),
        ("trigger", "<i8"),
        ("ahead", "<i8"),  # steps run free since the last reading
        ("alarm_start", "<i8"),  # the step since which some variable has been in alarm, or -1
        ("rival", "<i8"),  # for how many more readings the track from before a jump is kept
        ("degrees", "<f8"),  # of freedom: how many readings the estimate of the noise rests on
        ("statistic", "<f8"),  # the trigger's
        ("history", "<f8", HISTORY),  # its recent scores
    ]
)
SENSOR = np.dtype(
    [
        ("raw", "<f8"),  # its last value, in the user's units
        ("repeats", "<f8"),
        ("last", "<f8"),  # its last value that was on scale; NaN before the first
        ("off_scale", "<f8"),  # values in a row
        ("jump", "<f8"),  # by which it went off scale
        ("shift", "<f8"),  # taken from each value, since it settled off scale
        ("noise", "<f8"),  # R
        ("previous", "<f8"),  # its last standardised innovation
        ("estimate", "<f8"),  # of its true value now
        ("levels", "<f8", STATISTICS),
        ("hold", "<f8"),  # calm readings that would end its alarm; 0 when there is none
        ("lasted", "<f8"),  # readings for which it has been in alarm
        ("named", "<f8"),  # 1 if it has been in alarm since `alarm_start`
    ]
)
PROGRESS = np.dtype(
    [
        ("started", "<i8"),  # 1 once there is a state
        ("filled", "<i8"),  # rows since the first reading
        ("age", "<i8"),  # latents in the memory
    ]
)
STARTED, FILLED, AGE = range(3)


class Track(NamedTuple):
    """One account of where the system is."""

    progress: NDArray[np.int64]
    window: Floats  # [delays, width], newest first; x is the readings of its first `tracked` rows
    P: Floats  # the covariance of x
    memory: NDArray[np.float32]


# Why nothing can be forecast.
TOO_FEW, TOO_UNCERTAIN, OFF_SCALE = 1, 2, 3

SUMMARY = np.dtype(
    [
        ("step", "i8"),
        ("trigger", "i8"),
        ("ahead", "i8"),
        ("needed", "i8"),
        ("refusal", "i8"),
        ("drift", "f8"),  # the trigger's statistic at the last reading
        ("eventful", "?"),  # some reading's note or mark is not blank
    ],
    align=True,
)
NOTE = np.dtype([("fired", "?"), ("ignored", "?"), ("alarm_start", "i8"), ("ended", "?")], align=True)
MARK = np.dtype([("alarm", "?"), ("named", "?")])  # for each variable of a reading

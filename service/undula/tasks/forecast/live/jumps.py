"""When the trigger fires, a session starts again from the reading.

The reading may have been at fault, so the old track runs on for a while as a rival, and may be taken back.
"""

from numba.extending import overload

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live import detectors, start, views
from undula.tasks.forecast.live.records import FILLED, STARTED, Record

RIVAL_READINGS = 4  # enough to outlast a burst of three wild ones; the rival is not updated, so it soon blurs
PLAUSIBLE = 3.0  # a standard normal score below this is no surprise
HIGHEST_SCORE = 1e3  # far past every detector's limit, and its square is finite

_cusum, _ewma, _two_sample, _window, _threshold, _periodic, _none = map(
    compiled, detectors.DETECTORS.values()
)


@overload(detectors.total)
def _total(values):  # type: ignore[no-untyped-def]  # Numba wants both signatures alike
    """With an array's own `sum`, Numba would import SciPy at every start: 0.2 s and 30 MB."""
    return lambda values: sum(values)


@compiled
def detect(head: Record, score: float) -> float:
    """The trigger's statistic, of which 1 fires."""
    history, last, trigger = head.history, head.statistic, head.trigger
    for k in range(len(history) - 1, 0, -1):
        history[k] = history[k - 1]
    history[0] = score = min(score, HIGHEST_SCORE)
    if trigger == 0:
        statistic = _cusum(last, score, history)
    elif trigger == 1:
        statistic = _ewma(last, score, history)
    elif trigger == 2:
        statistic = _two_sample(last, score, history)
    elif trigger == 3:
        statistic = _window(last, score, history)
    elif trigger == 4:
        statistic = _threshold(last, score, history)
    else:
        statistic = _periodic(last, score, history) if trigger == 5 else _none(last, score, history)
    head.statistic = statistic if statistic < 1 else 0.0
    return float(statistic) if statistic > 0 else 0.0


@compiled
def reencode(plan: Record, session: Floats, whole: bool) -> None:
    """A whole reading is the first of a new state. From a part of one, the filter must find the rest."""
    head, track = views.heads(session)[0], views.track(plan, session, views.OWN)
    if not head.rival:
        views.copy(views.words(plan, session, views.OWN), views.words(plan, session, views.RIVAL))
        head.rival = RIVAL_READINGS
    start.begin(track)
    for j in range(len(track.P)):
        track.P[j, j] = start.UNKNOWN
    if whole:
        track.progress[STARTED] = track.progress[FILLED] = 0


@compiled
def was_false(score: float, former: float) -> bool:
    """Whether the last jump was none, by a later reading's surprise to the new track and to the former one."""
    return former < PLAUSIBLE <= score


@compiled
def undo(plan: Record, session: Floats) -> None:
    views.copy(views.words(plan, session, views.RIVAL), views.words(plan, session, views.OWN))
    views.heads(session)[0].rival = 0

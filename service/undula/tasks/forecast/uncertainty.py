"""How far a forecast may be out: by the model's own error, and by what the session does not know of its state."""

from statistics import NormalDist

import numpy as np

from undula.tasks.forecast.details import Details, Floats
from undula.tasks.forecast.live.noise import EFFICIENCY
from undula.tasks.forecast.live.records import MOST_VARIANCE
from undula.tasks.forecast.session import Layout, Session

SLIGHT = 1e-4  # of the largest variance; a direction with less is not worth a run of its own


def normal_quantile(share: float) -> float:
    """So many deviations either side of its mean hold `share` of a normal."""
    return -NormalDist().inv_cdf((1 - share) / 2)


def model_errors(details: Details, steps: int) -> Floats:
    """[step, variable], in spreads. Between calibrated horizons, and past the last, they follow a power law."""
    horizons = np.arange(1.0, steps + 1)
    if details.errors is None:
        return np.outer(np.sqrt(horizons), details.model_error)
    knots, sizes = np.log(details.errors.horizons), np.log(np.maximum(details.errors.sizes, 1e-12))
    within = np.transpose([np.interp(np.log(horizons), knots, column) for column in sizes.T])
    # As over the last quadrupling, but from none, as for a steady level, to in proportion, as for a wrong trend.
    earlier = int(np.searchsorted(knots, knots[-1] - np.log(4)))
    power = np.clip((sizes[-1] - sizes[earlier]) / max(knots[-1] - knots[earlier], 1), 0, 1)
    return np.asarray(np.exp(within + np.maximum(np.log(horizons) - knots[-1], 0)[:, None] * power))


class Uncertainty:
    """The state's part comes from sigma points: copies of the session, each one deviation away along an axis of P."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.details = layout, layout.details
        self._variables, self._spread = len(layout.details.variables), np.array(layout.details.spread)
        self._turn = layout.columns["turn"][: self._variables]

    def sigma_points(self, session: Session) -> list[Session]:
        layout = self.layout
        if not (P := np.frombuffer(session, layout.dtype)["track"]["P"][0]).any():
            return []
        variances, axes = np.linalg.eigh(P)
        shifts = (axes * np.sqrt(np.abs(variances))).T[variances > SLIGHT * variances[-1]]
        points = layout.records(layout.stack([session] * len(shifts)))
        rows = len(P) // self._variables
        points["track"]["window"][:, :rows, : self._variables] += shifts.reshape(
            len(shifts), rows, self._variables
        )
        # They are to run whatever their parent's standing, from their own states.
        points["head"]["ahead"] = points["sensors"]["off_scale"] = points["track"]["P"] = 0
        if not self.details.logged:
            points["track"]["window"] = points["track"]["window"].clip(
                layout.columns["low"], layout.columns["high"]
            )
        return [Session(point.tobytes()) for point in points]

    def variances(self, central: Floats, others: list[Floats]) -> Floats:
        """[step, variable], in squared spreads, from free runs in the user's units."""
        with np.errstate(all="ignore"):
            gaps = (np.reshape(others, (len(others), *central.shape)) - central) / self._spread
            gaps -= np.nan_to_num(self._turn * np.rint(gaps / self._turn), posinf=0, neginf=0)
            return np.asarray(np.fmin(np.square(gaps).sum(axis=0), MOST_VARIANCE))

    def bounds(
        self, session: Session, states: Floats, variances: Floats, share: float, include_noise: bool
    ) -> tuple[Floats, Floats]:
        errors, z, columns = (
            self.details.errors,
            normal_quantile(share),
            self.layout.columns[: self._variables],
        )
        assert errors
        (record,) = np.frombuffer(session, self.layout.dtype)
        if include_noise or self.details.logged:
            variances = variances + record["sensors"]["noise"]
        if self.layout.plans["learns_noise"]:
            # Student's quantile, to first order.
            variances = variances * (1 + (z**2 + 1) / (4 * record["head"]["degrees"] * EFFICIENCY)) ** 2
        # The errors' own shape, as a stretch of the normal's. Beyond the calibrated shares the stretch stays.
        normal = np.array([normal_quantile(known) for known in errors.shares])
        stretch = [np.interp(z, normal, column / normal) for column in np.transpose(errors.quantiles)]
        half = (
            z
            * self._spread
            * np.sqrt(variances + np.square(model_errors(self.details, len(states)) * stretch))
        )
        if (logged := self.details.logged) and record["track"]["progress"]["filled"] < logged.settles_after:
            half *= logged.early_errors
        lower = states - half if include_noise else np.maximum(states - half, columns["floor"])
        return np.floor(lower * columns["grid"]) / columns["grid"], np.ceil(
            (states + half) * columns["grid"]
        ) / columns["grid"]

    def widened(self, session: Session, variances: Floats) -> Session:
        """After a free run with these variances. It keeps no correlations, which so long a run would misjudge."""
        records = self.layout.records(self.layout.stack([session]))
        P = records["track"]["P"][0]
        grown = (variances + np.square(model_errors(self.details, len(variances))))[::-1].ravel()
        P[:] = np.diag(np.minimum(np.r_[grown[: len(P)], P.diagonal()][: len(P)], MOST_VARIANCE))
        return Session(records.tobytes())

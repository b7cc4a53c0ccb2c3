"""Learns the readings' noise R, as in West and Harrison's Bayesian Forecasting and Dynamic Models, 4.5 and 10.8.

R is estimated with n degrees of freedom, so an innovation over its expected size is Student's t. That is why a
session takes nothing for a jump on the strength of a noise that it hardly knows yet.
"""

import math

import numpy as np

from undula.core.compiling import compiled
from undula.tasks.forecast.details import Floats
from undula.tasks.forecast.live.kalman import innovation, rescale
from undula.tasks.forecast.live.records import MOST_VARIANCE, STARTED, Record, Records, Track

FIRST_NOISE = 0.01**2  # a guess, which counts as one reading
MOST_DEGREES = 50.0  # older readings are discounted, so R is known to about 15% and follows a change
EFFICIENCY = (
    2 / 3
)  # successive differences overlap, so each tells this share of what a reading would (von Neumann)
KNOWN = 10.0  # degrees; from then on, no one reading counts for more than three deviations
LIKELY_NOISE = 0.2**2  # however little is known, a sensor is taken to be no worse than this


@compiled
def normal_score(plan: Record, degrees: float, nu: float, S: float) -> float:
    """An innovation of variance S, as a standard normal. That of Student's t is by Wallace's formula (1959)."""
    if not plan.learns_noise:
        return nu / math.sqrt(S)
    degrees *= EFFICIENCY
    student = (degrees - 0.5) * np.log1p(nu**2 / S / degrees)
    return math.copysign(math.sqrt(max(student, nu**2 / (S + 2 * LIKELY_NOISE))), nu)


@compiled
def surprise(
    plan: Record, columns: Records, head: Record, sensors: Records, track: Track, y: Floats
) -> float:
    """The reading's χ², as a standard normal by the Wilson-Hilferty transform. NaN if it has no value."""
    if not track.progress[STARTED]:
        return math.inf
    chi_squared, count = 0.0, 0.0
    for i in range(plan.variables):
        if not np.isnan(y[i]):
            S = track.P[i, i] + sensors[i].noise + columns[i].tolerance
            chi_squared += normal_score(plan, head.degrees, innovation(columns, track, y, i), S) ** 2
            count += 1
    variance = 2 / (9 * count)
    return (math.pow(chi_squared / count, 1 / 3) - 1 + variance) / math.sqrt(variance)


@compiled
def learn(plan: Record, columns: Records, head: Record, sensors: Records, track: Track, y: Floats) -> None:
    """Scales R, and P with it, by how far the innovation is from its expected size.

    That size is von Neumann's, from the difference of successive innovations. A drift, an offset or a change in the
    dynamics moves them together, and so is not learned as noise.
    """
    head.degrees = min(head.degrees + 1, MOST_DEGREES)
    for i in range(plan.variables):
        if np.isnan(y[i]):
            continue
        sensor = sensors[i]
        standardised = innovation(columns, track, y, i) / np.sqrt(track.P[i, i] + sensor.noise)
        ratio = (standardised - sensor.previous) ** 2 / 2
        if head.degrees > KNOWN:
            ratio = min(ratio, 3.0**2)
        R = min(max(sensor.noise * (1 + (ratio - 1) / head.degrees), columns[i].least_noise), MOST_VARIANCE)
        factor = np.sqrt(R / sensor.noise)
        for j in range(i, len(track.P), plan.variables):
            rescale(track.P, j, min(factor, np.sqrt(MOST_VARIANCE / track.P[j, j])))
        sensor.noise, sensor.previous = R, standardised / factor


@compiled
def doubt(head: Record, sensors: Records) -> None:
    """After a jump, which may really be a rise in the noise. A run of them has it learned afresh."""
    head.degrees = max(head.degrees / 2, 1.0)
    for i in range(len(sensors)):
        sensors[i].previous = 0

"""A capture of any length and any number of periods, seen at the scales that show its shape.

The capture is cut into sections, and each becomes one token: a close-up of a period from that section, the section's
outline, loudness and roughness, and what is known of the whole. The close-ups start at one phase of the fundamental, as
an oscilloscope's trigger would start them, so those of a periodic signal are all alike.

Bundles are trained on exactly these numbers: a change to them needs a new kind of `Preparation`.
NumPy sorts and transforms. The rest is compiled, since as a hundred NumPy calls it took longer than the network.
Python can run the same functions, to the same bits: `np.float64` stands where Numba would widen and NumPy would not.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undula.core.errors import ON_COMMAND_LINE

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Spectra = NDArray[np.complexfloating[Any, Any]]

SECTIONS = 8
# Where the close-ups lie, from the first period to the last. Uneven, so that no modulation is in step with them all.
PLACES = (0.0, 0.157, 0.279, 0.443, 0.562, 0.724, 0.868, 1.0)
PER_PERIOD, CLOSE_UP = 32, 40  # points: a close-up runs on, to show that the period repeats
OUTLINE, ENVELOPE = 16, 4  # points in a section
QUANTILES = (0.02, 0.06, 0.125, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.875, 0.94, 0.98)
LEVELS = len(QUANTILES) + 4  # with the highest and lowest samples, and the third from each
WHOLE = CLOSE_UP + OUTLINE + 2 * ENVELOPE  # where in a token the levels start. Three scales follow them
TOKEN = WHOLE + LEVELS + 3
LENGTH = SECTIONS * TOKEN

CLIP = 3.0  # in halves of the spread: well clear of any bounded shape, and it tames a tangent's poles
# Of the strongest line's power, what the fundamental has at least. A lone line's leakage stays under 0.08, and the
# fundamental of sin + tan, the weakest among the shapes, has about 0.25.
FUNDAMENTAL = 0.1
MANY = 500.0  # more periods, or more samples in one, change nothing in the views
TINY = 2e-13  # far below any power that single precision resolves

# The places that stand for a longer capture in its levels. The golden ratio is in step with no period.
_SCATTERED = np.sort(np.arange(2**14) * 0.6180339887498949 % 1)

# Numba takes a quarter of a second to start, so a command does without it for its first tenth of a second.
UNCOMPILED, SIGNAL = 60_000, 500  # samples; and as many take as long as the rest of a signal's views
_samples_seen = 0

Loops = tuple[Callable[..., None], Callable[..., None]]


def views(raw: NDArray[Any]) -> Singles:
    """[count, samples], in any unit, to [count, LENGTH]."""
    count, samples = raw.shape
    kept = raw if samples <= len(_SCATTERED) else raw.take((_SCATTERED * samples).astype(np.intp), 1)
    # Dropping at most 3% leaves a length with only small prime factors, which transforms quickly.
    spare = max(samples.bit_length() - 6, 0)
    size = samples >> spare << spare
    x, tamed = np.empty((2, count, samples), np.float32)
    tokens = np.empty((count, SECTIONS, TOKEN), np.float32)
    ordered = np.asarray(np.sort(kept), np.float64, "C")
    scale, look = _loops(count * (samples + SIGNAL))
    # Numba would compile anew for each other type and layout.
    scale(np.require(raw, np.float64, ("C", "A", "W")), ordered, x, tamed, tokens)
    look(x, np.fft.rfft(tamed[:, :size], norm="forward"), size, tokens)
    return tokens.reshape(count, LENGTH)


def _loops(samples: int) -> Loops:
    global _samples_seen
    _samples_seen += samples
    return (_scale, _look) if _samples_seen <= UNCOMPILED and ON_COMMAND_LINE.get() else _compiled()


@functools.cache
def _compiled() -> Loops:
    from numba.extending import register_jitable

    from undula.core.compiling import entry

    for helper in (_clipped, _fundamental, _close_ups, _outlines, _average):
        register_jitable(error_model="numpy", no_cfunc_wrapper=True)(helper)
    return entry(_scale), entry(_look)


def _scale(raw: Doubles, ordered: Doubles, x: Singles, tamed: Singles, tokens: Singles) -> None:
    """Centres on the median, scales by the spread of the middle three quarters, and clips. Notes the levels."""
    last, levels = ordered.shape[1] - 1, np.empty(LEVELS)
    third = min(2, (last + 1) // 8)
    for row in range(len(raw)):
        own, median = ordered[row], ordered[row, round(last / 2)]
        levels[0], levels[1], levels[-2], levels[-1] = own[0], own[third], own[last - third], own[last]
        for at in range(len(QUANTILES)):
            levels[2 + at] = own[round(QUANTILES[at] * last)]
        whole, reach, spread = levels[-1] - levels[0], levels[-2] - levels[1], levels[-5] - levels[4]
        # Between narrow pulses the spread is only the noise's. Unlike poles, they point one way and have one height.
        if abs((levels[1] - median) + (levels[-2] - median)) > 0.6 * reach and whole < 1.5 * reach:
            spread = reach
        # The floor is under the height of a pole that a sample has hit, and keeps every product finite.
        gain = 2 / max(spread if spread else whole, whole * 1e-20 + 1e-250)
        for at in range(LEVELS):
            tokens[row, 0, WHOLE + at] = _clipped((levels[at] - median) * gain, CLIP)
        for at in range(raw.shape[1]):
            value = (raw[row, at] - median) * gain
            # Poles fall between samples at random, which at their full height would bury a spectrum's lines.
            x[row, at], tamed[row, at] = _clipped(value, CLIP), _clipped(value, CLIP / 2)


def _look(x: Singles, spectra: Spectra, size: int, tokens: Singles) -> None:
    samples, power = x.shape[1], np.zeros(spectra.shape[1] + 1, np.float32)
    for row in range(len(x)):
        period, crest, purity = _fundamental(spectra[row], size, power)
        height = _close_ups(x[row], period, crest, tokens[row])
        _outlines(x[row], tokens[row])
        first = tokens[row, 0]
        first[WHOLE + LEVELS // 2] = purity  # in place of the median, which is zero
        first[-3] = math.log(min(samples / period, MANY)) / 2
        first[-2] = math.log(min(period, MANY)) / 2
        first[-1] = math.log(height + 0.001) / 2
        for section in range(1, SECTIONS):
            for at in range(WHOLE, TOKEN):
                tokens[row, section, at] = first[at]


def _clipped(value: float, limit: float) -> float:
    """Even a NaN ends up within the limit, so no index is ever made from one."""
    return limit if value > limit else value if value > -limit else -limit


def _fundamental(spectrum: Spectra, size: int, power: Singles) -> tuple[float, float, float]:
    """The period of the lowest strong line and the time of one of its crests; and the strongest's share of the power.

    A signal with no period gets one all the same, and close-ups that disagree.
    """
    bins, total, strongest = len(spectrum), np.float64(TINY), np.float64(0)
    spectrum[0] = 0
    for k in range(1, bins):
        power[k] = spectrum[k].real ** 2 + spectrum[k].imag ** 2
        total += power[k]
        strongest = max(strongest, np.float64(power[k - 1] + power[k]))  # a line between bins shows in both
    first = 0
    while power[first] + power[first + 1] < FUNDAMENTAL * strongest:
        first += 1
    # That may be a skirt or a lower sideband. The line itself is the highest one short of the second harmonic.
    peak = 1
    for k in range(2, min(first * 29 // 20 + 3, bins)):
        if power[k] > power[peak]:
            peak = k
    before, at = np.complex128(spectrum[peak - 1]), np.complex128(spectrum[peak])
    after = np.complex128(spectrum[peak + 1] if peak + 1 < bins else 0j)
    # Jacobsen's estimate of where a line lies between bins.
    bend = 2 * at - before - after
    offset = ((before - after) * bend.conjugate()).real / (bend.real**2 + bend.imag**2 + TINY**2)
    period = size / (peak + _clipped(offset, 0.5))
    # The phase is surest in the middle, where an error in the frequency does not move it.
    crest = size / 2 - (math.atan2(at.imag, at.real) / math.tau + peak / 2) * period
    return period, crest, strongest / total


def _close_ups(x: Singles, period: float, crest: float, tokens: Singles) -> float:
    """Each has a crest in its middle, if there is room. Returns the height by which they are scaled."""
    end = len(x) - 1e-6  # just inside the last sample
    step = min(max(period / PER_PERIOD, 1.0), end / CLOSE_UP)
    first, latest = (crest - period * (CLOSE_UP / PER_PERIOD / 2)) % period, end - step * CLOSE_UP
    periods, height = max((latest - first) // period, 0.0), 0.0
    for section in range(SECTIONS):
        start = max(min(first + round(PLACES[section] * periods) * period, latest), 0.0)
        height = max(height, _average(x, start, step, tokens[section, :CLOSE_UP]))
    # Averaging leaves little of a narrow pulse, so the close-ups have a scale of their own.
    height += 0.001 / step
    for section in range(SECTIONS):
        for at in range(CLOSE_UP):
            tokens[section, at] *= np.float64(2 / height)
    return height


def _outlines(x: Singles, tokens: Singles) -> None:
    """The mean; the root mean square; and the root of that of the steps, which spans several decades."""
    samples, points = len(x), SECTIONS * ENVELOPE
    span = (samples - 1e-6) / SECTIONS
    for section in range(SECTIONS):
        _average(x, section * span, span / OUTLINE, tokens[section, CLOSE_UP : CLOSE_UP + OUTLINE])
    for point in range(points):
        start = point * samples // points
        end = max((point + 1) * samples // points, start + 1)
        loudness, roughness, before = np.float64(0), np.float64(0), x[abs(start - 1)]
        for value in x[start:end]:
            loudness += value * value
            roughness += (value - before) * (value - before)
            before = value
        section, at = point // ENVELOPE, CLOSE_UP + OUTLINE + point % ENVELOPE
        tokens[section, at] = math.sqrt(loudness / (end - start))
        tokens[section, at + ENVELOPE] = math.sqrt(math.sqrt(roughness / (end - start)))


def _average(x: Singles, start: float, step: float, means: Singles) -> float:
    """Over each `step` from `start`, where a sample holds until the next. Returns the largest, ignoring its sign."""
    at, start = int(start), np.float64(start)
    area, largest = (at - start) * x[at], 0.0
    for point in range(len(means)):
        edge = start + (point + 1) * step
        while at < int(edge):
            area += x[at]
            at += 1
        part = (edge - at) * x[at]
        means[point] = mean = (area + part) * (1 / step)
        area, largest = -part, max(largest, abs(mean))
    return largest

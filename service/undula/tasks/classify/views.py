"""A capture of any length and any number of periods, seen at the scales that show its shape.

The capture is cut into sections, and each becomes one token: a close-up of a period from that section, the section's
outline, loudness and roughness, and what is known of the whole. The close-ups start at one phase of the fundamental, as
an oscilloscope's trigger would start them, so those of a periodic signal are all alike.

Bundles are trained on exactly these numbers: a change to them needs a new kind of `Preparation`.
Small batches are the usual case, and there the count of NumPy calls costs as much as the arithmetic.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]

SECTIONS = 8
# Where the close-ups lie, from the first period to the last. Uneven, so that no modulation is in step with them all.
PLACES = np.array([0, 0.157, 0.279, 0.443, 0.562, 0.724, 0.868, 1])
PER_PERIOD, CLOSE_UP = 32, 40  # points: a close-up runs on, to show that the period repeats
OUTLINE, ENVELOPE = 16, 4  # points in a section
QUANTILES = np.array([0.02, 0.06, 0.125, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.875, 0.94, 0.98])
LEVELS = len(QUANTILES) + 4  # with the highest and lowest samples, and the third from each
TOKEN = CLOSE_UP + OUTLINE + 2 * ENVELOPE + LEVELS + 3
LENGTH = SECTIONS * TOKEN

UNIT = 2.0**16  # counts in half a spread: running sums of integers are exact, and seven times as quick
CLIP = 3 * UNIT  # well clear of any bounded shape, and it tames a tangent's poles
SORTED = 2**14  # samples of a longer capture that stand for it in the quantiles
# Of the strongest line's power, what the fundamental has at least. A lone line's leakage stays under 0.08, and the
# fundamental of sin + tan, the weakest among the shapes, has about 0.25.
FUNDAMENTAL = 0.1
MANY = 500  # more periods, or more samples in one, change nothing in the views

_SCATTERED = np.sort(np.arange(SORTED) * 0.6180339887498949 % 1)  # the golden ratio is in step with no period
_STEPS = np.arange(CLOSE_UP + 1.0)
_NEIGHBOURS = np.arange(3)


class _Grid(NamedTuple):
    """What depends on the number of samples alone."""

    sampled: NDArray[np.intp] | slice
    ranks: NDArray[np.intp]
    end: float  # just inside the last sample
    outline: Array  # its edges, for each section
    envelope: NDArray[np.intp]  # where each of its points starts
    weights: Array  # turn a point's sum of squares into a mean


@functools.lru_cache(64)
def _grid(samples: int) -> _Grid:
    kept, end = min(samples, SORTED), samples - 1e-6
    third = min(2, kept // 8)
    ranks = np.concatenate([[0, third], np.rint(QUANTILES * (kept - 1)), [kept - 1 - third, kept - 1]])
    starts = np.arange(SECTIONS * ENVELOPE + 1) * samples // (SECTIONS * ENVELOPE)
    return _Grid(
        slice(None) if kept == samples else (_SCATTERED * samples).astype(np.intp),
        ranks.astype(np.intp),
        end,
        (np.arange(SECTIONS)[:, None] + np.arange(OUTLINE + 1) / OUTLINE) * (end / SECTIONS),
        starts[:-1],
        (UNIT**-2 / np.maximum(starts[1:] - starts[:-1], 1)).astype(np.float32),
    )


def views(raw: Array) -> NDArray[np.float32]:
    """[count, samples], in any unit, to [count, LENGTH]."""
    count, samples = raw.shape
    grid = _grid(samples)
    x, levels = _scaled(raw, grid)
    period, crest, purity = _fundamental(x)

    step = np.minimum(np.maximum(period / PER_PERIOD, 1), grid.end / CLOSE_UP)
    edges = np.empty((count, SECTIONS, CLOSE_UP + OUTLINE + 2))
    starts = _triggers(period, crest, grid.end - step * CLOSE_UP)
    np.add(starts[..., None], (step * _STEPS)[:, None], out=edges[..., : CLOSE_UP + 1])
    edges[..., CLOSE_UP + 1 :] = grid.outline
    sums = _sums(x, edges)
    close, outline = sums[..., :CLOSE_UP], sums[..., CLOSE_UP + 1 :]
    # Averaging leaves little of a narrow pulse, so the close-ups have a scale of their own.
    height = np.abs(close).max((1, 2), keepdims=True) + np.float32(UNIT / 1000)

    scales = np.concatenate([samples / period, period, height[:, 0] / (step * UNIT) + 0.001], 1)
    whole = np.concatenate([levels, np.log(np.minimum(scales, MANY)) / 2], 1, dtype=np.float32)
    whole[:, LEVELS // 2] = purity  # in place of the median, which is zero
    parts = [
        close * (2 / height),
        outline * (SECTIONS * OUTLINE / samples / UNIT),
        *_envelopes(x, grid).reshape(2, count, SECTIONS, ENVELOPE),
        whole[:, None].repeat(SECTIONS, 1),
    ]
    return np.concatenate(parts, 2).reshape(count, LENGTH)


def _scaled(raw: Array, grid: _Grid) -> tuple[NDArray[np.float32], Array]:
    """Centred on the median, scaled by the spread of the middle three quarters, and clipped. Also its levels."""
    levels = np.sort(raw[:, grid.sampled]).take(grid.ranks, 1).astype(np.float64)
    median = levels[:, LEVELS // 2, None]
    levels = levels - median
    whole, reach, _, _, spread = (levels[:, :-6:-1] - levels[:, :5]).T
    # Between narrow pulses the spread is only the noise's. Unlike poles, they point one way and have one height.
    pulses = (np.abs(levels[:, 1] + levels[:, -2]) > 0.6 * reach) & (whole < 1.5 * reach)
    spread = np.where(pulses, reach, np.where(spread, spread, whole))
    # The floor is under the height of a pole that a sample has hit, and keeps every product finite.
    gain = 2 / np.maximum(spread, whole * 1e-20 + 1e-250)[:, None]
    scaled = raw - median
    scaled *= gain * UNIT
    x = scaled.clip(-CLIP, CLIP, out=scaled).astype(np.float32)
    return x, np.minimum(np.maximum(levels * gain, -CLIP / UNIT), CLIP / UNIT)


def _fundamental(x: Array) -> tuple[Array, Array, Array]:
    """The period and the time of a crest, [count, 1], of each spectrum's lowest strong line; and how pure it is.

    A signal with no period gets one all the same, and close-ups that disagree.
    """
    # Dropping at most 3% leaves a length with only small prime factors, which transforms quickly.
    spare = max(x.shape[1].bit_length() - 6, 0)
    size = x.shape[1] >> spare << spare
    # A bin of zero at each end gives every line two neighbours.
    spectrum = np.zeros((len(x), size // 2 + 2), np.complex64)
    # Poles fall between samples at random, which at their full height would bury the lines.
    np.fft.rfft(x[:, :size].clip(-CLIP / 2, CLIP / 2), norm="forward", out=spectrum[:, :-1])
    spectrum[:, 0] = 0
    power = np.square(np.abs(spectrum))
    lines = power[:, :-1] + power[:, 1:]  # one between two bins shows in both
    strongest = lines.max(1, keepdims=True)
    first = (lines >= FUNDAMENTAL * strongest).argmax(1, keepdims=True)
    # That may be a skirt or a lower sideband. The line itself is the highest one short of the second harmonic.
    near = np.arange(size // 2) <= first * 29 // 20 + 1
    below = (power[:, 1:-1] * near).argmax(1, keepdims=True)
    around = spectrum.take(np.arange(0, power.size, power.shape[1])[:, None] + below + _NEIGHBOURS)
    before, at, after = around.T[..., None]
    # Jacobsen's estimate of where a line lies between bins.
    offset = ((before - after) / (at + at - before - after + 1e-3)).real
    period = size / (below + np.minimum(np.maximum(offset + 1, 0.5), 1.5))
    # The phase is surest in the middle, where an error in the frequency does not move it.
    crest = size / 2 - (np.arctan2(at.imag, at.real) / (2 * np.pi) + (below + 1) / 2) * period
    return period, crest, strongest[:, 0] / (power.sum(1) + 1e-3)


def _triggers(period: Array, crest: Array, latest: Array) -> Array:
    """For each place, the nearest start from 0 to `latest` that puts a crest in the middle of the close-up."""
    first = (crest - period * (CLOSE_UP / PER_PERIOD / 2)) % period
    periods = np.rint(PLACES * np.maximum((latest - first) // period, 0))
    starts: Array = np.maximum(np.minimum(first + periods * period, latest), 0)
    return starts


def _sums(x: Array, edges: Array) -> NDArray[np.float32]:
    """Each row's integral from each of its edges to the next. Edges may fall between samples."""
    ends = np.floor(edges)
    inside = ends.astype(np.intp)
    inside += np.arange(0, x.size, x.shape[1])[:, None, None]
    ends += 1
    ends -= edges
    ends *= x.take(inside)
    area = x.astype(np.int64)
    np.subtract(area.cumsum(1, out=area).take(inside), ends, out=ends)
    return (ends[..., 1:] - ends[..., :-1]).astype(np.float32)


def _envelopes(x: Array, grid: _Grid) -> Array:
    """The root mean square of the signal, and the root of its steps', which span several decades."""
    both = np.empty((2, *x.shape), np.float32)
    both[0] = x
    np.subtract(x[:, 1:], x[:, :-1], out=both[1, :, 1:])
    both[1, :, 0] = both[1, :, 1]
    roots: Array = np.sqrt(np.add.reduceat(np.square(both, out=both), grid.envelope, 2) * grid.weights)
    np.sqrt(roots[1], out=roots[1])
    return roots

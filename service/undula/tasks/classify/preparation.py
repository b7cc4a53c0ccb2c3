"""Raw waveforms to a classifier's input. Training and serving both go through here."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from undula.core.bundle import Stored
from undula.tasks.classify.views import views

Waveforms = NDArray[np.float64]  # [count, channels, samples]


class Preparation(Stored):
    """How a model treats amplitude and length.

    amplitude: `robust` centres on the median, scales by the 10-90% spread and clips; `standard` clips,
    then z-scores; `absolute` keeps amplitude and offset, in units of the training data's `centre` and `scale`.
    lengths: `exact` takes `length` samples only; `resample` stretches to it; `any` passes every length on;
    `views` turns one channel into the `length` numbers of `views`, which has a robust scaling of its own.
    """

    amplitude: Literal["robust", "standard", "absolute"]
    lengths: Literal["exact", "resample", "any", "views"]
    length: int
    channels: int = 1
    clip: float | None = None
    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    sample_rate: float | None = None

    def apply(self, x: NDArray[Any]) -> NDArray[np.float32]:
        if self.lengths == "views":
            return views(x[:, 0])[:, None]
        x = np.asarray(x, np.float64)
        if self.amplitude == "robust":
            x = self._clip(_robust(x))
        elif self.amplitude == "standard":
            x = _standard(self._clip(x))
        else:
            x = self._clip((x - np.array(self.centre)[:, None]) / np.array(self.scale)[:, None])
        if self.lengths == "resample":
            x = _stretch(x, self.length)
        return x.astype(np.float32)

    def _clip(self, x: Waveforms) -> Waveforms:
        return x if self.clip is None else x.clip(-self.clip, self.clip)


def _robust(x: Waveforms) -> Waveforms:
    ordered = np.sort(x)
    tail, middle = x.shape[-1] // 10, x.shape[-1] // 2
    spread = ordered[..., -1 - tail] - ordered[..., tail]
    if not spread.all():
        spread = np.where(spread > 0, spread, ordered[..., -1] - ordered[..., 0])
        spread[spread == 0] = 1
    # In place: fresh arrays of this size cost more than the arithmetic.
    scaled = np.subtract(x, ordered[..., middle, None].copy(), out=ordered)
    scaled /= spread[..., None]
    scaled *= 2
    return scaled


def _standard(x: Waveforms) -> Waveforms:
    # Subtracting a sample first makes a constant exactly zero, which subtracting its mean may not.
    x = x - x[..., :1]
    x -= x.mean(-1, keepdims=True)
    spread = np.sqrt(np.mean(x * x, -1, keepdims=True))
    return x / np.where(spread > 0, spread, 1)


def _stretch(x: Waveforms, length: int) -> Waveforms:
    """Interpolates to more samples, or averages to fewer, so that what is too fast fades and does not alias."""
    samples = x.shape[-1]
    if samples == length:
        return x
    if samples < length:
        return _interpolate(x, np.arange(length) * ((samples - 1) / (length - 1)))
    area = np.zeros((*x.shape[:-1], samples + 1))
    np.cumsum(x, -1, out=area[..., 1:])
    edges = _interpolate(area, np.arange(length + 1) * (samples / length))
    means: Waveforms = (edges[..., 1:] - edges[..., :-1]) * (length / samples)
    return means


def _interpolate(x: Waveforms, at: NDArray[np.floating]) -> Waveforms:
    left = np.minimum(at.astype(np.intp), x.shape[-1] - 2)
    before = x.take(left, -1)
    between: Waveforms = before + (x.take(left + 1, -1) - before) * (at - left)
    return between


def decimate(x: Waveforms, samples: int) -> Waveforms:
    """The same span of time in fewer samples, without the frequencies that no longer fit."""
    if samples == x.shape[-1]:
        return x
    x = np.asarray(x, np.float64)
    # The transform treats x as periodic, so the line between its ends is taken out first.
    first, rise = x[..., :1], x[..., -1:] - x[..., :1]
    before, after = (np.arange(n) * (x.shape[-1] / n / (x.shape[-1] - 1)) for n in (x.shape[-1], samples))
    spectrum = np.fft.rfft(x - first - rise * before, norm="forward")
    fewer: Waveforms = np.fft.irfft(spectrum, samples, norm="forward") + first + rise * after
    return fewer

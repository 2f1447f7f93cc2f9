"""Tests that a conditioned record is white, steady and uncorrelated, as the detector's calibration assumes.

The record is cut into tiles of many shapes, most of them finer than the conditioning follows. Noise that is uneven
leaves some tiles too loud and others too quiet. A signal only adds power, so the tests count the quiet side alone.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft

from decode_ray.conditioning import covariance

_TILE = 16  # Fourier amplitudes of each channel in the smallest tile. Each further size is this many times larger.
_SEGMENT = 4096
_TOLERANCE = 0.2  # of the variance of the tiles' powers; half of it where a tile spans the whole band
_RIPPLE = 0.02  # allowed on top in the level of narrower tiles: as much as a source of SNR 200 leaves
_THRESHOLD = 6.0  # σ
_CONTRAST = 30.0


class _Tiling(NamedTuple):
    moments: np.ndarray  # (4, ...): of each tile
    size: int  # Fourier amplitudes of each channel in a tile
    tolerance: float  # the share by which the variance of the tiles' powers may differ from that of ideal noise
    quality: str  # which the noise lacks if they are uneven
    scale: str

    def is_uneven(self, differences: np.ndarray) -> bool:
        """Whether the powers of these mixtures of A and E fall short of their mean otherwise than ideal noise's do."""
        sums = self.moments[0] + np.array([differences, -differences])
        shortfall = np.minimum(covariance.gaussian_sigmas(np.maximum(sums, 0) / self.size, self.size), 0)
        return bool(abs(2 * np.mean(shortfall**2) - 1) > self.tolerance + _THRESHOLD * np.sqrt(5 / sums.size))


def _pooled(values: np.ndarray, factor: int) -> np.ndarray:
    """Sums of `factor` neighbours along the last axis."""
    whole = values[..., : values.shape[-1] // factor * factor]
    return whole.reshape(*values.shape[:-1], -1, factor) @ np.ones(factor, np.float32)


def _sizes(moments: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    count = 1
    while moments.shape[-1] >= 4 * _TILE and moments[0].size >= 32 * _TILE:
        moments, count = _pooled(moments, _TILE), count * _TILE
        yield moments, count


def _spectrogram(white: np.ndarray, segment: int) -> np.ndarray:
    segments = white[:, : white.shape[1] // segment * segment].reshape(2, -1, segment)
    return scipy.fft.rfft(segments, norm="ortho")[..., 1:-1]


def _tilings(white: np.ndarray, spectrum: np.ndarray, cadence_s: float) -> Iterator[_Tiling]:
    samples = white.shape[1]
    pairs = np.ascontiguousarray(white).view(np.complex64)  # two samples make one amplitude
    for moments, count in _sizes(covariance.moments(pairs, 0.5)):
        yield _Tiling(moments, count, _TOLERANCE / 2, "steady", f"{2 * count * cadence_s / 60:.0f} minutes")
    for moments, count in _sizes(covariance.moments(spectrum[:, 1:-1], 1 / samples)):
        yield _Tiling(moments, count, _TOLERANCE + count * _RIPPLE**2, "white", f"{count / samples / cadence_s:.1g} Hz")
    for moments, count in _sizes(covariance.moments(_spectrogram(white, _SEGMENT))):
        scale = f"{_SEGMENT * cadence_s / 3600:.0f} hours, in bands of {count / (_SEGMENT * cadence_s):.1g} Hz"
        yield _Tiling(moments, count, _TOLERANCE + count * _RIPPLE**2, "steady", scale)


def has_narrow_source(white: np.ndarray) -> bool:
    """Whether something narrow stands far above the frequencies around it, as no error in the noise's level can."""
    too_many_for_noise = 2 + 6 * white.shape[1] // 2**21
    for segment in (_SEGMENT // 4, _SEGMENT, _SEGMENT * 8):
        power = (abs(_spectrogram(white, segment)) ** 2).sum(axis=0)
        neighbours = power[:, : power.shape[1] // 32 * 32].reshape(-1, 32)
        if np.count_nonzero(neighbours.max(axis=1) > _CONTRAST * np.median(neighbours, axis=1)) >= too_many_for_noise:
            return True
    return False


def fault(white: np.ndarray, spectrum: np.ndarray, cadence_s: float) -> str | None:
    """Why this whitened series, whose Fourier transform is `spectrum`, is not ideal noise. None if it is."""
    correlated = None
    for tiling in _tilings(white, spectrum, cadence_s):
        if tiling.is_uneven(tiling.moments[1]):
            return f"its noise is not {tiling.quality} after whitening: the level changes over {tiling.scale}"
        if correlated is None and tiling.is_uneven(tiling.moments[2:]):
            correlated = f"A and E are correlated after whitening, by an amount that changes over {tiling.scale}"
    return correlated

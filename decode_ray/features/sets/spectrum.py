"""The paper's features: the Welch spectrum of the whitened channels, on a log-frequency grid."""

import functools
from collections.abc import Sequence
from typing import get_args

import numpy as np
import scipy.sparse

from decode_ray.compute.batching import Queued, finished
from decode_ray.compute.device import Array, Device, device_of
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, kernel
from decode_ray.config.physics import Sampling
from decode_ray.config.settings import Features, GridLength, Preprocessing
from decode_ray.physics.signal import WhitenedSignal

VERSION, FILE = 1, None
BINS = "spectrum"  # the column of Welch's own bins, in double precision
_SUB_BINS = 8


@functools.cache
def _window(segment: int, device: Device) -> Array:
    """The sine window, scaled so that white noise of unit variance has a spectrum of 1.

    Its squares add up to a constant at half overlap, so every sample counts alike, as with Hann's they do not.
    """
    window = np.sin(np.pi * (np.arange(segment) + 0.5) / segment)
    return device.xp.asarray(window / np.linalg.norm(window), np.float32)


@kernel
def _cut_segments(series: Array, first: int, window: Array, segments: Array) -> None:
    for row in range(ROW, segments.shape[0], ROWS):
        start, segment = (first + row) * (len(window) // 2), segments[row]
        for j in range(LANE, len(window), LANES):
            segment[j] = series[at(start + j)] * window[j]


@kernel
def _add_squares(parts: Array, sums: Array) -> None:
    for row in range(ROW, parts.shape[0], ROWS):
        part, total = parts[row], sums[ROW]
        for j in range(LANE, len(part), LANES):
            total[j] += part[j] * part[j]


def welch(white: Array, segment: int) -> Queued[np.ndarray]:
    """(2, segment/2 + 1): segments that overlap by half, with no detrending. Unit white noise gives 1."""
    device = device_of(white)
    count = 2 * white.shape[1] // segment - 1
    buffer = device.xp.empty((min(count, 2 * device.tile // segment), segment), np.float32)
    rows = 256 if device.is_gpu else 1
    sums = device.xp.zeros((2, rows, segment + 2), np.float64)
    for channel in range(2):
        for first in range(0, count, len(buffer)):
            segments = buffer[: count - first]
            _cut_segments(len(segments), white[channel], first, _window(segment, device), segments)
            _add_squares(rows, device.fft.rfft(segments).view(np.float32), sums[channel])
    del buffer, segments  # so that the batch's next row reuses them
    return (yield sums.sum(axis=1)).reshape(2, -1, 2).sum(axis=-1) / count


def log_grid_hz(length: int, features: Features, sampling: Sampling) -> np.ndarray:
    return np.geomspace(features.lowest_hz, sampling.nyquist_hz, length)


@functools.cache
def _regridding(length: int, features: Features, sampling: Sampling) -> scipy.sparse.csr_array:
    """Linear interpolation where the grid is finer than Welch's bins. Where it is coarser, the same triangle widened
    to the grid's step, so that no bin is skipped."""
    centres = log_grid_hz(length, features, sampling) * features.welch_segment * sampling.cadence_s
    widths = np.maximum(np.gradient(centres), 1)[:, None]
    reach = int(widths.max()) + 1
    bins = centres.astype(int)[:, None] + np.arange(-reach, reach + 1)
    last = features.welch_segment // 2
    weights = np.maximum(1 - abs(bins - centres[:, None]) / widths, 0) * (bins >= 0) * (bins <= last)
    weights /= weights.sum(axis=1, keepdims=True)
    where = np.nonzero(weights)
    return scipy.sparse.csr_array((weights[where], (where[0], bins[where])), shape=(length, last + 1))


def on_log_grid(spectrum: np.ndarray, length: int, features: Features, sampling: Sampling) -> np.ndarray:
    """Results of `welch`, as (..., 2, length) float32."""
    grids = _regridding(length, features, sampling) @ spectrum.reshape(-1, spectrum.shape[-1]).T
    return np.ascontiguousarray(grids.T, np.float32).reshape(*spectrum.shape[:-1], length)


def relative_amplitude(signal: WhitenedSignal, snr: float, segment: int) -> Queued[float]:
    """Eq. 8 at `snr`: the root of the highest ratio of the signal's Welch spectrum to the noise's.

    Welch's mean over segments is the periodogram smoothed by the window's power response, which is far cheaper.
    """
    xp, samples = device_of(signal.spectrum).xp, signal.sampling.samples
    bins = signal.power.shape[1]
    width = max(1, samples // segment // _SUB_BINS)
    power = xp.zeros((2, -(-bins // width) * width), np.float32)
    power[:, :bins] = signal.power
    pooled = (yield power.reshape(2, -1, width).sum(axis=-1)).astype(float)
    centres = (np.arange(pooled.shape[1]) * width + (width - 1) / 2) * segment / samples
    nearby = np.rint(centres).astype(int) + np.arange(-3, 4)[:, None]
    offsets = nearby - centres
    gains = (np.sinc(offsets - 0.5) + np.sinc(offsets + 0.5)) ** 2 / 2 * np.where(nearby, 1, 2)
    highest = max(np.bincount(abs(nearby).ravel(), (gains * channel).ravel()).max() for channel in pooled)
    return float(np.sqrt(highest * segment / (2 * samples)) * signal.unit * snr / signal.snr)


def file(features: Features) -> None:
    return None


def shapes(preprocessing: Preprocessing) -> dict[str, tuple[int, int]]:
    features = preprocessing.features
    grids = {f"spectrum_{length}": (2, length) for length in features.stored_lengths}
    return {BINS: (2, features.welch_segment // 2 + 1)} | grids


def grid_length(column: str) -> int | None:
    """The N of a column `spectrum_N`."""
    name, _, length = column.rpartition("_")
    return int(length) if name == BINS and length in map(str, get_args(GridLength)) else None


def compute(white: Array, preprocessing: Preprocessing, columns: Sequence[str]) -> dict[str, np.ndarray]:
    return finished(computing(white, preprocessing, columns))


def computing(white: Array, preprocessing: Preprocessing, columns: Sequence[str]) -> Queued[dict[str, np.ndarray]]:
    features, sampling = preprocessing.features, preprocessing.sampling
    spectrum = yield from welch(white, features.welch_segment)
    lengths = {column: grid_length(column) for column in columns}
    return {name: on_log_grid(spectrum, n, features, sampling) if n else spectrum for name, n in lengths.items()}


def frequencies_hz(preprocessing: Preprocessing, length: int) -> np.ndarray:
    return log_grid_hz(length, preprocessing.features, preprocessing.sampling)

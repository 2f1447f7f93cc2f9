"""Follows the noise's covariance through time and frequency, and divides it out.

The covariance is measured in a short-time Fourier transform, first over the whole band and hour by hour, then in ever
narrower bands over ever longer times. On each time scale, only a change that noise would not have made by itself is
kept (the multiresolution support of Starck and Murtagh). So steady noise passes through untouched, and an inspiral,
whose power is a small part of any such tile, is left alone.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d, median_filter

from decode_ray.conditioning import covariance
from decode_ray.simulation.record import CLEAN_BAND

_FRAME_STEP = 256  # samples between frames, which are twice as long: about an hour
_ZOOM = 16  # the lowest part of the band is then followed again, in frames this much longer
_FINEST_BIN_HZ = 2e-5
_NODE_RATIO = 1.15
_PASSES = ((1, 1), (5, 4), (12, 16), (0, 64))  # bands, where 0 is one for each node, and frames in a time cell
_ROUNDS = 4
_PIECE = 128  # frames that stay in the cache together
_THRESHOLD = 5.5  # σ
_FEWEST = 128  # Fourier amplitudes in a tile, below which a track could be much of its power
_FEWEST_IN_A_BIN = 512  # the same for a single bin, in which a track may stay for weeks
_PLENTY = 20_000  # with this many, a tile of an unsteady record is levelled whatever its significance
_PERIODIC = 40.0  # the power of a cycle in the level, over the median at the frequencies around it
_SLOWEST_CYCLE = 32  # cycles in the record. Fewer are no faster than the wander itself.
_LOUD_BIN = 12.0  # the power of A plus E, whose mean is 2, above which a bin is taken to hold a line


class _Bands(NamedTuple):
    of_nodes: np.ndarray  # (bands, nodes): weights that add up to 1 at each node
    amplitudes: np.ndarray  # (bands, 1): independent Fourier amplitudes in a frame, of both channels


def _hats(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(centres, points): the weights of linear interpolation."""
    return np.array([np.interp(points, centres, row) for row in np.eye(len(centres))], np.float32)


@functools.cache
def _layout(bins: int) -> tuple[np.ndarray, list[_Bands]]:
    """The weights that pool a frame's bins at nodes, and each pass's bands."""
    nodes = np.unique(np.geomspace(1, bins, round(math.log(bins, _NODE_RATIO))).round())
    pooling, passes = _hats(nodes - 1, np.arange(bins)), []
    for count, _ in _PASSES:
        of_nodes = _hats(np.log(np.geomspace(2, bins, count) if count else nodes), np.log(nodes))
        of_bins = of_nodes @ pooling
        passes.append(_Bands(of_nodes, (of_bins.sum(axis=1) ** 2 / (of_bins**2).sum(axis=1))[:, None]))
    return pooling, passes


def _smoothed(values: np.ndarray, step: int) -> np.ndarray:
    """One step of the à trous transform, with nothing beyond the ends."""
    result = values / 2
    result[..., step:] += values[..., :-step] / 4
    result[..., :-step] += values[..., step:] / 4
    return result


@functools.cache
def _detail_variance(width: int) -> float:
    """The variance of the difference between the scale of this `width` and the next, in white noise of variance 1."""
    offsets = abs(np.arange(-2 * width, 2 * width))
    finer, coarser = (np.maximum(size - offsets, 0) / size**2 for size in (width, 2 * width))
    return float(np.sum((finer - coarser) ** 2))


def _changes(sums: np.ndarray, counts: np.ndarray, unsteady: bool, fewest: int = _FEWEST) -> tuple[np.ndarray, bool]:
    """The logarithm of each band's covariance over its mean, as far as it is significant, and whether any of it is.

    `sums` is (4, bands, cells), and `counts` is the number of independent amplitudes behind each.
    """
    scales = [(sums, counts)]
    while (step := 2 ** (len(scales) - 1)) < sums.shape[-1]:
        scales.append((_smoothed(scales[-1][0], step), _smoothed(scales[-1][1], step)))
    mean = sums.sum(axis=-1, keepdims=True) / counts.sum(axis=-1, keepdims=True)
    coarser, change, found = covariance.logarithm(mean), np.zeros_like(sums), False
    for scale in reversed(range(len(scales))):
        # Where a gap leaves few amplitudes, the mean falls back on that of the coarser scale.
        (total, count), width = scales[scale], 2**scale
        mean = (total * width + mean) / (count * width + 1)
        finer = covariance.logarithm(mean)
        detail, coarser = finer - coarser, finer
        amplitudes = count * width
        is_used = amplitudes >= fewest
        squares = detail**2 * (count * is_used / _detail_variance(width))
        loud = maximum_filter1d(squares > _THRESHOLD**2, 4 * width + 1)
        # Many changes that are each too small to tell show in the variance of the rest: Wiener's gain takes them.
        rest = is_used & ~loud
        cells = rest.sum(axis=-1, keepdims=True)
        variance = (np.minimum(squares, 16) * rest).sum(axis=-1, keepdims=True) / np.maximum(cells, 1)
        is_rough = covariance.gaussian_sigmas(variance, np.maximum(cells / width / 4, 0.5)) > _THRESHOLD - 1
        found |= bool(loud.any() or is_rough.any())
        gain = np.where(is_rough, 1 - 1 / np.maximum(variance, 1), 0).astype(np.float32)
        change += detail * np.where(loud | (unsteady & (amplitudes >= _PLENTY)), 1, gain)
    return change, found


def _at_frames(values: np.ndarray, cell: int, frames: int) -> np.ndarray:
    """Values at the middles of cells, interpolated to every frame."""
    position = np.clip((np.arange(frames) + 0.5) / cell - 0.5, 0, values.shape[-1] - 1.001)
    before, part = position.astype(int), (position % 1).astype(np.float32)
    return values[..., before] * (1 - part) + values[..., before + 1] * part


def _fit_bins(power: np.ndarray, exposure: np.ndarray) -> np.ndarray | None:
    """The gain, (frames, bins), for changes that are narrower than the nodes. `power` is (bins, cells)."""
    pooling = _layout(len(power))[0]
    counts = np.add.reduceat(exposure, np.arange(0, len(exposure), _PIECE))[None]
    if counts.size < 2:
        return None
    around = pooling.T @ (pooling @ power / pooling.sum(axis=1, keepdims=True))
    change, found = _changes((power / (around + 1e-9) * counts)[None], counts, False, _FEWEST_IN_A_BIN)
    return _at_frames(np.exp(-change[0] / 2), _PIECE, len(exposure)).T if found else None


def _fit(sums: np.ndarray, exposure: np.ndarray, bins: int) -> np.ndarray | None:
    """The gain, (4, nodes, frames), that levels the moments `sums`. None if they are level."""
    pooling, passes = _layout(bins)
    frames, log_covariance, left = np.arange(len(exposure)), np.zeros_like(sums), sums
    gain = None
    for _ in range(_ROUNDS):
        largest = 0.0
        for bands, (_, cell) in zip(passes, _PASSES, strict=True):
            if len(edges := frames[::cell]) < 2:
                continue
            pooled = bands.of_nodes @ np.add.reduceat(left, edges, axis=-1)
            pooled *= bands.amplitudes / (bands.of_nodes @ pooling.sum(axis=1))[:, None]
            counts = bands.amplitudes * np.add.reduceat(exposure, edges)
            change, found = _changes(pooled, counts, gain is not None)
            if found or gain is not None:
                largest = max(largest, float(abs(change).max()) * found)
                log_covariance += bands.of_nodes.T @ _at_frames(change, cell, len(frames))
                gain = covariance.inverse_root(log_covariance)
                left = covariance.sandwiched(gain, sums)
        if largest < 0.25:
            break
    return gain


def _frames(series: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Half-overlapping frames of a series that wraps round: (..., frames, window)."""
    step = len(window) // 2
    halves = series.reshape(*series.shape[:-1], -1, step)
    frames = np.empty((*halves.shape[:-1], 2 * step), np.float32)
    np.multiply(halves, window[:step], out=frames[..., :step])
    np.multiply(halves[..., 1:, :], window[step:], out=frames[..., :-1, step:])
    frames[..., -1, step:] = halves[..., 0, :] * window[step:]
    return frames


def _level_band(spectrum: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """The levelled spectrum of a series of as many samples as `weight`, or None if it is level already."""
    samples, duty = len(weight), np.mean(weight**2)
    step = math.gcd(samples, _FRAME_STEP)
    bins, window = int(CLEAN_BAND * step), np.sin(np.pi * (np.arange(2 * step) + 0.5) / (2 * step)).astype(np.float32)
    pooling = _layout(bins)[0]

    # A line's yearly modulation is no change of the noise. Its side lobes stay behind in the gaps, and are cut there.
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    without_lines = spectrum.copy()
    without_lines[:, np.flatnonzero(power >= _LOUD_BIN)] = 0
    quiet = scipy.fft.irfft(without_lines, samples)
    quiet[:, np.flatnonzero(weight == 0)] = 0
    tiles = scipy.fft.rfft(_frames(quiet, window))[..., :bins]
    pieces = [covariance.moments(tiles[:, first : first + _PIECE]) for first in range(0, tiles.shape[1], _PIECE)]
    sums = np.concatenate([pooling @ piece.mT for piece in pieces], axis=-1) * np.float32(samples * duty / step)
    halves = (weight**2).reshape(-1, step) @ window.reshape(2, step).T ** 2
    exposure = (halves[:, 0] + np.roll(halves[:, 1], -1)) / step
    gain = _fit(sums, exposure, bins)
    narrow = _fit_bins(np.array([piece[0].sum(axis=0) for piece in pieces]).T, exposure)
    if gain is None and narrow is None:
        return None
    tiles = scipy.fft.rfft(_frames(scipy.fft.irfft(spectrum, samples), window))
    spread = np.pad(pooling, [(0, 0), (0, step + 1 - bins)], "edge")
    if gain is not None:
        for first in range(0, tiles.shape[1], _PIECE):
            covariance.multiply(gain[..., first : first + _PIECE].mT @ spread, tiles[:, first : first + _PIECE])
    if narrow is not None:
        tiles[..., :bins] *= narrow
    frames = scipy.fft.irfft(tiles) * window
    return scipy.fft.rfft((frames[..., :step] + np.roll(frames[..., step:], 1, axis=1)).reshape(2, -1))


def levelled(spectrum: np.ndarray, weight: np.ndarray, cadence_s: float) -> np.ndarray:
    """The spectrum with the changes of its noise divided out. It is `spectrum` itself if there are none.

    `spectrum` is (2, bins) complex64 with a mean power of 1, and `weight` is the weight that each sample had.
    """
    result = spectrum
    while math.gcd(len(weight), _FRAME_STEP) >= 16 and len(weight) >= 8 * _FRAME_STEP:
        bins = len(weight) // 2 + 1
        if (band := _level_band(result[:, :bins], weight)) is not None:
            result = np.concatenate([band, result[:, bins:]], axis=1)
        if 1 / (2 * _FRAME_STEP * cadence_s) < _FINEST_BIN_HZ or len(weight) % _ZOOM:
            break
        weight, cadence_s = np.sqrt((weight**2).reshape(-1, _ZOOM).mean(axis=1)), cadence_s * _ZOOM
    return result


def periods(white: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The Fourier bins at which the level of the whole band rises and falls regularly, as it might with the day.

    Such a cycle also multiplies the noise's slow wander, which puts a line at that frequency.
    """
    step = math.gcd(len(weight), _FRAME_STEP)
    parts, exposure = white.reshape(2, -1, step), (weight**2).reshape(-1, step).sum(axis=1)
    energy = np.einsum("cfs,cfs->f", parts, parts)
    power = abs(scipy.fft.rfft(energy - exposure * energy.sum() / exposure.sum())) ** 2
    is_peak = power > _PERIODIC * median_filter(power, 65)
    return np.flatnonzero(is_peak[_SLOWEST_CYCLE:]) + _SLOWEST_CYCLE

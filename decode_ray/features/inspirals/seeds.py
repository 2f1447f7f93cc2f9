"""The first stage: each chirp of the bank is matched to each segment, and the likeliest matches become seeds."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from decode_ray.compute.device import Array, to_host
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, f32, helper, kernel
from decode_ray.compute.threads import in_parallel
from decode_ray.config.physics import YEAR_S
from decode_ray.features.inspirals.bank import DRIFT_UNIT, MOST_CURVATURE
from decode_ray.features.inspirals.exposure import Exposure
from decode_ray.features.inspirals.spectrograms import Spectrogram, Spectrograms
from decode_ray.features.tracks.chirplets import BINS_PER_FRAME_BIN, MEAN_POWER, POWER, TILE, WORK_SIZE, tile_power

# A seed's row: its time, frequency, drift and curvature in SI units, the curvature's spread, its time step, the
# logarithm of its prior probability, and its merit, by which seeds are chosen.
TIME, FREQUENCY, DRIFT, CURVATURE, SPREAD, STEP, LOG_PRIOR, MERIT = range(8)
# The share of the log prior that counts in a merit. One seed on a track is enough, and with the whole prior common
# tracks would get dozens each, and rare ones none.
PRIOR_SHARE = 0.5

_SIGNAL_POWER = 2.5  # of a marginal track in one segment of one channel, over that of noise
_GAIN = _SIGNAL_POWER / (1 + _SIGNAL_POWER)
_HIGHEST_THRESHOLD = 21.0  # of the power of A and E, whose mean is 2. Noise passes it a few times a year.
_MOST_POWER = 2.0**19  # so that single precision holds it with its frequency bin
_LEAST_SHARE = 0.5  # of data in a segment. One with less is not worth as many seeds as the others.
_BRAKING, _BRAKING_SPREAD = 4.0, 0.3  # f f̈ / ḟ² of a fast inspiral, and its relative spread
_GPU_ROWS = 2048
CURVATURE_SHIFT = -0.07  # a track matches a segment at a frequency that is lower by this times its curvature


@helper
def _marked(work: Array, lane: int, fine: int) -> Any:
    return np.rint(min(work[at(POWER + fine * TILE + lane)], f32(_MOST_POWER))) * f32(16) + f32(fine)


@helper
def _best_of_four(work: Array, lane: int, fine: int) -> Any:
    first = max(_marked(work, lane, fine), _marked(work, lane, fine + 1))
    return max(first, max(_marked(work, lane, fine + 2), _marked(work, lane, fine + 3)))


@kernel
def _peaks(
    planes: Array,
    offsets: Array,
    weights: Array,
    turns: Array,
    gains: Array,
    tiles: Array,
    scratch: Array,
    peaks: Array,
    first: int,
    frame_bins: int,
) -> None:
    """In each frame bin of each tile, 16 times the greatest power, plus the frequency bin that has it."""
    work = scratch[ROW]
    for job in range(ROW, len(peaks) * len(tiles), ROWS):
        step, tile = job // len(tiles), job % len(tiles)
        count, out, start = tiles[tile, 2], tiles[tile, 3], first + step * frame_bins + tiles[tile, 1]
        tile_power(planes, offsets, weights, turns, gains, work, start, tiles[tile, 0])
        for lane in range(LANE, count, LANES):
            best = max(max(_best_of_four(work, lane, 0), _best_of_four(work, lane, 4)), _best_of_four(work, lane, 8))
            peaks[step, at(out + lane)] = best


class _Cells(NamedTuple):
    """One time step's templates, a frame bin at a time."""

    tiles: np.ndarray  # (tile, 4): the chirp, the first frame bin, how many there are, and the first cell
    chirp: np.ndarray
    frame_bin: np.ndarray  # from the grid's first
    log_prior: np.ndarray  # of each of the cell's frequency bins, at one time step of a year


def _cells(spectrogram: Spectrogram) -> _Cells:
    tiles, first, cells = [], spectrogram.grid.first_frame_bin, 0
    for number, (low, high) in enumerate(
        ((spectrogram.templates.bands_hz / spectrogram.frame_bin_hz).astype(int) - first).tolist()
    ):
        for start in range(low, high + 1, TILE):
            tiles.append((number, start, count := min(TILE, high + 1 - start), cells))
            cells += count
    table = np.array(tiles)
    chirps = np.repeat(table[:, 0], table[:, 2]).astype(np.int16)
    frame_bin = (np.arange(cells) + np.repeat(table[:, 1] - table[:, 3], table[:, 2])).astype(np.int32)
    _, _, _, probability, typical_hz, spread = np.array(spectrogram.templates.chirps, np.float32).T[:, chirps]
    place = frame_bin + np.float32(first + 0.5)
    sigmas = np.log(place * spectrogram.frame_bin_hz / typical_hz) / spread
    density = np.exp(-(sigmas**2) / 2) / (math.sqrt(2 * math.pi) * spread * place * BINS_PER_FRAME_BIN)
    return _Cells(table, chirps, frame_bin, np.log(probability * density * spectrogram.time_step_s / YEAR_S + 1e-35))


def _bend(seeds: np.ndarray) -> np.ndarray:
    """The seeds of straight chirps, with the curvature that an inspiral has at their frequency and drift.

    A heavy source has few cycles in a segment, and bends too much to be followed from a straight start.
    """
    frequency_hz, drift, step_s = seeds[:, FREQUENCY].clip(1 / seeds[:, STEP]), seeds[:, DRIFT], seeds[:, STEP]
    curvature = np.minimum(_BRAKING * drift**2 / frequency_hz, MOST_CURVATURE / step_s**3)
    share = np.hypot(_BRAKING_SPREAD, 1 / np.maximum(drift * step_s**2, 1))  # the drift is known to a half
    seeds[:, FREQUENCY] += CURVATURE_SHIFT * curvature * step_s**2
    seeds[:, CURVATURE], seeds[:, SPREAD] = curvature, np.hypot(seeds[:, SPREAD], share * curvature)
    return seeds


class Seeder:
    """Its threshold on the merit lets noise give about `per_year` seeds."""

    def __init__(self, spectrograms: Spectrograms, per_year: float) -> None:
        self._spectrograms, self._cells = spectrograms, [_cells(one) for one in spectrograms.each]
        expected = per_year * spectrograms.sampling.duration_s / YEAR_S
        levels = np.arange(-82, 0, 0.1)
        templates = BINS_PER_FRAME_BIN * sum(
            one.grid.time_steps * np.histogram(cells.log_prior, levels)[0]
            for one, cells in zip(spectrograms.each, self._cells, strict=True)
        )

        def powers(merit: float, log_prior: np.ndarray) -> np.ndarray:
            return ((merit - PRIOR_SHARE * log_prior) / _GAIN).clip(0, _HIGHEST_THRESHOLD)

        def surplus(merit: float) -> float:
            power = powers(merit, levels[1:])
            return float(templates @ ((1 + power) * np.exp(-power))) - expected

        merit = brentq(surplus, -90, 30) if surplus(-90) > 0 > surplus(30) else 30 * np.sign(surplus(30))
        self._thresholds = [
            spectrograms.device.xp.asarray((8 * MEAN_POWER * powers(merit, cells.log_prior)).astype(np.float32))
            for cells in self._cells
        ]

    def _of_resolution(self, planes: Array, exposure: Exposure, number: int) -> np.ndarray:
        device, cells = self._spectrograms.device, self._cells[number]
        step_s, templates, grid, start = one = self._spectrograms.each[number]
        rows, tables = _GPU_ROWS if device.is_gpu else 1, self._spectrograms.chirplets[number].tables
        scratch = device.xp.empty((rows, WORK_SIZE // 2), np.float32)
        peaks = device.xp.empty((grid.time_steps, len(cells.chirp)), np.float32)
        _peaks(rows, planes, *tables, device.xp.asarray(cells.tiles), scratch, peaks, start, grid.frame_bins)
        shares = np.maximum(exposure.of_segments(grid.time_steps), _LEAST_SHARE)
        thresholds = self._thresholds[number]
        if shares.min() < 0.99:  # a segment has as much less noise as it has less data
            thresholds = thresholds * device.xp.asarray(shares[:, None], np.float32)
        places = device.xp.flatnonzero(peaks > thresholds)
        (step, cell), (power, fine) = (
            np.divmod(to_host(places), peaks.shape[1]),
            np.divmod(to_host(peaks.ravel()[places]).astype(int), 16),
        )
        drift, curvature, spread = np.array(templates.chirps)[cells.chirp[cell], :3].T
        bins = (grid.first_frame_bin + cells.frame_bin[cell]) * BINS_PER_FRAME_BIN + fine
        seeds = np.column_stack(
            [
                (step + 0.5) * step_s,
                bins * one.frame_bin_hz / BINS_PER_FRAME_BIN,
                drift * DRIFT_UNIT / step_s**2,
                curvature / step_s**3,
                spread / step_s**3,
                np.full(len(step), step_s),
                cells.log_prior[cell],
                PRIOR_SHARE * cells.log_prior[cell] + _GAIN * power / shares[step] * 2 / MEAN_POWER,
            ]
        )
        is_straight = cells.chirp[cell] >= templates.fitted
        seeds[is_straight] = _bend(seeds[is_straight])
        # One peak passes in neighbouring chirps too. Of those at one frequency, the best is enough.
        keys = ((step * (bins.max(initial=0) + 1) + bins // 4) * 64 + (drift.astype(int) + 2) // 2).astype(np.int64)
        order = np.lexsort([-seeds[:, MERIT], keys])
        return seeds[order[np.diff(keys[order], prepend=-1) > 0]]

    def __call__(self, planes: Array, exposure: Exposure, longest_step_s: float = math.inf) -> np.ndarray:
        """A row for each seed, in an order that keeps neighbours together."""
        numbers = [k for k, one in enumerate(self._spectrograms.each) if one.time_step_s < longest_step_s]
        parts = in_parallel(lambda k: self._of_resolution(planes, exposure, k), numbers, self._spectrograms.device)
        return np.concatenate([np.empty((0, MERIT + 1)), *parts])

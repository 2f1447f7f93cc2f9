"""Spectrograms of A and E, de-chirped at each of a few drift rates.

A short-time Fourier transform with Hann frames is taken once. A segment's chirplet is then a weighted sum of the
fifteen frames that it spans, each read at the frequency that the chirp has there. That costs a tenth of a Fourier
transform per drift rate.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft

from decode_ray.compute.device import Array, Device, device_of
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, f32, helper, kernel

FRAMES_PER_TIME_STEP = 8
BINS_PER_FRAME_BIN = 12  # frequency bins in one bin of a frame's Fourier transform, which is called a frame bin
DRIFT_STEP = 4.5  # frequency bins a time step, between one de-chirped spectrogram and the next: it loses 8 % on average
MEAN_POWER = 24  # of noise, in the integers that power is kept in
HANN_DIP = 0.604  # read linearly at x between two frame bins, a tone is weaker by this times x (1 − x)
MOST_POWER = 511  # so that 64 of them add up within 16 bits

_REACH = FRAMES_PER_TIME_STEP - 1
_TAPS = 2 * _REACH + 1
_FINE = (np.arange(BINS_PER_FRAME_BIN) + 0.5) / BINS_PER_FRAME_BIN - 0.5
EARLY_FRAMES = FRAMES_PER_TIME_STEP // 2 - 1  # the first segment starts before the record does, and wraps round
TILE = 128
_SUM_REAL, _SUM_IMAG, _GAP_REAL, _GAP_IMAG, _MIDDLE = (k * _REACH * TILE for k in range(5))
POWER = _MIDDLE + 2 * TILE
WORK_SIZE = 2 * (POWER + BINS_PER_FRAME_BIN * TILE)  # in int16, for each row of the kernel
SPARE = 512  # room for reads beyond the first and last frame's bins


@dataclass(frozen=True)
class Grid:
    """The time, frequency and drift that one bank's spectrograms cover."""

    time_steps: int
    first_frame_bin: int
    frame_bins: int
    first_drift: int  # in steps of DRIFT_STEP
    drifts: int

    @classmethod
    def covering(cls, time_steps: int, bins: tuple[float, float], bins_per_time_step: tuple[float, float]) -> "Grid":
        margin = bins_per_time_step[1] + BINS_PER_FRAME_BIN
        first_frame_bin = math.floor((bins[0] - margin) / BINS_PER_FRAME_BIN)
        pairs = scipy.fft.next_fast_len(
            math.ceil(((bins[1] + margin) / BINS_PER_FRAME_BIN - first_frame_bin) / 2), real=True
        )
        first_drift, last_drift = (round(drift / DRIFT_STEP) for drift in bins_per_time_step)
        return cls(time_steps, first_frame_bin, 2 * pairs, first_drift, last_drift - first_drift + 1)

    @property
    def first_bin(self) -> int:
        return self.first_frame_bin * BINS_PER_FRAME_BIN

    @property
    def bins(self) -> int:
        return self.frame_bins * BINS_PER_FRAME_BIN

    @property
    def frames(self) -> int:
        return self.time_steps * FRAMES_PER_TIME_STEP

    @property
    def plane_size(self) -> int:
        return (self.frames + FRAMES_PER_TIME_STEP) * self.frame_bins + 2 * SPARE

    @property
    def size(self) -> int:
        return self.drifts * self.time_steps * self.bins


@kernel
def _fold(series: Array, window: Array, frames: Array) -> None:
    """Each frame is stored rotated, so that its phases refer to the start of the record."""
    count, half = frames.shape[0], frames.shape[2] // 4
    for frame in range(ROW, count, ROWS):
        rising, falling = (frame + count - 1) % count * 2 * half, frame * 2 * half
        late = frame % 2 * 2 * half
        early = 2 * half - late
        for channel in range(2):
            for i in range(LANE, 2 * half, LANES):
                frames[frame, channel, at(early + i)] = series[channel, at(rising + i)] * window[i]
            for i in range(LANE, 2 * half, LANES):
                frames[frame, channel, at(late + i)] = series[channel, at(falling + i)] * window[at(2 * half + i)]


@helper
def row_start(row: int, time_steps: int, frame_bins: int) -> int:
    """Where a row lies in a plane. Row r holds frame r − EARLY_FRAMES."""
    return SPARE + (row % FRAMES_PER_TIME_STEP * (time_steps + 1) + row // FRAMES_PER_TIME_STEP) * frame_bins


@kernel
def _split(frames: Array, planes: Array, time_steps: int, first: int) -> None:
    """Separate real and imaginary parts, and put frames one time step apart end to end."""
    count, frame_bins = frames.shape[0], frames.shape[2] // 2
    for row in range(ROW, count + FRAMES_PER_TIME_STEP, ROWS):
        frame = (row + count - EARLY_FRAMES) % count
        start = first + row_start(row, time_steps, frame_bins)
        for channel in range(2):
            for i in range(LANE, frame_bins, LANES):
                planes[2 * channel, at(start + i)] = frames[frame, channel, at(2 * i)]
                planes[2 * channel + 1, at(start + i)] = frames[frame, channel, at(2 * i + 1)]


@helper
def _tap(offsets: Array, weights: Array, first: int, tap: int) -> Any:
    i = 4 * tap
    return first + offsets[at(tap)], weights[at(i)], weights[at(i + 1)], weights[at(i + 2)], weights[at(i + 3)]


@helper
def _dechirped(tap: Any, real: Array, imag: Array, lane: int) -> Any:
    """One frame's value on the chirp, from the frame bins on either side."""
    a, b = real[at(tap[0] + lane)], imag[at(tap[0] + lane)]
    c, d = real[at(tap[0] + lane + 1)], imag[at(tap[0] + lane + 1)]
    return tap[1] * a - tap[2] * b + tap[3] * c - tap[4] * d, tap[1] * b + tap[2] * a + tap[3] * d + tap[4] * c


@helper
def _seven(table: Array, i: int) -> Any:
    return table[i], table[i + 1], table[i + 2], table[i + 3], table[i + 4], table[i + 5], table[i + 6]


@helper
def _dot(w: Any, work: Array, i: int) -> Any:
    near = w[0] * work[at(i)] + w[1] * work[at(i + TILE)] + w[2] * work[at(i + 2 * TILE)]
    far = w[3] * work[at(i + 3 * TILE)] + w[4] * work[at(i + 4 * TILE)] + w[5] * work[at(i + 5 * TILE)]
    return near + far + w[6] * work[at(i + 6 * TILE)]


@helper
def _packed(work: Array, i: int) -> Any:
    """Four frequency bins' power as the four int16 of one little-endian int64."""
    most = f32(MOST_POWER)
    a, b = np.int32(min(work[at(i)], most)), np.int32(min(work[at(i + TILE)], most))
    c, d = np.int32(min(work[at(i + 2 * TILE)], most)), np.int32(min(work[at(i + 3 * TILE)], most))
    return np.int64(a) | (np.int64(b) << 16) | (np.int64(c) << 32) | (np.int64(d) << 48)


@helper
def tile_power(
    planes: Array, offsets: Array, weights: Array, turns: Array, gains: Array, work: Array, first: int, drift: int
) -> None:
    """The power of TILE frame bins from `first` on, as (frequency bin, frame bin) at `work[POWER]`.

    Fifteen de-chirped frames give a frame bin's twelve frequency bins, by a Fourier sum folded about its middle.
    """
    for fine in range(BINS_PER_FRAME_BIN):
        for lane in range(LANE, TILE, LANES):
            work[at(POWER + fine * TILE + lane)] = f32(0.5)
    for channel in range(2):
        real, imag, centre = planes[2 * channel], planes[2 * channel + 1], drift * _TAPS + _REACH
        middle = _tap(offsets, weights, first, centre)
        for lane in range(LANE, TILE, LANES):
            x = _dechirped(middle, real, imag, lane)
            work[at(_MIDDLE + lane)] = x[0]
            work[at(_MIDDLE + TILE + lane)] = x[1]
        for k in range(_REACH):
            later = _tap(offsets, weights, first, centre + k + 1)
            earlier = _tap(offsets, weights, first, centre - k - 1)
            for lane in range(LANE, TILE, LANES):
                x, y = _dechirped(later, real, imag, lane), _dechirped(earlier, real, imag, lane)
                work[at(_SUM_REAL + k * TILE + lane)] = x[0] + y[0]
                work[at(_SUM_IMAG + k * TILE + lane)] = x[1] + y[1]
                work[at(_GAP_REAL + k * TILE + lane)] = x[0] - y[0]
                work[at(_GAP_IMAG + k * TILE + lane)] = x[1] - y[1]
        for pair in range(BINS_PER_FRAME_BIN // 2):
            cos, sin = _seven(turns, 2 * pair * _REACH), _seven(turns, (2 * pair + 1) * _REACH)
            above, below = BINS_PER_FRAME_BIN // 2 + pair, BINS_PER_FRAME_BIN // 2 - 1 - pair
            gain_above, gain_below = gains[drift, above], gains[drift, below]
            for lane in range(LANE, TILE, LANES):
                even_x = work[at(_MIDDLE + lane)] + _dot(cos, work, _SUM_REAL + lane)
                even_y = work[at(_MIDDLE + TILE + lane)] + _dot(cos, work, _SUM_IMAG + lane)
                odd_x, odd_y = _dot(sin, work, _GAP_IMAG + lane), -_dot(sin, work, _GAP_REAL + lane)
                a, b, c, d = even_x + odd_x, even_y + odd_y, even_x - odd_x, even_y - odd_y
                work[at(POWER + above * TILE + lane)] += gain_above * (a * a + b * b)
                work[at(POWER + below * TILE + lane)] += gain_below * (c * c + d * d)


@kernel
def _chirplet_power(
    planes: Array, offsets: Array, weights: Array, turns: Array, gains: Array, scratch: Array, power: Array, length: int
) -> None:
    tiles, drifts = (length + TILE - 1) // TILE, len(gains)
    work = scratch[ROW]
    for job in range(ROW, tiles * drifts, ROWS):
        first, drift = job // drifts * TILE, job % drifts
        tile_power(planes, offsets, weights, turns, gains, work, first, drift)
        start = 3 * (drift * length + first)
        for lane in range(LANE, min(TILE, length - first), LANES):
            power[at(start + 3 * lane)] = _packed(work, POWER + lane)
            power[at(start + 3 * lane + 1)] = _packed(work, POWER + 4 * TILE + lane)
            power[at(start + 3 * lane + 2)] = _packed(work, POWER + 8 * TILE + lane)


@functools.lru_cache(maxsize=256)
def _taps(drift: int, curvature: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which two bins of each frame to read, their weights, and the gain that sets each frequency bin's noise power."""
    rate = (
        drift * DRIFT_STEP / BINS_PER_FRAME_BIN / FRAMES_PER_TIME_STEP
    )  # in frame bins a frame. A frame bin is half a turn a frame.
    centres, middle = np.arange(-_REACH, _REACH + 1), 0.5 - 0.5 / BINS_PER_FRAME_BIN
    bend = 2 * curvature / FRAMES_PER_TIME_STEP**3  # from f̈ Δt³
    shifts, part = np.divmod(middle + rate * centres + bend * centres**2 / 2, 1)
    frame_bins = shifts[:, None] + [0, 1]
    sizes = np.cos(np.pi / 2 * centres / FRAMES_PER_TIME_STEP) / (1 - HANN_DIP * part * (1 - part))
    angles = np.pi * ((middle + rate * centres / 2 + bend * centres**2 / 6)[:, None] - frame_bins) * centres[:, None]
    weights = sizes[:, None] * np.stack([1 - part, part], axis=1) * np.exp(-1j * angles)
    steps = 32
    time = (np.arange(-FRAMES_PER_TIME_STEP * steps, FRAMES_PER_TIME_STEP * steps) + 0.5)[
        :, None, None
    ] / steps  # in frames
    hann = np.cos(np.pi / 2 * np.clip(time - centres[:, None], -1, 1)) ** 2
    templates = (hann * weights * np.exp(-1j * np.pi * frame_bins * time)).sum(axis=2)
    templates = templates @ np.exp(-1j * np.pi * np.outer(centres, _FINE))
    return shifts.astype(int), weights, MEAN_POWER / 2 * 0.75 * steps / np.sum(abs(templates) ** 2, axis=0)


class Chirplets:
    """The transforms of one grid, with their tables on `device`.

    `chirps` are pairs of a drift, in steps of DRIFT_STEP, and a curvature f̈ Δt³. By default they are the grid's drifts.
    """

    def __init__(self, grid: Grid, samples: int, device: Device, chirps: Sequence[tuple[int, float]] = ()) -> None:
        self._grid, self._device = grid, device
        chirps = chirps or [(drift, 0.0) for drift in range(grid.first_drift, grid.first_drift + grid.drifts)]
        shifts, weights, gains = (np.array(part) for part in zip(*itertools.starmap(_taps, chirps), strict=True))
        tap = np.arange(_TAPS)
        offsets = (
            SPARE
            + (tap % FRAMES_PER_TIME_STEP * (grid.time_steps + 1) + tap // FRAMES_PER_TIME_STEP) * grid.frame_bins
            + shifts
        )
        self._offsets = device.xp.asarray(offsets.ravel().astype(np.int32))
        self._weights = device.xp.asarray(weights.astype(np.complex64).ravel().view(np.float32))
        angles = np.pi * np.outer(_FINE[BINS_PER_FRAME_BIN // 2 :], np.arange(1, _REACH + 1))
        self._turns = device.xp.asarray(np.hstack([np.cos(angles), np.sin(angles)]).ravel().astype(np.float32))
        self.tables = self._offsets, self._weights, self._turns, device.xp.asarray(gains.astype(np.float32))
        # The scale gives white noise of unit variance a mean power of 1 in each frame bin of a frame.
        scale = math.sqrt(grid.frame_bins * grid.frames / 2 / samples / (0.375 * grid.frame_bins))
        hann = scale * np.sin(np.pi * np.arange(grid.frame_bins) / grid.frame_bins) ** 2
        self._window = device.xp.asarray(np.repeat(hann, 2).astype(np.float32))

    def frames(self, spectrum: Array) -> Array:
        """(frames, 2, 2 frame bins) float32: each frame's transform as real and imaginary parts, from the record's."""
        grid, xp, fft = self._grid, self._device.xp, self._device.fft
        first, length = grid.first_frame_bin * grid.frames // 2, grid.frame_bins * grid.frames // 2
        held = spectrum[:, max(first, 0) : first + length]
        band = xp.zeros((2, length), np.complex64)
        band[:, max(-first, 0) : max(-first, 0) + held.shape[1]] = held
        series = fft.ifft(band, overwrite_x=True).view(np.float32)
        folded = xp.empty((grid.frames, 2, 2 * grid.frame_bins), np.float32)
        _fold(grid.frames, series, self._window, folded)
        return fft.fft(folded.view(np.complex64), overwrite_x=True).view(np.float32)

    def split(self, frames: Array, planes: Array, start: int = 0) -> None:
        """Write the real and imaginary parts of A and E into the four `planes`, from `start` on."""
        _split(self._grid.frames + FRAMES_PER_TIME_STEP, frames, planes, self._grid.time_steps, start)

    def power(self, frames: Array, power: Array, work: Array) -> None:
        """Fill the flat int16 array `power`, of (drifts, time steps, frequency bins), with the power of A and E.

        `work` is int16 working memory of at least WORK_SIZE. The more of it there is, the fuller a GPU is kept.
        """
        grid, xp = self._grid, self._device.xp
        self.split(frames, planes := xp.zeros((4, grid.plane_size), np.float32))
        length = grid.time_steps * grid.frame_bins
        rows = min(len(work) // WORK_SIZE, -(-length // TILE) * grid.drifts) if self._device.is_gpu else 1
        scratch = work[: rows * WORK_SIZE].view(np.float32).reshape(rows, -1)
        _chirplet_power(rows, planes, *self.tables, scratch, power.view(np.int64), length)


def power_of(spectrum: Array, grid: Grid, samples: int) -> Array:
    """(drift, time step, frequency bin) int16: the power of A and E, from the Fourier transform of so many samples."""
    device = device_of(spectrum)
    chirplets, power = Chirplets(grid, samples, device), device.xp.empty(grid.size, np.int16)
    chirplets.power(chirplets.frames(spectrum), power, device.xp.empty(64 * WORK_SIZE, np.int16))
    return power.reshape(grid.drifts, grid.time_steps, grid.bins)

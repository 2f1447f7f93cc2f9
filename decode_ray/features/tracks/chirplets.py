"""Spectrograms of A and E, de-chirped at each of a few drift rates.

A short-time Fourier transform with Hann frames is taken once. A segment's chirplet is then a weighted sum of the
fifteen frames that it spans, each read at the frequency that the chirp has there. That costs a tenth of a Fourier
transform per drift rate.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, f32, helper, kernel, sync

FRAMES_PER_HOP = 8
LANES_PER_BIN = 12  # lanes in one frequency bin of a frame
DRIFT_STEP = 4.5  # lanes a hop, between one de-chirped spectrogram and the next: it loses 8 % on average
MEAN_POWER = 24  # of noise, in the integers that power is kept in
MOST_POWER = 511  # so that 64 of them add up within 16 bits

_TAPS = 2 * FRAMES_PER_HOP - 1
_EARLY_FRAMES = FRAMES_PER_HOP // 2 - 1  # the first segment starts before the record does, and wraps round
_TILE = 256
_SPARE = 512  # room for reads beyond the first and last frame's bins


@dataclass(frozen=True)
class Grid:
    """The time, frequency and drift that one bank's spectrograms cover."""

    hops: int
    first_bin: int
    bins: int
    first_drift: int  # in steps of DRIFT_STEP
    drifts: int

    @classmethod
    def covering(cls, hops: int, lanes: tuple[float, float], lanes_per_hop: tuple[float, float]) -> "Grid":
        margin = lanes_per_hop[1] + LANES_PER_BIN
        first_bin = math.floor((lanes[0] - margin) / LANES_PER_BIN)
        pairs = scipy.fft.next_fast_len(math.ceil(((lanes[1] + margin) / LANES_PER_BIN - first_bin) / 2), real=True)
        first_drift, last_drift = (round(drift / DRIFT_STEP) for drift in lanes_per_hop)
        return cls(hops, first_bin, 2 * pairs, first_drift, last_drift - first_drift + 1)

    @property
    def first_lane(self) -> int:
        return self.first_bin * LANES_PER_BIN

    @property
    def lanes(self) -> int:
        return self.bins * LANES_PER_BIN

    @property
    def frames(self) -> int:
        return self.hops * FRAMES_PER_HOP

    @property
    def size(self) -> int:
        return self.drifts * self.hops * self.lanes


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


@kernel
def _split(frames: Array, planes: Array, hops: int) -> None:
    """Separate real and imaginary parts, and put frames one hop apart end to end."""
    count, bins = frames.shape[0], frames.shape[2] // 2
    for row in range(ROW, count + FRAMES_PER_HOP, ROWS):
        frame = (row + count - _EARLY_FRAMES) % count
        start = _SPARE + (row % FRAMES_PER_HOP * (hops + 1) + row // FRAMES_PER_HOP) * bins
        for channel in range(2):
            for i in range(LANE, bins, LANES):
                planes[2 * channel, at(start + i)] = frames[frame, channel, at(2 * i)]
                planes[2 * channel + 1, at(start + i)] = frames[frame, channel, at(2 * i + 1)]


@helper
def _tap(offsets: Array, weights: Array, first: int, tap: int) -> Any:
    return first + offsets[at(tap)], weights[at(2 * tap)], weights[at(2 * tap + 1)]


@helper
def _add_tap(total: Any, tap: Any, real: Array, imag: Array, lane: int) -> Any:
    x, y = real[at(tap[0] + lane)], imag[at(tap[0] + lane)]
    return total[0] + tap[1] * x - tap[2] * y, total[1] + tap[1] * y + tap[2] * x


@kernel
def _chirplet_power(planes: Array, offsets: Array, weights: Array, scratch: Array, power: Array, length: int) -> None:
    tiles = (length + _TILE - 1) // _TILE
    drifts = len(offsets) // (LANES_PER_BIN * _TAPS)
    work = scratch[ROW]
    for job in range(ROW, tiles * drifts, ROWS):
        first, drift = job // drifts * _TILE, job % drifts
        for lane in range(LANE, _TILE * LANES_PER_BIN, LANES):
            work[at(2 * _TILE + lane)] = f32(0.5)
        sync()
        for channel in range(2):
            real, imag = planes[2 * channel], planes[2 * channel + 1]
            for fine in range(LANES_PER_BIN):
                for lane in range(LANE, _TILE, LANES):
                    work[at(lane)], work[at(_TILE + lane)] = f32(0), f32(0)
                for tap in range((drift * LANES_PER_BIN + fine) * _TAPS, (drift * LANES_PER_BIN + fine + 1) * _TAPS, 5):
                    a, b = _tap(offsets, weights, first, tap), _tap(offsets, weights, first, tap + 1)
                    c, d = _tap(offsets, weights, first, tap + 2), _tap(offsets, weights, first, tap + 3)
                    e = _tap(offsets, weights, first, tap + 4)
                    for lane in range(LANE, _TILE, LANES):
                        total = _add_tap((work[at(lane)], work[at(_TILE + lane)]), a, real, imag, lane)
                        total = _add_tap(_add_tap(total, b, real, imag, lane), c, real, imag, lane)
                        total = _add_tap(_add_tap(total, d, real, imag, lane), e, real, imag, lane)
                        work[at(lane)], work[at(_TILE + lane)] = total
                for lane in range(LANE, _TILE, LANES):
                    x, y = work[at(lane)], work[at(_TILE + lane)]
                    work[at((2 + fine) * _TILE + lane)] += x * x + y * y
        start = (drift * length + first) * LANES_PER_BIN
        for lane in range(LANE, min(_TILE, length - first), LANES):
            for fine in range(LANES_PER_BIN):
                value = min(work[at((2 + fine) * _TILE + lane)], f32(MOST_POWER))
                power[at(start + lane * LANES_PER_BIN + fine)] = np.int16(np.int32(value))
        sync()


@functools.cache
def _taps(drift: int) -> tuple[np.ndarray, np.ndarray]:
    """For each lane of a bin, which bin of each frame to read and its weight: the least-squares fit to a chirplet."""
    steps = 32
    time = (np.arange(-FRAMES_PER_HOP * steps, FRAMES_PER_HOP * steps) + 0.5) / steps  # in frames
    centres = np.arange(_TAPS) - _TAPS // 2
    hann = np.cos(np.pi / 2 * np.clip(time[:, None] - centres, -1, 1)) ** 2
    rate = drift * DRIFT_STEP / LANES_PER_BIN / FRAMES_PER_HOP  # in bins a frame. A bin is half a turn a frame.
    shifts, weights = [], []
    for fine in np.arange(LANES_PER_BIN) / LANES_PER_BIN:
        chirplet = np.cos(np.pi / 2 * time / FRAMES_PER_HOP) * np.exp(1j * np.pi * (fine + rate * time / 2) * time)
        shifts.append(np.rint(fine + rate * centres).astype(int))
        atoms = hann * np.exp(1j * np.pi * shifts[-1] * time[:, None])
        fit = np.linalg.solve(atoms.conj().T @ atoms, atoms.conj().T @ chirplet)
        weights.append(fit.conj() * math.sqrt(MEAN_POWER / 2 * 0.75 * steps) / np.linalg.norm(atoms @ fit))
    return np.array(shifts), np.array(weights)


class Chirplets:
    """The transforms of one grid, with their tables on `device`."""

    def __init__(self, grid: Grid, samples: int, device: Device) -> None:
        self._grid, self._device = grid, device
        shifts, weights = (
            np.array(part) for part in zip(*map(_taps, grid.first_drift + np.arange(grid.drifts)), strict=True)
        )
        tap = np.arange(_TAPS)
        offsets = _SPARE + (tap % FRAMES_PER_HOP * (grid.hops + 1) + tap // FRAMES_PER_HOP) * grid.bins + shifts
        self._offsets = device.xp.asarray(offsets.ravel().astype(np.int32))
        self._weights = device.xp.asarray(weights.astype(np.complex64).ravel().view(np.float32))
        # The scale gives white noise of unit variance a mean power of 1 in each bin of a frame.
        scale = math.sqrt(grid.bins * grid.frames / 2 / samples / (0.375 * grid.bins))
        hann = scale * np.sin(np.pi * np.arange(grid.bins) / grid.bins) ** 2
        self._window = device.xp.asarray(np.repeat(hann, 2).astype(np.float32))

    def frames(self, spectrum: Array) -> Array:
        """(frames, 2, 2 bins) float32: each frame's transform as real and imaginary parts, from the record's."""
        grid, xp, fft = self._grid, self._device.xp, self._device.fft
        first, length = grid.first_bin * grid.frames // 2, grid.bins * grid.frames // 2
        held = spectrum[:, max(first, 0) : first + length]
        band = xp.zeros((2, length), np.complex64)
        band[:, max(-first, 0) : max(-first, 0) + held.shape[1]] = held
        series = fft.ifft(band, overwrite_x=True).view(np.float32)
        folded = xp.empty((grid.frames, 2, 2 * grid.bins), np.float32)
        _fold(grid.frames, series, self._window, folded)
        return fft.fft(folded.view(np.complex64), overwrite_x=True).view(np.float32)

    def power(self, frames: Array, power: Array) -> None:
        """Fill the flat int16 array `power`, as (drifts, hops, lanes), with the power of A plus that of E."""
        grid, xp = self._grid, self._device.xp
        planes = xp.zeros((4, (grid.frames + FRAMES_PER_HOP) * grid.bins + 2 * _SPARE), np.float32)
        _split(grid.frames + FRAMES_PER_HOP, frames, planes, grid.hops)
        length = grid.hops * grid.bins
        rows = -(-length // _TILE) * grid.drifts if self._device.is_gpu else 1
        scratch = xp.empty((rows, (2 + LANES_PER_BIN) * _TILE), np.float32)
        _chirplet_power(rows, planes, self._offsets, self._weights, scratch, power, length)

"""A record's short-time Fourier transforms, one for each resolution of a bank, side by side in one array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft

from decode_ray.compute.device import Array, Device
from decode_ray.compute.threads import in_parallel
from decode_ray.config.physics import Sampling
from decode_ray.features.inspirals.exposure import Exposure
from decode_ray.features.inspirals.templates import Templates
from decode_ray.features.tracks.chirplets import FRAMES_PER_TIME_STEP, Chirplets, Grid
from decode_ray.simulation.record import CLEAN_BAND

HOP, TIME_STEPS, FRAME_BINS, FIRST_BIN, START, FIRST_FRAME = range(6)  # the columns of `Spectrograms.table`

_MARGIN_BINS = 8  # frame bins, by which the fastest chirp leaves its band within a segment
_WIDER = 1.15  # than its chirps' band, so that a track can be followed out of it


class Spectrogram(NamedTuple):
    time_step_s: float
    templates: Templates
    grid: Grid
    start: int  # in the planes

    @property
    def frame_bin_hz(self) -> float:
        return FRAMES_PER_TIME_STEP / 2 / self.time_step_s


class Spectrograms:
    """Their layout and their tables on `device`, the longest time step first."""

    def __init__(self, chosen: Sequence[Templates], sampling: Sampling, device: Device) -> None:
        self.device, self.sampling, self.each, self._size = device, sampling, [], 0
        for templates in chosen:
            time_step_s = sampling.duration_s / templates.time_steps
            per_hz = 2 * time_step_s / FRAMES_PER_TIME_STEP
            first = math.floor(templates.bands_hz.min() / _WIDER * per_hz) - _MARGIN_BINS
            top_hz = min(templates.bands_hz.max() * _WIDER, CLEAN_BAND * sampling.nyquist_hz)
            pairs = scipy.fft.next_fast_len(math.ceil((top_hz * per_hz + _MARGIN_BINS - first) / 2), real=True)
            grid = Grid(templates.time_steps, first, 2 * pairs, 0, len(templates.chirps))
            self.each.append(Spectrogram(time_step_s, templates, grid, self._size))
            self._size += grid.plane_size
        self.chirplets = [
            Chirplets(grid, sampling.samples, device, [(chirp.drift, chirp.curvature) for chirp in templates.chirps])
            for _, templates, grid, _ in self.each
        ]
        firsts = np.cumsum([0, *(one.grid.frames for one in self.each[:-1])])
        self.table = device.xp.asarray(
            [
                (step_s / FRAMES_PER_TIME_STEP, grid.time_steps, grid.frame_bins, grid.first_frame_bin, start, first)
                for (step_s, _, grid, start), first in zip(self.each, firsts, strict=True)
            ]
        )
        self._planes = device.xp.zeros((4, self._size), np.float32)

    def exposures(self, exposure: Exposure) -> Array:
        """The share of each frame that is no gap, for one resolution after another."""
        shares = [exposure.of_frames(one.grid.frames) for one in self.each]
        return self.device.xp.asarray(np.concatenate(shares), np.float32)

    def planes(self, white: Array) -> Array:
        """(4, size) float32: the real and imaginary parts of A and E, in every frame of every resolution.

        The next call overwrites them, which spares the page faults of fresh memory.
        """
        spectrum, planes = self.device.fft.rfft(white), self._planes

        def fill(number: int) -> None:
            self.chirplets[number].split(self.chirplets[number].frames(spectrum), planes, self.each[number].start)

        in_parallel(fill, range(len(self.each)), self.device)
        return planes

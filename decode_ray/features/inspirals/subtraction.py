"""Measures a track in the whitened record, and takes it out, so that what it hid or mimicked can be judged."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import gaussian_filter1d

from decode_ray.compute.device import Array, device_of, to_host
from decode_ray.compute.kernels import GPU_LANES, LANE, LANES, ROW, ROWS, at, cos_sin, f32, helper, kernel
from decode_ray.conditioning.tones import is_tone
from decode_ray.features.inspirals.exposure import Exposure

_BLOCKS_PER_STEP = 4
_MOST_TONE_TURNS = 2.0  # by which the fitted path of a tone may stray from a steady phase
_FAINT_SMOOTHING, _LOUD_SMOOTHING = 2.0, 0.4  # in steps


@helper
def _wave(cubic: Any, u: float) -> Any:
    return cos_sin(cubic[0] + u * (cubic[1] + u * (cubic[2] + u * cubic[3])))


@kernel
def _heterodyne(white: Array, edges: Array, cubics: Array, sums: Array) -> None:
    for block in range(ROW * LANES + LANE, len(cubics), ROWS * LANES):
        first, length = edges[block], edges[block + 1] - edges[block]
        cubic, step = (cubics[block, 0], cubics[block, 1], cubics[block, 2], cubics[block, 3]), 1.0 / max(length, 1)
        a_real, a_imag, e_real, e_imag = f32(0), f32(0), f32(0), f32(0)
        for i in range(length):
            cos, sin = _wave(cubic, np.int32(i) * step)
            a, e = white[0, at(first + i)], white[1, at(first + i)]
            a_real, a_imag, e_real, e_imag = a_real + a * cos, a_imag - a * sin, e_real + e * cos, e_imag - e * sin
        sums[block, 0], sums[block, 1], sums[block, 2], sums[block, 3] = a_real, a_imag, e_real, e_imag


@kernel
def _subtract(white: Array, edges: Array, cubics: Array, amplitudes: Array) -> None:
    for block in range(ROW, len(cubics), ROWS):
        first, length = edges[block], edges[block + 1] - edges[block]
        cubic, step = (cubics[block, 0], cubics[block, 1], cubics[block, 2], cubics[block, 3]), 1.0 / max(length, 1)
        for channel in range(2):
            real, imag = amplitudes[block, 2 * channel], amplitudes[block, 2 * channel + 1]
            rise = amplitudes[block + 1, 2 * channel] - real, amplitudes[block + 1, 2 * channel + 1] - imag
            for i in range(LANE, length, LANES):
                cos, sin = _wave(cubic, np.int32(i) * step)
                u = f32(np.int32(i)) * f32(step)
                white[channel, at(first + i)] -= (real + u * rise[0]) * cos - (imag + u * rise[1]) * sin


def phase_cubics(edges: np.ndarray, turns: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """(block, 4): the phase within each block, from its turns and turns a sample at the edges, which are samples."""
    rise, early, late = np.diff(turns), rates[:-1] * np.diff(edges), rates[1:] * np.diff(edges)
    return np.column_stack([turns[:-1] % 1, early, 3 * rise - 2 * early - late, early + late - 2 * rise])


def block_sums(white: Array, edges: Array, cubics: Array) -> np.ndarray:
    """(block, 4): the real and imaginary parts of A and E, summed against that phase."""
    sums = device_of(white).xp.empty((len(cubics), 4), np.float32)
    _heterodyne(-(-len(sums) // GPU_LANES), white, edges, cubics, sums)
    return to_host(sums).astype(float)


class Heterodyne:
    """A track's phase, in blocks of a quarter of a step."""

    def __init__(
        self, edges_s: np.ndarray, frequency_hz: BSpline, cadence_s: float, white: Array, exposure: Exposure
    ) -> None:
        places = np.arange(_BLOCKS_PER_STEP * (len(edges_s) - 1) + 1) / _BLOCKS_PER_STEP
        edges = (
            (np.interp(places, np.arange(len(edges_s)), edges_s) / cadence_s).astype(np.int64).clip(0, white.shape[1])
        )
        self._xp, self._exposure, self._lengths = device_of(white).xp, exposure, exposure.between(edges)[:, None]
        turns, rates = frequency_hz.antiderivative()(edges * cadence_s), frequency_hz(edges * cadence_s) * cadence_s
        self._places = (edges[1:] + edges[:-1] - 2 * edges[0]) / 2 / max(edges[-1] - edges[0], 1)
        self._excess_turns = (turns[1:] + turns[:-1]) / 2 - turns[0] - self._places * (turns[-1] - turns[0])
        self._blocks = self._xp.asarray(edges), self._xp.asarray(phase_cubics(edges, turns, rates))

    def sums(self, white: Array) -> np.ndarray:
        return block_sums(white, *self._blocks)

    def _smoothed(self, sums: np.ndarray, steps: float) -> np.ndarray:
        """The mean of each block's neighbourhood, for one sample."""
        sums, lengths = (
            gaussian_filter1d(x * 1.0, steps * _BLOCKS_PER_STEP, 0, mode="constant") for x in (sums, self._lengths)
        )
        return np.asarray(sums / np.maximum(lengths, 1))

    def powers(self, sums: np.ndarray) -> np.ndarray:
        """Each step's part of SNR². A block is multiplied by its neighbours alone, so noise adds nothing on average."""
        padded, width = np.hstack([sums, self._lengths]), _FAINT_SMOOTHING * _BLOCKS_PER_STEP
        around = gaussian_filter1d(padded, width, 0, mode="constant")
        around -= padded * gaussian_filter1d(np.ones(1), width, mode="constant")
        blocks = 2 * (sums * around[:, :4]).sum(axis=1) / np.maximum(around[:, 4], 1)
        return np.asarray(blocks.reshape(-1, _BLOCKS_PER_STEP).sum(axis=1))

    def is_tone(self, sums: np.ndarray) -> bool:
        """Whether the track's power is that of one unchanging sinusoid."""
        if np.ptp(self._excess_turns) > _MOST_TONE_TURNS:
            return False
        series = (sums[:, ::2] + 1j * sums[:, 1::2]) * np.exp(2j * np.pi * self._excess_turns)[:, None]
        return is_tone(series.T, self._lengths[:, 0], self._places, self.powers(sums).sum() / 2)

    def subtract(self, white: Array, sums: np.ndarray) -> None:
        """In place, so that −`sums` puts it back. A louder track's amplitude is followed more closely."""
        steps = np.clip(_FAINT_SMOOTHING * (10 / max(self.powers(sums).mean(), 10)) ** 0.4, _LOUD_SMOOTHING, None)
        means = self._smoothed(sums, steps)
        means += self._smoothed(sums - means * self._lengths, steps)  # which undoes the smoothing's bias
        at_edges = np.vstack([2 * means[:1], means[1:] + means[:-1], 2 * means[-1:]])  # a cosine has twice its mean
        _subtract(len(means), white, *self._blocks, self._xp.asarray(at_edges, np.float32))
        self._exposure.empty_gaps(white)

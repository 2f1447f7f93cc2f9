"""Tells the last hours of a heavy inspiral from a glitch. Both are short and loud, but only one rises in frequency.

A nearly circular inspiral does so as one chirp. An eccentric one is a train of bursts, whose spectrum moves up.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import scipy.fft

from decode_ray.config.physics import DAY_S

_SEGMENTS = 2 ** np.arange(5, 14)  # in samples
_SWEEPS = np.array([0, 4, 8, 12, 17, 22, 28, 35, 43, 52, 64])  # in Fourier bins, from a segment's start to its end
_LEAST_SWEEP = 8
_LEAST_RATIO, _LEAST_EXCESS = 1.8, 15.0  # of the best rising chirp's power over any other's. A glitch reaches 1.5.
_LONGEST_PAUSE_S, _AROUND = 2 * DAY_S, 2048  # between the cuts of one train; and the samples beside it, at least
_LOUD_POWER, _LEAST_ENERGY = 6.0, 60.0  # of A and E: in one cycle, whose mean in noise is 2, and in a whole band
_FEWEST_CYCLES = 8  # for which a band is loud, and by which it leads


def _chirp_powers(white: np.ndarray, start: int, stop: int, segment: int) -> np.ndarray:
    """(falling or rising, sweep): the greatest power of A and E in the segments that overlap these samples."""
    firsts = np.arange(start - segment, stop, segment // 4).clip(0, white.shape[1] - segment)
    place = (np.arange(segment) + 0.5) / segment - 0.5
    window, sweeps = np.cos(np.pi * place), _SWEEPS[segment >= 4 * _SWEEPS]
    chirps = (window / np.linalg.norm(window) * np.exp(-1j * np.pi * np.outer(sweeps, place**2))).astype(np.complex64)
    spectra = scipy.fft.fft(white[:, firsts[:, None, None] + np.arange(segment)] * chirps)
    power = (spectra.real**2 + spectra.imag**2).sum(axis=0).max(axis=0)
    # A real series has a mirror image at negative frequencies, in which the same chirp matches a falling one.
    both = np.array([power[:, segment // 2 :].max(axis=1), power[:, : segment // 2].max(axis=1)])
    return np.pad(both, [(0, 0), (0, len(_SWEEPS) - len(sweeps))])


def _rises(white: np.ndarray, start: int, stop: int) -> bool:
    """Whether a rising chirp gathers far more of these samples of whitened A and E than any steady or falling one."""
    segments = _SEGMENTS[min(32 * (stop - start), white.shape[1]) >= _SEGMENTS].tolist()
    falling, rising = np.max([_chirp_powers(white, start, stop, segment) for segment in segments], axis=0)
    return bool(rising[_SWEEPS >= _LEAST_SWEEP].max() > _LEAST_RATIO * falling.max() + _LEAST_EXCESS)


def _loud_octaves(white: np.ndarray) -> Iterator[np.ndarray]:
    """Cycle by cycle, the power that stands out in each octave that has much. They overlap by half, from the lowest up.

    The last fifth of `white` sets the level, so that noise which is louder throughout does not count.
    """
    spectrum, first = scipy.fft.rfft(white, norm="ortho"), 6
    while first < white.shape[1] / 5:
        window = np.sqrt(np.sin(np.pi * (np.arange(first) + 0.5) / first) * np.pi / 2)
        power = (abs(scipy.fft.ifft(spectrum[:, first : 2 * first] * window, norm="ortho")) ** 2).sum(axis=0)
        power /= max(np.median(power[-first // 5 :]) / 1.7, 1)
        if (excess := np.where(power > _LOUD_POWER, power - 2, 0)).sum() > _LEAST_ENERGY + first / 5:
            yield excess
        first = round(first * math.sqrt(2))


def _moves_up(white: np.ndarray, start: int, stop: int) -> bool:
    """Whether the lowest frequencies are loud for many cycles, and before those above. A glitch has them at once."""
    length = 2 ** math.ceil(math.log2(4 * (stop - start) + _AROUND))
    end = min(stop + length // 4, white.shape[1])
    if len(octaves := list(itertools.islice(_loud_octaves(white[:, max(end - length, 0) : end]), 3))) < 3:
        return False
    middles = [(np.searchsorted(np.cumsum(excess), excess.sum() / 2) + 0.5) / len(excess) for excess in octaves]
    leads = np.rint(np.diff(middles) * len(octaves[0]))
    cycles = min(excess.sum() ** 2 / (excess**2).sum() for excess in octaves[:2])
    return bool(leads.min() >= 0 and min(leads.sum(), cycles) >= _FEWEST_CYCLES)


def of_inspirals(white: np.ndarray, cuts: np.ndarray, cadence_s: float) -> list[list[int]]:
    """The start and the stop of those cuts, and of those trains of cuts, that hold an inspiral and no glitch."""
    runs = np.split(cuts, np.flatnonzero((cuts[1:, 0] - cuts[:-1, 1]) * cadence_s > _LONGEST_PAUSE_S) + 1)
    trains = [[int(run[0, 0]), int(run[-1, 1])] for run in runs]
    return [cut for cut in cuts.tolist() if _rises(white, *cut)] + [one for one in trains if _moves_up(white, *one)]

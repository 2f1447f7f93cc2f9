"""Tells the last hours of a heavy inspiral from a glitch. Both are short and loud, but only one rises in frequency."""

import numpy as np
import scipy.fft

_SEGMENTS = 2 ** np.arange(5, 14)  # in samples
_SWEEPS = np.array([0, 4, 8, 12, 17, 22, 28, 35, 43, 52, 64])  # in Fourier bins, from a segment's start to its end
_LEAST_SWEEP = 8
_LEAST_RATIO, _LEAST_EXCESS = 1.8, 15.0  # of the best rising chirp's power over any other's. A glitch reaches 1.5.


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


def rises(white: np.ndarray, start: int, stop: int) -> bool:
    """Whether a rising chirp gathers far more of these samples of whitened A and E than any steady or falling one."""
    segments = _SEGMENTS[min(32 * (stop - start), white.shape[1]) >= _SEGMENTS].tolist()
    falling, rising = np.max([_chirp_powers(white, start, stop, segment) for segment in segments], axis=0)
    return bool(rising[_SWEEPS >= _LEAST_SWEEP].max() > _LEAST_RATIO * falling.max() + _LEAST_EXCESS)

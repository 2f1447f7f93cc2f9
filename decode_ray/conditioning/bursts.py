"""Tells the last hours of a heavy inspiral from a glitch. Both are short and loud.

But a nearly circular inspiral rises in frequency, and an eccentric one gives a burst at each periapsis, ever sooner.
"""

import numpy as np
import scipy.fft
from scipy.ndimage import gaussian_filter1d

from decode_ray.conditioning.gaps import stretches
from decode_ray.config.physics import DAY_S

_SEGMENTS = 2 ** np.arange(5, 14)  # in samples
_SWEEPS = np.array([0, 4, 8, 12, 17, 22, 28, 35, 43, 52, 64])  # in Fourier bins, from a segment's start to its end
_LEAST_SWEEP = 8
_FEWEST_CUTS, _LONGEST_PAUSE_S = 4, 2 * DAY_S  # in a train of them
_SCALES, _SMOOTHING, _LEAST_PEAK = 8, 4, 6.0  # the last is a power of A and E, whose mean in noise is 2
_RATIOS, _FEWEST_RATIOS, _MOST_LEFT = (0.85, 1.1), 5, 0.95  # of an interval to the one before, and of last to first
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


def _rises(white: np.ndarray, start: int, stop: int) -> bool:
    """Whether a rising chirp gathers far more of these samples of whitened A and E than any steady or falling one."""
    segments = _SEGMENTS[min(32 * (stop - start), white.shape[1]) >= _SEGMENTS].tolist()
    falling, rising = np.max([_chirp_powers(white, start, stop, segment) for segment in segments], axis=0)
    return bool(rising[_SWEEPS >= _LEAST_SWEEP].max() > _LEAST_RATIO * falling.max() + _LEAST_EXCESS)


def _quickens(white: np.ndarray, start: int, stop: int) -> bool:
    """Whether, on any time scale, seven bursts in a row come at intervals that are nearly equal and that shrink."""
    from scipy.signal import find_peaks  # which is slow to import, and seldom needed

    series = white[:, max(start - 3 * (stop - start), 0) : stop]
    for _ in range(_SCALES):
        power = gaussian_filter1d((series**2).sum(axis=0), _SMOOTHING)
        peaks = find_peaks(power, height=_LEAST_PEAK, distance=3 * _SMOOTHING, prominence=_LEAST_PEAK - 2)[0]
        intervals = np.diff(peaks)
        ratios = intervals[1:] / intervals[:-1]
        for first, last in stretches((ratios > _RATIOS[0]) & (ratios < _RATIOS[1])).tolist():
            if last - first >= _FEWEST_RATIOS and intervals[last] < _MOST_LEFT * intervals[first]:
                return True
        series = (series[:, :-1:2] + series[:, 1::2]) / np.sqrt(2)
    return False


def of_inspirals(white: np.ndarray, cuts: np.ndarray, cadence_s: float) -> list[list[int]]:
    """The start and the stop of those cuts, and of those trains of cuts, that hold an inspiral and no glitch."""
    runs = np.split(cuts, np.flatnonzero((cuts[1:, 0] - cuts[:-1, 1]) * cadence_s > _LONGEST_PAUSE_S) + 1)
    trains = [[int(run[0, 0]), int(run[-1, 1])] for run in runs if len(run) >= _FEWEST_CUTS]
    return [cut for cut in cuts.tolist() if _rises(white, *cut)] + [one for one in trains if _quickens(white, *one)]

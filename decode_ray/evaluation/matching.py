"""Whether a track that a search found belongs to a source that was injected."""

import math

import numpy as np
import scipy.fft

from decode_ray.compute.device import to_host
from decode_ray.physics.signal import WhitenedSignal

LEAST_TRACK_SNR = 5.0  # a track that holds less of a source was not found because of it
_SEGMENT_S = 5e4  # so the track may be off by some 10 µHz


def snr_on_track(signal: WhitenedSignal, times_s: np.ndarray, frequencies_hz: np.ndarray) -> float:
    """The SNR that the noise-free signal has along this path, in a sum of powers over short segments.

    It needs nothing but the signal, so it serves every waveform family. Times are from the signal's t = 0.
    """
    duration_s, spectrum = signal.sampling.duration_s, signal.spectrum
    low, high = (
        math.ceil(f * duration_s)
        for f in (frequencies_hz.min() - 4 / _SEGMENT_S, frequencies_hz.max() + 4 / _SEGMENT_S)
    )
    band = to_host(spectrum[:, (low := max(low, 0)) : max(high, 0)])
    if not band.size:
        return 0.0
    series = scipy.fft.ifft(band, scipy.fft.next_fast_len(high - low), norm="ortho")
    step_s = duration_s / series.shape[1]
    at_s = np.arange(series.shape[1]) * step_s
    inside = (at_s >= times_s[0]) & (at_s < times_s[-1])
    turns = np.cumsum(np.interp(at_s[inside], times_s, frequencies_hz) - low / duration_s) * step_s
    followed = series[:, inside] * np.exp(-2j * np.pi * (turns % 1).astype(np.float32))
    if not followed.size:
        return 0.0
    length = min(max(1, round(_SEGMENT_S / step_s)), followed.shape[1])
    sums = np.add.reduceat(followed, np.arange(0, followed.shape[1], length), axis=1).astype(complex)
    return math.sqrt(2 * float((abs(sums) ** 2).sum()) / length / signal.sampling.samples) * signal.unit

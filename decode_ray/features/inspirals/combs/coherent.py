"""The evidence for a comb, with all its harmonics added in phase.

An eccentric orbit radiates one burst at each periapsis, so the phases of its harmonics are linear in their number. They
also share the antenna's modulation. Their sum at the right time of periapsis is therefore one line, with the SNR of
them all.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from decode_ray.compute.device import Array, device_of, to_host
from decode_ray.conditioning.tones import is_tone

REACH = 0.55  # in ln f, to either side of a comb's centre: the harmonics that are summed

_WIDTH = 0.35  # in ln f: the standard deviation of their power
_POWER = 120.0  # the SNR² of a faint comb
_FEWEST_SAMPLES, _SAMPLES_PER_BIN = 16, 6  # of a harmonic's amplitude; the second, for each bin of a line's width
# What is tried for the errors of the radial phase, in turns over the whole time and for a harmonic at twice the centre.
_SLOPE_STEP, _BENDS = 1.6, np.array([-6.0, 0.0, 6.0])
_MOST_HARMONIC_POWER = 45.0  # as an SNR², so that no line of another source makes a comb
_MOST_OVER_MEDIAN = 4.0  # of the sum's power at any time, so that no glitch or merger does


class Harmonics(NamedTuple):
    """Those of one comb, in the bins of a Fourier transform."""

    motion: np.ndarray  # (3, harmonic): the bin at half time, and its two derivatives by the share of the time
    ratios: np.ndarray  # of each one's frequency to the centre's
    is_counted: np.ndarray  # false for one that has been taken as evidence already
    spacing_error: float  # the most that it moves a harmonic at twice the centre
    line_width: float  # a standard deviation: that of the antenna's modulation, and of the errors that they share


class Sum(NamedTuple):
    evidence: float  # the logarithm of the harmonics' Bayes factor against noise
    order: np.ndarray  # their places, by their power times that which is expected of them, since noise hides each
    is_tone: bool  # whether their sum is one unchanging sinusoid


def _phasors(turns: np.ndarray) -> np.ndarray:
    angles = (2 * np.pi * (np.rint(turns) - turns)).astype(np.float32)
    return np.asarray(np.cos(angles) + 1j * np.sin(angles))


def _capping(powers: np.ndarray, most: float) -> np.ndarray:
    """The factors on the amplitudes that leave no power above `most`."""
    return np.asarray(np.sqrt(np.minimum(most / (powers + 1e-9), 1)))


def _amplitudes(spectrum: Array, motion: np.ndarray, samples: int) -> np.ndarray:
    """(2, harmonic, time): the complex amplitudes in A and E. Their noise is white, with the spectrum's variance."""
    each = scipy.fft.next_fast_len(math.ceil(1.5 + abs(motion[1]).max() / samples))
    length, nearest = each * samples, np.rint(motion[0]).astype(int)
    bins = nearest[:, None] + scipy.fft.fftfreq(length, 1 / length).astype(int)
    series = scipy.fft.ifft(
        to_host(spectrum[:, device_of(spectrum).xp.asarray(bins % spectrum.shape[1])]), norm="ortho"
    )
    times = np.arange(length) / length
    terms = np.array([times, (times - 0.5) ** 2 / 2, (times - 0.5) ** 3 / 6])
    series *= _phasors(np.vstack([motion[0] - nearest, motion[1:]]).T @ terms)
    return np.asarray(series.reshape(2, -1, samples, each).sum(axis=-1) / np.float32(math.sqrt(each)))


def coherent_sum(spectrum: Array, harmonics: Harmonics) -> Sum:
    """`spectrum` is the Fourier transform of A and E, whose noise has unit variance."""
    samples = scipy.fft.next_fast_len(max(_FEWEST_SAMPLES, round(_SAMPLES_PER_BIN * harmonics.line_width)))
    amplitudes = _amplitudes(spectrum, harmonics.motion, samples)
    powers = 2 * (abs(amplitudes) ** 2).sum(axis=(0, 2))
    expected = np.exp(-((np.log(harmonics.ratios) / _WIDTH) ** 2) / 4)
    weights = expected * harmonics.is_counted
    weights *= _capping(powers, 4 * samples + _MOST_HARMONIC_POWER) / np.linalg.norm(weights)

    times, most = (np.arange(samples) + 0.5) / samples - 0.5, round(harmonics.spacing_error / _SLOPE_STEP)
    errors = np.arange(-most, most + 1)[:, None, None] * _SLOPE_STEP * times + _BENDS[:, None] * times**2
    tried = _phasors(errors.reshape(-1, 1, samples) * (harmonics.ratios - 1)[:, None])
    lines = scipy.fft.fft((amplitudes * weights[:, None].astype(np.float32))[:, None] * tried, norm="ortho")
    sums = scipy.fft.fft(lines, scipy.fft.next_fast_len(math.ceil(1.5 * len(weights))), axis=2)  # for each periapsis
    profile = np.exp(-((scipy.fft.fftfreq(samples, 1 / samples) / harmonics.line_width) ** 2) / 2)
    variances = (_POWER / 4 * profile / profile.sum()).astype(np.float32)

    def log_ratios(line: np.ndarray) -> np.ndarray:
        power = (line.real**2 + line.imag**2).sum(axis=0)
        return np.asarray(power @ (variances / (1 + variances)) - 2 * np.log1p(variances).sum())

    ratios = log_ratios(sums)
    best = scipy.fft.ifft(sums.reshape(2, -1, samples)[:, ratios.argmax()], norm="ortho")
    power = (abs(best) ** 2).sum(axis=0)
    capped = scipy.fft.fft(best * _capping(power, _MOST_OVER_MEDIAN * np.median(power)), norm="ortho")
    evidence = log_ratios(capped) + np.log(np.exp(ratios - ratios.max()).mean())
    is_steady = is_tone(best, np.ones(samples), times, float(np.sum(power - 2)))
    return Sum(float(evidence), np.argsort((4 * samples - powers) * expected**2, kind="stable"), is_steady)

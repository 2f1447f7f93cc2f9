"""Trains of pulses that come ever closer together.

A very eccentric orbit radiates one pulse at each periapsis. With a heavy companion there are so few that each is loud
and passes for a glitch, and the orbit changes too quickly for a harmonic to be followed. But glitches come at random,
and an instrument's periodic pulses keep their spacing.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.interpolate import BSpline
from scipy.signal import find_peaks

from decode_ray.features.inspirals.curves import Curve, smooth_path
from decode_ray.features.inspirals.exposure import Exposure
from decode_ray.features.inspirals.grouping import student_log_density
from decode_ray.features.inspirals.plunges import Plunge
from decode_ray.features.inspirals.subtraction import Heterodyne
from decode_ray.simulation.record import CLEAN_BAND

_LOWEST_HZ = 2e-5
_LEAST_POWER = 15.0  # of a pulse in A and E. Noise's mean is 2.
_PROMINENCE = 0.7  # as a share of a pulse's power
_CONTRAST = 6.0  # of the pulses' median power over that of the whole train. Two chirps that beat have 2.
_MOST_PULSES = 2000  # in a band
_FEWEST_PULSES, _LEAST_EVIDENCE = 5, 3.0
_LONGEST_CYCLES = 200.0  # of the band's centre, between two pulses. An eccentricity of 0.9 gives about 100.
_FASTEST_SHRINKING = -0.5  # the logarithm of one interval over the one before
_LEAST_SHRINKING = 0.01  # the same, from each quarter of a train to the next, beyond twice the error
# The scatter of an interval about its forecast, as shares of itself, of its change, and of a cycle at the centre.
_SCATTER, _CHANGE_SCATTER, _TIMING_CYCLES = 0.02, 0.25, 0.2
_STEP_CHANCES = 0.68, 0.13, 0.08, 0.06, 0.05  # that 1, 2 … orbits pass: pulses may be too faint, or fall in a gap
_BANDS = 10  # about, in any of which chance may give a train
_PATIENCE = 5.0  # how far the evidence may fall from its peak before a train is given up
_TIME_LEFT = 0.3  # to the plunge, over the period divided by its rate of change
_WIDEST = 10.0  # the ratio of the frequencies of one source's pulses and of its last tracks
_OFFSETS, _HARMONICS = np.arange(-3, 2, 1 / 8), 3  # those that are tried, in radial frequencies; and those listed


class Train(NamedTuple):
    evidence: float  # the logarithm of its Bayes factor against pulses that come at random, at whatever rate
    times_s: np.ndarray
    orbits: np.ndarray  # each pulse's number, which counts those that are missing
    centre_hz: float  # of the band in which it was found

    @property
    def periods_s(self) -> np.ndarray:
        return np.asarray(np.diff(self.times_s) / np.diff(self.orbits))

    @property
    def middles_s(self) -> np.ndarray:
        """The times at which it has those periods."""
        return (self.times_s[1:] + self.times_s[:-1]) / 2

    @property
    def plunge(self) -> Plunge:
        """Roughly, from the time in which its period would shrink by a factor of e."""
        slope, last_s = np.polyfit(self.middles_s - self.times_s[-1], self.periods_s, 1)
        left_s = _TIME_LEFT * max(last_s, self.periods_s[-1]) / abs(slope)
        return Plunge(float(self.times_s[-1] + left_s), float(left_s))

    def may_lead_to(self, time_s: float, frequency_hz: float) -> bool:
        """Whether that lies between the first pulse and the latest plunge, at a frequency like the pulses'."""
        plunge = self.plunge
        latest_s = plunge.time_s + 4 * plunge.error_s
        return bool(self.times_s[0] < time_s < latest_s and 1 / _WIDEST < frequency_hz / self.centre_hz < _WIDEST)


class _Band(NamedTuple):
    power: np.ndarray  # of the analytic signals of A and E
    step_s: float
    centre_hz: float


def _bands(white: np.ndarray, cadence_s: float) -> Iterator[_Band]:
    """Each spans three octaves under a smooth window, an octave below the one before."""
    spectrum, duration_s = scipy.fft.rfft(white, norm="ortho"), white.shape[1] * cadence_s
    centre_hz = CLEAN_BAND / cadence_s / 4
    while centre_hz > _LOWEST_HZ and (first := round(centre_hz * duration_s / 8**0.5)) > _FEWEST_PULSES:
        bins = np.arange(first, min(8 * first, spectrum.shape[1]), dtype=np.float32)
        window = np.sin(np.log(bins / first) * np.float32(math.pi / math.log(8)))
        length = scipy.fft.next_fast_len(math.ceil(1.5 * len(bins)))
        held = spectrum[:, first : first + len(bins)] * (window / np.linalg.norm(window))
        series = scipy.fft.ifft(held, length, norm="forward")
        yield _Band((series.real**2 + series.imag**2).sum(axis=0), duration_s / length, centre_hz)
        centre_hz /= 2


def _followed(cycles: list[float], first: int) -> tuple[float, list[int], list[int]]:
    """The train that begins with three pulses from `first` on: its evidence, its pulses, and their numbers.

    `cycles` are the pulses' times, in cycles of the band's centre. Whatever the rate of random pulses, the logarithm of
    the wait for the next has a density of at most 1 / e.
    """
    pulses, orbits, period = [first, first + 1, first + 2], [0, 1, 2], cycles[first + 2] - cycles[first + 1]
    change = math.log(period / (cycles[first + 1] - cycles[first]))
    if period > _LONGEST_CYCLES or not _FASTEST_SHRINKING < change < 2 * math.hypot(_SCATTER, _TIMING_CYCLES / period):
        return -math.inf, pulses, orbits
    evidence = best = 1 - math.log(-_FASTEST_SHRINKING)
    length = len(pulses)
    while evidence > best - _PATIENCE and (last := pulses[-1]) < len(cycles) - 1:
        scatter, options = math.hypot(_SCATTER, _CHANGE_SCATTER * change, _TIMING_CYCLES / period), []
        for passed, time in enumerate(cycles[last + 1 : last + 4]):
            steps = min(max(round((time - cycles[last]) / period), 1), len(_STEP_CHANCES))
            miss = math.log((time - cycles[last]) / steps / period) - change * (steps + 1) / 2
            gain = 1 + student_log_density(miss, scatter)
            gain += math.log(_STEP_CHANCES[steps - 1] / (1 + passed))
            options.append((gain, last + 1 + passed, steps, miss))
        gain, pulse, steps, miss = max(options)
        period *= math.exp(change * steps + miss)
        change = min(change + miss / (steps + 1), 0)
        pulses.append(pulse)
        orbits.append(orbits[-1] + steps)
        if (evidence := evidence + gain) > best:
            best, length = evidence, len(pulses)
    return best, pulses[:length], orbits[:length]


def _shrinks(train: Train) -> bool:
    """Throughout, so that periodic pulses do not pass because a few are missing or a glitch follows them."""
    periods = np.log([np.median(part) for part in np.array_split(train.periods_s, 4)])
    error = _TIMING_CYCLES / (train.centre_hz * train.periods_s.min()) / math.sqrt(len(train.orbits))
    return bool(np.diff(periods).max() < -_LEAST_SHRINKING - 2 * error)


def _trains_in(band: _Band) -> Iterator[Train]:
    power = band.power
    peaks, shapes = find_peaks(power, _LEAST_POWER, prominence=0, wlen=33)
    peaks = peaks[shapes["prominences"] > _PROMINENCE * power[peaks]]
    peaks = np.sort(peaks[np.argsort(-power[peaks], kind="stable")[:_MOST_PULSES]])
    before, after = (np.sqrt(power[peaks + side] / power[peaks]) for side in (-1, 1))
    times_s, first = (peaks + (after - before) / 2 / (2.001 - before - after)) * band.step_s, 0  # a parabola's top
    cycles = (times_s * band.centre_hz).tolist()
    while first <= len(peaks) - _FEWEST_PULSES:
        evidence, pulses, orbits = _followed(cycles, first)
        if len(pulses) < _FEWEST_PULSES or (evidence := evidence - math.log(_BANDS * len(peaks))) < _LEAST_EVIDENCE:
            first += 1
            continue
        own, first = peaks[pulses], pulses[-1]
        train = Train(evidence, times_s[pulses], np.array(orbits), band.centre_hz)
        if _shrinks(train) and np.median(power[own]) > _CONTRAST * np.median(power[own[0] : own[-1]]):
            yield train


def pulse_trains(white: np.ndarray, cadence_s: float) -> list[Train]:
    """Those in whitened A and E, the best first. Of one source's, in several bands or parts, only the best is kept."""
    trains = (train for band in _bands(white, cadence_s) for train in _trains_in(band))
    kept: list[Train] = []
    for train in sorted(trains, key=lambda train: -train.evidence):
        pairs = (pair for other in kept for pair in ((train, other), (other, train)))
        if not any(one.may_lead_to(two.times_s[-1], two.centre_hz) for one, two in pairs):
            kept.append(train)
    return kept


def harmonics_of(train: Train, white: np.ndarray, cadence_s: float) -> list[Curve]:
    """The loudest multiples of the radial frequency near its band's centre. Precession makes them fractional."""
    radial = smooth_path(train.middles_s, 1 / train.periods_s)
    exposure, curves = Exposure(white.shape[1]), []
    for multiple in (_OFFSETS + train.centre_hz * np.median(train.periods_s)).clip(1):
        spline = BSpline.construct_fast(radial.t, multiple * radial.c, radial.k)
        track = Heterodyne(train.times_s, spline, cadence_s, white, exposure)
        curves.append(Curve(train.times_s, spline, 0.0, track.powers(track.sums(white))))
    tops = find_peaks([-1, *(curve.snr for curve in curves), -1], distance=6)[0] - 1
    loudest, *others = sorted((curves[top] for top in tops), key=lambda curve: -curve.snr)[:_HARMONICS]
    return [replace(loudest, comb_evidence=train.evidence), *others]

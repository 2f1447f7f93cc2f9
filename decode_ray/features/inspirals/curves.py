"""A track that was found, as a smooth curve, and what its shape says about its source."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from decode_ray.config.physics import YEAR_S
from decode_ray.features.inspirals.bank import DOPPLER
from decode_ray.features.tracks.significance import sigmas_of_rate

_STEPS_PER_PIECE = 16  # of the spline
_ERROR_TURNS = 0.03  # in a step, of the particle filter's frequency on a marginal track
_WIDEST_DRIFTS = 2.0  # their ratio, over the part of a track that a polynomial is fitted to
_FEWEST_STEPS = 24  # in that part
CERTAIN_COMB = 5.0
_PATTERN_HZ = 2.5e-8  # by which the turning antenna pattern shifts a frequency
_LOWEST_HZ = 1e-7
_CHIRP = 5.8e-7  # ḟ / f^(11/3) of a circular binary whose chirp mass is the Sun's


def drift_hz_s(chirp_mass_msun: float, frequency_hz: float) -> float:
    """That of a circular binary."""
    return float(_CHIRP * chirp_mass_msun ** (5 / 3) * frequency_hz ** (11 / 3))


class Shape(NamedTuple):
    """A track's frequency and its first three derivatives at one time, in SI units."""

    time_s: float
    motion: np.ndarray
    errors: np.ndarray  # standard deviations, which allow for the Doppler shift

    def is_measured(self, derivative: int) -> bool:
        return bool(self.motion[derivative] > 3 * self.errors[derivative])

    @property
    def braking_index(self) -> float:
        """κ = f f̈ / ḟ², which is 11/3 for a wide circular orbit."""
        return float(self.motion[0] * self.motion[2] / (self.motion[1] ** 2 + 1e-60))

    def chirp_mass_msun(self, sigmas: float = 0.0) -> float:
        """That of a circular binary which drifts as fast, or this many standard deviations faster."""
        return float(max(self.motion[1] + sigmas * self.errors[1], 0) / _CHIRP / self.motion[0] ** (11 / 3)) ** 0.6


def smooth_path(times_s: np.ndarray, frequencies_hz: np.ndarray) -> BSpline:
    """Through the particle filter's steps, each of which knows its frequency to the inverse of its length."""
    degree = min(4, len(times_s) // 2)
    joints = times_s[np.linspace(0, len(times_s) - 1, max(len(times_s) // _STEPS_PER_PIECE, 1) + 1).astype(int)]
    knots, step_s = np.concatenate([[joints[0]] * degree, joints, [joints[-1]] * degree]), np.gradient(times_s)
    basis, weights = BSpline.construct_fast(knots, np.eye(len(joints) + degree - 1), degree)(times_s), step_s
    for _ in range(3):  # the filter strays now and then, above all where a track begins
        terms = np.linalg.lstsq(basis * weights[:, None], frequencies_hz * weights)[0]
        weights = step_s / np.hypot(1, (basis @ terms - frequencies_hz) * step_s / (2 * _ERROR_TURNS))
    return BSpline.construct_fast(knots, terms, degree)


@dataclass(frozen=True, eq=False)
class Curve:
    """One harmonic's path through time and frequency. Times are seconds from the start of the searched record."""

    edges_s: np.ndarray  # of the steps in which it was followed
    spline: BSpline  # its frequency in hertz
    evidence: float  # the logarithm of its Bayes factor against noise, allowing for all the tracks that could be
    powers: np.ndarray  # each step's part of its SNR², as measured
    is_tone: bool = False  # whether its frequency, amplitude and phase never change, as no source's do in the sky
    comb_evidence: float = 0.0  # what fainter harmonics, evenly spaced beside it, add to the evidence
    sisters: tuple["Curve", ...] = ()  # the loudest of those

    @property
    def start_s(self) -> float:
        return float(self.edges_s[0])

    @property
    def stop_s(self) -> float:
        return float(self.edges_s[-1])

    @property
    def duration_s(self) -> float:
        return self.stop_s - self.start_s

    @functools.cached_property
    def times_s(self) -> np.ndarray:
        """The middles of the steps."""
        return (self.edges_s[1:] + self.edges_s[:-1]) / 2

    @property
    def frequency_hz(self) -> float:
        """At the start."""
        return float(self.spline(self.start_s))

    @functools.cached_property
    def middle_hz(self) -> float:
        """The mean over its steps."""
        return float(self.spline(self.times_s).mean())

    @property
    def drift_hz_s(self) -> float:
        """The mean from start to stop."""
        return (float(self.spline(self.stop_s)) - self.frequency_hz) / self.duration_s

    @property
    def rise(self) -> float:
        """That of its frequency from start to stop, as a share of the first."""
        return float(self.spline(self.stop_s)) / max(self.frequency_hz, _LOWEST_HZ) - 1

    @property
    def snr(self) -> float:
        return math.sqrt(max(self.powers.sum(), 0))

    @property
    def has_comb(self) -> bool:
        return self.comb_evidence > CERTAIN_COMB

    @property
    def significance(self) -> float:
        """In Gaussian sigmas. Noise gives a Bayes factor B less than once in B years."""
        return sigmas_of_rate(-self.evidence - self.comb_evidence)

    @property
    def busy_steps(self) -> float:
        """The number of steps that its power is spread over."""
        return float(self.powers.clip(0).sum() ** 2 / max((self.powers.clip(0) ** 2).sum(), 1e-9))

    def path(self, points: int = 65) -> tuple[np.ndarray, np.ndarray]:
        """Times in seconds, and the frequencies in hertz at those times. They crowd where the track bends."""
        times_s = np.interp(np.linspace(0, len(self.powers), points), np.arange(len(self.edges_s)), self.edges_s)
        return times_s, self.spline(times_s)

    def meets(self, other: "Curve", delay_s: float = 0.0) -> bool:
        """Whether the two are one track, when the other's record starts `delay_s` after this one's."""
        times_s = self.times_s - delay_s
        apart_hz = abs(self.spline(self.times_s) - other.spline(times_s))
        common = (other.start_s < times_s) & (times_s < other.stop_s)
        together = common & (apart_hz * np.diff(self.edges_s) < 0.5)
        return bool(together.sum() >= max(min(4, len(times_s)), 0.4 * common.sum()))  # and do not merely cross

    def may_cross(self, edges_s: np.ndarray, spline: BSpline) -> bool:
        """Whether that other track crosses it, or comes within a few frequency bins of it."""
        times_s = np.union1d(edges_s, self.edges_s)
        times_s = times_s[(times_s >= max(edges_s[0], self.start_s)) & (times_s <= min(edges_s[-1], self.stop_s))]
        apart_hz, near_hz = (
            spline(times_s) - self.spline(times_s),
            8 / min(np.diff(edges_s).min(), np.diff(self.edges_s).min()),
        )
        return bool(len(times_s) and apart_hz.min() < near_hz and apart_hz.max() > -near_hz)

    def shape_near(self, step: int) -> Shape:
        """From a polynomial through the steps around this one, as far as their drifts are like its own."""
        drifts, number = abs(self.spline(self.times_s, 1)) + 1e-13, np.arange(len(self.times_s))
        unlike = np.flatnonzero(abs(np.log(drifts / drifts[step])) > math.log(_WIDEST_DRIFTS) / 2)
        first, stop = unlike[unlike < step].max(initial=-1) + 1, unlike[unlike > step].min(initial=len(drifts))
        used = ((number >= first) & (number < stop)) | (abs(number - step) <= _FEWEST_STEPS // 2)
        times_s, steps_s = self.times_s[used], np.diff(self.edges_s)[used]
        middle_s, half_s = (times_s[0] + times_s[-1]) / 2, (times_s[-1] - times_s[0] + steps_s[0]) / 2
        # The Doppler shift and the antenna's are fitted too, within their known sizes, so the errors allow for them.
        angles, frequencies_hz = 2 * np.pi * times_s / YEAR_S, self.spline(times_s)
        yearly = np.hypot(DOPPLER * 0.6 * frequencies_hz, _PATTERN_HZ) * np.exp(1j * angles)
        doppler = np.column_stack([yearly, _PATTERN_HZ * np.exp(2j * angles)]).view(float)
        degree = 5 if len(times_s) >= 12 and abs(self.drift_hz_s) * half_s > 0.03 * self.frequency_hz else 3
        basis = np.hstack([np.vander((times_s - middle_s) / half_s, degree + 1, increasing=True), doppler])
        weights = steps_s / _ERROR_TURNS
        prior = np.hstack([np.full(degree + 1, 1 / abs(frequencies_hz).max()), np.ones(4)])
        solver = np.linalg.pinv(np.vstack([basis * weights[:, None], np.diag(prior)]), 1e-15)
        terms, units = solver[:, : len(weights)] @ (frequencies_hz * weights), [1, 1, 2, 6] / half_s ** np.arange(4)
        errors = np.where(np.arange(4) <= self.spline.k, np.linalg.norm(solver[:4], axis=1) * units, np.inf)
        return Shape(middle_s, np.maximum(terms[:4] * units, [_LOWEST_HZ, *[-np.inf] * 3]), errors)

    def shape_at(self, share: float) -> Shape:
        """Where this share of its power has arrived."""
        so_far = np.cumsum(self.powers.clip(1e-9))
        return self.shape_near(int(np.searchsorted(so_far, so_far[-1] * share)))

    @functools.cached_property
    def shape(self) -> Shape:
        return self.shape_at(0.5)

    @classmethod
    def steady(cls, frequency_hz: float, snr: float, evidence: float, is_tone: bool, duration_s: float) -> "Curve":
        """A line that lasts throughout."""
        edges_s = np.linspace(0, duration_s, 17)
        spline = BSpline([0, 0, duration_s, duration_s], [frequency_hz] * 2, 1)
        return cls(edges_s, spline, evidence, np.full(16, snr**2 / 16), is_tone)

"""From a guess to the orbit whose harmonics keep in phase with the data, in ever longer segments.

Each harmonic's amplitude and phase are free in each segment, so nothing need be known of the source's angles.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from decode_ray.inference import harmonics, inspiral
from decode_ray.inference.blocks import Blocks
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.labelling import Guess
from decode_ray.inference.newton import Box, least_squares, slopes, with_phases
from decode_ray.inference.observed import Observed
from decode_ray.inference.segments import Segments
from decode_ray.inference.track_fits import UNEXPLAINED
from decode_ray.inference.track_points import TrackPoints

_WIDTHS = np.array([0.15, 0.15, 0.12, 0.03, 0.2, 3e6])
ORBIT = Box(inspiral.LOWEST, inspiral.HIGHEST, inspiral.STEPS, _WIDTHS)
PHASES = Box(*np.outer([-np.inf, np.inf, 1e-3, 1e3], np.ones(3)))
_WITH_SKY = ORBIT.joined(Box(*np.outer([-1.2, 1.2, 1e-3, 0.6], np.ones(2))))

_BLOCKS, _HARMONICS, _LEFT_OUT = 256, 32, 0.03
_SEGMENTS = (64, 32, 16, 8), (16, 8), (8,)  # in each pass over the data
_BEYOND = 2e-3
_LOOSER = 2.0  # than the tracks' errors say
_DRAWS, _MOST_OVERLAP = 3000, 0.15


class Phased(NamedTuple):
    orbit: np.ndarray
    direction: np.ndarray  # of the wave, along the ecliptic's x and y
    spread: np.ndarray  # (8, 8): a square root of the covariance that the tracks alone leave those two
    evidence: float  # the log Bayes factor against noise, with free amplitudes in segments


def within(values: np.ndarray, spread: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """What tells which rows of changes keep this orbit within its range, or very nearly."""
    low, high = ORBIT.lowest - values[:6] - _BEYOND * ORBIT.widths, ORBIT.highest - values[:6] + _BEYOND * ORBIT.widths
    return lambda changes: (((moves := changes @ spread[:6].T) > low) & (moves < high)).all(axis=1)


def _fit_tracks(observed: Observed, points: TrackPoints, guess: Guess) -> tuple[np.ndarray, np.ndarray]:
    """The guess on true trajectories, and a square root of its covariance."""
    used = guess.labels[:, 1] != UNEXPLAINED
    scales = (np.sqrt(4 / (3 + guess.misfits**2)) / points.errors_hz)[used]

    def misfits(values: np.ndarray) -> np.ndarray:
        hz = Inspiral(values, observed.tables).frequencies_hz(points.times_s[used].ravel()).reshape(3, *scales.shape)
        predicted_hz = np.einsum("ji,ijp->jp", guess.labels[used], hz) + points.doppler_hz[used] @ values[6:]
        return np.asarray((predicted_hz - points.frequencies_hz[used]) * scales).ravel()

    values, precision = least_squares(misfits, np.append(guess.orbit, guess.direction), _WITH_SKY)
    sizes, axes = np.linalg.eigh(precision)
    return values, _WITH_SKY.widths[:, None] * axes * np.minimum(_LOOSER / np.sqrt(sizes.clip(1)), 1)


class _Pass:
    """The data along one orbit's harmonics, and the changes of that orbit as straight lines in phase."""

    def __init__(self, observed: Observed, values: np.ndarray, spread: np.ndarray, reference_s: float) -> None:
        self._observed, self._values, self._spread = observed, values, spread
        orbit = Inspiral(values, observed.tables)
        self._blocks = Blocks(observed, orbit, np.append(values[6:], 0), reference_s, _BLOCKS)
        self.numbers, self.shares = harmonics.loudest(observed, orbit, self._blocks, _HARMONICS, _LEFT_OUT)
        self._profiles = harmonics.profiles(observed, orbit, self._blocks, self.numbers)[1].T
        self._profiles /= np.linalg.norm(self._profiles, axis=1, keepdims=True) + 1e-300
        self._frequencies_hz = orbit.frequencies_hz(self._blocks.times_s)
        owners = self._owners(self._frequencies_hz)
        kept, shares = np.unique(owners), np.bincount(owners, self.shares)
        self.numbers, self.shares, self._profiles = self.numbers[kept], shares[kept], self._profiles[kept]
        self._sums = self._blocks.sums(observed.window.white, observed.window.weight, self.numbers).T
        self._slopes = slopes(self._phases, values, _WITH_SKY)[1] / _WITH_SKY.widths @ spread

    def _owners(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Each harmonic, or else a louder one that a segment cannot tell it from, as happens around a slow spin.

        The two would count the same data twice.
        """
        segments_s, own_hz = (
            np.gradient(self._blocks.times_s) * _BLOCKS / _SEGMENTS[-1][-1],
            self.numbers @ frequencies_hz,
        )
        together = np.sinc((own_hz[:, None] - own_hz) * segments_s) ** 2
        overlaps = np.einsum("ijb,ib,jb->ij", together, abs(self._profiles), abs(self._profiles))
        owners = np.arange(len(overlaps))
        for j in range(1, len(overlaps)):
            if overlaps[j, (kept := np.unique(owners[:j]))].sum() > _MOST_OVERLAP:
                owners[j] = kept[overlaps[j, kept].argmax()]
        return owners

    def _phases(self, values: np.ndarray) -> np.ndarray:
        return self._blocks.phases_of(Inspiral(values, self._observed.tables), np.append(values[6:8], 0))

    def best(self, snr: float, start: np.ndarray, count: int) -> tuple[np.ndarray, float, np.ndarray]:
        """The best change in so many segments, its evidence, and each harmonic's SNR² there."""
        weights = abs(self._profiles) ** 2
        held = weights.reshape(len(weights), count, -1).sum(axis=2) + 1e-12
        expected = snr**2 * self.shares[:, None] * held / 4  # in one channel of a segment, over the noise
        gains = expected / (1 + expected)
        terms = self._sums * (self._profiles.conj() * np.repeat(np.sqrt(gains / held), _BLOCKS // count, 1))[:, None]
        segments = Segments(terms, weights, self.numbers, self._slopes, count)
        change = segments.best(start, gains, _DRAWS, within(self._values, self._spread))
        shifts_hz = np.gradient(self._slopes @ change, axis=1) / np.gradient(self._blocks.times_s).clip(1) / (2 * np.pi)
        counts = self._owners(self._frequencies_hz + shifts_hz) == np.arange(len(gains))
        evidence = (segments.powers(change[None])[0] / 2 - 2 * np.log1p(expected))[counts].sum() - change @ change / 2
        return change, float(evidence), (segments.excess(change, gains) / gains.clip(0.2)).sum(axis=1)

    def moved(self, change: np.ndarray, powers: np.ndarray) -> np.ndarray:
        """The orbit that has the phases of this change, where the harmonics have these powers."""
        weights = abs(self._profiles) ** 2 * (powers + 0.1 * powers.sum() * self.shares + 1e-3)[:, None]
        metric = np.einsum("jb,ji,jk->bik", weights, self.numbers, self.numbers)
        wanted, start = (
            self._blocks.phases + self._slopes @ change,
            np.append(self._values + self._spread @ change, [0] * 3),
        )
        box = _WITH_SKY.joined(PHASES)
        return with_phases(lambda values: self._phases(values) + values[8:, None], wanted, metric, start, box)[:8]


def follow_phases(observed: Observed, points: TrackPoints, guess: Guess, reference_s: float) -> Phased:
    values, spread = _fit_tracks(observed, points, guess)
    evidence = -np.inf
    snr = 1.3 * float(np.linalg.norm(points.snrs)) + 5  # the search finds about half of SNR²
    for counts in _SEGMENTS:
        one, change = _Pass(observed, values, spread, reference_s), np.zeros(len(values))
        for count in counts:
            change, evidence, powers = one.best(snr, change, count)
        values = one.moved(change, powers)
    return Phased(values[:6], values[6:], spread, evidence)

"""The sky position, the spin's direction, the distance and the three phases of a source whose orbit is known.

The sky comes first, with each harmonic's two polarisations left free. The rest are then found on a grid, by Fourier
transforms over the phases.
"""

import math

import numpy as np
import scipy.fft

from decode_ray.errors import SourceError
from decode_ray.inference import harmonics
from decode_ray.inference.blocks import Blocks
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.model import Antenna, block_count, strain_unit
from decode_ray.inference.newton import slopes, with_phases
from decode_ray.inference.observed import Observed
from decode_ray.inference.phasing import ORBIT, PHASES, Phased, within
from decode_ray.inference.segments import Segments
from decode_ray.physics.frames import wave_axes

_PLACES, _PLACES_AT_ONCE = 200, 25
_KEPT_PLACES, _APART, _LEAST_SHARE, _MOST_LOSS = 6, 0.45, 0.93, 15.0  # the distance is in radians
_HARMONICS, _SKY_HARMONICS, _DRAWS = 40, 12, 20_000
_VIEWS = (np.arange(12) + 0.5) * np.pi / 12
_POLARISATIONS = np.arange(6) * np.pi / 12  # a further quarter turn only changes the signal's sign
_GRID = 16, 24, 32


def _sky() -> np.ndarray:
    """Rows of colatitude and longitude, on a Fibonacci lattice."""
    number = np.arange(_PLACES) + 0.5
    return np.column_stack([np.arccos(1 - 2 * number / _PLACES), number * np.pi * (1 + 5**0.5) % math.tau])


def _orthonormal(templates: np.ndarray) -> np.ndarray:
    """The two polarisations of (place, block, channel, polarisation, harmonic), made so over blocks and channels."""

    def unit(values: np.ndarray) -> np.ndarray:
        return values / (np.sqrt((abs(values) ** 2).sum(axis=(1, 2), keepdims=True)) + 1e-30)

    first, second = unit(templates[..., 0, :]), unit(templates[..., 1, :])
    return np.stack([first, unit(second - first * (first.conj() * second).sum(axis=(1, 2), keepdims=True))], 3)


class _Orienter:
    def __init__(self, observed: Observed, phased: Phased, reference_s: float) -> None:
        self._observed, self._orbit, self._spread = observed, phased.orbit, phased.spread[:6]
        self._direction, orbit = np.append(phased.direction, 0), Inspiral(phased.orbit, observed.tables)
        self._blocks = blocks = Blocks(observed, orbit, self._direction, reference_s, 2 * block_count(observed, orbit))
        self._numbers, self._shares = harmonics.loudest(observed, orbit, blocks, _HARMONICS, 0.01)
        self._sums = blocks.sums(observed.window.white, observed.window.weight, self._numbers)
        self._antenna = Antenna(observed, orbit, blocks, self._numbers, strain_unit(orbit, 0))
        self._strain, heard = harmonics.profiles(observed, orbit, blocks, self._numbers)
        self._weights = abs(heard.T) ** 2 / ((abs(heard) ** 2).sum(axis=0)[:, None] + 1e-300)
        knots = harmonics.knots_of(blocks)
        amplitudes = harmonics.amplitudes_of(observed, orbit.orbits(knots.times_s), self._numbers)
        views, at_blocks = harmonics.Views(self._numbers), np.tensordot(knots.to_blocks, amplitudes, 1)
        self._seen = np.array([np.einsum("blj,plj->bpj", at_blocks, views(theta)) for theta in _VIEWS], np.complex64)
        by_orbit = slopes(lambda values: self._phases(values, self._direction), phased.orbit, ORBIT)[1]
        self._slopes, self._rates = (
            by_orbit / ORBIT.widths @ self._spread,
            math.tau * orbit.frequencies_hz(blocks.times_s),
        )
        self._metric = np.einsum(
            "jb,ji,jk->bik", 1e3 * self._shares[:, None] * self._weights, self._numbers, self._numbers
        )

    def _phases(self, values: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return self._blocks.phases_of(Inspiral(values, self._observed.tables), direction) - self._blocks.phases

    def _doppler(self, places: np.ndarray) -> np.ndarray:
        """(place, 3, block): the radians by which each place in the sky moves the phases."""
        directions = np.array([wave_axes(*place)[2] for place in places.tolist()]) - self._direction
        return np.asarray(-self._rates * (directions @ self._blocks.places_s.T)[:, None])

    def _terms(self, places: np.ndarray, count: int) -> np.ndarray:
        """(place, harmonic, polarisation, block): what adds up to the matched filters of so many harmonics."""
        loud, turns = np.s_[..., :count], self._numbers[:count] @ self._doppler(places)
        templates = np.array([self._antenna.circular(*place)[loud] for place in places.tolist()])
        templates = _orthonormal(templates * self._strain[loud][:, None, None].astype(np.complex64))
        turned = (self._sums[loud] * np.exp(-1j * turns.mT)[:, :, None]).astype(np.complex64)
        return np.asarray((templates.conj() * turned[:, :, :, None]).sum(axis=2).transpose(0, 3, 2, 1))

    def places(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change of orbit that suits each place, and its score."""
        doppler, terms = self._doppler(places), self._terms(places, _SKY_HARMONICS)
        numbers, weights = self._numbers[:_SKY_HARMONICS], self._weights[:_SKY_HARMONICS]
        # It begins by undoing what it can of the Doppler shift, since the data were in phase without that.
        columns = np.concatenate(
            [self._slopes, np.broadcast_to(np.eye(3)[:, None] * 1e3, (3, len(self._metric), 3))], 2
        )
        weighted = np.einsum("bik,kbu->ibu", self._metric, columns)
        precision = np.tensordot(weighted, columns, ((0, 1), (0, 1))) + np.eye(columns.shape[2])
        changes = -np.linalg.solve(precision, np.tensordot(doppler, weighted, 2).T).T[:, :-3]
        for count in (4, 2, 1):
            changes, scores = Segments(terms * count**0.5, weights, numbers, self._slopes, count).climb(changes, 3)
        return changes, scores

    def with_faint_harmonics(self, place: np.ndarray, change: np.ndarray, snr: float) -> np.ndarray:
        """The loud harmonics leave the orbit some room, within which the faint ones are in phase at one point only."""
        expected = snr**2 * self._shares[:, None] / 4
        gains = expected / (1 + expected)
        terms = self._terms(place[None], len(gains))[0] * np.sqrt(gains)[..., None]
        segments = Segments(terms, self._weights, self._numbers, self._slopes, 1)
        return segments.best(change, gains, _DRAWS, within(self._orbit, self._spread))

    def values(self, place: np.ndarray, change: np.ndarray) -> tuple[float, np.ndarray]:
        """The best log-likelihood on the grid at this place, and its fourteen values."""
        lead = self._doppler(place[None])[0] + self._slopes @ change
        sums = self._sums * np.exp(-1j * (self._numbers @ lead).T)[:, None]
        templates = (
            self._antenna.circular(*place) * self._seen[:, :, None]
        )  # (view, block, channel, polarisation, harmonic)
        matches = np.einsum("vbcpj,bcj->vpj", templates.conj(), sums.astype(np.complex64))
        own = (abs(templates) ** 2).sum(axis=(1, 2, 3, 4))
        mixed = (templates[:, :, :, 0] * templates[:, :, :, 1].conj()).sum(axis=(1, 2, 3))
        grid = np.zeros((*matches.shape[:2], *_GRID), np.complex64)
        for j, (m, k, n) in enumerate((self._numbers % _GRID).tolist()):
            grid[..., m, k, n] += matches[..., j]
        grid = scipy.fft.fftn(grid, axes=(2, 3, 4))
        overlaps = (
            (grid[:, 0] + grid[:, 1].conj()) * np.exp(-2j * _POLARISATIONS).astype(np.complex64).reshape(-1, 1, 1, 1, 1)
        ).real
        norms = np.sqrt(own + 2 * (mixed * np.exp(4j * _POLARISATIONS)[:, None]).real)
        snrs = abs(overlaps) / norms[..., None, None, None].astype(np.float32)
        best = np.unravel_index(snrs.argmax(), snrs.shape)
        if not snrs[best] > 0:
            raise SourceError("the record has no data where this orbit radiates")
        polarisation = _POLARISATIONS[best[0]] + (overlaps[best] < 0) * np.pi / 2
        phases, direction = math.tau * np.array(best[2:]) / _GRID, wave_axes(*place)[2]
        start, box = np.append(self._orbit + self._spread @ change, [0] * 3), ORBIT.joined(PHASES)
        fitted = with_phases(
            lambda values: self._phases(values, direction) + values[6:, None], lead, self._metric, start, box
        )
        angles = *place, _VIEWS[best[1]], polarisation, math.log(norms[best[:2]] / snrs[best])
        return float(snrs[best]) ** 2 / 2, np.concatenate([fitted[:6], angles, phases + fitted[6:]])


def orient(observed: Observed, phased: Phased, reference_s: float) -> list[np.ndarray]:
    """The fourteen values at each likely place in the sky, best first."""
    orienter, sky = _Orienter(observed, phased, reference_s), _sky()
    parts = [orienter.places(sky[first : first + _PLACES_AT_ONCE]) for first in range(0, _PLACES, _PLACES_AT_ONCE)]
    changes, scores = map(np.concatenate, zip(*parts, strict=True))
    directions = np.array([wave_axes(*place)[2] for place in sky.tolist()])
    kept: list[int] = []
    for place in np.argsort(-scores).tolist():
        if len(kept) < _KEPT_PLACES and scores[place] > _LEAST_SHARE * scores.max() - _MOST_LOSS:
            kept += [place] * bool((directions[kept] @ directions[place] < math.cos(_APART)).all())
    snr = math.sqrt(2 * max(scores.max(), 1))
    found = [orienter.values(sky[i], orienter.with_faint_harmonics(sky[i], changes[i], snr)) for i in kept]
    return [values for _, values in sorted(found, key=lambda one: -one[0])]

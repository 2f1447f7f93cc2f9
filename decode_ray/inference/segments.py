"""The power of harmonics in segments, each with a free amplitude and phase, as a function of small changes of orbit."""

from collections.abc import Callable

import numpy as np

from decode_ray.compute.caching import vectorised
from decode_ray.compute.kernels import cos_sin, f32
from decode_ray.conditioning.covariance import gaussian_sigmas

_LEAST_SIGMAS, _WIDER, _CLIMBED = 4.0, 2.0, 12


@vectorised
def _powers(parts: np.ndarray, numbers: np.ndarray, turns: np.ndarray, segments: int) -> np.ndarray:
    """`parts` is (harmonic, 4, place in the segment, segment), and `turns` is (trial, 3, place, segment)."""
    powers, sums = np.zeros(len(turns), np.float32), np.empty((4, parts.shape[3]), np.float32)
    for trial in range(len(turns)):
        for j in range(len(parts)):
            m, k, n = numbers[j]
            sums[:] = 0
            for place in range(parts.shape[2]):
                nodal, polar, radial = turns[trial, 0, place], turns[trial, 1, place], turns[trial, 2, place]
                a, b, c, d = parts[j, 0, place], parts[j, 1, place], parts[j, 2, place], parts[j, 3, place]
                for i in range(len(a)):
                    cos, sin = cos_sin(m * nodal[i] + k * polar[i] + n * radial[i])
                    sums[0, i] += a[i] * cos + b[i] * sin
                    sums[1, i] += b[i] * cos - a[i] * sin
                    sums[2, i] += c[i] * cos + d[i] * sin
                    sums[3, i] += d[i] * cos - c[i] * sin
            joined = sums.shape[1] // segments
            for row in range(4):
                for segment in range(segments):
                    total = f32(0)
                    for i in range(joined):
                        total += sums[row, segment * joined + i]
                    powers[trial] += total * total
    return powers


class Segments:
    """Half the power is a log-likelihood ratio. The changes u have a standard normal prior.

    Args:
        terms: (..., harmonic, 2, block): the data times their template's conjugate. A segment's sum is its SNR.
        weights: (harmonic, block): the template's power.
        numbers: (harmonic, 3).
        slopes: (3, block, u): the radians by which each change moves the three phases.
        count: The number of segments, a power of two.
    """

    def __init__(
        self, terms: np.ndarray, weights: np.ndarray, numbers: np.ndarray, slopes: np.ndarray, count: int
    ) -> None:
        self._terms, self._numbers, self._slopes, self._count = terms.astype(np.complex64), numbers, slopes, count
        weights = weights.reshape(len(numbers), count, -1, 1) + 1e-12 * weights.max()
        weights = weights / weights.sum(axis=2, keepdims=True)
        moves = np.tensordot(numbers, slopes, 1).reshape(*weights.shape[:3], -1)
        self._moves = moves - (weights * moves).sum(axis=2, keepdims=True)  # (harmonic, segment, block, u)
        self._spreads = (weights * self._moves).mT @ self._moves

    def _turned(self, changes: np.ndarray) -> np.ndarray:
        angles = (changes @ self._moves.reshape(-1, changes.shape[1]).T).astype(np.float32)
        phasors = np.empty(angles.shape, np.complex64)
        phasors.real, phasors.imag = np.cos(angles), -np.sin(angles)
        turned = self._terms * phasors.reshape(len(changes), len(self._numbers), 1, -1)
        return turned.reshape(*turned.shape[:3], self._count, -1)

    def powers(self, changes: np.ndarray) -> np.ndarray:
        """(trial, harmonic, segment)."""
        return np.asarray((abs(self._turned(changes).sum(axis=-1)) ** 2).sum(axis=2))

    def precision(self, powers: np.ndarray) -> np.ndarray:
        """(trial, u, u): what segments of these powers tell of the changes, with the prior."""
        return np.asarray(np.tensordot(powers, self._spreads, 2) + np.eye(self._slopes.shape[-1]))

    def scores(self, changes: np.ndarray) -> np.ndarray:
        """The log posterior of each of very many trials. The terms must be the same for all."""
        lanes = max(self._count, 16)
        parts = np.stack([self._terms.real, self._terms.imag], 2).reshape(len(self._numbers), 4, lanes, -1).mT
        slopes = self._slopes.reshape(3, lanes, -1, changes.shape[1]).swapaxes(1, 2) / (2 * np.pi)
        turns = (changes @ slopes.reshape(-1, changes.shape[1]).T).astype(np.float32).reshape(-1, *slopes.shape[:3])
        powers = _powers(parts.copy(), self._numbers.astype(np.float32), turns, self._count)
        return np.asarray(powers - (changes**2).sum(axis=1)) / 2

    def climb(self, changes: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray]:
        """Each trial after so many steps of Fisher's scoring, and its log posterior there."""
        for _ in range(rounds):
            sums = (turned := self._turned(changes)).sum(axis=-1, keepdims=True)
            pulls = (sums.conj() * turned).imag.sum(axis=2).reshape(len(changes), -1)
            gradient = pulls @ self._moves.reshape(-1, changes.shape[1]) - changes
            precision = self.precision((abs(sums[..., 0]) ** 2).sum(axis=2))
            changes = changes + np.linalg.solve(precision, gradient[..., None])[..., 0]
        return changes, (self.powers(changes).sum(axis=(1, 2)) - (changes**2).sum(axis=1)) / 2

    def excess(self, change: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """(harmonic, segment): the power above noise, of those that stand out. `gains` are the terms' noise powers."""
        powers, dof = self.powers(change[None])[0], 2 * gains.sum(axis=1) ** 2 / (gains**2).sum(axis=1)
        stands_out = gaussian_sigmas(powers.sum(axis=1) / (4 * gains.sum(axis=1)), dof) > _LEAST_SIGMAS
        return np.asarray((powers - 4 * gains).clip(0) * stands_out[:, None])

    def best(
        self, start: np.ndarray, gains: np.ndarray, draws: int, is_allowed: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The best change.

        The trials spread as far as those harmonics allow that stand out already, so they may bring in others.
        """
        start = climbed[0] if is_allowed(climbed := self.climb(start[None], 3)[0])[0] else start
        sizes, axes = np.linalg.eigh(self.precision(self.excess(start, gains)))
        spread = np.minimum(_WIDER / np.sqrt(sizes.clip(1)), 1)
        trials = start + np.random.default_rng(self._count).standard_normal((draws, len(start))) * spread @ axes.T
        trials = np.vstack([start, trials[is_allowed(trials)]])
        trials = np.vstack([start, trials[np.argsort(-self.scores(trials))[:_CLIMBED]]])
        climbed = self.climb(trials, 6)[0]
        changes, scores = self.climb(np.where(is_allowed(climbed)[:, None], climbed, trials), 0)
        return np.asarray(changes[scores.argmax()])

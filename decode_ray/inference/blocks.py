"""A whitened record, reduced to its sums along a few harmonics over blocks of time."""

import numpy as np

from decode_ray.features.inspirals.subtraction import block_sums, phase_cubics
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.observed import Observed

_PIECES = 256  # at least, in each of which a harmonic's phase is a cubic
_RATE_STEP_S = 20.0


class Blocks:
    """They follow one inspiral, whose wave travels in `direction`. Phases are counted from `reference_s`.

    A sum is scaled so that noise gives its real and its imaginary part a variance of 1. A wave Re[c exp(i phase)] in
    the whitened record then gives c times `sizes`.
    """

    def __init__(
        self, observed: Observed, inspiral: Inspiral, direction: np.ndarray, reference_s: float, count: int
    ) -> None:
        self._reference_s, pieces = reference_s, -(-_PIECES // count)
        cadence_s = observed.simulation.sampling.cadence_s
        self._edges = (inspiral.divided(observed.end_s, count * pieces) / cadence_s).astype(np.int64)
        exposures = np.diff(observed.exposures[self._edges]).reshape(count, pieces) + 1e-9
        middles_s = (self._edges[1:] + self._edges[:-1]).reshape(count, pieces) * cadence_s / 2
        self.times_s, self.sizes = np.average(middles_s, 1, exposures), np.sqrt(exposures.sum(axis=1) / 2)
        self.places_s = observed.response.centre_s(self.times_s)
        self.phases = self.phases_of(inspiral, direction)

        edges_s = self._edges * cadence_s + _RATE_STEP_S * np.array([[0], [-1], [1]])
        retarded_s = edges_s - observed.response.centre_s(edges_s) @ direction
        turns = self._from_reference(inspiral, retarded_s.ravel()).reshape(3, 3, -1) / (2 * np.pi)
        self._turns, self._rates = turns[:, 0], (turns[:, 2] - turns[:, 1]) * cadence_s / (2 * _RATE_STEP_S)

    def _from_reference(self, inspiral: Inspiral, times_s: np.ndarray) -> np.ndarray:
        phases = inspiral.phases(np.append(times_s, self._reference_s))
        return phases[:, :-1] - phases[:, -1:]

    def phases_of(self, inspiral: Inspiral, direction: np.ndarray) -> np.ndarray:
        """(3, block): those that any inspiral has at the constellation, in the middle of each block."""
        return self._from_reference(inspiral, self.times_s - self.places_s @ direction)

    def sums(self, white: np.ndarray, weight: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """(block, 2, harmonic) complex: A and E along each row (m, k, n)."""
        weighted = white * weight
        sums = np.array([
            block_sums(weighted, self._edges, phase_cubics(self._edges, row @ self._turns, row @ self._rates))
            for row in numbers
        ])  # fmt: skip
        sums = sums.view(complex).reshape(len(numbers), len(self.sizes), -1, 2).sum(axis=2)
        return np.asarray(sums.transpose(1, 2, 0) / self.sizes[:, None, None] * (self.sizes > 0.1)[:, None, None])

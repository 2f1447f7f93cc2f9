"""The source that fits sums along harmonics best, by Levenberg and Marquardt's method with curved steps."""

from typing import NamedTuple

import numpy as np

from decode_ray.inference.model import Model
from decode_ray.inference.newton import bounded_step, with_phases
from decode_ray.inference.parameters import BOX

_ROUNDS, _SETTLED = 25, 0.02
_DAMPINGS = 1, 10, 1e2, 1e3, 1e4, 1e6


class Maximum(NamedTuple):
    values: np.ndarray
    log_likelihood: float
    precision: np.ndarray  # in units of the box's widths, which also stand for a prior

    @property
    def covariance(self) -> np.ndarray:
        return np.asarray(np.linalg.inv(self.precision) * np.outer(BOX.widths, BOX.widths))


def log_likelihood(signal: np.ndarray, sums: np.ndarray) -> float:
    return float(np.vdot(signal, sums - signal / 2).real)


def phase_metric(signal: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(block, 3, 3): the χ² that errors in the three phases cost."""
    return np.asarray(np.einsum("bj,ji,jk->bik", (abs(signal) ** 2).sum(axis=1), numbers, numbers))


def maximise(model: Model, sums: np.ndarray, values: np.ndarray, rounds: int = _ROUNDS) -> Maximum:
    first, identity = 0, np.eye(len(values))
    for _ in range(rounds):
        signal, derivatives, phase_slopes = model.linearised(values)
        flat, here = derivatives.reshape(-1, len(values)), log_likelihood(signal, sums)
        fisher, gradient = (flat.conj().T @ flat).real, ((sums - signal).ravel().conj() @ flat).real
        best = Maximum(values, here, fisher + identity)
        for number in range(first, len(_DAMPINGS)):
            step = bounded_step(fisher + _DAMPINGS[number] * identity, gradient, values, BOX)
            wanted, metric = model.phases(values) + phase_slopes @ step, phase_metric(signal, model.numbers)
            moved = with_phases(model.phases, wanted, metric, values + step * BOX.widths, BOX)
            if (there := log_likelihood(model.signal(moved), sums)) > here:
                best, values, first = best._replace(values=moved, log_likelihood=there), moved, max(number - 1, 0)
                break
        if best.log_likelihood < here + _SETTLED:
            break
    return best

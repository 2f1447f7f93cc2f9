"""The source that fits sums along harmonics best, by Levenberg and Marquardt's method with curved steps."""

from typing import NamedTuple

import numpy as np

from decode_ray.inference.model import Model
from decode_ray.inference.newton import bounded_step, with_phases
from decode_ray.inference.parameters import BOX

_ROUNDS, _SETTLED = 25, 0.02
_MIDDLE, _WIDENINGS, _WIDENING_ROUNDS = (0.25, 0.92), 9, 4  # the first is in shares of SNR², from the start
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


def maximise(
    model: Model, sums: np.ndarray, values: np.ndarray, rounds: int = _ROUNDS, blocks: slice = slice(None)
) -> Maximum:
    """Only these `blocks` count."""
    first, identity, counts = 0, np.eye(len(values)), np.zeros((len(sums), 1, 1), np.float32)
    counts[blocks] = 1
    for _ in range(rounds):
        signal, derivatives, phase_slopes = model.linearised(values)
        signal, derivatives = signal * counts, derivatives * counts[..., None]
        flat, here = derivatives.reshape(-1, len(values)), log_likelihood(signal, sums)
        fisher, gradient = (flat.conj().T @ flat).real, ((sums - signal).ravel().conj() @ flat).real
        best = Maximum(values, here, fisher + identity)
        for number in range(first, len(_DAMPINGS)):
            step = bounded_step(fisher + _DAMPINGS[number] * identity, gradient, values, BOX)
            wanted, metric = model.phases(values) + phase_slopes @ step, phase_metric(signal, model.numbers)
            moved = with_phases(model.phases, wanted, metric, values + step * BOX.widths, BOX)
            if (there := log_likelihood(model.signal(moved) * counts, sums)) > here:
                best, values, first = best._replace(values=moved, log_likelihood=there), moved, max(number - 1, 0)
                break
        if best.log_likelihood < here + _SETTLED:
            break
    return best


def maximise_outwards(model: Model, sums: np.ndarray, values: np.ndarray) -> Maximum:
    """Begin with the loud middle of the signal, and take in its start and its end little by little.

    A fit can hold the loud part and slip whole cycles in the rest, where no small step mends it.
    """
    so_far = np.cumsum((abs(model.signal(values)) ** 2).sum(axis=(1, 2)))
    first, last = np.searchsorted(so_far / so_far[-1], _MIDDLE)
    middle, *wider, _ = np.linspace([first, last + 1], [0, len(so_far)], _WIDENINGS).round().astype(int)
    values = maximise(model, sums, values, blocks=slice(*middle)).values
    for ends in wider:
        values = maximise(model, sums, values, _WIDENING_ROUNDS, slice(*ends)).values
    return maximise(model, sums, values)

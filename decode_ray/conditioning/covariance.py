"""The 2×2 covariance of A and E, as four real numbers along the first axis of an array.

The numbers (s₀, s₁, s₂, s₃) stand for the Hermitian matrix [[s₀ + s₁, s₂ + i s₃], [s₂ − i s₃, s₀ − s₁]], as Stokes
parameters do for light. Its eigenvalues are s₀ ± |s|, with s = (s₁, s₂, s₃), so its functions have closed forms.
"""

import numpy as np

from decode_ray.compute.caching import compiled

_TINY = 1e-12


def _outer_products(a: np.ndarray, e: np.ndarray, scale: float, out: np.ndarray) -> None:
    half = np.float32(scale / 2)
    for row in range(len(a)):
        for k in range(a.shape[1]):
            x, y = a[row, k], e[row, k]
            first, second = x.real * x.real + x.imag * x.imag, y.real * y.real + y.imag * y.imag
            out[0, row, k], out[1, row, k] = half * (first + second), half * (first - second)
            out[2, row, k] = (half + half) * (x.real * y.real + x.imag * y.imag)
            out[3, row, k] = (half + half) * (x.imag * y.real - x.real * y.imag)


_fill_moments = compiled(_outer_products, nogil=True)


def moments(pair: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """The outer product of each complex (A, E) with itself, times `scale`: (4, ...) from (2, ...)."""
    rows = pair.reshape(2, -1, pair.shape[-1])
    result = np.empty((4, *rows.shape[1:]), pair.real.dtype)
    _fill_moments(rows[0], rows[1], scale, result)
    return result.reshape(4, *pair.shape[1:])


def _length(matrix: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("k...,k...->...", matrix[1:], matrix[1:]) + _TINY**2)


def logarithm(matrix: np.ndarray) -> np.ndarray:
    length = _length(matrix)
    high, low = (np.log(np.maximum(matrix[0] + side * length, 1e-6 * matrix[0] + _TINY)) for side in (1, -1))
    return np.array([(high + low) / 2, *(matrix[1:] * ((high - low) / 2 / length))])


def inverse_root(log_covariance: np.ndarray) -> np.ndarray:
    """C^(−1/2), from log C. Of all the matrices that whiten, it mixes A and E least."""
    length, scale = _length(log_covariance), np.exp(-log_covariance[0] / 2)
    return np.array([scale * np.cosh(length / 2), *(log_covariance[1:] * (-scale * np.sinh(length / 2) / length))])


def sandwiched(gain: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """G M G: the covariance of data of covariance M, once they are multiplied by G."""
    along = np.einsum("k...,k...->...", gain[1:], matrix[1:])
    square = np.einsum("k...,k...->...", gain[1:], gain[1:])
    vector = (gain[0] ** 2 - square) * matrix[1:] + 2 * (gain[0] * matrix[0] + along) * gain[1:]
    return np.array([(gain[0] ** 2 + square) * matrix[0] + 2 * gain[0] * along, *vector])


def multiply(gain: np.ndarray, pair: np.ndarray) -> None:
    """Multiply each complex (A, E) by its matrix, in place."""
    cross = np.empty(gain.shape[1:], pair.dtype)
    cross.real, cross.imag = gain[2], gain[3]
    from_e, from_a = cross * pair[1], cross.conj() * pair[0]
    pair[0] *= gain[0] + gain[1]
    pair[0] += from_e
    pair[1] *= gain[0] - gain[1]
    pair[1] += from_a


def gaussian_sigmas(ratio: np.ndarray, count: np.ndarray | float) -> np.ndarray:
    """Wilson and Hilferty's normal form of a mean of `count` powers that is `ratio` times its expectation."""
    return (np.cbrt(ratio) - 1 + 1 / (9 * count)) * np.sqrt(9 * count)

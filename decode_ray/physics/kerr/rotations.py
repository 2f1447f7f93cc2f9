"""Wigner's matrices, which turn multipoles from one frame to another, and the spin-weighted spherical harmonics."""

import functools
import math

import numpy as np


@functools.cache
def _axes(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of the angular momentum about y."""
    m = np.arange(-degree, degree)
    raising = np.diag(np.sqrt(degree * (degree + 1) - m * (m + 1.0)), -1)
    return np.linalg.eigh((raising - raising.T) / 2j)


def wigner_d(degree: int, angle: np.ndarray | float) -> np.ndarray:
    """d^l_{m m′} of each angle, (..., m, m′), where both run from −l to l."""
    values, vectors = _axes(degree)
    return np.asarray(
        ((vectors * np.exp(-1j * np.multiply.outer(angle, values))[..., None, :]) @ vectors.conj().T).real
    )


def spherical_harmonics(degree: int, theta: float) -> np.ndarray:
    """₋₂Y_lm(θ, 0), for m from −l to l."""
    return math.sqrt((2 * degree + 1) / (4 * math.pi)) * wigner_d(degree, theta)[:, degree + 2]

"""From a node's mode amplitudes to the slowly varying coefficients C that `kerr.amplitudes` defines."""

import numpy as np
import scipy.fft

from decode_ray.physics.kerr.building.teukolsky import Solution
from decode_ray.physics.kerr.radial_cycle import radial_cycle, radial_rates
from decode_ray.physics.kerr.rotations import wigner_d

MOST_DEGREE, MOST_K, MOST_J = 12, 16, 14
SHAPE = MOST_DEGREE + 1, 2 * MOST_DEGREE + 1, MOST_K + 1, 2 * MOST_J + 1  # of l, m′, k and j
OFFSETS = np.array([0, MOST_DEGREE, 0, MOST_J])


def all_modes(solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """r (h₊ − i h×) in the modes of both signs of frequency, with their phases counted from the orbit's lowest point.

    That is the convention of Wigner's matrices, in which an amplitude is continuous through polar orbits. The overall
    sign, which is opposite to pybhpt's, is that of the quadrupole formula.
    """
    modes = solution.modes.astype(int)
    degree, m, k, _ = modes.T
    amplitudes = -solution.amplitudes * (-1.0) ** (k + m * (solution.orbit[3] > 0))
    mirrored = amplitudes.conj() * (-1.0) ** (degree + m + k)
    return np.vstack([modes, modes * [1, -1, -1, -1]]), np.concatenate([amplitudes, mirrored])


def multipoles(solution: Solution) -> np.ndarray:
    """p C, in an array of `SHAPE`."""
    modes, amplitudes = all_modes(solution)
    kept = (modes[:, 0] <= MOST_DEGREE) & (modes[:, 2] >= 0) & (modes[:, 2] <= MOST_K)
    modes, amplitudes = modes[kept], amplitudes[kept]
    rows, row = np.unique(np.ravel_multi_index((modes + OFFSETS)[:, :3].T, SHAPE[:3]), return_inverse=True)
    degree, m, k = np.unravel_index(rows, SHAPE[:3])

    a, p, e, x = solution.orbit
    means, fastest, _ = radial_rates(a, p, e, x)
    reach = abs(modes[:, 3]).max() + (MOST_J * fastest[2] + MOST_DEGREE * (fastest - means)[:2].sum()) / means[2]
    points = 2 * scipy.fft.next_fast_len(int(0.6 * reach) + 16)
    spectra = np.zeros((len(rows), points), complex)
    spectra[row, modes[:, 3] % points] = amplitudes
    nodes, polar, radial = radial_cycle(a, p, e, x, points)
    anomaly = radial + np.arange(points) * (2 * np.pi / points)
    measure = 1 + scipy.fft.irfft(scipy.fft.rfft(radial) * 1j * np.arange(points // 2 + 1))  # dχ over its mean
    unwound = scipy.fft.fft(spectra) * np.exp(1j * (np.outer(m - MOST_DEGREE, nodes) + np.outer(k, polar)))
    result = np.zeros(SHAPE, complex)
    result[degree, m, k] = unwound * (p * measure / points) @ np.exp(1j * np.outer(anomaly, range(-MOST_J, MOST_J + 1)))
    for one in range(2, degree.max() + 1):
        block = result[one, MOST_DEGREE - one : MOST_DEGREE + one + 1]
        block[:] = np.tensordot(wigner_d(one, np.arccos(x)), block, (0, 0))
    return result

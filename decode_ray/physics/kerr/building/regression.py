"""Chebyshev series in several coordinates, fitted to scattered nodes."""

import numpy as np
import scipy.linalg

from decode_ray.physics.kerr.coordinates import MOST_DEGREE


def lowest_degrees(decay: tuple[float, ...], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` products of polynomials that are expected to matter most, and the expected size of each.

    A smooth function's coefficients fall geometrically, by exp(−`decay`) for each degree in a coordinate.
    """
    degrees = np.indices([min(round(24 / rate), MOST_DEGREE) + 1 for rate in decay]).reshape(len(decay), -1).T
    fall = degrees @ decay
    order = np.argsort(fall, kind="stable")[:count]
    return degrees[order], np.exp(-fall[order])


def regress(design: np.ndarray, targets: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most probable coefficients, and the Cholesky factor of their precision in units of `sizes`.

    The targets' errors must be scaled to 1. Each coefficient has a Gaussian prior of its expected size, so there may be
    fewer nodes than coefficients.
    """
    scaled = design * sizes
    factor = scipy.linalg.cholesky(scaled.T @ scaled + np.eye(len(sizes)), lower=True, check_finite=False)
    return (scipy.linalg.cho_solve((factor, True), scaled.T @ targets, check_finite=False).T * sizes).T, factor


def regress_adaptively(
    design: np.ndarray, targets: np.ndarray, degrees: np.ndarray, sizes: np.ndarray, rounds: int = 6
) -> tuple[np.ndarray, np.ndarray]:
    """As `regress`, with the expected sizes learnt from the fit. Also each node's residual in a fit without it.

    After each round, a coefficient's size is estimated from its neighbours in degree (MacKay's evidence update).
    """
    near = (abs(degrees[:, None].astype(np.int8) - degrees.astype(np.int8)).sum(axis=2) <= 1).astype(np.float32)
    for left in range(rounds, -1, -1):
        coefficients, factor = regress(design, targets, sizes)
        inverse = scipy.linalg.lapack.dtrtri(factor, lower=True)[0]
        if left:
            determined = 1 - (inverse**2).sum(axis=0)
            sizes = sizes * np.sqrt((near @ (coefficients / sizes) ** 2 + 0.3) / (near @ determined + 0.3))
    leverage = (((design * sizes) @ inverse.T) ** 2).sum(axis=1)
    return coefficients, (targets - design @ coefficients) / (1 - leverage)

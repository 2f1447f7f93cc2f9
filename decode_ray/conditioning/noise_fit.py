"""The noise's spectral matrix, estimated from the record itself."""

import functools

import numpy as np
from scipy.interpolate import BSpline

from decode_ray.conditioning import covariance

LOWEST_BIN = 8  # slower than this, a record says nothing that can be told from a drift
_BANDS_PER_KNOT = 6
_CLIP = 8.0
_COHERENCE_THRESHOLD = 4.0  # σ
_COHERENCE_STEP = 0.1  # its expected change from one spline to the next
_COHERENCE_ROUNDS = 5


@functools.lru_cache(maxsize=4)
def _bands(top_bin: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Edges and centres of narrow bands, and the cubic splines, far smoother, that are fitted to them."""
    starts = [LOWEST_BIN]
    while (last := starts[-1]) < top_bin:
        starts.append(last + int(max(min(last / 6, 48), min(last / 32, top_bin / 300), 4)))
    edges = np.array([*starts[:-2], top_bin])
    centres = np.sqrt((edges[:-1] - 0.5) * (edges[1:] - 0.5))
    inner = centres[2 * _BANDS_PER_KNOT : -_BANDS_PER_KNOT : _BANDS_PER_KNOT]
    knots = np.log([*[centres[0]] * 4, *inner, *[centres[-1]] * 4])
    return edges, centres, BSpline.design_matrix(np.log(centres), knots, 3).toarray()


def _least_squares(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """By the normal equations, which B-splines keep well conditioned."""
    return np.linalg.solve(design.T @ design, design.T @ values)


def _smooth(levels: np.ndarray, errors: np.ndarray, splines: np.ndarray) -> np.ndarray:
    """A smooth fit to the bands' log levels, which gives way only where they depart from it by over 5 σ."""
    weights = 1 / errors
    for _ in range(3):
        fit = splines @ _least_squares(splines * weights[:, None], levels * weights)
        misfit = (levels - fit) / errors
        weights = 1 / errors / np.sqrt(np.maximum(abs(misfit) / 3, 1))
    return fit + errors * misfit * np.clip(abs(misfit) / 5 - 1, 0, 1)


def _between_edges(values: np.ndarray, top_bin: int) -> np.ndarray:
    """Rows of values at the bands' edges, interpolated to every bin from `LOWEST_BIN` on."""
    edges, values = _bands(top_bin)[0], values.astype(np.float32)
    counts = np.diff(edges)
    result = np.repeat(np.diff(values) / counts.astype(np.float32), counts, axis=1)
    result *= np.arange(LOWEST_BIN, top_bin, dtype=np.float32) - np.repeat(edges[:-1].astype(np.float32), counts)
    result += np.repeat(values[:, :-1], counts, axis=1)
    return result


def fit_gain(spectrum: np.ndarray, top_bin: int, duty: float, rough: bool) -> np.ndarray:
    """The gain that brings each bin below `top_bin` to a mean power of 1, and the rest to 0.

    A `rough` fit averages the logarithm, which copes with any slope and ignores lines. Once the spectrum is nearly
    flat, a clipped mean is more precise.
    """
    edges, centres, splines = _bands(top_bin)
    counts = np.diff(edges)
    power = spectrum.real[:, :top_bin] ** 2 + spectrum.imag[:, :top_bin] ** 2
    if rough:
        levels = np.add.reduceat(np.log(power + np.float32(1e-30)), edges[:-1], axis=1) / counts + np.euler_gamma
    else:
        means = np.add.reduceat(np.minimum(power, _CLIP), edges[:-1], axis=1) / counts / (1 - np.exp(-_CLIP))
        levels = np.log(means + 1e-30) + 0.5 / counts
    errors = (np.pi / np.sqrt(6) if rough else 1) / np.sqrt(counts * duty)
    gain = np.zeros(spectrum.shape, np.float32)
    fits = [np.interp(np.log(edges), np.log(centres), _smooth(level, errors, splines)) for level in levels]
    gain[:, LOWEST_BIN:top_bin] = _between_edges(np.exp(-np.array(fits) / 2), top_bin)
    return gain


def _coherence(spectrum: np.ndarray, top_bin: int, duty: float) -> np.ndarray | None:
    """The real and imaginary parts of the coherence of A and E at the bands' edges. None if it is not significant."""
    edges, centres, splines = _bands(top_bin)
    pair = spectrum[:, :top_bin]
    power = (pair.real**2 + pair.imag**2).sum(axis=0)
    is_noise = power < 2 * _CLIP  # a line is polarised, and must not count
    totals = np.add.reduceat(power * is_noise, edges[:-1]) / 2 + 1e-30
    coherence = np.add.reduceat(pair[0] * pair[1].conj() * is_noise, edges[:-1]) / totals
    weights = np.sqrt(2 * np.diff(edges) * duty)[:, None]
    # Where a spline spans few bins, it is held near its neighbours, and so cannot follow a slow inspiral's harmonics.
    stiffness = np.diff(np.eye(splines.shape[1]), axis=0) / _COHERENCE_STEP
    measured = np.vstack([np.column_stack([coherence.real, coherence.imag]) * weights, np.zeros((len(stiffness), 2))])
    fit = splines @ _least_squares(np.vstack([splines * weights, stiffness]), measured)
    terms = splines.shape[1]
    if covariance.gaussian_sigmas(np.sum((fit * weights) ** 2) / (2 * terms), terms) < _COHERENCE_THRESHOLD:
        return None
    return np.array([np.interp(np.log(edges), np.log(centres), part) for part in fit.T])


def decorrelate(spectrum: np.ndarray, top_bin: int, duty: float) -> bool:
    """Whiten in place with the 2×2 spectral matrix, where each channel is white by itself. True if that was needed."""
    for done in range(_COHERENCE_ROUNDS):
        if (coherence := _coherence(spectrum, top_bin, duty)) is None:
            return done > 0
        largest = np.hypot(*coherence)
        matrix = np.array([np.ones_like(largest), 0 * largest, *coherence / np.maximum(largest / 0.99, 1)])
        gain = covariance.inverse_root(covariance.logarithm(matrix))
        covariance.multiply(_between_edges(gain, top_bin), spectrum[:, LOWEST_BIN:top_bin])
        if largest.max() < 0.5:
            break
        spectrum *= fit_gain(spectrum, top_bin, duty, rough=True)
    return True

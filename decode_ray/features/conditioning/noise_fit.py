"""The noise spectrum, estimated from the record itself."""

import functools

import numpy as np
import scipy.fft
from scipy.interpolate import BSpline

LOWEST_BIN = 8  # slower than this, a record says nothing that can be told from a drift
_BANDS_PER_KNOT = 6
_CLIP = 8.0
_SLICE = 256
_SWING_DEGREE = 12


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


def _smooth(levels: np.ndarray, errors: np.ndarray, splines: np.ndarray) -> np.ndarray:
    """A smooth fit to the bands' log levels, which gives way only where they depart from it by over 5 σ."""
    weights = 1 / errors
    for _ in range(3):
        fit = splines @ np.linalg.lstsq(splines * weights[:, None], levels * weights)[0]
        misfit = (levels - fit) / errors
        weights = 1 / errors / np.sqrt(np.maximum(abs(misfit) / 3, 1))
    return fit + errors * misfit * np.clip(abs(misfit) / 5 - 1, 0, 1)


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
    for out, level in zip(gain, levels, strict=True):
        at_edges = np.exp(-np.interp(np.log(edges), np.log(centres), _smooth(level, errors, splines)) / 2)
        out[LOWEST_BIN:top_bin] = np.interp(np.arange(LOWEST_BIN, top_bin), edges, at_edges)
    return gain


def _exposure(weight: np.ndarray) -> np.ndarray:
    """The mean power, at each of a slice's times, of unit noise that had this `weight`."""
    fine = 16 * _SLICE
    power = np.add.reduceat(weight**2, np.arange(fine) * len(weight) // fine) * fine / len(weight)
    return scipy.fft.irfft(scipy.fft.rfft(power)[:_SLICE] * (1 - np.arange(_SLICE) / _SLICE), fine)[::16]


def steady(spectrum: np.ndarray, weight: np.ndarray, first_bin: int, last_bin: int) -> bool:
    """Level out, in place, noise that swings over months, as the Galactic foreground does. True if there was any.

    `spectrum` has a mean power of 1, and `weight` is the weight that each sample had.
    """
    slices = (min(last_bin, spectrum.shape[1]) - first_bin) // _SLICE
    if slices < 8:
        return False
    band = spectrum[:, first_bin : first_bin + slices * _SLICE]
    tiles = scipy.fft.ifft(band.reshape(2, slices, _SLICE), norm="ortho")
    seen = _exposure(weight)
    first, last = np.flatnonzero(seen > 0.3)[[0, -1]]
    x = np.clip(2 * (np.arange(_SLICE) - first) / (last - first) - 1, -1, 1)
    polynomials = np.polynomial.chebyshev.chebvander(x, 2 + _SWING_DEGREE * (last - first) // _SLICE)
    # Slow functions of time, orthonormal over the time that was observed, and without the constant.
    basis = polynomials @ np.linalg.inv(np.linalg.qr(polynomials * seen[:, None], mode="r"))[:, 1:]
    excess = (np.minimum(abs(tiles) ** 2 * np.mean(weight**2), _CLIP) - seen) * seen

    centres = np.log(first_bin + (np.arange(slices) + 0.5) * _SLICE)
    nodes = np.linspace(centres[0], centres[-1], max(2, int((centres[-1] - centres[0]) / 0.2)))
    hats = np.maximum(1 - abs(centres[:, None] - nodes) / (nodes[1] - nodes[0]), 0)
    hats = hats[:, hats.sum(axis=0) > 0]
    inverse = np.linalg.pinv(hats)
    coefficients = inverse @ (excess @ basis)  # (channel, node, function)
    surprise = (coefficients**2).mean(axis=(0, 2)) / (inverse**2).sum(axis=1)
    if surprise.max() < 4:
        return False
    shrunk = coefficients * np.clip(1 - 1 / surprise, 0, 1)[:, None]
    level = np.clip(1 + hats @ shrunk @ basis.T * seen, 0.1, 10)
    band[:] = scipy.fft.fft(tiles / np.sqrt(level).astype(np.float32), norm="ortho").reshape(2, -1)
    return True

"""Which of an inspiral's harmonics a record holds most of, and their amplitudes for any line of sight."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from decode_ray.inference.blocks import Blocks
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.observed import Observed
from decode_ray.physics.kerr.amplitudes import by_degree
from decode_ray.physics.kerr.rotations import spherical_harmonics
from decode_ray.physics.noise import mean_response

DEGREES = 6  # l from 2 to 7
_MOST_M, _KNOTS, _CHOOSING_KNOTS = 6, 20, 10
_EVERY = np.array(
    [
        (m, k, n)
        for k in range(7)
        for m in range(-_MOST_M, _MOST_M + 1)
        for n in range(-6, 100)
        if abs(m) <= max(k + 1, 2)
    ]
)
_ROUNDEST, _FLATTEST = 0.02, 0.99  # e and |x|. Beyond them, the side bands that would tell a fit so are still wanted.
_NUDGE, _CLEARANCE = 3e-4, 0.01  # the second is added to p, so that no nudge crosses the separatrix
_ANY_VIEW = 0.1  # the weight of the mean over all lines of sight, when one is known


@functools.cache
def _view_series() -> np.ndarray:
    """(order, l, m): the Fourier series in θ of the spin-weighted spherical harmonics."""
    angles, most = np.linspace(0, 2 * np.pi, 2 * DEGREES + 4, endpoint=False), DEGREES + 1
    values = [
        [np.pad(spherical_harmonics(degree, theta), most - degree) for degree in range(2, most + 1)] for theta in angles
    ]
    return (
        np.fft.rfft(values, axis=0, norm="forward")[: most + 1] * np.minimum(np.arange(1, most + 2), 2)[:, None, None]
    )


class Views:
    """The weights that take these harmonics' amplitudes by l to their two circular polarisations."""

    def __init__(self, numbers: np.ndarray) -> None:
        m, k, _ = numbers.T
        mirrored = (-1) ** ((np.arange(DEGREES)[:, None] + m + k) % 2)
        series = np.stack([_view_series()[..., DEGREES + 1 + m], _view_series()[..., DEGREES + 1 - m] * mirrored], 1)
        self._series = np.concatenate([series.real, -series.imag]).reshape(2 * len(series), -1).astype(np.float32)

    def __call__(self, theta: float) -> np.ndarray:
        """(2, l, harmonic), for this angle between the spin and the wave."""
        angles = np.arange(DEGREES + 2) * theta
        return (np.concatenate([np.cos(angles), np.sin(angles)], dtype=np.float32) @ self._series).reshape(
            2, DEGREES, -1
        )


class Knots(NamedTuple):
    times_s: np.ndarray
    to_blocks: np.ndarray  # (block, knot): the weights of a cubic spline


def knots_of(blocks: Blocks, count: int = _KNOTS) -> Knots:
    numbers = np.arange(len(blocks.times_s))
    places = np.linspace(0, numbers[-1], count)
    return Knots(np.interp(places, numbers, blocks.times_s), CubicSpline(places, np.eye(count))(numbers))


def amplitudes_of(observed: Observed, orbits: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(orbit, l, harmonic): the factors of exp[i (m Φ_α + k Φ_θ + n Φ_r)], for a companion of unit mass."""
    return by_degree(observed.tables, orbits, numbers, DEGREES).conj().swapaxes(1, 2)


def amplitudes_with_slopes(observed: Observed, orbits: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """(orbit, l, 5, harmonic): the same, and then their derivatives by the spin, p, e and x."""
    some = orbits + _CLEARANCE * np.eye(4)[1]
    nudges = _NUDGE * np.sign([0.5, np.inf, 0.5, 0] - orbits[-1] + 1e-9)
    here, *there = (amplitudes_of(observed, some + nudge, numbers) for nudge in [0, *np.diag(nudges)])
    slopes = np.stack([(one - here) / nudge for one, nudge in zip(there, nudges.tolist(), strict=True)], 2)
    return np.concatenate([amplitudes_of(observed, orbits, numbers)[:, :, None], slopes], 2)


def _audibility(observed: Observed, times_s: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """(time, harmonic): the whitened power of a wave, averaged over the sky, up to a constant."""
    grid_hz = np.geomspace(1e-5, observed.simulation.sampling.nyquist_hz, 200)
    gains = (abs(observed.gain(times_s[:, None], grid_hz[None])) ** 2).sum(axis=(-2, -1))
    heard = np.broadcast_to(
        gains * mean_response(grid_hz, observed.simulation.instrument), (len(times_s), len(grid_hz))
    )
    return np.array([np.interp(hz, grid_hz, row, 0, 0) for hz, row in zip(frequencies_hz, heard, strict=True)])


def loudest(
    observed: Observed, inspiral: Inspiral, blocks: Blocks, most: int, left_out: float, theta: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rows (m, k, n), loudest first, and their shares of SNR². Without a `theta` that is a mean over lines of sight."""
    knots = knots_of(blocks, _CHOOSING_KNOTS)
    orbits = inspiral.orbits(knots.times_s).clip([0, 0, _ROUNDEST, -_FLATTEST], [1, np.inf, 1, _FLATTEST])
    amplitudes = amplitudes_of(observed, orbits, _EVERY)
    power = (abs(amplitudes) ** 2).sum(axis=1) / (2 * np.pi)
    if theta is not None:
        power = _ANY_VIEW * power + (abs((amplitudes[:, None] * Views(_EVERY)(theta)).sum(axis=2)) ** 2).sum(axis=1)
    heard = _audibility(observed, knots.times_s, (_EVERY @ inspiral.frequencies_hz(knots.times_s)).T)
    shares = (blocks.sizes**2 @ knots.to_blocks).clip(1e-9) @ (power * heard) + 1e-300
    order = np.argsort(-(shares := shares / shares.sum()), kind="stable")[:most]
    order = order[: max(np.searchsorted(np.cumsum(shares[order]), 1 - left_out) + 1, 8)]
    return _EVERY[order], shares[order]


def profiles(
    observed: Observed, inspiral: Inspiral, blocks: Blocks, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(block, harmonic): how each one's loudest multipole changes, and that as the mean antenna hears it."""
    knots = knots_of(blocks)
    amplitudes = amplitudes_of(observed, inspiral.orbits(knots.times_s), numbers)
    strain = knots.to_blocks @ amplitudes[:, (abs(amplitudes) ** 2).sum(axis=0).argmax(axis=0), np.arange(len(numbers))]
    heard = _audibility(observed, knots.times_s, (numbers @ inspiral.frequencies_hz(knots.times_s)).T)
    return strain, strain * np.sqrt((knots.to_blocks @ heard).clip(0) / (heard.max() or 1)) * blocks.sizes[:, None]

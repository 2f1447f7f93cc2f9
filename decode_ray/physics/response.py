"""The TDI response, as a short filter whose taps change as the constellation turns.

A link measures y = [H(emission) − H(reception)] / (2 (1 − k·n)), with H = n·h·n, and TDI adds delayed links. So A and
E are sums of a few dozen delayed copies of h₊ and h×. Once the strain is taken at the constellation's centre, all the
delays are under two minutes, and the sum is a 2×2 finite filter.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, CubicSpline, PPoly, make_interp_spline
from scipy.sparse.linalg import splu
from scipy.special import jv

from decode_ray.compute.caching import scalar
from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, f32, helper, kernel
from decode_ray.compute.resampling import PASSBAND
from decode_ray.config.physics import YEAR_S, Source
from decode_ray.physics.constants import C_M_S
from decode_ray.physics.frames import wave_axes
from decode_ray.physics.orbits import LINKS, Orbits

_NODES_PER_YEAR, _BLOCKS_PER_YEAR = 64, 512
_NODES_PER_TURN, _BLOCKS_PER_TURN = 24, 256  # of the triangle, where that gives more
_WIDE_PASSBAND = 0.46
AE_FROM_XYZ = np.array([[-1, 0, 1], [1, -2, 1]]) / np.sqrt([[2], [6]])


def _michelson_terms(generation: str) -> Iterator[tuple[int, int, list[int]]]:
    """(channel, sign, path) of each term of X, Y and Z. A path's last link is measured, delayed by those before it."""
    for channel in range(3):
        home, left, right = ((channel + step) % 3 + 1 for step in range(3))
        for sign, (one, other) in ((-1, (right, left)), (1, (left, right))):  # lisa-on-gpu's sign
            arms = [one, other] if generation == "1.5" else [one, other, other, one]
            path = [link for arm in arms for link in (10 * home + arm, 10 * arm + home)]
            for length in range(1, len(path) + 1):
                yield channel, sign, path[:length]


@helper
def _tap(taps: Array, block: int, channel: int, k: int) -> Any:
    plus, cross = taps[block, channel, 0, k], taps[block, channel, 1, k]
    return plus, taps[block + 1, channel, 0, k] - plus, cross, taps[block + 1, channel, 1, k] - cross


@helper
def _weighted(tap: Any, u: Any, plus: Array, cross: Array, i: int) -> Any:
    return (tap[0] + u * tap[1]) * plus[at(i)] + (tap[2] + u * tap[3]) * cross[at(i)]


@kernel
def _apply_taps(plus: Array, cross: Array, taps: Array, length: int, tdi: Array) -> None:
    step = f32(1.0 / length)
    for block in range(ROW, taps.shape[0] - 1, ROWS):
        start = block * length
        for channel in range(2):
            out = tdi[channel]
            for k in range(0, taps.shape[3], 4):
                one, two = _tap(taps, block, channel, k), _tap(taps, block, channel, k + 1)
                three, four = _tap(taps, block, channel, k + 2), _tap(taps, block, channel, k + 3)
                for j in range(LANE, min(length, len(out) - start), LANES):
                    u, i = f32(np.int32(j)) * step, start + j + k
                    early = _weighted(one, u, plus, cross, i) + _weighted(two, u, plus, cross, i + 1)
                    late = _weighted(three, u, plus, cross, i + 2) + _weighted(four, u, plus, cross, i + 3)
                    out[at(start + j)] += early + late


def _plane_wave(orders: int, angle: np.ndarray) -> np.ndarray:
    """The Chebyshev series in x of exp(−i `angle` x), along the last axis."""
    order = np.arange(orders)
    return np.asarray(np.where(order, 2, 1) * (-1j) ** (order % 4) * jv(order, angle))


@scalar
def _along(vector: np.ndarray, axis: np.ndarray) -> float:
    return vector[0] * axis[0] + vector[1] * axis[1] + vector[2] * axis[2]


@scalar
def _delay_series(
    axes: np.ndarray,
    directions: np.ndarray,
    offsets_s: np.ndarray,
    lags_s: np.ndarray,
    velocities: np.ndarray,
    weights: np.ndarray,
    middle_s: float,
    reach_s: float,
    orders: int,
) -> np.ndarray:
    nodes, terms = lags_s.shape[:2]
    series, shares = np.zeros((nodes, 4, orders)), np.empty((4, 2 * terms))
    places, earlier, latest = np.empty(2 * terms), np.empty(2 * terms), np.empty(2 * terms)
    for node in range(nodes):
        stretch = 1 / (1 - _along(velocities[node], axes[2]))
        for term in range(terms):
            link = directions[node, term]
            u, v, slant = _along(link, axes[0]), _along(link, axes[1]), max(1 - _along(link, axes[2]), 1e-12)
            for end in range(2):
                delay_s = (lags_s[node, term, end] + _along(offsets_s[node, term, end], axes[2])) * stretch
                places[2 * term + end] = (delay_s - middle_s) / reach_s
                for channel in range(2):
                    share = (1 - 2 * end) * weights[channel, term] / slant
                    shares[2 * channel, 2 * term + end] = share * (u * u - v * v) / 2
                    shares[2 * channel + 1, 2 * term + end] = share * u * v
        earlier[:], latest[:] = places, 1.0
        for order in range(orders):
            one = two = three = four = 0.0
            for i in range(2 * terms):
                value = latest[i]
                one, two = one + shares[0, i] * value, two + shares[1, i] * value
                three, four = three + shares[2, i] * value, four + shares[3, i] * value
                earlier[i], latest[i] = value, 2 * places[i] * value - earlier[i]
            series[node, 0, order], series[node, 1, order] = one, two
            series[node, 2, order], series[node, 3, order] = three, four
    return series


class Response:
    """The geometry of one constellation over one observation, ready for any direction."""

    def __init__(self, orbits: Orbits, generation: str, duration_s: float) -> None:
        self._order = 2 if generation == "1.5" else 3  # the response falls as this power of a low frequency
        self._duration_s, self.period_s = duration_s, orbits.period_s
        positions = CubicSpline(orbits.times_s, orbits.positions_m / C_M_S)
        travel_times = CubicSpline(orbits.times_s, orbits.travel_times_s)
        self._centre = CubicSpline(orbits.times_s, orbits.positions_m.mean(axis=1) / C_M_S)
        years, turns = duration_s / YEAR_S, duration_s / orbits.period_s
        self._blocks = max(32, _BLOCKS_PER_YEAR * years, _BLOCKS_PER_TURN * turns)
        nodes = math.ceil(max(8, _NODES_PER_YEAR * years, _NODES_PER_TURN * turns))
        self._nodes_s = np.linspace(0, duration_s, nodes + 1)

        weights, lags, places = [], [], []
        for channel, sign, path in _michelson_terms(generation):
            emission = np.zeros_like(self._nodes_s)
            for link in path:
                reception, emission = emission, emission + travel_times(self._nodes_s - emission)[:, LINKS.index(link)]
            receiver, emitter = divmod(path[-1], 10)
            ends = (emission, emitter), (reception, receiver)
            weights.append(sign * AE_FROM_XYZ[:, channel])
            lags.append([lag for lag, _ in ends])
            places.append([positions(self._nodes_s - lag)[:, craft - 1] for lag, craft in ends])
        self._weights = np.array(weights).T  # (A or E, term)
        self._lags_s = np.moveaxis(np.array(lags), -1, 0)  # (node, term, end)
        self._offsets_s = (
            np.moveaxis(np.array(places), 2, 0) - self._centre(self._nodes_s)[:, None, None]
        )  # (node, term, end, 3)
        arms = self._offsets_s[:, :, 1] - self._offsets_s[:, :, 0]
        self._directions = arms / np.linalg.norm(arms, axis=-1, keepdims=True)
        self._velocities = self._centre(self._nodes_s, 1)
        self._middle_s = self._lags_s.max() / 2
        self._reach_s = 1.001 * (self._middle_s + np.linalg.norm(self._offsets_s, axis=-1).max())
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_design", "_spread")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Its two caches cannot be pickled, and begin empty."""
        vars(self).update(state)
        self._design = functools.cache(self._design_filters)
        self._spread = functools.cache(self._spread_nodes)

    def centre_delay(self, source: Source) -> PPoly:
        """How much later, in seconds, the wave reaches the constellation's centre than the barycentre."""
        return PPoly.construct_fast(self._centre.c @ wave_axes(source.theta_s, source.phi_s)[2], self._centre.x)

    def centre_s(self, times_s: np.ndarray, derivative: int = 0) -> np.ndarray:
        """(time, 3): where the constellation's centre is, in light seconds, or a derivative of that."""
        return np.asarray(self._centre(times_s, derivative))

    def delay_series(self, theta_s: float, phi_s: float, orders: int) -> np.ndarray:
        """(node, 4, order): how much of each delayed copy of h₊ and h× is in A and E, as a series in the delay.

        The four are A's h₊ and h×, and then E's. The series is Chebyshev's, over all the delays that there are.
        """
        geometry = self._directions, self._offsets_s, self._lags_s, self._velocities, self._weights
        return np.asarray(_delay_series(wave_axes(theta_s, phi_s), *geometry, self._middle_s, self._reach_s, orders))

    def delay_spectra(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """(..., order): what takes `delay_series` to the response at these frequencies, to 1e-4."""
        omega = 2 * np.pi * frequencies_hz[..., None]
        orders = self._order + 4 + int(1.3 * abs(omega).max() * self._reach_s)
        return np.asarray(_plane_wave(orders, omega * self._reach_s) * np.exp(-1j * omega * self._middle_s))

    def between_nodes(self, times_s: np.ndarray) -> np.ndarray:
        """(time, node): the weights that interpolate `delay_series` to these times."""
        return np.asarray(make_interp_spline(self._nodes_s, np.eye(len(self._nodes_s)), k=3)(times_s))

    def padding(self, cadence_s: float, wide: bool) -> tuple[int, int]:
        """How many samples of strain `apply` needs before and after the observation."""
        filters, lead = self._design(cadence_s, wide)
        return lead, filters.shape[1] - lead

    def apply(self, strain: Array, source: Source, cadence_s: float, wide: bool, device: Device) -> tuple[Array, float]:
        """A and E, and their unit, from the padded (2, samples) strain at the centre.

        The strain fills `PASSBAND`, or if `wide` nearly the whole band.
        """
        filters, _ = self._design(cadence_s, wide)
        taps = self.delay_series(source.theta_s, source.phi_s, len(filters)) @ filters
        unit = float(abs(taps).max())

        samples = strain.shape[1] - filters.shape[1]
        length, spread = self._spread(samples)
        taps = spread(taps.reshape(len(taps), -1) / unit).astype(np.float32).reshape(-1, 2, 2, filters.shape[1])
        tdi = device.xp.zeros((2, samples), np.float32)
        _apply_taps(len(taps) - 1, strain[0], strain[1], device.xp.asarray(taps), length, tdi)
        return tdi, unit

    def _design_filters(self, cadence_s: float, wide: bool) -> tuple[np.ndarray, int]:
        """The taps that belong to each Chebyshev polynomial of the delay, and how many taps lie in the past.

        They are fitted for the least relative error, which holds the response's steep fall to low frequencies.
        """
        count = (48 if wide else 24) + 4 * int(self._reach_s / cadence_s / 2)
        lead = count // 2 + round(self._middle_s / cadence_s)
        omega = (
            2 * np.pi / cadence_s * (_WIDE_PASSBAND if wide else PASSBAND) * np.linspace(0.01, 1, 8 * count)[:, None]
        )
        target = _plane_wave(int(1.2 * omega.max() * self._reach_s) + 10, omega * self._reach_s)
        model = np.exp(1j * omega * ((np.arange(count) - lead) * cadence_s + self._middle_s))
        weight = np.minimum(omega * self._middle_s, 1) ** -self._order
        model, target = (np.concatenate([(x * weight).real, (x * weight).imag]) for x in (model, target))
        return np.linalg.lstsq(model, target, rcond=1e-13)[0].T, lead

    def _spread_nodes(self, samples: int) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
        """The length of a block, and the quintic spline that takes values at the nodes to the blocks' edges."""
        length = max(1, int(samples / self._blocks))
        edges_s = np.arange(0, samples + length, length) * self._duration_s / samples
        knots_s = make_interp_spline(self._nodes_s, 0 * self._nodes_s, k=5).t
        at_nodes, at_edges = (BSpline.design_matrix(t, knots_s, 5, extrapolate=True) for t in (self._nodes_s, edges_s))
        solve = splu(at_nodes.tocsc()).solve
        return length, lambda values: at_edges @ solve(values)

"""The amplitudes of an orbit's harmonics, as seen from one direction.

At a distance r, and for a companion of unit mass,

    r (h₊ − i h×) = Σ A_lmkn ₋₂Y_lm(θ, φ) exp[−i (m Φ_α + k Φ_θ + n Φ_r)].

An eccentric, inclined orbit has tens of thousands of these A, and they change quickly from one orbit to the next. Most
of that is kinematics, and is put back here exactly. What the tables hold is C, in

    Σ_n A_lmkn exp(−i n Φ_r) = Σ_m′ Σ_j d^l_mm′(ι) C_lm′kj exp[−i (m Δα + k Δu + j χ)].

Wigner's d turns the frame from the orbit's plane to the equator, with cos ι = x. Δα and Δu are how far the line of
nodes and the polar phase are ahead of their means, and χ is the true anomaly. A Newtonian orbit has a dozen C at any
eccentricity and inclination, and they stay smooth up to the separatrix.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from decode_ray.compute.caching import vectorised
from decode_ray.compute.kernels import cos_sin, f32
from decode_ray.physics.kerr.radial_cycle import radial_cycle, radial_rates
from decode_ray.physics.kerr.rotations import spherical_harmonics, wigner_d
from decode_ray.physics.kerr.tables import Tables

_LOST = 2e-4  # the share of a snapshot's power that its faintest harmonics may hold, and be left out
_BEST_HZ = 3e-3


class Harmonics(NamedTuple):
    numbers: np.ndarray  # (harmonic, 3): m, k and n
    amplitudes: np.ndarray  # (harmonic,) complex64


@vectorised
def _project(terms: np.ndarray, multipoles: np.ndarray, views: np.ndarray, seen: np.ndarray) -> None:
    """Add each term, and its mirror image of negative k, to `seen`: (orbit, l, k, j, real or imaginary, m).

    The last l that it has room for takes all those above it too.
    """
    most_k, most_j, most_m = seen.shape[2] // 2, seen.shape[3] // 2, seen.shape[5] // 2
    for orbit in range(len(seen)):
        for term in range(len(terms)):
            degree, m, k, j = terms[term]
            value, sums = multipoles[orbit, term], seen[orbit, min(degree - 2, seen.shape[1] - 1)]
            for sign in range(1, -2 if k else 0, -2):
                view, out = views[orbit, degree, most_m + sign * m], sums[most_k + sign * k, most_j + sign * j]
                for i in range(len(view)):
                    out[0, i] += view[i] * value.real
                    out[1, i] += view[i] * value.imag
                value = -value.conjugate() if (degree + m + k) % 2 else value.conjugate()


def _projected(tables: Tables, orbits: np.ndarray, theta: float | None, degrees: int) -> np.ndarray:
    """(orbit, l, m, k, j): the sums over m′, times the spherical harmonics at `theta` if there is one."""
    most_m, _, most_k, most_j = abs(tables.terms).max(axis=0).tolist()
    views = np.zeros((len(orbits), most_m + 1, 2 * most_m + 1, 2 * most_m + 1), np.float32)
    for degree in range(2, (most_m if theta is not None else min(most_m, degrees + 1)) + 1):
        held = slice(most_m - degree, most_m + degree + 1)
        turned = wigner_d(degree, np.arccos(orbits[:, 3])).swapaxes(1, 2)
        views[:, degree, held, held] = turned if theta is None else turned * spherical_harmonics(degree, theta)
    seen = np.zeros((len(orbits), degrees, 2 * most_k + 1, 2 * most_j + 1, 2, 2 * most_m + 1), np.float32)
    _project(tables.terms.astype(np.int64), tables.multipoles(orbits), views, seen)
    return np.ascontiguousarray(seen.transpose(0, 1, 5, 2, 3, 4)).view(np.complex64)[..., 0]


def seen_from(tables: Tables, orbits: np.ndarray, theta: float) -> np.ndarray:
    """(orbit, m, k, j): the sums over l and m′ for an observer at (θ, 0). Each index is centred on 0."""
    return _projected(tables, orbits, theta, 1)[:, 0]


@vectorised
def _audibility(frequency: float, best: float) -> float:
    """How well a detector in space hears a frequency, beside its best one: as f⁴ below that, and as 1/f² above."""
    square = f32(frequency / best) ** 2
    return square * square / (f32(1) + square * square * (f32(1) + f32(0.1) * square))


@vectorised
def _loud(power: np.ndarray, heard: np.ndarray, lost: float) -> np.ndarray:
    """The places of all but the faintest, which hold `lost` of the power and of what a detector hears of it."""
    shares = power * f32(1 / max(power.sum(), 1e-30)) + heard * f32(1 / max(heard.sum(), 1e-30))
    levels = np.zeros(256, np.float32)
    exponents = shares.view(np.int32)
    for i in range(len(shares)):
        levels[exponents[i] >> 23] += shares[i]
    level, total = 0, 0.0
    while level < 127 and total + levels[level] < 2 * lost:
        total, level = total + levels[level], level + 1
    return np.flatnonzero(exponents >= level << 23)


@vectorised
def _loud_rows(seen: np.ndarray, fastest: np.ndarray, best: float) -> np.ndarray:
    """The (m, k) that matter, as places in the first two axes of `seen`, judged at the pericentre."""
    most_m, most_k, most_j = seen.shape[0] // 2, seen.shape[1] // 2, seen.shape[2] // 2
    power, heard = np.zeros(seen.shape[:2], np.float32), np.zeros(seen.shape[:2], np.float32)
    for m in range(seen.shape[0]):
        for k in range(seen.shape[1]):
            frequency = f32(((m - most_m) * fastest[0] + (k - most_k) * fastest[1]) / best)
            step, total, total_heard = f32(fastest[2] / best), f32(0), f32(0)
            for j in range(seen.shape[2]):
                square = seen[m, k, j].real ** 2 + seen[m, k, j].imag ** 2
                total += square
                total_heard += square * _audibility(frequency + f32(np.int32(j - most_j)) * step, f32(1))
            power[m, k], heard[m, k] = total, total_heard
    return _loud(power.ravel(), heard.ravel(), _LOST / 4)


@vectorised
def _epicycles(radial: np.ndarray, most_j: int) -> np.ndarray:
    """(j, time): exp(−i j χ)."""
    values = np.empty((2 * most_j + 1, len(radial)), np.complex64)
    turns = (radial / math.tau + np.arange(len(radial)) / len(radial)).astype(np.float32)
    for j in range(len(values)):
        for i in range(len(radial)):
            cos, sin = cos_sin(f32(most_j - j) * turns[i])
            values[j, i] = complex(cos, sin)
    return values


@vectorised
def _wind(series: np.ndarray, numbers: np.ndarray, cycle: np.ndarray) -> None:
    """Multiply each row by exp[−i (m Δα + k Δu − n Φ_r)], with its own `numbers`."""
    nodes, polar = (cycle[0] / math.tau).astype(np.float32), (cycle[1] / math.tau).astype(np.float32)
    radial = (np.arange(len(nodes)) / len(nodes)).astype(np.float32)
    for row in range(len(series)):
        m, k, n, parts = f32(numbers[row, 0]), f32(numbers[row, 1]), f32(numbers[row, 2]), series[row].view(np.float32)
        for i in range(len(nodes)):
            cos, sin = cos_sin(n * radial[i] - m * nodes[i] - k * polar[i])
            real, imaginary = parts[2 * i], parts[2 * i + 1]
            parts[2 * i], parts[2 * i + 1] = real * cos - imaginary * sin, real * sin + imaginary * cos


@vectorised
def _plan(rows: np.ndarray, shape: tuple[int, int, int], rates: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's m, k and lowest n, and a number of n that holds what it sweeps from apocentre to pericentre."""
    numbers, swing = np.empty((len(rows), 3), np.int64), (rates[1] - rates[2]) / rates[0, 2]
    middle = ((rates[1] + rates[2]) / 2 - rates[0]) / rates[0, 2]
    numbers[:, 0], numbers[:, 1] = rows // shape[1] - shape[0] // 2, rows % shape[1] - shape[1] // 2
    widest = np.abs(numbers[:, 0] * swing[0] + numbers[:, 1] * swing[1]).max() + 5 * swing[2] + 10
    points = 16
    while points < widest:
        points = points // 2 * 3 if points & (points - 1) == 0 else points // 3 * 4
    numbers[:, 2] = np.rint(numbers[:, 0] * middle[0] + numbers[:, 1] * middle[1]) - points // 2
    return numbers, points


@vectorised
def _loud_harmonics(spectra: np.ndarray, rows: np.ndarray, means: np.ndarray, best: float) -> Harmonics:
    points = spectra.shape[1]
    power, heard = np.empty(spectra.shape, np.float32), np.empty(spectra.shape, np.float32)
    for row in range(len(rows)):
        lowest = f32((rows[row, 0] * means[0] + rows[row, 1] * means[1] + rows[row, 2] * means[2]) / best)
        for i in range(points):
            power[row, i] = spectra[row, i].real ** 2 + spectra[row, i].imag ** 2
            heard[row, i] = power[row, i] * _audibility(lowest + f32(np.int32(i)) * f32(means[2] / best), f32(1))
    kept = _loud(power.ravel(), heard.ravel(), _LOST)
    numbers = rows[kept // points]
    numbers[:, 2] += kept % points
    return Harmonics(numbers, spectra.ravel()[kept])


def _spectra(seen: np.ndarray, rows: np.ndarray, orbit: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(..., row, n): the amplitudes of these rows (m, k) of `seen`. Then each row's m, k and lowest n."""
    numbers, points = _plan(rows, seen.shape[-3:], rates)
    cycle, orders = radial_cycle(*orbit, points), seen.shape[-1]
    series = seen.reshape(*seen.shape[:-3], -1, orders).take(rows, axis=-2) @ _epicycles(cycle[2], orders // 2)
    for one in series.reshape(-1, len(rows), points):
        _wind(one, numbers, cycle)
    return scipy.fft.ifft(series, overwrite_x=True), numbers


def harmonics(seen: np.ndarray, orbit: np.ndarray, mass_s: float) -> Harmonics:
    """The harmonics that matter, from one orbit's entry of `seen_from`.

    The black hole's mass decides which a detector hears best. Around a heavy one, those are faint, high harmonics.
    """
    rates = radial_rates(*orbit)
    best = min(math.tau * _BEST_HZ * mass_s, 30 * rates[1, 1])
    rows = _loud_rows(seen, rates[1], best)
    return _loud_harmonics(*_spectra(seen, rows, orbit, rates), rates[0], best)


def by_degree(tables: Tables, orbits: np.ndarray, numbers: np.ndarray, degrees: int) -> np.ndarray:
    """(orbit, harmonic, l): A_lmkn itself, for each row (m, k, n) of `numbers`, and so many l from 2 on."""
    amplitudes = np.zeros((len(orbits), len(numbers), degrees), np.complex64)
    projected = _projected(tables, orbits, None, degrees)
    shape = np.array(projected.shape[2:4])
    held = np.flatnonzero((abs(numbers[:, :2]) <= shape // 2).all(axis=1))
    rows, row = np.unique(np.ravel_multi_index(tuple((numbers[held, :2] + shape // 2).T), shape), return_inverse=True)
    for seen, orbit, out in zip(projected, orbits, amplitudes, strict=True):
        spectra, lowest = _spectra(seen, rows, orbit, radial_rates(*orbit))
        place = numbers[held, 2] - lowest[row, 2]
        inside = (place >= 0) & (place < spectra.shape[-1])
        out[held[inside]] = spectra[:, row[inside], place[inside]].T
    return amplitudes

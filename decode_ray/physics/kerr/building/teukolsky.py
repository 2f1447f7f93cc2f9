"""One orbit's fluxes and mode amplitudes, summed from pybhpt's solutions of the Teukolsky equation.

A mode (l, m, k, n) has the frequency m Ω_α + k Ω_θ + n Ω_r, where Ω_α is the precession of the line of nodes. This k
is pybhpt's plus m sign(x), so that a mode keeps its name through polar orbits. Only positive frequencies are solved
for: each has a mirror image (l, −m, −k, −n), which carries the same fluxes.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from decode_ray.errors import RunError

type Mode = tuple[int, int, int, int]

_FEWEST_POINTS, _MOST_POINTS = 128, 2**14
_QUADRATURE_ERROR = 1e-7
_FAINTEST_KEPT = 1e-8
_FALL = 0.82
# What a mode's share counts for, beside its share of the energy flux: in the fluxes of Λ and Q, in the flux of the
# modes with n ≠ 0, which alone change the eccentricity, and in the strain, which needs far fewer digits.
_IMPORTANCE = np.array([1, 0.5, 0.3, 0.1, 0.03])


@dataclass(frozen=True)
class Solution:
    """What an orbit radiates, for a companion of unit mass."""

    orbit: np.ndarray  # a, p, e and x
    stages: np.ndarray  # (stage, 2, 3): ever fainter modes' fluxes of E, L_z and Q, to infinity and into the horizon
    solved: np.ndarray  # (stage,) how many modes had been solved for after each
    modes: np.ndarray  # (n, 4) int16, where l is now that of a spherical harmonic
    amplitudes: np.ndarray  # (n,) −2 Z / ω² of each, for an orbit that is at its pericentre and its apex at t = 0

    @property
    def fluxes(self) -> np.ndarray:
        """What the orbit loses of E, L_z and Q."""
        return np.asarray((self.stages.sum(axis=0) + _rest(self.stages)).sum(axis=0))

    @property
    def remainder(self) -> float:
        """The share of the fluxes that is extrapolated. About a tenth of it is their error."""
        return _remainder(self.stages)


def _rest(stages: np.ndarray) -> np.ndarray:
    """The fluxes of all fainter modes. Each tenfold fall in loudness adds a slowly falling fraction of the last."""
    earlier, last = stages[-4:-2].sum(axis=0), stages[-2:].sum(axis=0)
    ratio = min(_FALL * abs(last[:, 0]).sum() / (abs(earlier[:, 0]).sum() or 1), 0.5)
    return np.asarray(last * ratio / (1 - ratio))


def _remainder(stages: np.ndarray) -> float:
    return float(abs(_rest(stages)[:, 0]).sum() / abs(stages[:, :, 0].sum(axis=0)).sum())


class _Solver:
    def __init__(self, orbit: tuple[float, float, float, float]) -> None:
        from pybhpt.geo import KerrGeodesic

        self.orbit, self.sense = orbit, 1 if orbit[3] > 0 else -1
        self._geodesic = functools.cache(lambda points: KerrGeodesic(*orbit, nsamples=points))
        self.points = _FEWEST_POINTS
        while not self._resolves_geodesic(self.points):
            self.points = self._doubled(self.points)
        radial, polar, azimuthal = self._geodesic(self.points).frequencies
        self.frequencies = azimuthal - self.sense * polar, polar, radial
        # The radial solver fails near a frequency of zero, where next to nothing is radiated, and only prints a line.
        self.slowest = max(1e-4 * polar, min(0.02 * polar, 1e-6))

    def _resolves_geodesic(self, points: int) -> bool:
        """A mode's own error estimate cannot see a fault in the path that it is integrated along."""
        from pybhpt.teuk import TeukolskyMode

        amplitudes = []
        for path in map(self._geodesic, (points, 4 * points)):
            teukolsky = TeukolskyMode(-2, 2, 2 * self.sense, 0, 1, path)
            teukolsky.solve(path, nsamples=path.radialpoints.size * 2 - 2)
            amplitudes.append(teukolsky.amplitude("Up"))
        return bool(abs(amplitudes[0] - amplitudes[1]) <= 1e-7 * abs(amplitudes[1]))

    def _doubled(self, points: int) -> int:
        if points >= _MOST_POINTS:
            raise RunError(f"pybhpt does not converge on the orbit (a, p, e, x) = {self.orbit}")
        return 2 * points

    def frequency(self, mode: Mode) -> float:
        return float(mode[1] * self.frequencies[0] + mode[2] * self.frequencies[1] + mode[3] * self.frequencies[2])

    def solve(self, mode: Mode, energy_flux: float) -> tuple[Any, np.ndarray]:
        """The solution, and its fluxes with its mirror image's.

        Too few points along the geodesic give a flux that is wrong by orders of magnitude, and no message.
        """
        from pybhpt.flux import FluxMode
        from pybhpt.teuk import TeukolskyMode

        degree, m, k, n = mode
        _, p, e, _ = self.orbit
        turns = self.frequency(mode) * p**1.5 / (1 - e) ** 2  # of the wave, for each turn of the orbit at its apocentre
        points = max(self.points, min(2 ** math.ceil(math.log2(3 * turns)), _MOST_POINTS))
        while True:
            path = self._geodesic(points)
            teukolsky = TeukolskyMode(-2, degree, m, k - self.sense * m, n, path)
            teukolsky.solve(path, nsamples=points, tol=_QUADRATURE_ERROR)
            radiated = FluxMode(path, teukolsky)
            fluxes = 2 * np.array([radiated.infinityfluxes, radiated.horizonfluxes])
            doubts = np.minimum([teukolsky.precision("Up"), teukolsky.precision("In")], 1)
            sizes = abs(fluxes[:, 0])
            if sizes @ doubts <= _QUADRATURE_ERROR * (100 * sizes.sum() + 1e-2 * energy_flux):
                return teukolsky, fluxes
            points = self._doubled(points)

    def first_modes(self) -> Iterator[Mode]:
        """Quadrupole modes, from the orbit's mean frequency to that at its pericentre."""
        e = self.orbit[2]
        peak = 1.2 * self.frequencies[1] / self.frequencies[2] * (math.sqrt(1 + e) / (1 - e) ** 1.5 - 1)
        for m, k, n in itertools.product(range(-2, 3), (2, 0), sorted({0, 1, round(peak / 2), round(peak)})):
            yield 2, m, k, n

    def neighbours(self, mode: Mode) -> Iterator[Mode]:
        degree, m, k, n = mode
        # An eccentric orbit's spectrum in n has nulls, which a second step passes.
        for step in (1, -1, 2, -2) if self.orbit[2] > 0.15 else (1, -1):
            yield degree, m, k, n + step
        for step in (1, -1):
            yield from ((degree, m + step, k, n), (degree, m, k + step, n))
            yield degree, m + step * self.sense, k + step, n
        yield degree + 1, m + self.sense, k + 1, round(n * (degree + 1) / degree)
        yield degree + 1, m, k, n

    def exists(self, mode: Mode) -> bool:
        degree, m, k, _ = mode
        return abs(m) <= degree and (abs(self.orbit[3]) < 1 or k == self.sense * m)


def _spherical(solved: dict[Mode, tuple[float, complex, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The amplitudes of spherical harmonics, from those of spheroidal ones, whose shape changes with frequency."""
    rows: dict[tuple[int, ...], np.ndarray] = {}
    frequencies, width = {}, max(len(mixing) for _, _, mixing in solved.values())
    for mode, (frequency, amplitude, mixing) in solved.items():
        rows.setdefault(mode[1:], np.zeros(width, complex))[: len(mixing)] += amplitude * mixing
        frequencies[mode[1:]] = frequency
    amplitudes = np.array(list(rows.values()))
    strain = abs(amplitudes) ** 2
    flux = strain * np.array(list(frequencies.values()))[:, None] ** 2
    row, degree = np.nonzero(np.maximum(strain / strain.sum(), flux / flux.sum()) > _FAINTEST_KEPT)
    return np.column_stack([degree, np.array(list(rows))[row]]).astype(np.int16), amplitudes[row, degree]


def solve(orbit: tuple[float, float, float, float], tolerance: float, most_modes: int) -> Solution:
    """Spread outward from the loud modes, always from the loudest, until the rest hold less than `tolerance`.

    No new stage is begun after `most_modes`, and `Solution.remainder` is then above the tolerance.
    """
    solver = _Solver(orbit)
    _, p, e, x = orbit
    peters = 6.4 / p**5 * (1 - e * e) ** 1.5 * (1 + 73 / 24 * e**2 + 37 / 96 * e**4)
    order = itertools.count()
    queue = [(-1.0, next(order), mode) for mode in solver.first_modes()]
    solved: dict[Mode, tuple[float, complex, np.ndarray]] = {}
    sizes, threshold = np.full(len(_IMPORTANCE), 1e-300), 1e-3
    stages: list[np.ndarray] = []
    counts: list[int] = []
    while len(stages) < 7 or (_remainder(np.array(stages)) > tolerance and len(solved) < most_modes):
        stages.append(np.zeros((2, 3)))
        while queue and -queue[0][0] > threshold:
            mode = heapq.heappop(queue)[2]
            if (frequency := solver.frequency(mode)) < 0:
                mode, frequency = (mode[0], -mode[1], -mode[2], -mode[3]), -frequency
            if mode in solved or not solver.exists(mode) or frequency < solver.slowest:
                continue
            teukolsky, fluxes = solver.solve(mode, peters)
            amplitude = -2 * teukolsky.amplitude("Up") / frequency**2
            mixing = np.append(np.zeros(teukolsky.mincouplingmode), teukolsky.couplingcoefficients)
            solved[mode] = frequency, amplitude, mixing[: mode[0] + 8]
            stages[-1] += fluxes
            energy, momentum, carter = abs(fluxes).sum(axis=0)
            size = np.array([energy, momentum, carter * (abs(x) < 1), energy * (mode[3] != 0), abs(amplitude) ** 2])
            sizes += size
            if (loudness := float((_IMPORTANCE * size / sizes).max())) > tolerance * 1e-7:
                for neighbour in solver.neighbours(mode):
                    heapq.heappush(queue, (-loudness, next(order), neighbour))
        counts.append(len(solved))
        threshold /= math.sqrt(10)
    return Solution(np.array(orbit), np.array(stages), np.array(counts), *_spherical(solved))

"""The orbits at which the Teukolsky equation is solved, and the file that keeps each solution.

The nodes are a Sobol sequence, not a grid. Any number of them covers the whole range, so a table is refined by adding
nodes, and none of the earlier work is lost.
"""

import dataclasses
import io
import math
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from decode_ray.errors import RunError
from decode_ray.physics.kerr.building.teukolsky import Solution, solve
from decode_ray.physics.kerr.coordinates import MOST_ECCENTRICITY, MOST_SPIN, PLUNGE_GAP, p_at, spin_at, x_at
from decode_ray.physics.kerr.geodesics import separatrix

type Orbit = tuple[float, float, float, float]  # a, p, e and x

_SEED = 1
_WIDEST = 0.012  # as a radial coordinate: 600 times the separatrix
_LEAST_SPIN, _LEAST_ECCENTRICITY, _LEAST_X, _MOST_X = 1e-3, 0.01, 0.03, 0.9995  # where pybhpt keeps its digits


class Task(NamedTuple):
    name: str
    orbit: Orbit
    tolerance: float
    most_modes: int

    @property
    def file(self) -> str:
        return f"{self.name}.npz"


def _toward_edges(share: float) -> float:
    """A polynomial that is fitted to even nodes is least sure at the edges."""
    return 0.4 * share + 0.3 * (1 - math.cos(math.pi * share))


def _off_polar(x: float) -> float:
    return math.copysign(min(max(abs(x), _LEAST_X), _MOST_X), x)


def node_orbit(number: int) -> Orbit:
    """Every third node is equatorial: those are cheap, and pin down the edges in x."""
    is_equatorial = number % 3 == 0
    sequence = qmc.Sobol(4, rng=_SEED + is_equatorial)
    place = number // 3 if is_equatorial else number - number // 3 - 1
    spin, radial, eccentric, tilt = map(float, (sequence.fast_forward(place) if place else sequence).random(1)[0])
    a = max(spin_at(_toward_edges(spin)), _LEAST_SPIN)
    e = _LEAST_ECCENTRICITY + (MOST_ECCENTRICITY - _LEAST_ECCENTRICITY) * _toward_edges(eccentric**1.25)
    x = math.copysign(1, 0.72 - tilt) if is_equatorial else _off_polar(x_at(a, 0.02 + 0.98 * _toward_edges(tilt)))
    last = separatrix(a, e, x)
    return a, max(p_at(_WIDEST + (1 - _WIDEST) * _toward_edges(radial), last), last + PLUNGE_GAP), e, x


def fresh_orbit(number: int) -> Orbit:
    """An orbit to check the tables on. Half have a spin above 0.9, and p is 0.01 to 30 above the separatrix."""
    rng = np.random.default_rng([_SEED, number])
    a = rng.uniform(0.9, MOST_SPIN) if number % 2 else rng.uniform(_LEAST_SPIN, 0.9)
    e, x = rng.uniform(_LEAST_ECCENTRICITY, MOST_ECCENTRICITY), rng.uniform(-1, 1)
    x = math.copysign(1, x) if number % 10 < 2 else _off_polar(x)
    return a, separatrix(a, e, x) + 0.01 * 3000 ** rng.uniform(), e, x


def solved_file(task: Task) -> bytes:
    """The file is empty if pybhpt does not converge there: the fit does without that node."""
    try:
        solution = solve(task.orbit, task.tolerance, task.most_modes)
    except RunError:
        return b""
    order, unit = np.lexsort(solution.modes.T[::-1]), abs(solution.amplitudes).max() / 1e3
    parts = (solution.amplitudes[order] / unit).view(float).astype(np.float16)  # three digits are plenty
    arrays = dataclasses.asdict(solution) | {"modes": solution.modes[order].T.copy(), "amplitudes": parts, "unit": unit}
    np.savez_compressed(file := io.BytesIO(), **arrays, effort=(task.tolerance, task.most_modes))
    return file.getvalue()


def read_solution(content: bytes) -> Solution:
    with np.load(io.BytesIO(content)) as file:
        amplitudes = file["amplitudes"].astype(float).view(complex) * file["unit"]
        return Solution(file["orbit"], file["stages"], file["solved"], file["modes"].T, amplitudes)

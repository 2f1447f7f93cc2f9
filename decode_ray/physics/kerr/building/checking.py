"""How far the tables are from pybhpt, on orbits that they were not fitted to."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.kerr.amplitudes import Harmonics, harmonics, seen_from
from decode_ray.physics.kerr.building.multipoles import all_modes
from decode_ray.physics.kerr.building.nodes import Orbit
from decode_ray.physics.kerr.building.teukolsky import Solution
from decode_ray.physics.kerr.fluxes import constants_rates, flux_matrix
from decode_ray.physics.kerr.geodesics import geodesic, motion, separatrix
from decode_ray.physics.kerr.rotations import spherical_harmonics
from decode_ray.physics.kerr.tables import Tables
from decode_ray.physics.kerr.trajectory import evolve

_MASS_S = 1e6 * SUN_MASS_S


class Errors(NamedTuple):
    flux: float  # the greatest relative error of those of E, Λ and, if the orbit is inclined, Q
    mismatch: float  # of the strain, with no fitting of time or phase
    flux_mismatch: float  # of its time derivative, in which high harmonics count for more


def _flux_error(tables: Tables, solution: Solution) -> float:
    a, _, _, x = solution.orbit
    orbit = geodesic(*solution.orbit)
    ours = -np.array(constants_rates(tables.flux_series(a), orbit, motion(orbit)))
    theirs = np.linalg.solve(flux_matrix(orbit), solution.fluxes)
    carter = [(flux_matrix(orbit) @ ours)[2] / solution.fluxes[2]] if abs(x) < 1 else []
    return float(abs(np.append(ours[:2] / theirs[:2], carter) - 1).max())


def _seen(solution: Solution, theta: float) -> Harmonics:
    modes, amplitudes = all_modes(solution)
    for degree in np.unique(modes[:, 0]).tolist():
        these = modes[:, 0] == degree
        amplitudes[these] *= spherical_harmonics(degree, theta)[degree + modes[these, 1]]
    return Harmonics(modes[:, 1:], amplitudes)


def errors(tables: Tables, solution: Solution, theta: float) -> Errors:
    """The mismatches are those of a long stretch of the geodesic's waveform, seen from θ, in white noise."""
    ours = harmonics(seen_from(tables, solution.orbit[None], theta)[0], solution.orbit, _MASS_S)
    theirs = _seen(solution, theta)
    numbers, places = np.unique(np.vstack([ours.numbers, theirs.numbers]), axis=0, return_inverse=True)
    pair = np.zeros((2, len(numbers)), complex)
    pair[0, places[: len(ours.numbers)]] = ours.amplitudes
    np.add.at(pair[1], places[len(ours.numbers) :], theirs.amplitudes)
    mismatches = [
        1 - float(np.vdot(one, other).real) / math.sqrt(np.vdot(one, one).real * np.vdot(other, other).real)
        for one, other in (pair, pair * (numbers @ motion(geodesic(*solution.orbit))[:3]))
    ]
    return Errors(_flux_error(tables, solution), *mismatches)


def errors_by_region(tables: Tables, solutions: Sequence[Solution]) -> list[dict[str, Any]]:
    """The median and the 95th percentile of each error. Each orbit is seen from its own random direction."""
    thetas = np.arccos(np.random.default_rng(0).uniform(-1, 1, len(solutions)))
    found = np.array([errors(tables, solution, theta) for solution, theta in zip(solutions, thetas, strict=True)])
    a, p, e, x = np.array([solution.orbit for solution in solutions]).T
    gap = p - [separatrix(*shape) for shape in zip(a, e, x, strict=True)]
    regions = {
        "all": a >= 0,
        "spin under 0.9": a < 0.9,
        "spin 0.9 to 0.998": a >= 0.9,
        "e under 0.3": e < 0.3,
        "e 0.3 to 0.6": (e >= 0.3) & (e < 0.6),
        "e 0.6 to 0.8": e >= 0.6,
        "equatorial": abs(x) == 1,
        "inclined, prograde": (x > 0) & (x < 1),
        "inclined, retrograde": (x < 0) & (x > -1),
        "within 0.5 of the separatrix": gap < 0.5,
        "farther out": gap >= 0.5,
        "spin over 0.9, x over 0.5, within 0.5": (a >= 0.9) & (x > 0.5) & (gap < 0.5),
    }
    names = [f"{error}_{which}" for error in Errors._fields for which in ("median", "95")]
    return [
        {"region": name, "orbits": int(inside.sum())}
        | dict(zip(names, np.percentile(found[inside], [50, 95], axis=0).T.ravel().tolist(), strict=True))
        for name, inside in regions.items()
        if inside.any()
    ]


def plunge_time_error(tables: Tables, start: Orbit, time: float) -> float:
    """The relative error of the time to plunge, given that of a direct integration in units of M² / μ."""
    heavy, light = 1e6, 10.0
    time_s = time * (heavy + light) ** 3 / (heavy * light) * SUN_MASS_S
    return evolve(heavy, light, *start, 2 * time_s, tables).end_s / time_s - 1

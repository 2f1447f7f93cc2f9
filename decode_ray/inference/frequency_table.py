"""The three frequencies of every inspiral, interpolated from a grid of trajectories.

It is good to a part in a thousand and a hundred times quicker than a trajectory, which is what trying every labelling
of a source's tracks needs.
"""

import functools
import itertools
import math

import numpy as np

from decode_ray.compute.caching import scalar
from decode_ray.inference.inspiral import COSINE, ECCENTRICITY, HIGHEST, LOWEST, SPIN
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.kerr.coordinates import MOST_SPIN
from decode_ray.physics.kerr.tables import Tables
from decode_ray.physics.kerr.trajectory import evolve, plunge_p, scales

NODES = 11, 15, 13  # of the spin, and of the eccentricity and the inclination at the plunge
TIMES, TIME_STEP, SHORTEST = 64, 0.28, 0.01  # the time left, in units of M / η, is SHORTEST (exp(TIME_STEP j) − 1)
NODAL, POLAR, RADIAL, ECCENTRIC = range(4)  # what is held: ln Ω_θ with M = 1, the other two over Ω_θ, and ln e

_LAST_ROOT, _ROUND = (1 - MOST_SPIN) ** (1 / 3), 0.006
_LOG_ECCENTRICITIES = math.log(1 + HIGHEST[ECCENTRICITY] / _ROUND)


def shapes(places: np.ndarray) -> np.ndarray:
    """(..., 3): the spin, the eccentricity and the cosine at these places among the nodes."""
    spin, e, x = np.moveaxis(places / (np.array(NODES) - 1), -1, 0)
    values = 1 - (1 - spin * (1 - _LAST_ROOT)) ** 3, _ROUND * np.expm1(e * _LOG_ECCENTRICITIES), 2 * x - 1
    return np.stack(values, -1).clip(LOWEST[SPIN : COSINE + 1], HIGHEST[SPIN : COSINE + 1])


def _column(spin: float, e: float, x: float, tables: Tables) -> np.ndarray:
    masses = 1 / SUN_MASS_S, 1e-9 / SUN_MASS_S
    left_s = SHORTEST * np.expm1(TIME_STEP * np.arange(TIMES)) * scales(*masses)[0]
    path = evolve(*masses, spin, plunge_p(spin, e, x), e, x, -1.01 * left_s[-1], tables)

    def held(times_s: np.ndarray) -> np.ndarray:
        step_s = 1e-5 * (left_s[1] - times_s)
        nodal, polar, radial = (path.phases(times_s) - path.phases(times_s - step_s)) / step_s
        return np.array([nodal / polar, np.log(polar), radial / polar, np.log(path.orbit(times_s)[1])]).T

    column = held(-left_s)
    if path.leaves_range:  # its neighbours may not, so it goes on as a straight line
        beyond = np.log(np.maximum(left_s / -path.end_s, 1))
        last, earlier = held(path.end_s * np.array([0.9999, 0.99]))
        column = np.where(beyond[:, None] > 0, last + np.outer(beyond.clip(0, 6), last - earlier) / 0.0099, column)
    return column


@functools.lru_cache(maxsize=1)
def frequency_table(tables: Tables) -> np.ndarray:
    """(spin, eccentricity, inclination, time, 4). It takes three seconds."""
    places = np.array(list(itertools.product(*map(range, NODES))))
    return np.array([_column(a, e, x, tables) for a, e, x in shapes(places).tolist()]).reshape(*NODES, TIMES, 4)


@scalar
def time_place(left: float) -> float:
    return min(math.log1p(max(left, 0.0) / SHORTEST) / TIME_STEP, TIMES - 1.0)


@scalar
def cubic(place: float, count: int) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of the four nodes around a place, their weights, and those of the derivative."""
    first = min(max(int(place) - 1, 0), count - 4)
    a = place - first
    b, c, d = a - 1, a - 2, a - 3
    slopes = -(b * c + b * d + c * d) / 6, (a * c + a * d + c * d) / 2, -(a * b + a * d + b * d) / 2
    return (
        first,
        (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6),
        (slopes[0], slopes[1], slopes[2], (a * b + a * c + b * c) / 6),
    )


@scalar
def interpolate(table: np.ndarray, places: np.ndarray, first: int, stop: int, out: np.ndarray) -> None:
    """Fill `out`, (4, time × 4), between these two times: the column at `places`, and its derivative along each."""
    spin, e, x = cubic(places[0], NODES[0]), cubic(places[1], NODES[1]), cubic(places[2], NODES[2])
    out[:, 4 * first : 4 * stop] = 0.0
    value, by_spin, by_e, by_x = out[0, 4 * first :], out[1, 4 * first :], out[2, 4 * first :], out[3, 4 * first :]
    for i in range(4):
        for j in range(4):
            near = table[spin[0] + i, e[0] + j].reshape(NODES[2], -1)
            one, two = near[x[0], 4 * first :], near[x[0] + 1, 4 * first :]
            three, four = near[x[0] + 2, 4 * first :], near[x[0] + 3, 4 * first :]
            weight, spin_slope, e_slope = spin[1][i] * e[1][j], spin[2][i] * e[1][j], spin[1][i] * e[2][j]
            for n in range(4 * (stop - first)):
                along = x[1][0] * one[n] + x[1][1] * two[n] + x[1][2] * three[n] + x[1][3] * four[n]
                value[n] += weight * along
                by_spin[n] += spin_slope * along
                by_e[n] += e_slope * along
                by_x[n] += weight * (x[2][0] * one[n] + x[2][1] * two[n] + x[2][2] * three[n] + x[2][3] * four[n])

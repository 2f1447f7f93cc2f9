"""The orbits at which the Teukolsky equation is solved.

The nodes are a Sobol sequence, not a grid. Any number of them covers the whole range, so a table is refined by adding
nodes, and none of the earlier work is lost.
"""

import math

import numpy as np
from scipy.stats import qmc

from decode_ray.physics.kerr.coordinates import MOST_ECCENTRICITY, MOST_SPIN, PLUNGE_GAP
from decode_ray.physics.kerr.geodesics import separatrix

type Orbit = tuple[float, float, float, float]  # a, p, e and x

_SEED = 1
_LEAST_SPIN, _LEAST_ECCENTRICITY, _LEAST_X, _MOST_X = 1e-3, 0.01, 0.03, 0.9995  # where pybhpt keeps its digits
# The spin, e and x of extreme orbits at their plunge, which the sequence leaves out. The first takes ten minutes.
CORNERS = ((MOST_SPIN, MOST_ECCENTRICITY, 0.8), (MOST_SPIN, 0.1, 1.0), (MOST_SPIN, 0.45, 1.0))


def _toward_edges(share: float) -> float:
    """A polynomial that is fitted to even nodes is least sure at the edges."""
    return 0.4 * share + 0.3 * (1 - math.cos(math.pi * share))


def _spin_at(share: float) -> float:
    """Even in (1 − a)^(1/3), so that the fastest spins, which differ most, get many nodes."""
    return float(1 - (1 - share * (1 - (1 - MOST_SPIN) ** (1 / 3))) ** 3)


def _x_at(a: float, share: float) -> float:
    """From prograde to retrograde. The faster the spin, the more of them are prograde."""
    crowding = 0.8 * a / math.sqrt(1 - a) + 1e-9
    return 1 - math.expm1(share * math.log1p(2 * crowding)) / crowding


def _p_at(share: float, separatrix_p: float) -> float:
    """From 600 times the separatrix inwards: even in the orbital speed far out, and logarithmic near it."""
    return separatrix_p / (1.04 * math.expm1(-(0.012 + 0.988 * share) * math.log(26))) ** 2


def _off_polar(x: float) -> float:
    return math.copysign(min(max(abs(x), _LEAST_X), _MOST_X), x)


def node_orbit(number: int) -> Orbit:
    """Every third node is equatorial: those are cheap, and pin down the edges in x."""
    is_equatorial = number % 3 == 0
    sequence = qmc.Sobol(4, rng=_SEED + is_equatorial)
    place = number // 3 if is_equatorial else number - number // 3 - 1
    spin, radial, eccentric, tilt = map(float, (sequence.fast_forward(place) if place else sequence).random(1)[0])
    a = max(_spin_at(_toward_edges(spin)), _LEAST_SPIN)
    e = _LEAST_ECCENTRICITY + (MOST_ECCENTRICITY - _LEAST_ECCENTRICITY) * _toward_edges(eccentric**1.25)
    x = math.copysign(1, 0.72 - tilt) if is_equatorial else _off_polar(_x_at(a, 0.02 + 0.98 * _toward_edges(tilt)))
    last = separatrix(a, e, x)
    return a, max(_p_at(_toward_edges(radial), last), last + PLUNGE_GAP), e, x


def corner_orbit(number: int) -> Orbit:
    a, e, x = CORNERS[number]
    return a, separatrix(a, e, x) + PLUNGE_GAP, e, x


def fresh_orbit(number: int) -> Orbit:
    """An orbit to check the tables on. Half have a spin above 0.9, and p is 0.01 to 30 above the separatrix."""
    rng = np.random.default_rng([_SEED, number])
    a = rng.uniform(0.9, MOST_SPIN) if number % 2 else rng.uniform(_LEAST_SPIN, 0.9)
    e, x = rng.uniform(_LEAST_ECCENTRICITY, MOST_ECCENTRICITY), rng.uniform(-1, 1)
    x = math.copysign(1, x) if number % 10 < 2 else _off_polar(x)
    return a, separatrix(a, e, x) + 0.01 * 3000 ** rng.uniform(), e, x


def fresh_start(number: int) -> Orbit:
    """An inclined orbit to follow to its plunge, from 1 to 6 above the separatrix."""
    rng = np.random.default_rng([_SEED + 1, number])
    a = rng.uniform(0.9, MOST_SPIN) if number % 2 else rng.uniform(_LEAST_SPIN, 0.9)
    e, x = rng.uniform(0.1, 0.6), rng.uniform(0.15, 0.95) * (1 if number % 4 < 2 else -1)
    return a, separatrix(a, e, x) + rng.uniform(1, 6), e, x

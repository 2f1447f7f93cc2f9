"""The range of the tables, and the coordinates in which fluxes and amplitudes are nearly polynomials.

Each coordinate runs from 0 to 1.
"""

import math

from decode_ray.physics.kerr.geodesics import scalar

MOST_SPIN, MOST_ECCENTRICITY = 0.998, 0.8
PLUNGE_GAP = 0.002  # an inspiral ends this far above the separatrix in p, as in FEW 2

_LEAST_ROOT = (1 - MOST_SPIN) ** (1 / 3)
_NEAR = 0.04  # the radial coordinate is logarithmic until the separatrix is about twice this near, as a share of p
_DEPTH = math.log1p(1 / _NEAR)


@scalar
def spin_coordinate(a: float) -> float:
    return (1 - (1 - a) ** (1 / 3)) / (1 - _LEAST_ROOT)


def spin_at(coordinate: float) -> float:
    return 1 - (1 - coordinate * (1 - _LEAST_ROOT)) ** 3


@scalar
def radial_coordinate(p: float, separatrix_p: float) -> float:
    """0 at infinity, where it goes as the orbital speed, and 1 at the separatrix."""
    return -math.log1p(-math.sqrt(separatrix_p / p) / (1 + _NEAR)) / _DEPTH


def p_at(coordinate: float, separatrix_p: float) -> float:
    return separatrix_p / ((1 + _NEAR) * math.expm1(-coordinate * _DEPTH)) ** 2


@scalar
def _crowding(a: float) -> float:
    return 0.8 * a / math.sqrt(1 - a) + 1e-9


@scalar
def tilt_coordinate(a: float, x: float) -> float:
    """0 if prograde and 1 if retrograde. It spreads out the prograde orbits of a fast spin, which differ most."""
    return math.log1p(_crowding(a) * (1 - x)) / math.log1p(2 * _crowding(a))


def x_at(a: float, coordinate: float) -> float:
    return float(1 - math.expm1(coordinate * math.log1p(2 * _crowding(a))) / _crowding(a))

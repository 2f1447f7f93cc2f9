"""How radiation changes an orbit, from three functions that are smooth over the whole range.

The fluxes of E, L_z and Q are poor things to interpolate: the eccentricity and the inclination change by small
differences between them. These stand in their place:

- dΛ/dt;
- dx/dt, which vanishes on equatorial orbits and without spin;
- the part of dE/dt that a circular orbit at the mean radius would not need for those two, which vanishes as e².

The first and the last are tabulated as the logarithm of their ratio to the leading post-Newtonian term (Peters 1964),
over 1 / r, so that a wide orbit joins that limit exactly.
"""

import math

import numpy as np

from decode_ray.compute.caching import scalar
from decode_ray.physics.kerr.coordinates import MOST_DEGREE, flux_coordinates
from decode_ray.physics.kerr.geodesics import Geodesic, Motion

type Triple = tuple[float, float, float]
type Series = tuple[np.ndarray, np.ndarray]  # (n, 4) degrees in `flux_coordinates`, and (n, 3) coefficients


@scalar
def _gradient(orbit: Geodesic, r: float) -> Triple:
    """The derivatives of the radial potential at r with respect to E, Λ and x."""
    a, x, energy, momentum = orbit.a, orbit.x, orbit.energy, orbit.momentum
    delta, oblate = r * r - 2 * r + a * a, a * a * (1 - x * x)
    return (
        2 * energy * ((r * r + oblate) * delta + 2 * r * (r * r + a * a)) - 4 * a * x * r * momentum,
        -4 * a * x * r * energy - 2 * momentum * (r * (r - 2) + oblate),
        2 * x * a * a * (orbit.binding * delta + momentum**2) - 4 * a * r * energy * momentum,
    )


@scalar
def leading_terms(orbit: Geodesic, means: Motion) -> Triple:
    """Of the three functions. That of dx/dt lacks a factor of order 1, which depends on e and x."""
    mean, spread = means.inverse_radius, means.spread
    common = -6.4 * means.polar * mean**3.5 * orbit.momentum**3  # Λ² ū tends to 1, and follows the strong field well
    momentum = common * (1 + 7 / 8 * spread)
    tilt = momentum / orbit.momentum * orbit.a * mean**1.5 * (1 - orbit.x**2)
    return momentum, tilt, common * mean**1.5 * spread * (13 / 6 + 37 / 96 * spread)


@scalar
def circular_energy_rate(orbit: Geodesic, means: Motion, momentum_rate: float, x_rate: float) -> float:
    by_energy, by_momentum, by_x = _gradient(orbit, 1 / means.inverse_radius)
    return -(by_momentum * momentum_rate + by_x * x_rate) / by_energy


@scalar
def _summed(series: Series, coordinates: tuple[float, float, float, float]) -> Triple:
    degrees, coefficients = series
    table = np.empty((len(coordinates), MOST_DEGREE + 1))
    for axis, coordinate in enumerate(coordinates):
        table[axis, 0], table[axis, 1] = 1.0, coordinate
        for degree in range(2, MOST_DEGREE + 1):
            table[axis, degree] = 2 * coordinate * table[axis, degree - 1] - table[axis, degree - 2]
    one = two = three = 0.0
    for i in range(len(degrees)):
        value = table[0, degrees[i, 0]] * table[1, degrees[i, 1]] * table[2, degrees[i, 2]] * table[3, degrees[i, 3]]
        one += value * coefficients[i, 0]
        two += value * coefficients[i, 1]
        three += value * coefficients[i, 2]
    return one, two, three


@scalar
def constants_rates(series: Series, orbit: Geodesic, means: Motion) -> Triple:
    """dE/dt, dΛ/dt and dx/dt for a companion of unit mass, from one spin's `Tables.flux_series`."""
    values = _summed(series, flux_coordinates(orbit, means))
    leading, mean = leading_terms(orbit, means), means.inverse_radius
    momentum_rate, x_rate = leading[0] * math.exp(mean * values[0]), leading[1] * values[1]
    radial = leading[2] * math.exp(mean * values[2])
    return radial + circular_energy_rate(orbit, means, momentum_rate, x_rate), momentum_rate, x_rate


@scalar
def _inverse_radius_rate(orbit: Geodesic, rates: Triple, r: float, other: float) -> float:
    """How fast 1 / r changes for the turning point r, which stays a root of the radial potential."""
    by_energy, by_momentum, by_x = _gradient(orbit, r)
    slope = orbit.binding * (other - r) * (r - orbit.third_root) * (r - orbit.fourth_root)
    return (by_energy * rates[0] + by_momentum * rates[1] + by_x * rates[2]) / (slope * r * r)


@scalar
def shape_rates(orbit: Geodesic, rates: Triple) -> tuple[float, float]:
    """dp/dt and d(ln e)/dt, from the rates of E, Λ and x."""
    r1, r2 = orbit.apocentre, orbit.pericentre
    outer, inner = _inverse_radius_rate(orbit, rates, r1, r2), _inverse_radius_rate(orbit, rates, r2, r1)
    total = 1 / r1 + 1 / r2
    return -2 * (outer + inner) / total**2, (inner - outer) / (1 / r2 - 1 / r1) - (outer + inner) / total


def flux_matrix(orbit: Geodesic) -> np.ndarray:
    """What takes the rates of E, Λ and x to those of E, L_z and Q."""
    a, x, momentum, tilt = orbit.a, orbit.x, orbit.momentum, 1 - orbit.x**2
    carter = -2 * a * a * orbit.energy * tilt, 2 * momentum * tilt, -2 * x * (a * a * orbit.binding + momentum**2)
    return np.array([[1, 0, 0], [0, x, momentum], carter])

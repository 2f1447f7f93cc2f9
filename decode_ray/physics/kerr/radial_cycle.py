"""How unevenly an eccentric orbit turns, over one radial period, with its polar motion averaged out."""

import math

import numpy as np

from decode_ray.compute.caching import scalar
from decode_ray.physics.kerr.geodesics import Geodesic, geodesic, motion, polar_motion

_FEWEST_STEPS = 48


@scalar
def _rates(orbit: Geodesic, polar: tuple[float, float, float], anomaly: float) -> tuple[float, float, float]:
    """How fast the line of nodes, the polar phase and the true anomaly χ turn, in Boyer–Lindquist time."""
    a, energy, r1, r2 = orbit.a, orbit.energy, orbit.apocentre, orbit.pericentre
    r = 2 * r1 * r2 / (r1 + r2 + (r1 - r2) * math.cos(anomaly))
    dragging = (2 * energy * r - a * orbit.x * orbit.momentum) / (r * r - 2 * r + a * a)
    clock = energy * (r * r + 2 * r + a * a * polar[1]) + 2 * r * dragging
    radial = math.sqrt(orbit.binding * r1 * r2 * (r - orbit.third_root) * (r - orbit.fourth_root)) / r
    return (a * dragging + polar[2]) / clock, polar[0] / clock, radial / clock


@scalar
def radial_rates(a: float, p: float, e: float, x: float) -> np.ndarray:
    """Rows of those three rates: their means, their values at the pericentre, and their values at the apocentre."""
    orbit = geodesic(a, p, e, x)
    means, polar = motion(orbit), polar_motion(orbit)
    return np.array([(means[0], means[1], means[2]), _rates(orbit, polar, 0.0), _rates(orbit, polar, math.pi)])


@scalar
def radial_cycle(a: float, p: float, e: float, x: float, points: int) -> np.ndarray:
    """How far each of the three angles is ahead of its mean, at an even number of times from one pericentre on.

    The Runge–Kutta steps run from the apocentre inwards, the direction in which a whirl about the black hole is stable.
    """
    orbit, half = geodesic(a, p, e, x), points // 2
    polar, substeps = polar_motion(orbit), -(-_FEWEST_STEPS // half)
    step = -math.pi / motion(orbit).radial / (half * substeps)
    angles, turned = np.zeros((3, points)), np.zeros(3)
    for point in range(half - 1, -1, -1):
        for _ in range(substeps):
            anomaly = math.pi + turned[2]
            one = _rates(orbit, polar, anomaly)
            two = _rates(orbit, polar, anomaly + step / 2 * one[2])
            three = _rates(orbit, polar, anomaly + step / 2 * two[2])
            four = _rates(orbit, polar, anomaly + step * three[2])
            for which in range(3):
                turned[which] += step / 6 * (one[which] + 2 * (two[which] + three[which]) + four[which])
        angles[:, point] = turned
    for which in range(3):
        for point in range(half):
            angles[which, point] -= turned[which] * (1 - point / half)
            angles[which, -point] = -angles[which, point]
    return angles

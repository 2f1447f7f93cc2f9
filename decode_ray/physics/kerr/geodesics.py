"""Bound Kerr geodesics, compiled, in forms that stay regular for circular, equatorial and polar orbits.

The radial potential is R(r) = β (r₁ − r)(r − r₂)(r − r₃)(r − r₄), with β = 1 − E². The angular momentum is written
L_z = x Λ, so that Λ is positive and smooth through x = 0, and Carter's constant is Q = (1 − x²)(a² β + Λ²).
"""

import math
from typing import NamedTuple

import numpy as np

from decode_ray.compute.caching import scalar

_POLAR_POINTS = 4  # the polar motion is so nearly harmonic that these average it to rounding
_SINES = np.sin(np.pi / 2 * (np.arange(16) + 0.5) / 16)  # and these the radial motion


class Geodesic(NamedTuple):
    a: float
    x: float
    energy: float
    binding: float  # β
    momentum: float  # Λ
    apocentre: float  # r₁
    pericentre: float  # r₂
    third_root: float  # r₃, which meets r₂ at the separatrix
    fourth_root: float


class Motion(NamedTuple):
    """A geodesic's frequencies in Boyer–Lindquist time, and the moments of u = 1 / r over Mino time."""

    precession: float  # of the line of nodes: Ω_φ − Ω_θ if prograde, and Ω_φ + Ω_θ if retrograde
    polar: float
    radial: float
    inverse_radius: float  # the mean ū
    spread: float  # twice the mean of (u / ū − 1)², which is e² for a Newtonian orbit
    skew: float  # the mean of (u / ū − 1)³, over the spread


@scalar
def geodesic(a: float, p: float, e: float, x: float) -> Geodesic:
    """Solves R = E² (d + w) − 2 g E Λ − h Λ² − d = 0 at both turning points (Schmidt 2002, Appendix B).

    The second equation is the divided difference between the two, which becomes R′ = 0 for a circular orbit.
    """
    r, r1, aa, tilt = p / (1 + e), p / (1 - e), a * a, 1 - x * x
    total, squares, delta = r + r1, r * r + r * r1 + r1 * r1, r * r - 2 * r + aa
    d, d_slope = (r * r + aa * tilt) * delta, total * delta + (r1 * r1 + aa * tilt) * (total - 2)
    w, w_slope = 2 * r * (r * r + aa), 2 * (squares + aa)
    g, g_slope = 2 * a * x * r, 2 * a * x
    h, h_slope = r * (r - 2) + aa * tilt, total - 2
    quadratic, linear, constant = d_slope * h - d * h_slope, d_slope * g - d * g_slope, d_slope * w - d * w_slope
    ratio = constant / (linear + math.sqrt(linear * linear + quadratic * constant))  # Λ / E
    excess = w_slope - ratio * (2 * g_slope + h_slope * ratio)
    binding = excess / (d_slope + excess)
    energy = math.sqrt(1 - binding)
    momentum = ratio * energy
    half_sum = 1 / binding - total / 2
    product = aa * tilt * (aa * binding + momentum**2) / (binding * r * r1)
    third = half_sum + math.sqrt(max(half_sum * half_sum - product, 0.0))
    return Geodesic(a, x, energy, binding, momentum, r1, r, third, product / third)


@scalar
def _clearance(a: float, p: float, e: float, x: float) -> float:
    orbit = geodesic(a, p, e, x)
    return orbit.pericentre - orbit.third_root if 0 < orbit.binding < 1 else math.nan


@scalar
def separatrix(a: float, e: float, x: float) -> float:
    """The p of the last stable orbit, by the secant method, kept within a bracket."""
    low, high = (1 + e) * (1 + math.sqrt(1 - a * a)), 6 + 2 * e + 4 * a
    p = 6 + 2 * e - a * x * (3.27 + 1.3 * e) - a * a * (0.7 + 0.1 * x)  # near, and never far inside
    earlier, earlier_gap = p + 0.05, _clearance(a, p + 0.05, e, x)
    for _ in range(100):
        gap = _clearance(a, p, e, x)
        low, high = (low, p) if gap > 0 else (p, high)
        step = gap * (earlier - p) / (gap - earlier_gap)
        if abs(step) < 1e-9:
            return p + step
        if not math.isnan(gap):
            earlier, earlier_gap = p, gap
        p = p + step if low < p + step < high else (low + high) / 2
    return p


@scalar
def _complete(kc: float, p: float, a: float, b: float) -> float:
    """Bulirsch's (1969) general complete elliptic integral, for p > 0.

    It is the integral of (a cos²φ + b sin²φ) / [(cos²φ + p sin²φ) √(cos²φ + kc² sin²φ)] from 0 to π/2.
    """
    p = math.sqrt(p)
    b, product, mean = b / p, kc, 1.0
    for _ in range(30):
        a, b, p = a + b / p, 2 * (b + a * product / p), p + product / p
        earlier, mean = mean, mean + kc
        if not abs(earlier - kc) > 1e-8 * earlier:
            break
        kc = 2 * math.sqrt(product)
        product = kc * mean
    return math.pi / 2 * (b + a * mean) / (mean * (mean + p))


@scalar
def _over_pole(orbit: Geodesic, kc: float, pole: float) -> float:
    """K times the mean of 1 / (r − pole) over Mino time."""
    closeness = (orbit.pericentre - orbit.third_root) / (orbit.apocentre - orbit.third_root)
    inner = orbit.pericentre - pole
    return _complete(kc, closeness * (orbit.apocentre - pole) / inner, 1.0, closeness) / inner


@scalar
def _moments(orbit: Geodesic, kc: float) -> tuple[float, float, float]:
    """From r at even steps of Mino time, where it is a ratio of Jacobi's sn², found by Landen's transformation."""
    moduli, levels = np.empty(12), 0
    while levels < len(moduli) and kc < 1 - 1e-14:
        moduli[levels], kc, levels = (1 - kc) / (1 + kc), 2 * math.sqrt(kc) / (1 + kc), levels + 1
    values = _SINES.copy()
    for level in range(levels - 1, -1, -1):
        for i in range(len(values)):
            values[i] *= (1 + moduli[level]) / (1 + moduli[level] * values[i] ** 2)
    r2, r3 = orbit.pericentre, orbit.third_root
    reach = (orbit.apocentre - r2) / (orbit.apocentre - r3)
    for i in range(len(values)):  # u − 1 / r₂
        values[i] = reach * values[i] ** 2 * (r3 - r2) / (r2 * (r2 - reach * r3 * values[i] ** 2))
    offset, second, third = values.mean(), 1e-300, 0.0
    for value in values:
        second, third = second + (value - offset) ** 2, third + (value - offset) ** 3
    mean = 1 / r2 + offset
    return mean, 2 * second / (len(values) * mean**2), third / (2 * second * mean)


@scalar
def polar_motion(orbit: Geodesic) -> tuple[float, float, float]:
    """In Mino time: the polar frequency, the mean of cos²θ, and what the polar motion adds to the precession."""
    oblateness, tilt = orbit.a**2 * orbit.binding, 1 - orbit.x**2
    period = z_squared = precession = 0.0
    for point in range(_POLAR_POINTS):
        zz = tilt * math.sin(math.pi / 2 * (point + 0.5) / _POLAR_POINTS) ** 2
        speed = math.sqrt(orbit.momentum**2 + oblateness * (1 - zz))
        period += 1 / speed
        z_squared += zz / speed
        precession -= orbit.x * oblateness / (speed * (speed + orbit.momentum))
    return _POLAR_POINTS / period, z_squared / period, precession / period


@scalar
def motion(orbit: Geodesic) -> Motion:
    """After Fujita and Hikida (2009), with each mean written as one elliptic integral."""
    a, energy, lz = orbit.a, orbit.energy, orbit.x * orbit.momentum
    r1, r2, r3, r4 = orbit.apocentre, orbit.pericentre, orbit.third_root, orbit.fourth_root
    span, closeness = (r1 - r3) * (r2 - r4), (r2 - r3) / (r1 - r3)
    kc = math.sqrt((r2 - r3) * (r1 - r4) / span)
    first_kind, second_kind = _complete(kc, 1.0, 1.0, 1.0), _complete(kc, 1.0, 1.0, kc * kc)
    radius = _complete(kc, closeness, r2, r1 * closeness) / first_kind
    square = ((r1 + r2 + r3 + r4) * radius - r1 * r2 - r3 * r4 + span * second_kind / first_kind) / 2
    half_gap = math.sqrt(1 - a * a)  # between the two horizons
    outer, inner = _over_pole(orbit, kc, 1 + half_gap), _over_pole(orbit, kc, 1 - half_gap)
    over_delta = (outer - inner) / (2 * half_gap * first_kind)
    radius_over_delta = over_delta + (outer + inner) / (2 * first_kind)
    polar, z_squared, precession = polar_motion(orbit)
    clock = energy * (square + 2 * radius + 4 + a * a * (z_squared - 4 * over_delta))
    clock += (8 * energy - 2 * a * lz) * radius_over_delta
    precession += a * (2 * energy * radius_over_delta - a * lz * over_delta)
    radial = math.pi / 2 * math.sqrt(orbit.binding * span) / first_kind
    mean, spread, skew = _moments(orbit, kc)
    return Motion(precession / clock, polar / clock, radial / clock, mean, spread, skew)

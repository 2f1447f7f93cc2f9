"""The motion along a slowly changing KRZ geodesic, and its quadrupole radiation. Units are G = c = M = 1.

Three angles place the body: ψ, with 1/r = (1 + e cos ψ) / p; χ, along the tilted plane from its ascending node; and α,
that node's longitude. Unlike θ and φ, they are smooth at turning points and over the poles.
"""

import functools
import math

import numpy as np

from decode_ray.compute.caching import compiled
from decode_ray.physics.waveforms.krz.orbit import DEGREE, Spacetime

MEAN_U, AMPLITUDE_U, ENERGY, AXIAL, TOTAL, BETA, COS_TILT, SIN_TILT, POTENTIAL = range(9)
REACH = 24  # samples on each side of the second difference, whose order is twice that
_SIDE = [
    2 * (-1) ** (k + 1) * math.comb(2 * REACH, REACH - k) / (k * k * math.comb(2 * REACH, REACH))
    for k in range(1, REACH + 1)
]
_SECOND_DIFFERENCE = np.array([*_SIDE[::-1], -2 * sum(_SIDE), *_SIDE])

# NaN and infinity must survive these flags: the caller checks for them.
_compiled = functools.partial(compiled, error_model="numpy", fastmath={"contract", "reassoc", "arcp"})


def orbit_table(spacetime: Spacetime, elements: np.ndarray) -> np.ndarray:
    """For (3, n) values of p, e and Y, n rows of what the equations of motion need, in the columns named above."""
    p, e, y = elements
    energy, momentum, potential = spacetime.geodesics(p, e * e, y)
    carter = np.maximum(1 - y * y, 0) * momentum**2
    beta = spacetime.spin**2 * (1 - energy**2)
    # With z = cos θ, (dz/dλ)² = Q − (L² + Q + β) z² + β z⁴ = (Q / root − z²)(root − β z²).
    half = (momentum**2 + beta) / 2
    root = half + np.sqrt(half**2 - beta * carter)
    total = np.sqrt(root - beta)
    axial = y * momentum
    return np.column_stack(
        [1 / p, e / p, energy, axial, total, beta, axial / total, np.sqrt(carter / root), *potential]
    )


@_compiled
def angle_rates(
    spin: float, metric: np.ndarray, orbit: np.ndarray, psi: float, chi: float
) -> tuple[float, float, float]:
    """dψ/dt, dχ/dt and dα/dt on the geodesic that `orbit`, a row of `orbit_table`, describes."""
    u = orbit[MEAN_U] + orbit[AMPLITUDE_U] * math.cos(psi)
    z2 = (orbit[SIN_TILT] * math.sin(chi)) ** 2
    n2 = w = k2 = potential = 0.0
    for power in range(4, -1, -1):
        n2, w, k2 = n2 * u + metric[0, power], w * u + metric[1, power], k2 * u + metric[2, power]
    for power in range(DEGREE - 2, -1, -1):
        potential = potential * u + orbit[POTENTIAL + power]
    energy, axial = orbit[ENERGY], orbit[AXIAL]
    polar = math.sqrt(orbit[TOTAL] ** 2 + orbit[BETA] * (1 - z2))
    node = (w * energy / u + axial * (n2 - w * w) / k2) / n2 - axial
    node -= orbit[COS_TILT] * orbit[BETA] / (orbit[TOTAL] + polar)
    mino_rate = n2 * u * u / (k2 * energy - w * u * axial + n2 * (spin * u) ** 2 * energy * z2)
    return math.sqrt(potential / k2) * mino_rate, polar * mino_rate, node * mino_rate


@_compiled
def _interpolate(knots: np.ndarray, spline: np.ndarray, time: float, piece: int, orbit: np.ndarray) -> int:
    while piece + 1 < len(spline) and time > knots[piece + 1]:
        piece += 1
    x = min(max(time, 0.0), knots[-1]) - knots[piece]
    for column in range(POTENTIAL + DEGREE - 1):
        value = spline[piece, 0, column] * x + spline[piece, 1, column]
        orbit[column] = (value * x + spline[piece, 2, column]) * x + spline[piece, 3, column]
    return piece


@_compiled
def _quadrupole(
    spin: float,
    metric: np.ndarray,
    knots: np.ndarray,
    spline: np.ndarray,
    view: np.ndarray,
    step: float,
    start: tuple[float, float, float],
    out: np.ndarray,
) -> None:
    """Fill `out` with (x · view)² at times 0, step, 2 step... Equal Runge-Kutta steps need no interpolation."""
    orbit = np.empty(spline.shape[2])
    piece = _interpolate(knots, spline, 0.0, 0, orbit)
    psi, chi, alpha = start
    for index in range(len(out)):
        radius = 1 / (orbit[MEAN_U] + orbit[AMPLITUDE_U] * math.cos(psi))
        along, across, up = math.cos(chi), orbit[COS_TILT] * math.sin(chi), orbit[SIN_TILT] * math.sin(chi)
        cos_alpha, sin_alpha = math.cos(alpha), math.sin(alpha)
        x, y = along * cos_alpha - across * sin_alpha, along * sin_alpha + across * cos_alpha
        projection = radius * (x * view[0] + y * view[1] + up * view[2])
        out[index] = projection * projection

        a = angle_rates(spin, metric, orbit, psi, chi)
        piece = _interpolate(knots, spline, (index + 0.5) * step, piece, orbit)
        b = angle_rates(spin, metric, orbit, psi + step / 2 * a[0], chi + step / 2 * a[1])
        c = angle_rates(spin, metric, orbit, psi + step / 2 * b[0], chi + step / 2 * b[1])
        piece = _interpolate(knots, spline, (index + 1) * step, piece, orbit)
        d = angle_rates(spin, metric, orbit, psi + step * c[0], chi + step * c[1])
        psi = _wrapped(psi + step / 6 * (a[0] + 2 * (b[0] + c[0]) + d[0]))
        chi = _wrapped(chi + step / 6 * (a[1] + 2 * (b[1] + c[1]) + d[1]))
        alpha = _wrapped(alpha + step / 6 * (a[2] + 2 * (b[2] + c[2]) + d[2]))


@_compiled
def _wrapped(angle: float) -> float:
    return angle - math.copysign(math.tau, angle) if abs(angle) > math.pi else angle


@_compiled
def _differentiate_in_place(values: np.ndarray, weights: np.ndarray) -> None:
    for index in range(len(values) - 2 * REACH):
        real = imaginary = 0.0
        for tap in range(2 * REACH + 1):
            real += weights[tap] * values[index + tap].real
            imaginary += weights[tap] * values[index + tap].imag
        values[index] = complex(real, imaginary)


def radiate(
    spacetime: Spacetime,
    knots: np.ndarray,
    spline: np.ndarray,
    view: np.ndarray,
    step: float,
    samples: int,
    start: tuple[float, float, float] = (0.0, 0.0, 0.0),
) -> np.ndarray:
    """h₊ + i h× = d²/dt² (x · view)², in units of μ / D, from the angles ψ, χ and α of `start` at t = 0.

    `spline` holds the (pieces, 4, columns) cubic coefficients of `orbit_table` between `knots`, highest power first.
    `view` is the complex polarisation vector in the black hole's frame.
    """
    values = np.empty(samples + 2 * REACH, complex)
    _quadrupole(spacetime.spin, spacetime.metric, knots, spline, view, step, start, values[REACH:])
    before = np.empty(REACH + 1, complex)
    _quadrupole(spacetime.spin, spacetime.metric, knots, spline, view, -step, start, before)
    values[:REACH] = before[:0:-1]
    _differentiate_in_place(values, _SECOND_DIFFERENCE / step**2)
    return values[:samples]

"""The two measures of a Kerr orbit's tilt: x, the cosine of its greatest latitude, and Y = L_z / √(L_z² + Q)."""

import math
from collections.abc import Callable

from decode_ray.errors import SourceError
from decode_ray.physics.kerr.geodesics import geodesic, separatrix

_MOST_ROUNDS = 50


def _y_over_x(spin: float, p: float, e: float, x: float) -> float:
    spin, p, e, x = float(spin), float(p), float(e), float(x)
    orbit = geodesic(spin, p, e, x)
    if not 0 < orbit.binding < 1:
        raise SourceError(f"no bound orbit has p = {p:g}: the last stable orbit is at {separatrix(spin, e, x):.4f}")
    return 1 / math.sqrt(1 + (1 - x * x) * spin**2 * orbit.binding / orbit.momentum**2)


def y_of_x(spin: float, p: float, e: float, x: float) -> float:
    return x if x == 0 or abs(x) == 1 or spin == 0 else x * _y_over_x(spin, p, e, x)


def x_of_y(spin: float, p: float, e: float, y: float) -> float:
    x = y
    for _ in range(_MOST_ROUNDS):
        x, earlier = min(max(y / _y_over_x(spin, p, e, x), -1), 1), x
        if abs(x - earlier) < 1e-15:
            break
    return x


def last_orbit(spin: float, e: float, x: float, last_p: Callable[[float], float]) -> tuple[float, float]:
    """The p and Y at which an orbit of this e and x ends, in a family that ends it at `last_p(Y)`."""
    y = x
    for _ in range(_MOST_ROUNDS):
        y, earlier = y_of_x(spin, last_p(y), e, x), y
        if abs(y - earlier) < 1e-11:
            break
    return last_p(y), y

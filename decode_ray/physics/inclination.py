"""The two measures of a Kerr orbit's tilt: x, the cosine of its greatest latitude, and Y = L_z / √(L_z² + Q)."""

from collections.abc import Callable

from decode_ray.errors import SourceError

_NEARLY_POLAR = 1e-4  # closer to 0 than this, FEW's formula for Y loses its digits
_MOST_ROUNDS = 50


def y_of_x(spin: float, p: float, e: float, x: float) -> float:
    from decode_ray.physics.few_import import few

    if x == 0 or abs(x) > 1 - 1e-8 or spin == 0:
        return x
    if abs(x) < _NEARLY_POLAR:
        return x / _NEARLY_POLAR * y_of_x(spin, p, e, _NEARLY_POLAR)
    try:
        y = float(few.utils.mappings.pn.xI_to_Y(spin, p, e, x))
    except (ArithmeticError, ValueError):
        y = float("nan")
    if not abs(y) <= 1:
        raise SourceError(f"no bound orbit has p = {p:g}, e = {e:g} and x = {x:g}")
    return y


def last_orbit(spin: float, e: float, x: float, last_p: Callable[[float], float]) -> tuple[float, float]:
    """The p and Y at which an orbit of this e and x ends, in a family that ends it at `last_p(Y)`."""
    y = x
    for _ in range(_MOST_ROUNDS):
        y, earlier = y_of_x(spin, last_p(y), e, x), y
        if abs(y - earlier) < 1e-11:
            break
    return last_p(y), y

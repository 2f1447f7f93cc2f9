"""An inspiral with no tables: the Teukolsky equation is solved afresh at every step."""

import math

import numpy as np

from decode_ray.physics.kerr.building.nodes import Orbit
from decode_ray.physics.kerr.building.teukolsky import solve
from decode_ray.physics.kerr.coordinates import PLUNGE_GAP
from decode_ray.physics.kerr.geodesics import separatrix

_STEPS = 8


def time_to_plunge(orbit: Orbit, tolerance: float, most_modes: int) -> float:
    """In units of M² / μ, by Runge–Kutta steps in the square root of the distance from the separatrix.

    The rates of p, e and x come from pybhpt's own Jacobian, so that this shares none of `kerr.fluxes`.
    """
    from pybhpt.flux import transform_ELQ_fluxes_to_pex

    a = orbit[0]

    def slope(root: float, state: np.ndarray) -> np.ndarray:
        e, x, _ = state.tolist()
        here = a, separatrix(a, e, x) + root**2, e, x
        p_rate, e_rate, x_rate = transform_ELQ_fluxes_to_pex(*here, *-solve(here, tolerance, most_modes).fluxes)
        tick = 1e-6 / abs(p_rate)
        later, earlier = (separatrix(a, e + time * e_rate, x + time * x_rate) for time in (tick, -tick))
        return np.array([e_rate, x_rate, 1]) * 2 * root / (p_rate - (later - earlier) / (2 * tick))

    first = math.sqrt(orbit[1] - separatrix(a, *orbit[2:]))
    state, step = np.array([*orbit[2:], 0.0]), (math.sqrt(PLUNGE_GAP) - first) / _STEPS
    for root in first + step * np.arange(_STEPS):
        one = slope(root, state)
        two = slope(root + step / 2, state + step / 2 * one)
        three = slope(root + step / 2, state + step / 2 * two)
        state = state + step / 6 * (one + 2 * (two + three) + slope(root + step, state + step * three))
    return float(state[2])

"""The analytic kludge of Barack and Cutler (2004), with its own post-Newtonian evolution."""

import math
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from decode_ray.config.physics import YEAR_S, Plunge, Simulation, Source
from decode_ray.errors import SourceError
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.strain.forms import Inspiral, OrbitState, check_shrinks, harmonic_count, initial_angles
from decode_ray.physics.waveforms import Orbit


def _rates(x: Any, e: Any, mass_ratio: float, spin: float, cos_inclination: float) -> list[Any]:
    """Eqs. 27-31: the rates of x = 2πνM, e, Φ, γ̃ and α, with time in units of M. Takes floats or arrays."""
    e2 = e * e
    flat = 1 - e2
    v2 = x ** (2 / 3) / flat  # M / p
    drag = spin * x / flat**1.5
    aligned = drag * cos_inclination
    chirp = (
        (1 + 73 / 24 * e2 + 37 / 96 * e2**2)
        + v2 * (1273 / 336 - 2561 / 224 * e2 - 3885 / 128 * e2**2 - 13147 / 5376 * e2**3)
        - aligned * (73 / 12 + 1211 / 24 * e2 + 3143 / 96 * e2**2 + 65 / 64 * e2**3)
    )
    rounding = (
        (304 + 121 * e2) * (1 + 12 * v2 * flat) / 15
        - v2 * (8 * 16705 + 12 * 9082 * e2 - 25211 * e2**2) / (15 * 56)
        - aligned * (1364 / 5 + 5032 / 15 * e2 + 263 / 10 * e2**2)
    )
    decay = mass_ratio * x ** (8 / 3) / flat**2.5
    return [
        96 / 5 * decay * x / flat * chirp,
        -decay * e * rounding,
        x,
        x * (3 * v2 * (1 + v2 * (26 - 15 * e2) / 4) - 6 * aligned),
        2 * x * drag,
    ]


def _above_last_stable_orbit(_time: float, y: np.ndarray) -> float:
    """Positive while p > 6 + 2e. The equations are too low in order for a spinning black hole's separatrix."""
    return _semi_latus_rectum(y) - 6 - 2 * y[1]


_above_last_stable_orbit.terminal = True  # type: ignore[attr-defined]


def _constants(source: Source) -> tuple[float, float, float]:
    return source.compact_mass_msun / source.mass_msun, source.spin, source.y0


def _semi_latus_rectum(y: np.ndarray) -> Any:
    return (1 - y[1] ** 2) / y[0] ** (2 / 3)


def _solve(source: Source, duration_s: float) -> Any:
    """scipy's solution for x, e and the three angles. A negative duration follows the orbit back in time."""
    mass_s, constants = source.mass_msun * SUN_MASS_S, _constants(source)
    start = np.array([((1 - source.e0**2) / source.p0) ** 1.5, source.e0, 0, 0, 0])
    if _above_last_stable_orbit(0, start) <= 1e-9:
        raise SourceError(f"p0 = {source.p0:g} is not above AK's last stable orbit, 6 + 2 e0 = {6 + 2 * source.e0:g}")

    def slope(_time_s: float, y: np.ndarray) -> np.ndarray:
        x, e = y[:2].tolist()
        if not (0 < x < 1 and abs(e) < 1):
            return np.full(5, math.nan)  # a trial step that overshot the plunge, which the integrator then shortens
        return np.array(_rates(x, e, *constants)) / mass_s

    decay_time_s = start[0] / abs(slope(0, start)[0])
    solution = solve_ivp(
        slope,
        (0, duration_s),
        start,
        method="DOP853",
        rtol=1e-10,
        atol=[0, 1e-12, 1e-7, 1e-7, 1e-7],
        first_step=min(abs(duration_s), 0.02 * decay_time_s),
        events=_above_last_stable_orbit,
        dense_output=True,
    )
    if not solution.success:
        raise SourceError(f"the AK orbit cannot be integrated: {solution.message}")
    check_shrinks(_semi_latus_rectum(solution.y[:, np.argsort(solution.t)]))
    return solution


def ak_inspiral(source: Source, duration_s: float) -> Inspiral:
    """The orbit from t = 0 to `duration_s`, or to Schwarzschild's last stable orbit. The inclination is constant."""
    solution, mass_s = _solve(source, duration_s), source.mass_msun * SUN_MASS_S
    strain_scale = source.compact_mass_msun * SUN_MASS_S / (source.distance_gpc * GPC_S)

    def state(times_s: np.ndarray) -> OrbitState:
        y = solution.sol(times_s)
        return OrbitState(
            eccentricity=y[1],
            cos_inclination=np.full_like(y[1], source.y0),
            amplitude=strain_scale * y[0] ** (2 / 3),
            phases=y[2:] + initial_angles(source)[:, None],
            rates=np.array(_rates(y[0], y[1], *_constants(source))[2:]) / mass_s,
        )

    return Inspiral(solution.t, state, harmonic_count(source), plunges=solution.status == 1)


def waveform(source: Source, duration_s: float, simulation: Simulation) -> Inspiral:
    return ak_inspiral(source, duration_s)


def start(source: Source, plunge: Plunge, simulation: Simulation) -> Orbit:
    """AK's orbit is a Newtonian ellipse, on which x and Y are the same."""
    e, y = plunge.e_plunge, plunge.x_plunge
    last = source.changed({"p0": 6 + 2 * e + 1e-8, "e0": e, "y0": y})
    first = _solve(last, -plunge.plunge_years * YEAR_S).y[:, -1]
    return _semi_latus_rectum(first), first[1], y

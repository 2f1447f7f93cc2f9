"""Bound geodesics of the Konoplya-Rezzolla-Zhidenko metric, and their slow decay. Units are G = c = M = 1.

With u = 1/r and the horizon at r₀, the metric functions in the equatorial plane are

    N² = 1 − 2u + a²u² + δ₁ (1 − r₀u) r₀³u³,    W = 2au² + δ₂ r₀³u³,    K² = 1 + a²u² + aWu.

The radial motion in Mino time λ follows from them, for the energy E, angular momentum L and Carter constant Q:

    K² (du/dλ)² = E²K⁴ − 2ELK²Wu − L²u²(N² − W²) − K²N²(1 + Qu²),

and the polar motion is Kerr's. That is exact if δ₁ = δ₂ = 0, if a = 0, or in the equatorial plane. Otherwise it leaves
out the part of the Hamiltonian that does not separate, of relative size aδr₀³u⁴.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from decode_ray.errors import SourceError

DEGREE = 10  # of the radial potential
MOST_EVALUATIONS = 20_000
KNOTS_PER_STEP = 8


class Geodesics(NamedTuple):
    """Constants of n orbits."""

    energy: np.ndarray
    momentum: np.ndarray  # √(L² + Q)
    potential: np.ndarray  # (DEGREE - 1, n) the coefficients of V(u) = K² (dψ/dλ)², where u = (1 + e cos ψ) / p


class Spacetime:
    def __init__(self, spin: float, delta1: float, delta2: float) -> None:
        self.spin = spin
        horizon = 1 + np.sqrt(1 - spin**2)
        u = Polynomial([0, 1])
        n2 = 1 - 2 * u + (spin * u) ** 2 + delta1 * (1 - horizon * u) * (horizon * u) ** 3
        w = 2 * spin * u**2 + delta2 * (horizon * u) ** 3
        k2 = 1 + (spin * u) ** 2 + spin * w * u
        self.metric = _coefficients([n2, w, k2], 4)
        # The radial potential's terms in E², EL, L², Q and 1.
        self._terms = _coefficients([k2**2, -2 * k2 * w * u, (w**2 - n2) * u**2, -k2 * n2 * u**2, -k2 * n2], DEGREE)

    def geodesics(self, p: np.ndarray, e2: np.ndarray, y: np.ndarray) -> Geodesics:
        """The orbits of semi-latus rectum p, squared eccentricity e2 and Y = L / √(L² + Q). Inputs may be complex."""
        energy2, mixed, axial, carter, rest = self._terms[:, :, None] * np.ones_like(p)
        terms = np.stack([energy2, y * mixed, y**2 * axial + (1 - y**2) * carter, rest], axis=1)
        # Divide by (u − u_apo)(u − u_peri). A zero remainder fixes both constants, for a circular orbit too.
        root_sum, root_product = 2 / p, (1 - e2) / p**2
        for power in range(DEGREE, 1, -1):
            terms[power - 1] += root_sum * terms[power]
            terms[power - 2] -= root_product * terms[power]
        c0, c1, c2, _ = terms[0] * terms[1, 3] - terms[1] * terms[0, 3]
        ratio = 2 * c0 / (np.sqrt(c1**2 - 4 * c0 * c2) - c1)
        per_energy2 = terms[:, 0] + ratio * (terms[:, 1] + ratio * terms[:, 2])
        energy = np.sqrt(-terms[0, 3] / per_energy2[0])
        return Geodesics(energy, ratio * energy, -(energy**2 * per_energy2[2:] + terms[2:, 3]))

    def stability(self, p: float, e: float, y: float) -> float:
        """Positive until just before the separatrix (p − 6 − 2e = p / 100 for Schwarzschild), or the horizon."""
        orbit = self.geodesics(*np.array([[p], [e * e], [y]]))
        powers = np.vander((1 + e * np.linspace(-1, 1, 5)) / p, DEGREE - 1, increasing=True).T
        n2, _, k2 = self.metric @ powers[:5]
        squared_rate_ratio = orbit.potential[:, 0] @ powers / (k2 * orbit.momentum**2)
        margins = np.concatenate([squared_rate_ratio - 0.01, n2 - 0.02, 1 - orbit.energy])
        return float(np.nan_to_num(margins, nan=-1).min())

    def last_stable_p(self, e: float, y: float) -> float:
        """Where an orbit of this e and Y, coming from far out, is last stable."""
        with np.errstate(all="ignore"):
            inside = next(p for p in 20 * 0.9 ** np.arange(40) if self.stability(p, e, y) <= 0)
            return float(brentq(lambda p: self.stability(p, e, y) - 1e-8, inside, inside / 0.9, xtol=1e-12))

    def decay(self, p: float, e: float, y: float) -> np.ndarray:
        """The rates of p, e and Y per unit mass ratio: Kerr's fluxes, drawn from this metric's constants of motion."""
        e2 = max(e * e, 1e-6)  # ė / e has a limit, which round-off would hide
        step = 1e-30j * np.eye(3)  # complex-step derivatives by p, e² and Y, of this orbit and of the circular one
        orbits = self.geodesics(*np.concatenate([step + np.array([p, e2, y]), step + np.array([p, 0, y])]).T)
        (energy_by, circular_energy_by), (momentum_by, circular_momentum_by) = 1e30 * np.imag(orbits[:2]).reshape(
            2, 2, 3
        )
        energy_rate, momentum_rate, tilt = _fluxes(self.spin, p, e2, y)
        y_rate = tilt / orbits.momentum[0].real

        # Gair and Glampedakis's correction: the energy flux's circular part must keep a circular orbit circular.
        series_rate, circular_momentum_rate, circular_tilt = _fluxes(self.spin, p, 0, y)
        circular_y_rate = circular_tilt / orbits.momentum[3].real
        circular_p_rate = (circular_momentum_rate - circular_momentum_by[2] * circular_y_rate) / circular_momentum_by[0]
        needed_rate = circular_energy_by[0] * circular_p_rate + circular_energy_by[2] * circular_y_rate
        energy_rate += (1 - e2) ** 1.5 * (needed_rate - series_rate)

        energy_rate -= energy_by[2] * y_rate
        momentum_rate -= momentum_by[2] * y_rate
        determinant = energy_by[0] * momentum_by[1] - energy_by[1] * momentum_by[0]
        p_rate = (energy_rate * momentum_by[1] - momentum_rate * energy_by[1]) / determinant
        e2_rate = (momentum_rate * energy_by[0] - energy_rate * momentum_by[0]) / determinant
        return np.array([p_rate, e * e2_rate / (2 * e2), y_rate])


def _coefficients(polynomials: list[Polynomial], degree: int) -> np.ndarray:
    return np.array([np.pad(each.coef, (0, degree - each.degree())) for each in polynomials])


def _fluxes(a: float, p: float, e2: float, y: float) -> tuple[float, float, float]:
    """Ė, Ġ and GẎ per unit mass ratio, where G² = L² + Q: the 2PN fluxes of Gair and Glampedakis (2006)."""
    v = p**-0.5
    sin2 = 1 - y * y
    energy = (
        (1 + 73 / 24 * e2 + 37 / 96 * e2**2)
        - v**2 * (1247 / 336 + 9181 / 672 * e2)
        + v**3 * np.pi * (4 + 1375 / 48 * e2)
        - v**3 * a * y * (73 / 12 + 823 / 24 * e2 + 949 / 32 * e2**2 + 491 / 192 * e2**3)
        - v**4 * (44711 / 9072 + 172157 / 2592 * e2 - a * a * (33 / 16 + 359 / 32 * e2 - 527 / 96 * sin2))
    )
    along_spin = v**3 * a * (61 / 24 + 63 / 8 * e2 + 95 / 64 * e2**2)
    along_orbit = (
        (1 + 7 / 8 * e2)
        - v**2 * (1247 / 336 + 425 / 336 * e2)
        + v**3 * np.pi * (4 + 97 / 8 * e2)
        - v**3 * a * y * (61 / 8 + 91 / 4 * e2 + 461 / 64 * e2**2)
        - v**4 * (44711 / 9072 + 302893 / 6048 * e2 - a * a * (33 / 16 + 95 / 16 * e2 - 45 / 8 * sin2))
    )
    scale = -32 / 5 * v**7 * (1 - e2) ** 1.5
    return scale * v**3 * energy, scale * (along_orbit + y * along_spin), scale * sin2 * along_spin


@dataclass(frozen=True)
class Track:
    times: np.ndarray  # (n,) close enough for a cubic spline
    elements: np.ndarray  # (3, n) p, e and Y
    plunges: bool


def evolve(spacetime: Spacetime, start: tuple[float, float, float], mass_ratio: float, duration: float) -> Track:
    """The adiabatic inspiral from `start` = (p, e, Y), for `duration` or until the orbit is no longer stable.

    A negative `mass_ratio` follows it back in time.
    """
    evaluations = 0

    def slope(_time: float, elements: np.ndarray) -> np.ndarray:
        nonlocal evaluations
        evaluations += 1
        if evaluations > MOST_EVALUATIONS:
            raise SourceError(f"the KRZ orbit cannot be integrated past p = {elements[0]:.4g}")
        p, e, y = elements.tolist()
        if not (p > 1 and abs(e) < 1 and abs(y) < 2):
            return np.full(3, np.nan)  # a trial step that overshot the plunge, which the integrator then shortens
        return mass_ratio * spacetime.decay(p, e, y)

    def stability(_time: float, elements: np.ndarray) -> float:
        return spacetime.stability(*elements)

    stability.terminal = True  # type: ignore[attr-defined]
    with np.errstate(all="ignore"):
        if spacetime.stability(*start) <= 1e-9:
            raise SourceError(f"p0 = {start[0]:g} and e0 = {start[1]:g} are not a stable orbit of this KRZ metric")
        first_step = min(duration, 1e-3 * start[0] ** 4 / abs(mass_ratio))  # a twentieth of a circular orbit's life
        solution = solve_ivp(
            slope, (0, duration), start, "DOP853", None, True, stability, rtol=1e-8, atol=1e-10, first_step=first_step
        )
    if not solution.success:
        raise SourceError(f"the KRZ orbit cannot be integrated past p = {solution.y[0, -1]:.4g}")
    steps = np.arange(len(solution.t))
    times = np.interp(np.linspace(0, steps[-1], KNOTS_PER_STEP * steps[-1] + 1), steps, solution.t)
    return Track(times, solution.sol(times), plunges=solution.status == 1)

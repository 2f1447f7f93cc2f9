"""FEW's integrator, forwards and backwards, and its 5PN equations of motion, mended where FEW is wrong."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp

from decode_ray.config.physics import YEAR_S, Plunge, Source
from decode_ray.errors import SourceError
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.few_import import few
from decode_ray.physics.inclination import last_orbit
from decode_ray.physics.strain.forms import check_shrinks

_OffGrid = few.utils.exceptions.TrajectoryOffGridException
NO_SPIN = 1e-5
POLAR, NEARLY_POLAR = 1e-5, 0.01  # in Y
POLAR_NODES = np.array([-0.01, 0.01, 0.03, 0.05])  # a more retrograde orbit may have plunged where this one has not
POLAR_FIT = np.linalg.inv(np.vander(POLAR_NODES))
MOST_EVALUATIONS = 20_000  # Counted, not timed, so that every machine gives up on the same sources.


class MendedPN5(few.trajectory.ode.PN5):  # type: ignore[name-defined]
    """FEW's equations of motion, with an azimuthal phase that is continuous through polar orbits.

    The summation takes the precession angle as Φ_φ − Φ_θ, but Φ_φ runs backwards on a retrograde orbit. Adding 2 Ω_θ
    there leaves the Lense–Thirring rate. Near Y = 0 FEW's frequencies lose so many digits that its integrator stalls,
    so they are interpolated from either side.
    """

    evaluations = 0

    def min_p(self, e: float, x: float, a: float, separatrix_buffer: float | None = None) -> float:
        """FEW cannot bracket the separatrix of an orbit that is polar to within rounding, unless it is exactly so."""
        return float(super().min_p(e, x if abs(x) > POLAR else 0.0, a if a > NO_SPIN else 0.0, separatrix_buffer))

    def cache_values_and_check_bounds(self, y: np.ndarray) -> bool:
        """Nor can it if there is next to no spin. The separatrix is then Schwarzschild's, and x is Y."""
        if self.a > NO_SPIN:
            return bool(super().cache_values_and_check_bounds(y))
        self.xI_cache, self.p_sep_cache = y[2], 6 + 2 * y[1]
        return bool(y[1] >= 0 and y[0] > self.p_sep_cache)

    def modify_rhs(self, ydot: np.ndarray, y: np.ndarray, **kwargs: Any) -> np.ndarray:
        if ydot[3] < 0:
            ydot[3] += 2 * ydot[4]
        return ydot

    def __call__(self, y: np.ndarray, out: np.ndarray | None = None, **kwargs: Any) -> np.ndarray:
        self.evaluations += 1
        if self.evaluations > MOST_EVALUATIONS:
            raise RuntimeError("the integrator stalls")
        evaluate = super().__call__
        if not abs(y[2]) < NEARLY_POLAR:
            return evaluate(y, out, **kwargs)
        around = [evaluate(np.array([y[0], y[1], node])) for node in POLAR_NODES]
        out = np.empty(6) if out is None else out
        out[:] = y[2] ** np.arange(3, -1, -1) @ POLAR_FIT @ around
        return out


@contextlib.contextmanager
def integrating(integrator: Any) -> Iterator[None]:
    """Run FEW's integrator from a clean state, and turn its many ways of failing into a `SourceError`."""
    integrator.func.evaluations = 0
    for remembered in ("errOldTemp", "previousRejectTemp"):  # or one source's steps would depend on the last one's
        vars(integrator.dopr).pop(remembered, None)
    try:
        with np.errstate(all="ignore"):
            yield
    except (ArithmeticError, AssertionError, RuntimeError, ValueError, _OffGrid) as error:
        raise SourceError(f"FEW cannot integrate this source: {error or 'no step succeeds'}") from error


def followed_back(integrator: Any, source: Source, plunge: Plunge) -> tuple[float, float, float]:
    """p, e and Y at t = 0, by the equations of one of FEW's integrators, from where it would stop going forwards.

    The integrator itself stalls going backwards from a polar orbit, so scipy's takes its place.
    """
    equations, spin, e = integrator.func, source.spin, plunge.e_plunge
    # At Y = 1 exactly, FEW's kludge changes to other series, which seldom hold as far as the plunge.
    x = plunge.x_plunge if equations.equatorial else min(plunge.x_plunge, 1 - 1e-9)
    total_msun = source.mass_msun + source.compact_mass_msun
    unit_years = total_msun**3 / (source.mass_msun * source.compact_mass_msun) * SUN_MASS_S / YEAR_S

    def slope(_time: float, orbit: np.ndarray) -> np.ndarray:
        try:
            return -equations(np.array([orbit[0], orbit[1], min(max(orbit[2], -1), 1)]))[:3]
        except (ValueError, _OffGrid):
            return np.full(3, np.nan)  # a trial step that overshot, which the integrator then shortens

    def within_range(_time: float, orbit: np.ndarray) -> float:
        return float(equations.distance_to_outer_boundary(orbit))

    within_range.terminal = True  # type: ignore[attr-defined]
    with integrating(integrator):
        equations.add_fixed_parameters(source.mass_msun, source.compact_mass_msun, spin, np.zeros(1))
        p, y = last_orbit(spin, e, x, lambda y: float(equations.min_p(e, y, spin)))
        if not slope(0, np.array([p, e, y]))[0] > 0:
            raise SourceError(f"this waveform's fluxes do not hold at p = {p:.4g}, so no orbit plunges there")
        span = plunge.plunge_years / unit_years
        how = {"events": within_range, "rtol": 1e-10, "atol": 1e-12, "first_step": min(span, 1e-3)}
        solution = solve_ivp(slope, (0, span), [p, e, y], "DOP853", **how)
    check_shrinks(solution.y[0, ::-1])
    if solution.status:
        years = solution.t[-1] * unit_years
        raise SourceError(f"this waveform's fluxes hold for only the last {years:.3g} years before this plunge")
    p, e, y = solution.y[:, -1]
    return p, e, y

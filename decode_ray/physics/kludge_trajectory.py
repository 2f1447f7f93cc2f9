"""FEW's 5PN equations of motion, integrated in compiled code. The reference engine has FEW's own integrator.

The state is p, e and Y, and then the azimuthal, polar and radial phases times the mass ratio.
"""

import math
from typing import NamedTuple

import numpy as np

from decode_ray.compute.caching import scalar
from decode_ray.config.physics import Source
from decode_ray.errors import SourceError
from decode_ray.physics.few_import import few
from decode_ray.physics.few_orbits import MOST_EVALUATIONS, NEARLY_POLAR, NO_SPIN, POLAR, POLAR_FIT, POLAR_NODES
from decode_ray.physics.kerr.trajectory import scales
from decode_ray.physics.runge_kutta import STAGES, advance, step_error, take_step, within_step
from decode_ray.physics.strain.forms import check_shrinks

_series, _geodesics = few.trajectory.ode.pn5, few.utils.geodesic
_energy_rate, _momentum_rate = _series.dEdt8H_5PNe10, _series.dLdt8H_5PNe10
_p_rate, _e_rate, _y_rate = _series.dpdt8H_5PNe10, _series.dedt8H_5PNe10, _series.dYdt8H_5PNe10
_shape_rates, _x_of = _series.ELdot_to_PEdot_Jacobian, few.utils.mappings.pn._Y_to_xI_kernel_inner
_few_separatrix = _geodesics._get_separatrix_kernel_inner
_frequencies = _geodesics._KerrGeoCoordinateFrequencies_kernel_inner

_TOLERANCE, _PLUNGE_GAP = 1e-11, 0.1  # both are FEW's
_CLEAR_P = 12.0  # beyond any separatrix and that gap
_SIZE = 6
_LASTS, _PLUNGES, _STALLS = range(3)


@scalar
def _separatrix(a: float, e: float, x: float) -> float:
    return float(_few_separatrix(a if a > NO_SPIN else 0.0, e, x, 1e-13))


@scalar
def _plunge_p(a: float, e: float, y: float) -> float:
    """FEW takes Y for x here."""
    return _separatrix(a, e, y if abs(y) > POLAR else 0.0) + _PLUNGE_GAP


@scalar
def _add_rates(a: float, p: float, e: float, y: float, weight: float, out: np.ndarray) -> None:
    """The azimuthal phase runs forwards on a retrograde orbit too, as in `MendedPN5`."""
    x = _x_of(a, p, e, y) if a > NO_SPIN else y
    if not (e >= 0 and (p > _CLEAR_P or p > _separatrix(a, e, x))):
        out[:] = np.nan
        return
    if y == 1:
        fluxes = _energy_rate(a, p, e, y, 10, 10), _momentum_rate(a, p, e, y, 10, 10)
        (p_rate, e_rate), y_rate = _shape_rates(a, p, e, 1.0, fluxes[0], fluxes[1]), 0.0
    else:
        p_rate, e_rate, y_rate = _p_rate(a, p, e, y, 10, 10), _e_rate(a, p, e, y, 10, 8), _y_rate(a, p, e, y, 7, 10)
    azimuthal, polar, radial = _frequencies(a, p, e, x)
    for place, rate in enumerate((p_rate, e_rate, y_rate, azimuthal + 2 * polar * (azimuthal < 0), polar, radial)):
        out[place] += weight * rate


@scalar
def _slope(a: float, state: np.ndarray, out: np.ndarray) -> None:
    """NaN for a state that is no bound orbit."""
    (p, e, y), out[:] = state[:3], 0.0
    try:
        if abs(y) >= NEARLY_POLAR:
            _add_rates(a, p, e, y, 1.0, out)
        else:
            for node in range(len(POLAR_NODES)):
                fit = POLAR_FIT[:, node]
                _add_rates(a, p, e, POLAR_NODES[node], fit[3] + y * (fit[2] + y * (fit[1] + y * fit[0])), out)
    except Exception:  # numba cannot tell FEW's errors apart
        out[:] = np.nan


@scalar
def _has_plunged(a: float, dense: np.ndarray, share: float) -> bool:
    p, e, y = within_step(dense, 0, share)[0], within_step(dense, 1, share)[0], within_step(dense, 2, share)[0]
    return bool(p < _CLEAR_P and p < _plunge_p(a, e, y))


@scalar
def _integrate(a: float, state: np.ndarray, span: float, tries: int) -> tuple[np.ndarray, np.ndarray, float, int]:
    """Each step's dense output, their edges in time, how much of the last step is used, and why it ends there."""
    steps, edges, stages = np.empty((tries, 8, _SIZE)), np.zeros(tries + 1), np.zeros((STAGES, _SIZE))
    _slope(a, state, stages[0])
    count, size = 0, min(span / 10, abs(0.01 * state[0] / stages[0, 0]))
    for _ in range(tries):
        dense, is_last = steps[count], edges[count] + 1.01 * size >= span
        size = span - edges[count] if is_last else size
        take_step(_slope, a, state, stages, size, dense)
        error = step_error(stages, size) / _TOLERANCE if math.isfinite(dense.sum()) else 200.0
        if error <= 1:
            advance(state, stages, dense)
            edges[count + 1], count = edges[count] + size, count + 1
            if _has_plunged(a, dense, 1.0):
                low, high = 0.0, 1.0
                for _ in range(44):
                    middle = (low + high) / 2
                    low, high = (low, middle) if _has_plunged(a, dense, middle) else (middle, high)
                return steps[:count], edges[: count + 1], high, _PLUNGES
            if is_last:
                return steps[:count], edges[: count + 1], 1.0, _LASTS
        size *= min(max(0.9 * error ** (-1 / 8), 0.2), 4.0)
    return steps[:count], edges[: count + 1], 1.0, _STALLS


class KludgeTrajectory(NamedTuple):
    steps: np.ndarray  # (step, 8, 6): the dense output, with the phases in radians from 0
    edges_s: np.ndarray  # of the steps. The last lies past the end, if it plunges.
    end_s: float
    plunges: bool


def kludge_trajectory(source: Source, duration_s: float) -> KludgeTrajectory:
    """From t = 0 to the plunge or the end. The source must be `regular`."""
    spin, start = float(source.spin), np.array([source.p0, source.e0, source.y0, 0, 0, 0], float)
    unit_s, mass_ratio = scales(source.mass_msun, source.compact_mass_msun)
    try:
        if source.p0 < (innermost := _plunge_p(spin, start[1], start[2]) + 1e-3):
            raise ValueError(f"p0 = {source.p0:g} is inside the last stable orbit, {innermost:.3f}")
        steps, edges, share, outcome = _integrate(spin, start, duration_s / unit_s, MOST_EVALUATIONS // STAGES)
        check_shrinks(np.append(steps[:, 0, 0], within_step(steps[-1], 0, share)[0] if len(steps) else source.p0))
        if outcome == _STALLS:
            raise RuntimeError("the integrator stalls")
    except (ArithmeticError, RuntimeError, ValueError) as error:
        raise SourceError(f"FEW cannot integrate this source: {error}") from error
    end_s = (edges[-2] + share * (edges[-1] - edges[-2])) * unit_s if outcome == _PLUNGES else duration_s
    return KludgeTrajectory(steps / np.repeat([1, mass_ratio], 3), edges * unit_s, end_s, outcome == _PLUNGES)

"""The adiabatic inspiral, compiled, forwards to the plunge or backwards from any orbit.

The independent variable is not time but σ, with dp/dσ proportional to the distance from the separatrix. Equal steps in
σ then crowd where the orbit changes fastest, and never cross the separatrix. They are also the same steps for
neighbouring sources, so the phases are smooth functions of a source's parameters, which inference needs.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from decode_ray.compute.caching import scalar
from decode_ray.config.physics import YEAR_S
from decode_ray.errors import SourceError
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.kerr.coordinates import MOST_ECCENTRICITY, MOST_SPIN, PLUNGE_GAP
from decode_ray.physics.kerr.fluxes import Series, constants_rates, shape_rates
from decode_ray.physics.kerr.geodesics import geodesic, motion, separatrix
from decode_ray.physics.kerr.tables import Tables, load_tables
from decode_ray.physics.runge_kutta import STAGES, advance, take_step, within_step

_STEP, _FAR = 0.5, 2.5  # far from the separatrix, a step changes a round orbit's p by _STEP / (1 + _FAR) of itself
_MOST_STEPS = 240
_ROUNDEST = 1e-5  # a rounder orbit takes its rates from this one, since d(ln e)/dt loses digits as 1/e²
_P, _E, _X, _TIME, _SIZE = 0, 1, 2, 6, 7  # of the state, whose places 3 to 5 are the phases
_LASTS, _PLUNGES, _TOO_ECCENTRIC, _FAILS = range(4)


@scalar
def plunge_p(a: float, e: float, x: float) -> float:
    """The semi-latus rectum at which an inspiral ends."""
    return separatrix(a, max(e, _ROUNDEST), x) + PLUNGE_GAP


@scalar
def _slope(terms: tuple[Series, float], state: np.ndarray, out: np.ndarray) -> None:
    series, a = terms
    p, e, x = state[_P], max(state[_E], _ROUNDEST), min(max(state[_X], -1.0), 1.0)
    last, orbit = separatrix(a, e, x), geodesic(a, p, e, x)
    means = motion(orbit)
    rates = constants_rates(series, orbit, means)
    p_rate, e_rate = shape_rates(orbit, rates)
    pace = (last - p) / (1 + _FAR * (1 + 2 * e * e) * (1 - last / p)) / p_rate  # dt/dσ
    for place, rate in enumerate((p_rate, state[_E] * e_rate, rates[2], means[0], means[1], means[2], 1.0)):
        out[place] = rate * pace


@scalar
def _share_at(dense: np.ndarray, time: float) -> float:
    """How far through a step this time is, by Newton's method."""
    share = (time - dense[0, _TIME]) / dense[1, _TIME]
    for _ in range(20):
        value, slope = within_step(dense, _TIME, share)
        share -= (value - time) / slope
        if abs(value - time) <= 1e-9 * abs(slope):
            break
    return share


@scalar
def _outcome(dense: np.ndarray, a: float, share: float, forwards: bool) -> int:
    p, e, x = within_step(dense, _P, share)[0], within_step(dense, _E, share)[0], within_step(dense, _X, share)[0]
    if e > MOST_ECCENTRICITY + 1e-9:
        return _TOO_ECCENTRIC
    return _PLUNGES if forwards and p < plunge_p(a, e, min(max(x, -1.0), 1.0)) else _LASTS


@scalar
def _integrate(series: Series, a: float, state: np.ndarray, span: float) -> tuple[np.ndarray, float, int]:
    """Each step's dense output, how much of the last step is used, and why the integration ends there."""
    steps, stages = np.empty((_MOST_STEPS, 8, _SIZE)), np.zeros((STAGES, _SIZE))
    terms, size = (series, a), math.copysign(_STEP, span)
    _slope(terms, state, stages[0])
    for step in range(_MOST_STEPS):
        dense = steps[step]
        take_step(_slope, terms, state, stages, size, dense)
        advance(state, stages, dense)
        if not (dense[1, _TIME] * size > 0 and math.isfinite(dense[7, _P])):
            break
        is_over = abs(state[_TIME]) >= abs(span)
        share = _share_at(dense, span) if is_over else 1.0
        outcome = _outcome(dense, a, share, span > 0)
        if outcome != _LASTS:
            low = 0.0
            for _ in range(44):
                middle = (low + share) / 2
                if _outcome(dense, a, middle, span > 0) == _LASTS:
                    low = middle
                else:
                    share = middle
        if is_over or outcome != _LASTS:
            return steps[: step + 1], share, outcome
    return steps[:1], 0.0, _FAILS


@scalar
def _at_progress(steps: np.ndarray, progress: np.ndarray) -> np.ndarray:
    states = np.empty((_SIZE, len(progress)))
    for i in range(len(progress)):
        step = min(int(progress[i]), len(steps) - 1)
        for place in range(_SIZE):
            states[place, i] = within_step(steps[step], place, progress[i] - step)[0]
    return states


@scalar
def _at_times(steps: np.ndarray, times: np.ndarray, end: float, first: int, stop: int) -> np.ndarray:
    """Past either end, each component goes on at the rate that it has there."""
    values, starts = np.empty((stop - first, len(times))), np.abs(steps[:, 0, _TIME])
    for i in range(len(times)):
        inside = min(max(times[i], min(end, 0.0)), max(end, 0.0))
        dense = steps[np.searchsorted(starts, abs(inside), side="right") - 1]
        share = _share_at(dense, inside)
        reached, pace = within_step(dense, _TIME, share)
        for place in range(first, stop):
            value, slope = within_step(dense, place, share)
            values[place - first, i] = value + slope * (times[i] - reached) / pace
    return values


@dataclass(frozen=True)
class Trajectory:
    """An inspiral from t = 0 to `end_s`, which is negative if it was followed backwards."""

    end_s: float
    plunges: bool
    leaves_range: bool  # it ends early, where its eccentricity passes that of the tables
    length: float  # in steps of the integrator, which are dense where the orbit changes quickly
    _steps: np.ndarray
    _unit_s: float
    _mass_ratio: float

    def _between(self, times_s: np.ndarray, first: int, stop: int) -> np.ndarray:
        times = np.asarray(times_s, float).reshape(-1) / self._unit_s
        return np.asarray(_at_times(self._steps, times, self.end_s / self._unit_s, first, stop))

    def orbit(self, times_s: np.ndarray) -> np.ndarray:
        """p, e and x at these times: (3, n)."""
        return self._between(times_s, _P, _X + 1)

    def phases(self, times_s: np.ndarray) -> np.ndarray:
        """The radians that the line of nodes, the polar motion and the radial motion have turned since t = 0."""
        return self._between(times_s, _X + 1, _TIME) / self._mass_ratio

    def along(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The times in seconds, and p, e and x, after these numbers of steps, from 0 to `length`."""
        states = _at_progress(self._steps, np.asarray(steps, float))
        return states[_TIME] * self._unit_s, states[: _X + 1]

    def of_masses(self, mass_msun: float, compact_mass_msun: float) -> "Trajectory":
        """The same sequence of orbits, which other masses go through at another pace."""
        unit_s, mass_ratio = scales(mass_msun, compact_mass_msun)
        return replace(self, end_s=self.end_s * unit_s / self._unit_s, _unit_s=unit_s, _mass_ratio=mass_ratio)

    def check_range(self) -> None:
        if self.leaves_range:
            when = f"{abs(self.end_s) / YEAR_S:.3g} years {'later' if self.end_s > 0 else 'earlier'}"
            raise SourceError(
                f"{when} this orbit's eccentricity passes {MOST_ECCENTRICITY:g}, the most that the kerr waveform holds"
            )


def scales(mass_msun: float, compact_mass_msun: float) -> tuple[float, float]:
    """The inspiral's unit of time, M / η in seconds, and the symmetric mass ratio η."""
    total_msun = mass_msun + compact_mass_msun
    mass_ratio = mass_msun * compact_mass_msun / total_msun**2
    return total_msun * SUN_MASS_S / mass_ratio, mass_ratio


def check_shape(spin: float, e: float) -> None:
    for name, value, most in (("spins", spin, MOST_SPIN), ("eccentricities", e, MOST_ECCENTRICITY)):
        if not 0 <= value <= most:
            raise SourceError(f"the kerr waveform holds {name} from 0 to {most:g}, not {value:.6g}")


def evolve(
    mass_msun: float,
    compact_mass_msun: float,
    spin: float,
    p: float,
    e: float,
    x: float,
    duration_s: float,
    tables: Tables | None = None,
) -> Trajectory:
    """Follow an orbit for `duration_s`, backwards if that is negative, or until it plunges or leaves the tables.

    As in FEW 2, the geodesic is that of the total mass, and the fluxes are those of the reduced mass.

    Args:
        mass_msun: The black hole's redshifted mass, in solar masses.
        compact_mass_msun: The companion's.
        spin: The black hole's dimensionless spin, up to 0.998.
        p: The semi-latus rectum at t = 0, in units of the total mass.
        e: The eccentricity then, up to 0.8.
        x: The cosine of the orbit's greatest latitude then. It is negative for a retrograde orbit.
        duration_s: How long to follow it for, in seconds.
        tables: Those of a file that `tabulate` wrote, in place of the package's own.
    """
    check_shape(spin, e)
    spin, p, e, x = float(spin), float(p), float(e), float(x)
    if not abs(x) <= 1:
        raise SourceError(f"the inclination's cosine must lie between -1 and 1, not {x:g}")
    if not p >= (last := plunge_p(spin, e, x)) - (1e-9 if duration_s < 0 else -1e-9):
        raise SourceError(f"p = {p:.6g} is inside the last stable orbit, {last:.4f}")
    if not (0 < compact_mass_msun <= mass_msun < math.inf and p < math.inf and not math.isnan(duration_s)):
        raise SourceError("both masses must be positive, the companion's the less, and p and the duration numbers")
    unit_s, mass_ratio = scales(mass_msun, compact_mass_msun)
    series = (tables or load_tables()).flux_series(spin)
    steps, share, outcome = _integrate(series, spin, np.array([p, e, x, 0, 0, 0, 0]), duration_s / unit_s)
    if outcome == _FAILS:
        raise SourceError(f"the kerr waveform's fluxes do not carry the orbit p = {p:g}, e = {e:g}, x = {x:g} on")
    end_s = duration_s if outcome == _LASTS else within_step(steps[-1], _TIME, share)[0] * unit_s
    ending = outcome == _PLUNGES, outcome == _TOO_ECCENTRIC
    return Trajectory(end_s, *ending, len(steps) - 1 + share, steps, unit_s, mass_ratio)

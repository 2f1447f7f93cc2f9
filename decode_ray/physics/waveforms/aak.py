"""The orbit of the augmented analytic kludge: FEW's 5PN trajectory."""

import functools
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from decode_ray.config.physics import Plunge, Simulation, Source
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.few_import import few
from decode_ray.physics.few_orbits import MOST_EVALUATIONS, MendedPN5, followed_back
from decode_ray.physics.kludge_trajectory import kludge_trajectory
from decode_ray.physics.strain.forms import Inspiral, OrbitState, harmonic_count
from decode_ray.physics.strain.singularities import regular
from decode_ray.physics.waveforms import Orbit

# The dense output of DOP853 is c0 + s(c1 + (1−s)(c2 + s(c3 + ...))). Row k holds term k in powers of s.
_DENSE_TO_POWERS = np.array(
    [
        np.pad(np.atleast_1d(np.poly([0] * ((k + 1) // 2) + [1] * (k // 2))) * (-1) ** (k // 2), (7 - k, 0))
        for k in range(8)
    ]
)


@functools.cache
def _integrator() -> Any:
    """FEW's own, for its equations."""
    return few.trajectory.integrate.get_integrator(MendedPN5, buffer_length=200, max_iter=MOST_EVALUATIONS)


def aak_inspiral(source: Source, duration_s: float) -> Inspiral:
    source = regular(source)
    total_msun = source.mass_msun + source.compact_mass_msun
    reduced_msun = source.mass_msun * source.compact_mass_msun / total_msun
    steps, edges_s, end_s, plunges = kludge_trajectory(source, duration_s)
    widths = np.diff(edges_s) ** np.arange(7, -1, -1)[:, None]
    powers = (steps.mT @ _DENSE_TO_POWERS).transpose(2, 0, 1) / widths[..., None]
    powers[-1, :, 3:] += source.phi_phi0, source.phi_theta0, source.phi_r0
    orbit = PPoly(powers, edges_s)
    orbit_rates = orbit.derivative()

    def angles(azimuthal: np.ndarray, polar: np.ndarray, radial: np.ndarray) -> np.ndarray:
        polar = azimuthal if source.y0 == 1 else polar  # an equatorial orbit has no nodes to precess
        return np.array([radial, polar - radial, azimuthal - polar])

    def state(times_s: np.ndarray) -> OrbitState:
        values, rates = orbit(times_s).T, orbit_rates(times_s).T
        scale = reduced_msun * SUN_MASS_S / (source.distance_gpc * GPC_S)
        amplitude = scale * np.abs(rates[3] * total_msun * SUN_MASS_S) ** (2 / 3)
        return OrbitState(values[1], np.clip(values[2], -1, 1), amplitude, angles(*values[3:]), angles(*rates[3:]))

    return Inspiral(np.append(edges_s[:-1], end_s), state, harmonic_count(source), plunges)


def waveform(source: Source, duration_s: float, simulation: Simulation) -> Inspiral:
    return aak_inspiral(source, duration_s)


def start(source: Source, plunge: Plunge, simulation: Simulation) -> Orbit:
    return followed_back(_integrator(), source, plunge)

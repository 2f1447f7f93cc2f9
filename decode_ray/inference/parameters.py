"""The fourteen numbers that a fit varies, and the source that they stand for."""

import math

import numpy as np

from decode_ray.config.physics import YEAR_S, Source
from decode_ray.errors import SourceError
from decode_ray.inference import inspiral
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.newton import Box
from decode_ray.physics.inclination import y_of_x
from decode_ray.physics.kerr.coordinates import MOST_ECCENTRICITY
from decode_ray.physics.kerr.tables import Tables
from decode_ray.physics.kerr.view import View, angles_of, view_of
from decode_ray.physics.waveforms.kerr import trajectory

NAMES = (
    *inspiral.NAMES,
    "theta_s",
    "phi_s",
    "view",
    "polarisation",
    "log_distance",
    "nodal_phase",
    "polar_phase",
    "radial_phase",
)
THETA, PHI, VIEW, POLARISATION, DISTANCE, PHASE = range(6, 12)

_POLAR = 1e-3, math.pi - 1e-3
_FREE = -math.inf, math.inf
_PERIODS = np.pi * np.array([0] * 7 + [2, 0, 1, 0, 2, 2, 2])
_LOWEST, _HIGHEST = np.array([_POLAR, _FREE, _POLAR, _FREE, (-20, 10), _FREE, _FREE, _FREE]).T
_WIDTHS = np.array([0.15, 0.15, 0.12, 0.03, 0.2, 3e6, 0.7, 1, 0.7, 1, 1, 1.5, 1.5, 1.5])
BOX = Box(
    np.append(inspiral.LOWEST, _LOWEST),
    np.append(inspiral.HIGHEST, _HIGHEST),
    np.append(inspiral.STEPS, [1e-6] * 8),
    _WIDTHS,
)


def source_of(values: np.ndarray, reference_s: float, tables: Tables) -> Source:
    """The three phases are those at `reference_s`."""
    orbit = Inspiral(values, tables)
    spin, p, e, x = orbit.orbits(np.array([orbit.start_s]))[0].tolist()
    at_start, at_reference = orbit.phases(np.array([orbit.start_s, reference_s])).T
    view = View(values[VIEW], values[POLARISATION], values[PHASE:] + at_start - at_reference)
    e = min(e, MOST_ECCENTRICITY)
    return Source(
        mass_msun=orbit.masses_msun[0],
        compact_mass_msun=orbit.masses_msun[1],
        spin=spin,
        p0=p,
        e0=e,
        y0=min(max(y_of_x(spin, p, e, x), -1), 1),
        distance_gpc=math.exp(values[DISTANCE]),
        start_years=orbit.start_s / YEAR_S,
        **angles_of(view, float(values[THETA]), float(values[PHI])),
    )


def values_of(source: Source, reference_s: float, tables: Tables) -> np.ndarray:
    path, start_s = trajectory(source, inspiral.HIGHEST[inspiral.PLUNGE], tables), source.start_years * YEAR_S
    if not path.plunges:
        raise SourceError(f"this source does not plunge within {path.end_s / YEAR_S:.0f} years, as a fit needs it to")
    _, e, x = path.orbit(np.array([path.end_s]))[:, 0]
    view = view_of(source)
    phases = (view.phases + path.phases(np.array([reference_s - start_s]))[:, 0]) % math.tau
    orbit = math.log(source.mass_msun), math.log(source.compact_mass_msun), source.spin, e, x, start_s + path.end_s
    angles = source.theta_s, source.phi_s, view.theta, view.polarisation
    return np.array([*orbit, *angles, math.log(source.distance_gpc), *phases])


def unwrapped(values: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The same signal's values, with each angle as near to these as it can be."""
    return values - _PERIODS * np.rint((values - near) / np.where(_PERIODS, _PERIODS, np.inf))

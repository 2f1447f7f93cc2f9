"""Redshifts and distances, from astropy's cosmologies."""

import functools

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

MOST_REDSHIFT = 100.0
_LOG_Z = np.linspace(np.log(1e-5), np.log(MOST_REDSHIFT), 400)


@functools.cache
def _tables(cosmology: str) -> tuple[np.ndarray, np.ndarray]:
    """At each redshift, the logarithms of the distance in Gpc and of the rate of events from within it."""
    import astropy.cosmology  # which takes a second

    model, z = getattr(astropy.cosmology, cosmology), np.exp(_LOG_Z)
    density = model.differential_comoving_volume(z).value / (1 + z) * z
    rate = density[0] / 3 + cumulative_trapezoid(density, _LOG_Z, initial=0)
    return np.log(model.luminosity_distance(z).to_value("Gpc")), np.log(rate)


def _through(known: np.ndarray, wanted: np.ndarray, values: ArrayLike) -> np.ndarray:
    """Beyond the table the two are in proportion, as they are nearby."""
    logarithms = np.log(values)
    inside = np.clip(logarithms, known[0], known[-1])
    return np.asarray(np.exp(CubicSpline(known, wanted)(inside) + logarithms - inside))


def distance_gpc(redshift: ArrayLike, cosmology: str) -> np.ndarray:
    """The luminosity distance."""
    return _through(_LOG_Z, _tables(cosmology)[0], redshift)


def redshift_at(luminosity_distance_gpc: ArrayLike, cosmology: str) -> np.ndarray:
    return _through(_tables(cosmology)[0], _LOG_Z, luminosity_distance_gpc)


def redshift_in_volume(low: float, high: float, share: float, cosmology: str) -> float:
    """The redshift within which lies this share of the events between two, at a steady rate per comoving volume."""
    rates = _tables(cosmology)[1]
    inner, outer = np.exp(np.interp(np.log([max(low, 1e-5), high]), _LOG_Z, rates))
    return float(np.exp(np.interp(np.log(inner + share * (outer - inner)), rates, _LOG_Z)))

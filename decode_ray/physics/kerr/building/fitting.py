"""The tables, fitted to the solutions at the nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from decode_ray.physics.kerr.building.multipoles import OFFSETS, SHAPE, multipoles
from decode_ray.physics.kerr.building.regression import lowest_degrees, regress, regress_adaptively
from decode_ray.physics.kerr.building.teukolsky import Solution
from decode_ray.physics.kerr.coordinates import flux_coordinates, spin_coordinate
from decode_ray.physics.kerr.fluxes import circular_energy_rate, flux_matrix, leading_terms
from decode_ray.physics.kerr.geodesics import geodesic, motion
from decode_ray.physics.kerr.tables import (
    Tables,
    amplitude_polynomials,
    order_factors,
    orders,
    polynomials,
    tail_phases,
)

# How fast the coefficients fall with the degree in each coordinate, the spin's first.
_FLUX_DECAY, _AMPLITUDE_DECAY = (3.0, 1.1, 1.7, 2.7, 2.7), (1.7, 0.6, 0.8, 1.2)
_MOST_FLUX_POLYNOMIALS, _MOST_AMPLITUDE_POLYNOMIALS, _MOST_TERMS = 1200, 700, 6000
_AMPLITUDE_GAIN = 1e4  # a coefficient's expected size, over a node's error
_ROUNDING = 2e-5  # of each coefficient, as the most that it adds to an orbit's amplitude. This sets the file's size.


def _flux_row(solution: Solution) -> tuple[tuple[float, ...], np.ndarray, np.ndarray, float]:
    """A node's coordinates, the value that each series should have there, its error, and the mean of 1 / r."""
    orbit = geodesic(*solution.orbit)
    means = motion(orbit)
    energy, momentum, tilt = np.linalg.solve(flux_matrix(orbit), -solution.fluxes)
    radial = energy - circular_energy_rate(orbit, means, momentum, tilt)
    leading, mean = leading_terms(orbit, means), means.inverse_radius
    unit = leading[1] or 1e-30 * leading[0]  # an equatorial node says nothing of dx/dt
    values = np.log(momentum / leading[0]) / mean, tilt / unit * (abs(orbit.x) < 1), np.log(radial / leading[2]) / mean
    errors = np.array([1 / mean, momentum / orbit.momentum * (1 - orbit.x**2 or 1) / unit, 3 / mean])
    coordinates = spin_coordinate(orbit.a), *flux_coordinates(orbit, means)
    return coordinates, np.array(values), errors * np.hypot(0.15 * solution.remainder, 5e-6), mean


def fit_fluxes(solutions: Sequence[Solution]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Tables.flux_degrees` and `fluxes`, and each node's relative error in dΛ/dt when it is left out of the fit."""
    coordinates, values, errors, means = map(np.array, zip(*map(_flux_row, solutions), strict=True))
    degrees, sizes = lowest_degrees(_FLUX_DECAY, min(_MOST_FLUX_POLYNOMIALS, 3 * len(solutions)))
    design = polynomials(coordinates, degrees)
    fits = [
        regress_adaptively(design / error[:, None], value / error, degrees, 3 * sizes)
        for value, error in zip(values.T, errors.T, strict=True)
    ]
    others, places = np.unique(degrees[:, 1:].astype(np.uint8), axis=0, return_inverse=True)
    series = np.zeros((degrees[:, 0].max() + 1, len(others), 3))
    series[degrees[:, 0], places] = np.transpose([coefficients for coefficients, _ in fits])
    return others, series, abs(fits[0][1] * errors[:, 0] * means)


def _loud_terms(solutions: Sequence[Solution]) -> tuple[np.ndarray, scipy.sparse.csc_array, np.ndarray]:
    """The terms worth keeping, each node's p C for them, and the size of each node's whole amplitude."""
    terms = np.indices(SHAPE).reshape(4, -1).T - OFFSETS
    weights = np.maximum(abs(terms[:, 2] + terms[:, 3]) / 2, 1) ** 2  # faster terms are heard better
    rows, norms, worth = [], [], np.zeros(len(terms))
    for solution in solutions:
        values = multipoles(solution).ravel()
        power = values.real**2 + values.imag**2
        norms.append(np.sqrt(power.sum()))
        worth += power * weights / (power @ weights)
        rows.append(scipy.sparse.csr_array((values * (power > 1e-12 * power.sum())).astype(np.complex64)[None]))
    kept = np.sort(np.argsort(-worth)[: min(_MOST_TERMS, np.count_nonzero(worth > 1e-10 * len(solutions)))])
    return terms[kept], scipy.sparse.vstack([row[:, kept] for row in rows]).tocsc(), np.array(norms)


def fit_amplitudes(solutions: Sequence[Solution]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`Tables.terms`, `degrees`, `amplitudes` and `units`."""
    orbits = np.array([solution.orbit for solution in solutions])
    terms, targets, norms = _loud_terms(solutions)
    degrees, sizes = lowest_degrees(_AMPLITUDE_DECAY, min(_MOST_AMPLITUDE_POLYNOMIALS, 2 * len(solutions)))
    values = amplitude_polynomials(orbits, degrees)
    series, units = np.zeros((len(degrees), len(terms), 2), np.int16), np.zeros(len(terms), np.float32)
    powers, kind = np.unique(orders(terms), axis=0, return_inverse=True)
    for which, factor in enumerate((order_factors(orbits, powers) / norms[:, None]).T):
        alike, gain = np.flatnonzero(kind == which), _AMPLITUDE_GAIN / factor.max()
        wanted = targets[:, alike].toarray() / (norms[:, None] * tail_phases(orbits, terms[alike]))
        fitted = regress(values * (gain * factor)[:, None], gain * np.ascontiguousarray(wanted).view(float), sizes)[0]
        fitted = fitted.reshape(len(degrees), -1, 2)
        units[alike] = np.maximum(_ROUNDING / factor.max(), abs(fitted).max(axis=(0, 2)) / 32000)
        series[:, alike] = np.rint(fitted / units[alike, None])
    return terms.astype(np.int8), degrees.astype(np.int8), series, units


def fit_tables(solutions: Sequence[Solution], notes: dict[str, Any]) -> Tables:
    degrees, fluxes, errors = fit_fluxes(solutions)
    notes = notes | {"nodes": len(solutions), "median_error_left_out": float(np.median(errors))}
    return Tables(degrees, fluxes, *fit_amplitudes(solutions), notes)

"""Kerr geodesics, against pybhpt's, FEW's and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decode_ray.physics.few_import import few
from decode_ray.physics.inclination import x_of_y, y_of_x
from decode_ray.physics.kerr.fluxes import flux_matrix, shape_rates
from decode_ray.physics.kerr.geodesics import geodesic, motion, separatrix
from decode_ray.physics.kerr.radial_cycle import radial_cycle

SPINS = st.just(0.998) | st.floats(0.01, 0.998)
ECCENTRICITIES = st.floats(0.01, 0.8)
COSINES = st.floats(0.05, 0.99) | st.floats(-0.99, -0.05)
GAPS = st.floats(-2.7, 2).map(lambda power: 10**power)


@given(a=SPINS, e=ECCENTRICITIES, x=COSINES | st.sampled_from([-1.0, 1.0]))
def test_the_separatrix_is_fews(a, e, x):
    assert separatrix(a, e, x) == pytest.approx(few.utils.geodesic.get_separatrix(a, e, x), abs=1e-8)


@given(e=st.floats(0, 0.8), x=st.floats(-1, 1))
def test_without_spin_the_separatrix_is_6_plus_2e(e, x):
    assert separatrix(0.0, e, x) == pytest.approx(6 + 2 * e, abs=1e-9)


@pytest.mark.pybhpt
@given(a=SPINS, e=ECCENTRICITIES, x=COSINES, gap=GAPS)
def test_constants_frequencies_and_moments_are_pybhpts(a, e, x, gap):
    from pybhpt.geo import KerrGeodesic

    p = separatrix(a, e, x) + gap
    orbit, theirs = geodesic(a, p, e, x), KerrGeodesic(a, p, e, x, 512, "mino")
    means, (energy, lz, carter) = motion(orbit), theirs.orbitalconstants
    np.testing.assert_allclose([orbit.energy, x * orbit.momentum], [energy, lz], rtol=1e-9)
    ours = means.radial, means.polar, means.precession + np.sign(x) * means.polar
    np.testing.assert_allclose(ours, theirs.frequencies, rtol=1e-8)
    assert y_of_x(a, p, e, x) == pytest.approx(lz / np.sqrt(lz**2 + carter), abs=1e-10)
    assert x_of_y(a, p, e, y_of_x(a, p, e, x)) == pytest.approx(x, abs=1e-13)
    u = 1 / np.append(theirs.radialpoints, theirs.radialpoints[1:-1])
    second, third = (np.mean((u / u.mean() - 1) ** power) for power in (2, 3))
    np.testing.assert_allclose(means[3:], [u.mean(), 2 * second, third / (2 * second)], rtol=1e-6, atol=1e-8)


@pytest.mark.pybhpt
@given(a=SPINS, e=ECCENTRICITIES, x=COSINES, gap=GAPS)
def test_the_rates_of_p_and_e_are_those_of_pybhpts_jacobian(a, e, x, gap):
    from pybhpt.flux import transform_ELQ_fluxes_to_pex

    p, rates = separatrix(a, e, x) + gap, (-0.3, -2.0, -0.1)
    orbit = geodesic(a, p, e, x)
    p_rate, e_rate = shape_rates(orbit, rates)
    theirs = transform_ELQ_fluxes_to_pex(a, p, e, x, *flux_matrix(orbit) @ rates)
    np.testing.assert_allclose([p_rate, e * e_rate, rates[2]], theirs, rtol=1e-5)


def test_a_polar_orbit_precesses_at_the_lense_thirring_rate():
    for x in (-1e-9, 0.0, 1e-9):
        assert motion(geodesic(0.9, 1e4, 0.3, x)).precession == pytest.approx(1.8e-12 * 0.91**1.5, rel=1e-3)


def test_a_wide_orbit_solves_keplers_equation():
    mean = np.arange(64) / 64 * 2 * np.pi
    _, polar, radial = radial_cycle(0.0, 1e6, 0.7, 1.0, 64)
    eccentric = 2 * np.arctan(np.sqrt(0.3 / 1.7) * np.tan((mean + radial) / 2))
    np.testing.assert_allclose(np.exp(1j * (eccentric - 0.7 * np.sin(eccentric))), np.exp(1j * mean), atol=1e-3)
    np.testing.assert_allclose(polar, radial, atol=1e-4)

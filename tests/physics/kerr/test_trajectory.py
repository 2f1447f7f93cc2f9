"""The inspiral, against FEW 2's, Peters's and a direct integration."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.integrate import simpson

from decode_ray.config.physics import YEAR_S
from decode_ray.errors import SourceError
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.kerr.building.checking import plunge_time_error
from decode_ray.physics.kerr.building.direct import time_to_plunge
from decode_ray.physics.kerr.geodesics import geodesic, motion
from decode_ray.physics.kerr.tables import load_tables
from decode_ray.physics.kerr.trajectory import evolve, plunge_p

# Injections of Speri et al. (arXiv:2510.20891), evolved with FEW 2: both masses, the spin, p and e at the start, and
# the years, p and e at the plunge.
PUBLISHED = [
    (653140.4027, 24.83008243, 0.9646847552, 9.261359254, 0.7468641202, 0.6688051504, 1.855926351, 0.08638483924),
    (1268942.216, 26.25558315, 0.009535137923, 10.16524558, 0.009861657837, 0.9718942934, 5.992212164, 0.01074972079),
    (3191446.66, 22.33639283, 0.9905310425, 3.940981333, 0.368385136, 0.6999246664, 1.507070529, 0.09997623138),
]


def end_of(path):
    return path.orbit([path.end_s])[:, 0]


@pytest.mark.parametrize("row", PUBLISHED)
def test_an_equatorial_orbit_plunges_when_and_where_few_2_has_it(row):
    path = evolve(*row[:5], 1, 2 * YEAR_S)
    assert path.plunges
    assert path.end_s / YEAR_S == pytest.approx(row[5], rel=2e-4)
    np.testing.assert_allclose(end_of(path), [*row[6:], 1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.pybhpt
def test_an_inclined_orbit_plunges_when_a_direct_integration_has_it():
    start = 0.6, 8.5, 0.05, -0.9
    assert abs(plunge_time_error(load_tables(), start, time_to_plunge(start, 1e-2, 2))) < 5e-4


@given(a=st.floats(0, 0.998), e=st.floats(0, 0.8), x=st.floats(-1, 1))
def test_a_wide_orbit_decays_as_peters_has_it(a, e, x):
    path, p = evolve(1e6, 10, a, 1e6, e, x, 1e23), 1e6
    pace = 1e7 / (1e6 + 10) ** 3 / SUN_MASS_S * 1e23 * (1 - e * e) ** 1.5
    last = end_of(path)
    assert last[0] - p == pytest.approx(-pace * 64 / 5 / p**3 * (1 + 7 / 8 * e * e), rel=1e-4)
    assert last[1] - e == pytest.approx(-pace * 304 / 15 / p**4 * e * (1 + 121 / 304 * e * e), rel=1e-3, abs=1e-16)


@given(
    a=st.sampled_from([0, 0.998]) | st.floats(0, 0.998),
    e=st.just(0) | st.floats(0, 0.5),
    x=st.sampled_from([-1, 0, 1]) | st.floats(-1, 1),
    years=st.floats(1e-3, 3),
)
def test_going_back_from_a_plunge_and_forth_again_ends_at_that_plunge(a, e, x, years):
    last = plunge_p(float(a), float(e), float(x)), e, x
    back = evolve(2e6, 20, a, *last, -years * YEAR_S)
    assume(not back.leaves_range)
    forth = evolve(2e6, 20, a, *end_of(back), 4 * YEAR_S)
    assert forth.plunges
    assert forth.end_s == pytest.approx(years * YEAR_S, abs=5)
    np.testing.assert_allclose(end_of(forth), last, atol=1e-6)
    np.testing.assert_allclose(forth.phases([forth.end_s]), -back.phases([back.end_s]), atol=0.05)


def test_every_orbit_at_the_edges_of_the_range_shrinks_to_its_plunge():
    for a, e, x in itertools.product((0.0, 0.9, 0.99, 0.998), (0.0, 0.3, 0.6, 0.78), np.cos(np.linspace(0, np.pi, 21))):
        past = evolve(1e6, 10, a, plunge_p(a, e, x), e, x, -1e5)
        assert (np.diff(past.along(np.linspace(0, past.length, 30))[1][0]) > 0).all(), (a, e, x)


def test_the_phases_are_the_integrals_of_the_geodesics_frequencies():
    path, times_s = evolve(1e6, 30, 0.9, 10, 0.4, 0.5, 0.8 * YEAR_S), np.linspace(0, 0.8 * YEAR_S, 801)
    rates = [motion(geodesic(0.9, *orbit))[:3] for orbit in path.orbit(times_s).T.tolist()]
    expected = simpson(rates, x=times_s, axis=0) / ((1e6 + 30) * SUN_MASS_S)
    np.testing.assert_allclose(path.phases(times_s[-1:])[:, 0], expected, atol=0.01)


@pytest.mark.parametrize(
    ("one", "other"), [((0.3, 1e-9), (0.3, -1e-9)), ((0, 0.5), (1e-9, 0.5)), ((0.3, 1), (0.3, 1 - 1e-9))]
)
def test_the_inspiral_is_continuous(one, other):
    paths = [evolve(1e6, 30, 0.9, 10, *shape, 3 * YEAR_S) for shape in (one, other)]
    assert paths[0].end_s == pytest.approx(paths[1].end_s, abs=0.5)


def test_the_inclination_grows_and_only_with_spin():
    assert end_of(evolve(1e6, 30, 0, 10, 0.3, 0.5, YEAR_S))[2] == 0.5
    assert end_of(evolve(1e6, 30, 0.9, 10, 0.3, 0.001, YEAR_S))[2] < -0.005


@pytest.mark.parametrize(
    ("orbit", "message"),
    [
        ((0.999, 10, 0.3, 1), "spins from 0 to 0.998, not 0.999"),
        ((0.5, 10, 0.81, 1), "eccentricities from 0 to 0.8, not 0.81"),
        ((0, 6.5, 0.3, 1), "inside the last stable orbit, 6.602"),
        ((0, np.nan, 0.3, 1), "inside the last stable orbit"),
        ((0, 7.62, 0.8, 1), "later this orbit's eccentricity passes 0.8"),
    ],
)
def test_an_orbit_outside_the_range_is_refused(orbit, message):
    with pytest.raises(SourceError, match=message):
        evolve(1e6, 10, *orbit, YEAR_S).check_range()

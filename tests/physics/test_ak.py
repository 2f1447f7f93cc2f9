import numpy as np
import pytest
from scipy.integrate import quad

from decode_ray.config.physics import YEAR_S, Source
from decode_ray.errors import SourceError
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.waveforms.aak import aak_inspiral
from decode_ray.physics.waveforms.ak import ak_inspiral


def source(**changes):
    values = {"mass_msun": 1e6, "spin": 0.9, "p0": 15, "e0": 0.5, "y0": 0.4}
    return Source(**values | {"theta_s": 1.0, "phi_s": 2.0, "theta_k": 0.6, "phi_k": 4.5} | changes)


def ends(inspiral):
    return inspiral.state(inspiral.knots_s[[0, -1]])


def test_the_orbit_starts_on_keplers_ellipse():
    inspiral = ak_inspiral(source(), YEAR_S)
    state = ends(inspiral)
    assert state.rates[0, 0] * 1e6 * SUN_MASS_S == pytest.approx((15 / 0.75) ** -1.5)
    assert not state.phases[:, 0].any()
    assert state.cos_inclination.tolist() == [0.4, 0.4]
    assert (inspiral.harmonics, inspiral.plunges, inspiral.knots_s[-1]) == (15, False, YEAR_S)


@pytest.mark.parametrize("e0", [0.1, 0.5, 0.8])
def test_weak_field_decay_follows_peters(e0):
    def axis(e):  # Peters (1964), Eq. 5.11, in units of M
        def shape(e):
            return e ** (12 / 19) / (1 - e * e) * (1 + 121 / 304 * e * e) ** (870 / 2299)

        return 1e4 / (1 - e0 * e0) * shape(e) / shape(e0)

    def time_per_eccentricity(e):
        return 15 / 304 / 1e-5 * axis(e) ** 4 * (1 - e * e) ** 2.5 / (e + 121 / 304 * e**3)

    mass_s = 1e6 * SUN_MASS_S
    state = ends(ak_inspiral(source(p0=1e4, e0=e0), mass_s * quad(time_per_eccentricity, 0.9 * e0, e0)[0]))
    assert e0 - state.eccentricity[1] == pytest.approx(0.1 * e0, rel=3e-3)
    assert (state.rates[0, 1] * mass_s) ** (-2 / 3) == pytest.approx(axis(state.eccentricity[1]), rel=1e-3)


@pytest.mark.parametrize(("e0", "y0"), [(0.1, 0.7), (0.6, 0.3), (0.6, -0.8)])
def test_the_weak_field_orbit_is_aaks(e0, y0):
    wide = source(mass_msun=1e4, compact_mass_msun=1, p0=500, e0=e0, y0=y0)
    ak, aak = ends(ak_inspiral(wide, YEAR_S)), ends(aak_inspiral(wide, YEAR_S))
    # The two define the ellipse alike only at Newtonian order, so they differ by some M / p. Kerr's quadrupole adds to
    # the precession of the nodes at relative order a / √p.
    np.testing.assert_allclose(ak.rates[:2], aak.rates[:2], rtol=0.012)
    np.testing.assert_allclose(ak.rates[2], aak.rates[2], rtol=0.04)
    np.testing.assert_allclose(ak.amplitude, aak.amplitude, rtol=0.005)
    np.testing.assert_allclose(np.diff(ak.rates[0]), np.diff(aak.rates[0]), rtol=0.05)
    np.testing.assert_allclose(np.diff(ak.eccentricity), np.diff(aak.eccentricity), rtol=0.04)


@pytest.mark.parametrize("seed", range(30))
def test_any_orbit_shrinks_and_stops_at_the_last_stable_one(seed):
    rng = np.random.default_rng(seed)
    drawn = source(
        mass_msun=10 ** rng.uniform(4.5, 6),
        spin=rng.uniform(0, 0.99),
        p0=rng.uniform(15, 25),
        e0=rng.choice([0, 0.8, rng.uniform(0, 0.8)]),
        y0=rng.choice([-1, 0, 1, rng.uniform(-1, 1)]),
    )
    inspiral = ak_inspiral(drawn, YEAR_S)
    state = inspiral.state(inspiral.knots_s)
    e = state.eccentricity
    margin = (1 - e * e) * (state.rates[0] * drawn.mass_msun * SUN_MASS_S) ** (-2 / 3) - 6 - 2 * e
    assert (np.diff(state.rates[0]) > 0).all()
    assert (margin[:-1] > 0).all()
    assert inspiral.plunges == (abs(margin[-1]) < 1e-6) == (inspiral.knots_s[-1] < YEAR_S)

    middles_s = (inspiral.knots_s[1:] + inspiral.knots_s[:-1]) / 2
    slopes = (inspiral.state(middles_s + 1).phases - inspiral.state(middles_s - 1).phases) / 2
    np.testing.assert_allclose(slopes, inspiral.state(middles_s).rates, rtol=1e-5)


def test_a_start_inside_the_last_stable_orbit_is_refused():
    with pytest.raises(SourceError, match="last stable orbit"):
        ak_inspiral(source(p0=6.9), YEAR_S)

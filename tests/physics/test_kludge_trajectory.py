"""Against FEW's own integrator, which takes other steps, and reaches its equations by another path."""

import numpy as np
import pytest

from decode_ray.config.physics import YEAR_S, Prior
from decode_ray.physics.few_import import few
from decode_ray.physics.few_orbits import MOST_EVALUATIONS, MendedPN5, integrating
from decode_ray.physics.prior import draw_source
from decode_ray.physics.strain.singularities import regular
from decode_ray.physics.waveforms.aak import aak_inspiral

EDGES = [{}, {"y0": 1.0}, {"y0": -1.0}, {"y0": 0.0}, {"y0": 0.011}, {"e0": 0.0}, {"spin": 0.0}]


@pytest.mark.parametrize("changes", EDGES, ids=str)
def test_the_orbit_and_its_end_are_fews(changes):
    rng, prior = np.random.default_rng(0), Prior(log10_mass_msun=(5, 5.4), p0=(15, 22), spin=(0, 0.6))
    stock = few.trajectory.integrate.get_integrator(MendedPN5, buffer_length=200, max_iter=MOST_EVALUATIONS)
    endings = set()
    for source in (regular(draw_source(prior, rng).changed(changes)) for _ in range(6)):
        start = np.array([source.p0, source.e0, source.y0, 0, 0, 0])
        with integrating(stock):
            path = stock.run_inspiral(source.mass_msun, source.compact_mass_msun, source.spin, start, np.zeros(1))
        times_s, _, e, y, azimuthal, polar, radial = path.T
        ours = aak_inspiral(source, YEAR_S)
        assert ours.knots_s[-1] == pytest.approx(times_s[-1], abs=0.1)
        assert ours.plunges == (times_s[-1] < 0.9999 * YEAR_S)
        state, polar = ours.state(times_s), azimuthal if source.y0 == 1 else polar
        np.testing.assert_allclose([state.eccentricity, state.cos_inclination], [e, y], atol=1e-7)
        turned = state.phases - ours.state(np.zeros(1)).phases
        np.testing.assert_allclose(turned, [radial, polar - radial, azimuthal - polar], atol=1e-3)
        endings.add(ours.plunges)
    assert endings == {False, True}

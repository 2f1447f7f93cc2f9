"""Sources that are given at their plunge."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from decode_ray.cli import main
from decode_ray.config.physics import YEAR_S, Simulation
from decode_ray.errors import SourceError, UserError
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.engines import make_engine
from decode_ray.physics.few_import import few
from decode_ray.physics.sources import parse_source
from decode_ray.physics.waveforms import make_waveform

BODIES = {"mass_msun": 1e6, "compact_mass_msun": 30, "spin": 0.5, "theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1}
PLUNGE = {"plunge_years": 0.005, "e_plunge": 0.1, "x_plunge": 0.4}
SHORT = Simulation().changed({"sampling.duration_years": 0.01})


def at_start(changes, family="aak"):
    return parse_source(BODIES | PLUNGE | changes, simulation=SHORT.changed({"waveform.family": family}))


@pytest.mark.parametrize("family", ["aak", "ak"])
@given(
    spin=st.floats(0, 0.7),
    years=st.floats(0.01, 0.9),
    e=st.just(0) | st.floats(1e-3, 0.25),
    x=st.sampled_from([-1, 0, 1]) | st.floats(-1, 1),
)
def test_the_orbit_plunges_when_and_as_it_was_told_to(family, spin, years, e, x):
    source = at_start({"spin": spin, "plunge_years": years, "e_plunge": e, "x_plunge": x}, family)
    inspiral = make_waveform(source, Simulation().changed({"waveform.family": family}))
    last = inspiral.state(inspiral.knots_s[-1:])
    assert inspiral.plunge_s == pytest.approx(years * YEAR_S, abs=30)
    assert last.eccentricity[0] == pytest.approx(e, abs=1e-5)
    assert last.cos_inclination[0] == pytest.approx(x, abs=0.01)  # Y, which is near x


def test_x_plunge_is_x_and_not_y():
    inspiral = make_waveform(at_start({"spin": 0.7}), SHORT)
    y = inspiral.state(inspiral.knots_s[-1:]).cos_inclination[0]
    p = few.utils.geodesic.get_separatrix(0.7, 0.1, y) + 0.1
    assert few.utils.mappings.pn.Y_to_xI(0.7, p, 0.1, y) == pytest.approx(0.4, abs=1e-6)
    assert abs(y - 0.4) > 5e-4


@pytest.mark.parametrize("x", [-1, 0.4])
@pytest.mark.parametrize("waveform", [{"family": "krz", "krz_delta1": 0.2}, {"family": "few:Pn5AAKWaveform"}], ids=str)
def test_the_sampled_families_plunge_on_time(waveform, x):
    simulation = SHORT.changed({"waveform": waveform})
    source = parse_source(BODIES | PLUNGE | {"x_plunge": x}, simulation=simulation)
    assert make_waveform(source, simulation).plunge_s == pytest.approx(0.005 * YEAR_S, abs=1)


@pytest.mark.parametrize("family", ["aak", "ak", "krz"])
def test_a_distant_plunge_starts_where_peters_puts_it(family):
    circular = {"mass_msun": 1e3, "compact_mass_msun": 0.1, "spin": 0, "e_plunge": 0, "plunge_years": 1e4}
    expected = (256 / 5 * 1e-4 * 1e4 * YEAR_S / (1e3 * SUN_MASS_S)) ** 0.25
    assert at_start(circular, family).p0 == pytest.approx(expected, rel=5e-3)


def test_a_negative_spin_is_a_retrograde_plunge_and_the_phases_are_those_of_the_start():
    source = at_start({"spin": -0.5, "x_plunge": 1, "Phi_r0": 2})
    assert source == at_start({"x_plunge": -1, "phi_r0": 2})
    assert (source.y0, source.phi_r0) == (-1, 2)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"p0": 12}, UserError, "p0 gives the orbit at t = 0, and e_plunge at the plunge"),
        ({"plunge_years": 0}, UserError, "plunge_years: Input should be greater than 0"),
        ({"x_plunge": math.nan}, UserError, "x_plunge"),
        ({"e_plunge": 0.7, "plunge_years": 50}, SourceError, "an eccentricity of 0.9.*lower plunge_years"),
        ({"spin": 0.998, "x_plunge": 0.7, "e_plunge": 0.6}, SourceError, "no orbit plunges there"),
    ],
)
def test_a_plunge_that_cannot_be_honoured_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        at_start(changes)


def test_a_plunge_needs_all_its_keys_and_a_family_with_an_orbit():
    with pytest.raises(UserError, match="e_plunge: Field required"):
        parse_source(BODIES | {"plunge_years": 1}, simulation=SHORT)
    with pytest.raises(UserError, match="pass simulation="):
        parse_source(BODIES | PLUNGE)
    with pytest.raises(UserError, match="custom waveform has no orbit"):
        parse_source(BODIES | PLUNGE, simulation=SHORT.changed({"waveform": {"family": "custom", "custom": "a.npy"}}))


def test_simulate_reports_the_start_which_gives_the_same_signal(tmp_path, capfd):
    def simulated(source):
        (tmp_path / "source.json").write_text(json.dumps(source))
        flags = ["--source", tmp_path / "source.json", "--out", tmp_path / "out.h5", "--sampling.duration_years", 0.01]
        assert main(["simulate", *map(str, flags), "--waveform", "ak", "--no-noise", "--json"]) == 0
        return json.loads(capfd.readouterr().out)["sources"][0]

    reported = simulated(BODIES | PLUNGE)
    np.testing.assert_allclose(reported["plunge_years"], 0.005, rtol=1e-5)
    assert reported["p0"] > 6.2
    assert simulated(reported) == reported


def test_a_sampled_strain_that_plunges_just_before_the_end_stays_silent_afterwards():
    simulation = SHORT.changed({"waveform.family": "krz"})
    source = at_start({"plunge_years": (SHORT.sampling.duration_s - 10_000) / YEAR_S}, "krz")
    signal = abs(make_engine(simulation)(source).channels())
    assert signal[:, -500:].max() < 1e-4 * signal.max()

"""The response and the orbits against the LISA consortium's own tools."""

import lisagwresponse
import lisaorbits
import numpy as np
import pytdi
import pytest
from pytdi import michelson
from scipy.spatial.transform import Rotation

from decode_ray.compute.device import CPU
from decode_ray.config.physics import Instrument, Simulation, Source
from decode_ray.errors import UserError
from decode_ray.physics.constants import OBLIQUITY_DEG
from decode_ray.physics.engines.fast import FastEngine
from decode_ray.physics.orbits import LINKS, load_orbits
from decode_ray.physics.response import AE_FROM_XYZ
from decode_ray.physics.strain.forms import SampledStrain

SOURCE = Source(mass_msun=1e6, spin=0.5, p0=20, e0=0, y0=1, theta_s=1.1, phi_s=4.0, theta_k=1, phi_k=1)


@pytest.fixture(scope="module")
def orbit_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("orbits") / "keplerian.h5"
    lisaorbits.KeplerianOrbits(m_init1=0.7).write(str(path), t0=0.0, dt=2e4, size=60)
    return str(path)


def strain(t):
    return (
        np.cos(2 * np.pi * 1e-3 * t)
        + 0.5j * np.sin(2 * np.pi * 1e-3 * t)
        + (0.3 - 0.2j) * np.cos(2 * np.pi * 0.017 * t)
    )


@pytest.mark.parametrize("generation", ["1.5", "2.0"])
def test_response_agrees_with_lisagwresponse_and_pytdi(orbit_file, generation):
    simulation = Simulation().changed(
        {"sampling.duration_years": 0.01, "instrument": {"orbit": orbit_file, "tdi": generation}}
    )
    waveform = SampledStrain(strain(np.arange(80_000) * 5.0), 5.0, 0.0171)
    signal = FastEngine(simulation, CPU).respond(waveform, SOURCE)
    ours = signal.series()[:, 6000:8000] * signal.unit

    # lisagwresponse works in equatorial coordinates, whose meridian on the sky is turned from the ecliptic one.
    to_equatorial = Rotation.from_euler("x", OBLIQUITY_DEG, degrees=True)
    n = to_equatorial.apply(Rotation.from_euler("yz", [SOURCE.theta_s, SOURCE.phi_s]).apply([0, 0, 1]))
    u_ecliptic = to_equatorial.apply([np.sin(SOURCE.phi_s), -np.cos(SOURCE.phi_s), 0])
    u = np.cross(n, [0, 0, 1]) / np.hypot(*n[:2])
    turned = np.exp(2j * np.arctan2(u_ecliptic @ np.cross(u, n), u_ecliptic @ u))
    t = np.arange(80_000, 130_000, 1.0)
    h = strain(t) * turned
    wave = lisagwresponse.ReadStrain(
        t, h.real, h.imag, ra=np.arctan2(n[1], n[0]), dec=np.arcsin(n[2]), orbits=orbit_file
    )
    times = np.arange(15 * 5900, 15 * 8100, 3.0)
    links = wave.compute_gw_response(times, np.array(LINKS))
    travel = lisaorbits.KeplerianOrbits(m_init1=0.7).compute_ltt(times, LINKS)
    measured = {f"eta_{link}": links[:, k] for k, link in enumerate(LINKS)}
    delays = {f"d_{link}": travel[:, k] for k, link in enumerate(LINKS)}
    rates = dict.fromkeys(delays, 0.0)
    combinations = [getattr(michelson, f"{channel}{generation[0]}_ETA") for channel in "XYZ"]
    assert all(isinstance(combination, pytdi.TDICombination) for combination in combinations)
    theirs = (AE_FROM_XYZ @ [c.build(delays, 1 / 3, rates)(measured) for c in combinations])[:, 500:-500:5]

    assert np.linalg.norm(ours + theirs) / np.linalg.norm(theirs) < 5e-4  # their overall sign is the opposite


def test_orbit_files_of_both_frames_give_the_same_table(tmp_path):
    lisaorbits.EqualArmlengthOrbits().write(str(tmp_path / "equal.h5"), t0=0.0, dt=86400.0, size=60)
    shipped, written = (load_orbits(Instrument(orbit=name), 4e6) for name in ("equal-arm", str(tmp_path / "equal.h5")))
    np.testing.assert_allclose(written.positions_m, shipped.positions_m, atol=1e5)


def test_keplerian_arms_breathe_and_taijis_are_longer():
    equal, breathing, taiji = (
        load_orbits(Instrument(**values), 3.2e7).travel_times_s
        for values in ({}, {"orbit": "keplerian"}, {"name": "taiji"})
    )
    assert np.ptp(equal) < 0.01 < 0.03 < np.ptp(breathing)
    assert taiji.mean() == pytest.approx(3e9 / 299792458, rel=1e-3)


def test_an_orbit_that_cannot_serve_is_refused(orbit_file):
    for values, duration_s, message in (
        ({"orbit": "keplerain"}, 1e5, "neither a built-in"),
        ({"orbit": orbit_file}, 3e7, "covers 13.7 days"),
        ({"orbit": "esa-trailing", "name": "taiji"}, 1e5, "has arms of"),
    ):
        with pytest.raises(UserError, match=message):
            load_orbits(Instrument(**values), duration_s)

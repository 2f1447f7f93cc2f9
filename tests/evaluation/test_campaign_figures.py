"""Matching, the selection function, and the number detected."""

import numpy as np
import pytest
from scipy.special import expit

from decode_ray.config.physics import Simulation, Source
from decode_ray.evaluation.census import horizons, number_detected
from decode_ray.evaluation.matching import snr_on_track
from decode_ray.evaluation.selection import fit_selection
from decode_ray.physics.cosmology import distance_gpc
from decode_ray.physics.engines import make_engine
from decode_ray.physics.waveforms import make_waveform


def test_a_track_holds_a_circular_sources_snr_only_along_its_harmonic():
    simulation = Simulation().changed({"sampling.duration_years": 0.1})
    source = Source(mass_msun=5e5, spin=0.1, p0=11, e0=0, y0=1, theta_s=1, phi_s=2, theta_k=2, phi_k=1)
    signal = make_engine(simulation)(source).whitened(simulation.instrument)
    times_s = np.linspace(0, simulation.sampling.duration_s, 65)
    track_hz = make_waveform(source, simulation).state(times_s).rates.sum(axis=0) / np.pi
    assert snr_on_track(signal, times_s, track_hz) == pytest.approx(signal.snr, rel=0.02)
    assert snr_on_track(signal, times_s[:33], track_hz[:33]) < 0.85 * signal.snr
    brief_s = times_s[32] + np.linspace(0, 5000, 9)  # a tenth of a segment
    brief = snr_on_track(signal, brief_s, np.interp(brief_s, times_s, track_hz))
    assert brief == pytest.approx(signal.snr * (5000 / times_s[-1]) ** 0.5, rel=0.35)
    for wrong_hz in (track_hz + 2e-4, 0 * track_hz + 1e-3, track_hz + 1):
        assert snr_on_track(signal, times_s, wrong_hz) < 0.05 * signal.snr


def population(count, seed):
    uniform = np.random.default_rng(seed).uniform
    names = ("compact_mass_msun", "spin", "e0", "y0", "plunge_years")
    sources = {name: uniform(0.1, 1, count) for name in names} | {"mass_msun": 10 ** uniform(5, 7, count)}
    sources |= {"snr": 10 * 8 ** uniform(size=count), "distance_gpc": np.ones(count)}
    half = 20 * (sources["mass_msun"] / 1e6) ** 0.15
    chance = expit(7 * np.log(sources["snr"] / half))
    return sources, half, chance, uniform(size=count) < chance


def test_the_selection_function_recovers_a_known_one():
    sources, _, _, found = population(3000, 0)
    selection, (fresh, half, chance, _) = fit_selection(sources, found, 1), population(500, 1)
    assert abs(selection(fresh) - chance).mean() < 0.025
    assert np.median(abs(selection.half_snr(fresh) / half - 1)) < 0.04
    fresh["snr"] = 2 * half
    for row in horizons(fresh | {"snr": np.append(fresh["snr"][:-1], 10)}, selection, "Planck18"):
        assert distance_gpc(row["median_redshift"], "Planck18") == pytest.approx(2, rel=0.08)


@pytest.mark.parametrize("all_found", [False, True])
def test_a_campaign_that_found_all_or_none_has_a_flat_function_and_no_horizon(all_found):
    sources = population(9, 0)[0]
    selection = fit_selection(sources, np.full(9, all_found), 1)
    np.testing.assert_allclose(selection(sources), 0.95 if all_found else 0.05)
    assert horizons(sources, selection, "Planck18") == []


def test_the_number_detected_has_garwoods_interval():
    assert number_detected(10, 100, 200) == pytest.approx((20, 2 * 4.795, 2 * 18.39), rel=1e-3)
    assert number_detected(0, 5, 5) == pytest.approx((0, 0, 3.689), rel=1e-3)

import numpy as np
import pytest

from decode_ray.config.physics import Prior, Sampling, Simulation, Source
from decode_ray.evaluation.ceiling import TrackShares, ceiling, detection_rate

SHORT = Simulation(sampling=Sampling(duration_years=0.05))
ANGLES = {"theta_s": 1.0, "phi_s": 2.0, "theta_k": 0.7, "phi_k": 4.0}


@pytest.mark.slow
def test_a_circular_equatorial_orbit_is_one_track():
    shares = TrackShares(SHORT, 8)(Source(mass_msun=2e5, spin=0.5, p0=18, e0=1e-3, y0=1, **ANGLES))
    assert shares[0] == pytest.approx(1, abs=0.04)


def test_an_eccentric_orbit_spreads_all_its_power_over_many_tracks():
    shares = TrackShares(SHORT, 4)(Source(mass_msun=2e5, spin=0.9, p0=16, e0=0.6, y0=0.3, **ANGLES))
    assert shares[0] < 0.25
    assert shares.sum() == pytest.approx(1, abs=0.05)


def test_the_rate_agrees_with_simulated_powers():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2, 40_000, 4 * 8))
    noise[1, :, 0] += 8 * np.sqrt(0.4)
    quiet, loud = (noise**2).sum(axis=2)
    expected = np.mean(loud > np.quantile(quiet, 0.99))
    assert detection_rate(np.array([0.4]), 8, (8, 8), 0.01) == pytest.approx(expected, abs=0.02)


def test_an_empty_track_is_left_out():
    assert detection_rate(np.array([0.4, 0.0]), 8, (8, 9), 0.01) == detection_rate(np.array([0.4]), 8, (8, 9), 0.01)


def test_trials_lower_the_ceiling_and_harmonics_raise_it():
    (row,) = ceiling(SHORT, Prior(e0=(0.5, 0.6)), (5.5, 6.0), snr=(10, 25), segments=4, sources=3)
    assert row.log10_mass_msun == (5.5, 6.0)
    assert 0 < row.one_track[1] < row.one_track[0] < row.all_tracks[0] <= 1
    assert row.one_track[1] < row.all_tracks[1] < row.all_tracks[0]

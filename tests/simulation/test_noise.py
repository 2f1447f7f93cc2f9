import numpy as np
import pytest

from decode_ray.conditioning.gaps import stretches
from decode_ray.config.disturbances import Disturbances
from decode_ray.config.physics import DAY_S, Instrument, Sampling, Simulation, Source
from decode_ray.physics.engines import make_engine
from decode_ray.physics.noise import link_psds, noise_psd
from decode_ray.physics.unequal_noise import relative_matrix
from decode_ray.simulation.disturbances import gap_mask
from decode_ray.simulation.noise import Noise

FREQUENCY_HZ = np.geomspace(1e-5, 0.028, 50)


@pytest.mark.parametrize("years", [0.1, 1, 4])
def test_the_gaps_keep_their_schedule_whatever_the_duration(years):
    sampling, rng = Sampling(duration_years=years), np.random.default_rng(0)
    scheduled = stretches(gap_mask(sampling, 0, rng)) * 15 / DAY_S
    np.testing.assert_allclose(np.diff(scheduled[1:, 0]), 14, atol=1e-3)
    np.testing.assert_allclose(np.diff(scheduled[1:-1]), 7 / 24, atol=1e-3)
    assert gap_mask(sampling, 0.15, rng).mean() == pytest.approx(0.15, abs=1e-3)


def test_equal_links_leave_a_and_e_uncorrelated_at_the_design_level():
    matrix = relative_matrix(FREQUENCY_HZ, Instrument(), np.ones(6), np.ones(6))
    np.testing.assert_allclose(matrix, np.broadcast_to(np.eye(2), matrix.shape), atol=1e-12)
    oms, _ = link_psds(FREQUENCY_HZ, Instrument())
    x = 2 * np.pi * FREQUENCY_HZ * 2.5e9 / 299792458
    share = 8 * np.sin(x) ** 2 * (2 + np.cos(x)) * oms / noise_psd(FREQUENCY_HZ, Instrument())
    metrology = relative_matrix(FREQUENCY_HZ, Instrument(), np.ones(6), np.zeros(6))
    np.testing.assert_allclose(metrology[:, 0, 0], share, rtol=1e-9)


def test_one_test_mass_moves_two_michelson_channels_in_opposite_senses():
    """At low frequency, the mass on arm 1–2 gives X = −Y, which is A = −1/√2 and E = 3/√6 of X."""
    (matrix,) = relative_matrix(np.array([1e-6]), Instrument(), np.zeros(6), np.eye(6)[0])
    along = np.array([-1 / 2**0.5, 3 / 6**0.5])
    np.testing.assert_allclose(matrix, np.outer(along, along) / 6, atol=1e-4)


def test_a_signal_has_its_snr_in_the_noise_that_it_is_added_to():
    """The noise's matched filter for the signal, measured on many records, has a variance of SNR²."""
    simulation = Simulation().changed({"sampling.duration_years": 0.02})
    source = Source(mass_msun=1e6, spin=0.5, p0=18, e0=0.3, y0=0.5, theta_s=1, phi_s=2, theta_k=2, phi_k=2)
    signal, settings = make_engine(simulation)(source), Disturbances(correlation=0.6, step=2)
    noises = [Noise(simulation, settings, np.random.default_rng(seed)) for seed in range(400)]
    level = np.where(np.arange(simulation.sampling.samples) < simulation.sampling.samples // 2, 1, 2)
    psd = np.append(np.inf, noise_psd(np.fft.rfftfreq(len(level), 15)[1:], simulation.instrument))
    series = signal.tapered().series() * np.float64(signal.unit)
    white = np.fft.irfft(np.fft.rfft(series) * np.sqrt(30 / psd)) / level
    template = np.linalg.inv([[1, 0.6], [0.6, 1]]) @ white / level
    outputs = [np.sum(template * np.fft.irfft(np.fft.rfft(noise.series()) * np.sqrt(30 / psd))) for noise in noises]
    expected = np.sqrt(np.sum(template * white * level))
    assert noises[0].snr(signal) == pytest.approx(expected, rel=2e-3)
    assert np.std(outputs) == pytest.approx(expected, rel=0.12)

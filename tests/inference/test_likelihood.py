"""The parts of a fit, each against the whole signal that the engine makes."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decode_ray
from decode_ray.config.physics import YEAR_S
from decode_ray.errors import SourceError
from decode_ray.inference import frequency_table
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.likelihood import Likelihood, inner_product
from decode_ray.inference.maximum import log_likelihood, maximise, maximise_outwards
from decode_ray.inference.newton import Box, least_squares
from decode_ray.inference.observed import Observed
from decode_ray.inference.parameters import DISTANCE, PHASE, source_of, unwrapped, values_of
from decode_ray.inference.residuals import residual_sigmas, residuals_of
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.kerr.tables import load_tables
from decode_ray.physics.kerr.trajectory import scales
from decode_ray.physics.noise import noise_psd

SOURCE = {
    "mass_msun": 6e5,
    "compact_mass_msun": 40,
    "spin": 0.8,
    "plunge_years": 0.22,
    "e_plunge": 0.1,
    "x_plunge": 0.5,
}
SOURCE |= {"theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1, "phi_phi0": 1, "phi_theta0": 2, "phi_r0": 3}
SETTINGS = decode_ray.load_settings(None, {"waveform.family": "kerr", "sampling.duration_years": 0.25})
DISTURBED = {"gaps": 0.2, "step": 1.5, "correlation": 0.5, "red_noise_hz": 1e-4}


@pytest.fixture(scope="module")
def ideal():
    observation = decode_ray.observe(SOURCE, 50, settings=SETTINGS)
    return observation, decode_ray.likelihood_near(observation.record, observation.sources[0])


def nearby(likelihood, count):
    root = np.linalg.cholesky(likelihood.maximum.covariance)
    return likelihood.maximum.values + np.random.default_rng(0).standard_normal((count, len(root))) @ root.T


@pytest.mark.slow
def test_the_likelihood_is_the_plain_inner_product_in_the_designs_noise(ideal):
    """That one shares nothing with it but the engine: it takes the textbook sum over Fourier bins."""
    observation, likelihood = ideal
    taper = np.minimum(1, np.minimum(ramp := np.arange(SETTINGS.sampling.samples), ramp[::-1]) / 500)
    psd = noise_psd(np.fft.rfftfreq(len(taper), 15)[100:-50_000], SETTINGS.instrument)

    def spectrum(channels):
        return np.fft.rfft(channels * np.sin(np.pi / 2 * taper) ** 2)[:, 100:-50_000] * np.sqrt(
            4 * 15 / len(taper) / psd
        )

    data, points = spectrum(observation.record.channels), nearby(likelihood, 8)
    signals = [spectrum(decode_ray.observe(likelihood.source(one), None, True, SETTINGS).signal) for one in points]
    plain, fast = np.array([np.vdot(h, data - h / 2).real for h in signals]), np.array([*map(likelihood, points)])
    assert np.ptp(plain) > 4
    np.testing.assert_allclose(fast - fast.mean(), plain - plain.mean(), atol=0.8)
    assert fast.mean() == pytest.approx(plain.mean(), rel=0.03)
    assert likelihood.snr == pytest.approx(50, rel=0.015)


@pytest.mark.slow
def test_it_holds_through_gaps_and_noise_that_is_unsteady_correlated_and_red():
    settings = SETTINGS.changed({"disturbances": DISTURBED, "instrument.tdi": "2.0"})
    observation = decode_ray.observe(SOURCE, 50, settings=settings)
    likelihood = decode_ray.likelihood_near(observation.record, observation.sources[0])
    observed = Observed.of(observation.record, settings.simulation, 1).refitted(likelihood.source(likelihood.start))
    assert (observed.window.unsteady, observed.window.correlated, bool(observed.window.shelves)) == (True,) * 3
    points = nearby(likelihood, 5)
    signals = [observed.whitened(observed.signal(likelihood.source(one))) for one in points]
    plain = [inner_product(signal, observed.window.white - signal / 2) for signal in signals]
    np.testing.assert_allclose([*map(likelihood, points)], plain, atol=1.2)
    assert likelihood.snr == pytest.approx(50, rel=0.04)
    assert 0 < likelihood.maximum.log_likelihood - likelihood(likelihood.start) < 18  # χ² / 2, of 14 degrees


@pytest.mark.slow
def test_a_sampler_can_pickle_it_and_is_kept_within_the_prior(ideal):
    likelihood = ideal[1]
    assert pickle.loads(pickle.dumps(likelihood))(likelihood.start) == likelihood(likelihood.start)
    for place, value in ((2, 1.2), (3, -0.1), (6, 4), (0, np.nan)):
        assert likelihood(np.where(np.arange(14) == place, value, likelihood.start)) == -np.inf


@pytest.mark.slow
def test_the_residuals_tell_the_true_source_from_one_with_a_wrong_phase_or_distance(ideal):
    observation, likelihood = ideal
    observed = Observed.of(observation.record, SETTINGS.simulation, 1)
    faults = []
    for place, change in ((PHASE, 0), (PHASE + 2, 0.5), (DISTANCE, 0.3)):
        values = likelihood.start + change * np.eye(14)[place]
        faults.append(residuals_of(observed, Likelihood(observed, values, likelihood.reference_s), []).fault)
    assert faults[0] is None
    assert all("exceeds noise" in fault for fault in faults[1:])


@pytest.mark.slow
def test_a_faint_fit_that_is_in_phase_only_for_a_while_fails_the_test_of_its_residual(ideal):
    signal = ideal[1].model.signal(ideal[1].start) / 2
    noise = np.random.default_rng(0).standard_normal((*signal.shape, 2)) @ [1, 1j]
    turns = (np.arange(len(signal)) / len(signal) - 0.6).clip(max=0) * 9
    data = signal * np.exp(2j * np.pi * turns)[:, None, None] + noise
    fit = signal * np.vdot(signal, data).real / np.vdot(signal, signal).real
    assert residual_sigmas(signal, noise) < 3 < 5 < residual_sigmas(fit, data - fit)


def test_an_orbit_that_starts_after_the_record_is_a_source_error():
    orbit = Inspiral(np.array([np.log(1e6), np.log(100), 0.5, 0.7, 0.5, 10 * YEAR_S]), load_tables())
    with pytest.raises(SourceError, match="starts after the record"):
        orbit.divided(YEAR_S, 64)


@pytest.mark.slow
def test_a_fit_that_slips_cycles_before_and_after_its_middle_is_mended(ideal):
    model, truth = ideal[1].model, ideal[1].start
    signal, heights = model.signal(truth), []
    for seed in (0, 3):
        noise = np.random.default_rng(seed).standard_normal((*signal.shape, 2)) @ [2, 2j]
        slipped = maximise(model, signal + noise, truth, blocks=slice(24, 44)).values
        heights.append([fit(model, signal, slipped).log_likelihood for fit in (maximise, maximise_outwards)])
    at_once, outwards = np.min(heights, axis=0) / log_likelihood(signal, signal)
    assert at_once < 0.9 < 0.999 < outwards


@given(st.integers(0, 2**32 - 1))
def test_a_sources_values_come_back_from_its_keys(seed):
    low = [12.3, 1.7, 0.01, 0.01, -0.99, 0.2 * YEAR_S, 0.1, 0, 0.1, 0, -1, 0, 0, 0]
    high = [15.4, 4.6, 0.99, 0.2, 0.99, YEAR_S, 3, 6, 3, 3, 1, 6, 6, 6]
    values = np.random.default_rng(seed).uniform(low, high)
    reference_s = 0.99 * values[5]
    back = unwrapped(values_of(source_of(values, reference_s, load_tables()), reference_s, load_tables()), values)
    assert (abs(back - values) < [1e-9, 1e-9, 1e-9, 1e-6, 1e-6, 20, *[1e-7] * 5, *[0.3] * 3]).all()


@pytest.mark.slow
@given(st.floats(0, 10), st.floats(0, 9), st.floats(0, 12))
def test_the_table_of_frequencies_follows_the_trajectory_between_its_nodes(spin, e, x):
    table, places = frequency_table.frequency_table(load_tables()), np.array([spin, e, x])
    frequency_table.interpolate(
        table, places, 0, frequency_table.TIMES, column := np.empty((4, 4 * frequency_table.TIMES))
    )
    left_s = frequency_table.SHORTEST * np.expm1(frequency_table.TIME_STEP * 28) * scales(1e6, 10)[0]
    orbit = Inspiral(np.array([np.log(1e6), np.log(10), *frequency_table.shapes(places), left_s]), load_tables())
    nodal, log_polar, radial, _ = column[0, 4 * 28 : 4 * 29]
    polar_hz = np.exp(log_polar) / (2 * np.pi * 1.00001e6 * SUN_MASS_S)
    np.testing.assert_allclose(orbit.frequencies_hz(np.zeros(1))[:, 0] / polar_hz, [nodal, 1, radial], atol=0.012)


def test_least_squares_follows_a_bent_valley_and_stops_at_a_bound():
    def valley(values):
        return np.array([1e4 * (values[1] - values[0] ** 2), 100 * (values[0] - 1)])

    box = Box(np.array([-5.0, -5]), np.array([5.0, 5]), np.full(2, 1e-7), np.full(2, 10.0))
    assert least_squares(valley, np.array([-1.0, 1]), box)[0] == pytest.approx([1, 1], abs=1e-3)
    bounded = box._replace(highest=np.array([0.5, 5]))
    assert least_squares(valley, np.array([-1.0, 1]), bounded)[0] == pytest.approx([0.5, 0.25], abs=1e-3)

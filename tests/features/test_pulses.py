"""Trains of pulses, at times that are given and from simulated orbits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decode_ray
from decode_ray.config.physics import DAY_S, YEAR_S, Sampling
from decode_ray.features.inspirals import Kind, search_inspirals
from decode_ray.features.inspirals.pulses import harmonics_of, pulse_trains
from tests.features.chirping import noise

SAMPLING = Sampling(duration_years=0.02)
TIMES_S = np.arange(SAMPLING.samples) * SAMPLING.cadence_s


def pulses(times_s, seed=0, turn=0.0):
    """In noise, each of SNR 20 at 3 mHz. The waveform turns by `turn` cycles from one to the next."""
    series = np.zeros(SAMPLING.samples, complex)
    for number, time_s in enumerate(times_s):
        near = abs(TIMES_S - time_s) < 1000
        since_s = TIMES_S[near] - time_s
        pulse = np.exp(2j * np.pi * (3e-3 * since_s + turn * number) - (since_s / 200) ** 2)
        series[near] += 20 * pulse / np.linalg.norm(pulse)
    return noise(seed, SAMPLING) + np.array([series.real, series.imag], np.float32)


def shrinking(count, ratio):
    return DAY_S + np.cumsum(8000 * ratio ** np.arange(count))


@given(st.floats(0.93, 0.98), st.integers(5, 14), st.integers(0, 1000))
def test_a_train_is_found_once_with_a_pulse_missing_and_a_glitch_in_it(ratio, missing, seed):
    times_s = shrinking(20, ratio)
    kept_s = np.delete(times_s, missing)
    (train,) = pulse_trains(pulses([*kept_s, times_s[3:5].mean()], seed), SAMPLING.cadence_s)
    np.testing.assert_allclose(train.times_s, kept_s, atol=60)
    np.testing.assert_array_equal(train.orbits, np.delete(np.arange(20), missing))


@given(st.integers(0, 1000))
def test_pulses_that_are_periodic_or_slow_down_or_come_at_random_are_no_train(seed):
    rng = np.random.default_rng(seed)
    periodic_s = shrinking(rng.integers(5, 40), 1)
    early_s = periodic_s[-1] + 7000  # a glitch that seems to go on with them
    for times_s in ([*periodic_s, early_s], shrinking(20, 1.03), rng.uniform(0.5, 6.5, 25) * DAY_S):
        assert not [train for train in pulse_trains(pulses(times_s, seed), SAMPLING.cadence_s) if train.evidence > 8]


def test_two_chirps_that_beat_ever_faster_are_no_train():
    turns = 3e-3 * TIMES_S, 3.1e-3 * TIMES_S + 2e-10 * TIMES_S**2
    series = 3 * np.exp(2j * np.pi * np.array(turns)).sum(axis=0)
    assert not pulse_trains(noise(0, SAMPLING) + np.array([series.real, series.imag], np.float32), SAMPLING.cadence_s)


@pytest.mark.parametrize("turn", [0.0, 0.3])
def test_its_harmonics_are_multiples_of_the_radial_frequency_plus_the_precession(turn):
    times_s = shrinking(30, 0.98)
    white = pulses(times_s, turn=turn)
    (train,) = pulse_trains(white, SAMPLING.cadence_s)
    harmonics = harmonics_of(train, white, SAMPLING.cadence_s)
    multiples = np.array([one.spline.integrate(*times_s[[0, -1]]) / 29 for one in harmonics])
    np.testing.assert_allclose(multiples - turn, np.rint(multiples - turn), atol=0.1)
    assert len(set(np.rint(multiples - turn))) == 3
    assert min(one.snr for one in harmonics) > 20


@pytest.mark.slow
def test_an_orbit_whose_pulses_are_cut_out_as_glitches_is_listed_once_and_real_glitches_are_not():
    sampling = Sampling(duration_years=0.25)
    settings = decode_ray.load_settings(
        None, {"waveform.family": "kerr", "sampling": sampling.flat(), "disturbances.glitches": 20}
    )
    source = {"mass_msun": 1.1e5, "compact_mass_msun": 8e3, "spin": 0.97, "p0": 14, "e0": 0.79, "y0": 0.7}
    source |= {"start_years": 0.1, "theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1}
    window = decode_ray.condition(decode_ray.observe(source, 100, settings=settings).record, 0, sampling, True)
    findings = search_inspirals(window.white, sampling, depth=0.25, weight=window.weight, uncut=window.uncut)
    (found,) = (one for one in findings if one.statistic > 5)
    assert (found.kind, found.could_be) == (Kind.EMRI, (Kind.MASSIVE_BINARY,))
    assert min(track.start_s for track in found.tracks) == pytest.approx(0.1 * YEAR_S, abs=3600)
    assert found.plunge.time_s == pytest.approx(0.1 * YEAR_S + 3 * 3600, abs=3600)
    without = search_inspirals(window.white, sampling, depth=0.25, weight=window.weight)
    assert not [one for one in without if one.kind == Kind.EMRI and one.statistic > 5]

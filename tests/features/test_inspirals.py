"""The inspiral search, on chirps whose phase is a closed form, and on simulated sources."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decode_ray
from decode_ray.compute.device import CPU
from decode_ray.compute.kernels import exp
from decode_ray.conditioning import condition
from decode_ray.config.physics import DAY_S, YEAR_S, Sampling
from decode_ray.errors import UserError
from decode_ray.evaluation.matching import snr_on_track
from decode_ray.features.inspirals import Kind, following, search_inspirals
from decode_ray.features.inspirals.bank import parse_bank, shipped_bank
from decode_ray.features.inspirals.exposure import Exposure
from decode_ray.features.inspirals.following import Follower, Stage
from decode_ray.features.inspirals.seeds import FREQUENCY, LOG_PRIOR, Seeder
from decode_ray.features.inspirals.spectrograms import Spectrograms
from decode_ray.features.inspirals.subtraction import Heterodyne
from decode_ray.features.inspirals.templates import choose_templates
from decode_ray.physics.constants import SUN_MASS_S
from decode_ray.physics.engines import make_engine
from decode_ray.physics.harmonics import loudest_harmonics
from decode_ray.simulation.chirps import chirp
from decode_ray.simulation.disturbances import gap_mask
from tests.features.chirping import EDGES_S, SAMPLING, TIMES_S, binary, curve, noise, wave

KERR = decode_ray.load_settings(None, {"waveform.family": "kerr", "sampling": SAMPLING.flat()})
QUARTER = KERR.simulation.changed({"sampling": Sampling(duration_years=0.25).flat()})
ANGLES = {"theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1}


def significant(white, depth=0.25):
    return [finding for finding in search_inspirals(white, SAMPLING, depth=depth) if finding.statistic > 5]


def plunging(mass_msun, compact_mass_msun, plunge_years):
    keys = {"mass_msun": mass_msun, "compact_mass_msun": compact_mass_msun, "plunge_years": plunge_years}
    return decode_ray.parse_source(
        keys | ANGLES | {"spin": 0.7, "e_plunge": 0.06, "x_plunge": 0.7}, "", KERR.simulation
    )


def massive_binary(chirp_mass_msun):
    waveform = chirp(chirp_mass_msun * SUN_MASS_S, 0.2 * YEAR_S, 1.9e3 / chirp_mass_msun, YEAR_S, 0.5, 1)
    return make_engine(QUARTER).respond(waveform, plunging(1e6, 10, 1)).whitened(KERR.instrument)


def whitened(source):
    return make_engine(KERR.simulation)(source).whitened(KERR.instrument)


@given(st.floats(-50, 0))
def test_the_kernels_exponential_is_numpys(x):
    assert exp(np.float32(x)) == pytest.approx(np.exp(x), rel=1e-4)


@pytest.mark.slow
def test_a_chirp_is_found_along_its_whole_path_with_its_snr():
    frequencies_hz, turns, _ = binary(2.5e-3, 1500)
    (found,) = significant(noise(1) + wave(turns, 18))
    (track,) = found.tracks
    times_s, path_hz = track.path()
    assert (found.kind, found.snr) == (Kind.EMRI, pytest.approx(18, abs=2.5))
    assert track.stop_s - track.start_s > 0.85 * SAMPLING.duration_s
    np.testing.assert_allclose(path_hz[2:-2], np.interp(times_s, TIMES_S, frequencies_hz)[2:-2], atol=5e-7)
    assert track.shape.braking_index == pytest.approx(11 / 3, rel=0.1)
    assert track.shape.chirp_mass_msun() == pytest.approx(1500, rel=0.01)


@pytest.mark.slow
def test_noise_gives_nothing_and_one_result_on_any_number_of_cores(monkeypatch):
    results = []
    for cores in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        results.append([finding.statistic for finding in search_inspirals(noise(2), SAMPLING, depth=0.25)])
    assert results[0] == results[1]
    assert -10 < results[0][0] < 3


@pytest.mark.slow
@pytest.mark.parametrize("lost", [0, 0.3])
def test_in_noise_the_filters_likelihood_ratio_passes_x_once_in_x(lost):
    """Ville's inequality, which holds only if the filter's model of the noise is right."""
    spectrograms = Spectrograms(choose_templates(parse_bank(shipped_bank()), SAMPLING, 2e7), SAMPLING, CPU)
    exposure = Exposure(SAMPLING.samples, ~gap_mask(SAMPLING, lost, np.random.default_rng(0)) if lost else None)
    exposure.empty_gaps(white := noise(3))
    seeds = Seeder(spectrograms, 4e4)(spectrograms.planes(white), exposure)
    assert 4000 < len(seeds) < 24_000
    assert seeds[:, FREQUENCY].max() < SAMPLING.nyquist_hz
    exposure.empty_gaps(other := noise(4))
    follow = Follower(spectrograms, spectrograms.planes(other), spectrograms.exposures(exposure))
    ratios = follow(seeds, Stage(32, 4, False))[0] - seeds[:, LOG_PRIOR]
    for level in (1, 2, 3):
        assert 0.05 < np.mean(ratios > level) * np.exp(level) < 1.2


@pytest.mark.slow
def test_a_faint_source_is_listed_beside_a_loud_one_and_each_plunge_is_timed():
    sources = plunging(6e5, 20, 0.45), plunging(1.2e6, 50, 0.3)
    loud, faint = map(whitened, sources)
    found = significant(noise(5) + loud.series(150) + faint.series(40), depth=0.5)
    assert [finding.kind for finding in found] == [Kind.EMRI] * 2
    for finding, signal, snr in zip(found, (loud, faint), (150, 40), strict=True):
        assert 0.5 * snr < finding.snr < 1.05 * snr
        assert snr_on_track(signal, *finding.tracks[0].path(257)) > 0.3 * signal.snr
    assert [finding.plunge.time_s for finding in found] == pytest.approx([0.45 * YEAR_S, 0.3 * YEAR_S], abs=4 * DAY_S)


def test_rounding_does_not_grow_in_the_filters_covariance():
    """Along a long, loud track it would make a variance negative, and the track's frequency no number."""
    covariances = []
    for error in (0, 1e-10):
        state = np.zeros(following._GAIN + 5)
        following._begin(state, np.array([0, 3e-3, 1e-11, 1e-19, 1e-20, 1e5, 0, 0]), YEAR_S)
        state[following._COVARIANCE + 19] += error * np.sqrt(state[following._COVARIANCE + np.array([18, 24])].prod())
        for _ in range(1000):
            following._predict(state, -1.0, 1e5)
        covariances.append(state[following._COVARIANCE :][:25].reshape(5, 5))
    np.testing.assert_allclose(np.diag(covariances[1]), np.diag(covariances[0]), rtol=1e-6)
    assert (np.diag(covariances[1]) > 0).all()


@pytest.mark.slow
def test_harmonics_that_level_off_around_a_heavy_black_hole_are_still_one_source():
    source = {"mass_msun": 3e6, "compact_mass_msun": 8, "spin": 0.3, "plunge_years": 0.45, "e_plunge": 0.1}
    record = decode_ray.observe(source | {"x_plunge": -0.5} | ANGLES, 90, settings=KERR).record
    findings = significant(condition(record, 0, SAMPLING, True).white)
    assert [finding.kind for finding in findings if finding.statistic > 20] == [Kind.EMRI]


@pytest.mark.slow
@pytest.mark.parametrize(("chirp_mass_msun", "snr"), [(5e4, 150), (1.5e5, 400)])
def test_a_loud_massive_binary_is_no_emri_whatever_pieces_it_leaves(chirp_mass_msun, snr):
    white = noise(6, QUARTER.sampling) + massive_binary(chirp_mass_msun).series(snr)
    kinds = [one.kind for one in search_inspirals(white, QUARTER.sampling, depth=0.25) if one.statistic > 5]
    assert Kind.MASSIVE_BINARY in kinds
    assert Kind.EMRI not in kinds


@pytest.mark.slow
def test_a_merger_too_quick_to_follow_hides_no_other_source():
    emri = make_engine(QUARTER)(plunging(8e5, 15, 0.15)).whitened(KERR.instrument)
    white = noise(6, QUARTER.sampling) + massive_binary(4.7e5).series(900) + emri.series(35)
    (found,) = (
        one
        for one in search_inspirals(white, QUARTER.sampling, depth=0.25)
        if one.kind == Kind.EMRI and one.statistic > 5
    )
    assert snr_on_track(emri, *found.tracks[0].path(257)) > 0.3 * emri.snr


@pytest.mark.slow
def test_mergers_among_galactic_binaries_leave_no_emri():
    disturbances = {"massive_binaries": 3, "binaries": 30}
    settings = KERR.changed({"sampling": QUARTER.sampling.flat(), "disturbances": disturbances, "seed": 1})
    window = condition(decode_ray.observe([], settings=settings).record, 0, QUARTER.sampling, True)
    findings = search_inspirals(window.white, QUARTER.sampling, None, 0.25, window.listed_lines, window.weight)
    kinds = {finding.kind for finding in findings if finding.statistic > 8}
    assert {Kind.MASSIVE_BINARY, Kind.GALACTIC_BINARY} <= kinds
    assert Kind.EMRI not in kinds


@pytest.mark.parametrize(
    ("start_hz", "chirp_mass_msun", "is_modulated", "kind", "could_be_emri"),
    [
        (3e-3, 0.4, True, Kind.GALACTIC_BINARY, False),
        (2e-4, 0.4, True, Kind.GALACTIC_BINARY, True),
        (4e-3, 1e-3, False, Kind.INSTRUMENTAL_LINE, False),
        (9e-3, 30, True, Kind.STELLAR_BINARY, False),
        (5e-4, 6e4, True, Kind.MASSIVE_BINARY, False),
    ],
)
@pytest.mark.slow
def test_a_lone_track_is_told_by_its_chirp_mass(start_hz, chirp_mass_msun, is_modulated, kind, could_be_emri):
    _, turns, merger_s = binary(start_hz, chirp_mass_msun)
    turns = start_hz * TIMES_S if merger_s > 1e4 * YEAR_S else turns
    envelope = (1 + 0.7 * is_modulated * np.sin(4 * np.pi * TIMES_S / YEAR_S)) * (0.999 * merger_s > TIMES_S)
    (found,) = significant(noise(6) + wave(turns, 35, envelope))
    assert (found.kind, Kind.EMRI in found.could_be) == (kind, could_be_emri)


@given(st.floats(1e-3, 4e-3), st.floats(100, 600), st.floats(30, 3000))
def test_subtraction_measures_a_track_and_takes_it_out(start_hz, chirp_mass_msun, snr):
    frequencies_hz, turns, _ = binary(start_hz, chirp_mass_msun)
    white = wave(turns, snr, 1 + 0.5 * np.sin(4 * np.pi * TIMES_S / YEAR_S))
    track = Heterodyne(EDGES_S, curve(frequencies_hz).spline, SAMPLING.cadence_s, white, Exposure(SAMPLING.samples))
    sums = track.sums(white)
    assert track.powers(sums).sum() == pytest.approx(snr**2, rel=0.01)
    track.subtract(white, sums)
    assert np.sum(white**2) < 1e-3 * snr**2


@pytest.mark.slow
def test_two_loud_lines_that_blend_leave_no_tracks_that_only_touch_them():
    swings = (0.25 * np.sin(2 * np.pi * TIMES_S / YEAR_S + phase) for phase in (0, 2))
    envelopes = (1 + 0.6 * np.cos(4 * np.pi * TIMES_S / YEAR_S + phase) for phase in (0, 2))
    lines = [wave(hz * TIMES_S + next(swings), snr, next(envelopes)) for hz, snr in ((2.671e-3, 160), (2.6716e-3, 110))]
    findings = significant(noise(7) + sum(lines))
    assert sum(len(finding.tracks) for finding in findings) <= 3
    assert Kind.EMRI not in {finding.kind for finding in findings}


@pytest.mark.slow
def test_the_harmonics_that_a_bank_is_fitted_to_are_those_of_the_signal():
    harmonics = loudest_harmonics(source := plunging(1e6, 10, 1.0), KERR.simulation, 3, times=256)
    signal = whitened(source)
    shares = [(snr_on_track(signal, harmonics.times_s, hz) / signal.snr) ** 2 for hz in harmonics.motion[0]]
    assert shares == pytest.approx(harmonics.shares.sum(axis=1), rel=0.35)  # the antenna is not the sky's average
    assert harmonics.plunge_s == pytest.approx(YEAR_S)
    harmonics = loudest_harmonics(source, KERR.simulation, 3)
    for order in range(3):
        slopes = np.gradient(harmonics.motion[order], harmonics.times_s, axis=1)
        np.testing.assert_allclose(slopes[:, 1:-1], harmonics.motion[order + 1, :, 1:-1], rtol=0.05)


@pytest.mark.parametrize(("years", "cadence_s"), [(0.01, 15), (0.03, 60), (0.02, 2)])
@pytest.mark.slow
def test_any_sampling_is_searched(years, cadence_s):
    sampling = Sampling(duration_years=years, cadence_s=cadence_s)
    times_s = np.arange(sampling.samples) * cadence_s
    white = noise(8, sampling) + wave(times_s * (4e-3 + 5e-10 * times_s), 30)
    track = search_inspirals(white, sampling, depth=0.25)[0].tracks[0]
    assert (track.frequency_hz, track.drift_hz_s) == pytest.approx((4e-3, 1e-9), rel=0.03)


def test_bad_input_is_refused_with_its_cause():
    with pytest.raises(ValueError, match="not finite"):
        search_inspirals(noise(0) * np.nan, SAMPLING)
    with pytest.raises(ValueError, match="two channels"):
        search_inspirals(noise(0)[:, 1:], SAMPLING)
    damaged = json.loads(shipped_bank())
    damaged["resolutions"][0]["chirps"][0][0] = 500
    for text, cause in (("{", "not JSON"), ("[]", "not a bank"), (json.dumps(damaged), "resolutions.0.chirps")):
        with pytest.raises(UserError, match=cause):
            parse_bank(text)


def test_a_track_keeps_its_evidence_across_gaps_that_the_search_is_told_of():
    is_data = ~gap_mask(SAMPLING, 0.4, np.random.default_rng(1))
    signal = wave(binary(2e-3, 400)[1], 25, is_data)
    told, untold = (search_inspirals(noise(5) + signal, SAMPLING, depth=0.25, weight=w)[0] for w in (is_data, None))
    assert told.snr == pytest.approx(25, abs=2.5)
    assert told.statistic > 1.3 * untold.statistic


def test_the_last_hours_of_a_heavy_inspiral_are_searched_and_glitches_are_still_cut():
    sampling = Sampling(duration_years=0.25)
    settings = KERR.changed({"sampling": sampling.flat(), "disturbances.glitches": 6})
    source = {"mass_msun": 3e5, "compact_mass_msun": 1.2e4, "spin": 0.9, "plunge_years": 0.1, "e_plunge": 0.01}
    record = decode_ray.observe(source | {"x_plunge": 0.5} | ANGLES, 100, settings=settings).record
    cut, spared = (decode_ray.condition(record, 0, sampling, for_inspirals) for for_inspirals in (False, True))
    at_plunge = [abs(window.glitches_s[:, 1] - 0.1 * YEAR_S) < DAY_S for window in (cut, spared)]
    assert at_plunge[0].any()
    assert not at_plunge[1].any()
    np.testing.assert_array_equal(spared.glitches_s, cut.glitches_s[~at_plunge[0]])
    best = search_inspirals(spared.white, sampling, depth=0.25, weight=spared.weight)[0]
    assert best.statistic > 100
    assert best.tracks[0].stop_s == pytest.approx(0.1 * YEAR_S, abs=DAY_S)


def test_a_heavy_inspiral_that_the_bank_lacks_is_followed_though_it_bends_within_a_segment():
    sampling, merger_s = Sampling(duration_years=0.05), 10 * DAY_S
    left_s = np.maximum(merger_s - np.arange(sampling.samples) * sampling.cadence_s, 1)
    frequencies_hz = 3e-3 * (left_s / (3 * DAY_S)) ** (-3 / 8)
    white = noise(9, sampling) + wave(-1.6 * frequencies_hz * left_s, 16, (left_s < 3 * DAY_S) & (left_s > 0.4 * DAY_S))
    best = search_inspirals(white, sampling)[0]
    assert (best.statistic > 30, best.snr) == (True, pytest.approx(16, abs=4))

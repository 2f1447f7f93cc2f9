"""Combs of faint harmonics: of bursts whose phase is a closed form, and of a simulated eccentric source."""

import numpy as np
import pytest
import scipy.fft

import decode_ray
from decode_ray.config.physics import DAY_S
from decode_ray.evaluation.matching import LEAST_TRACK_SNR, snr_on_track
from decode_ray.features.inspirals import Kind, search_inspirals
from decode_ray.features.inspirals.combs.coherent import Harmonics, coherent_sum
from decode_ray.features.inspirals.combs.sisters import Track, sister_combs
from decode_ray.features.inspirals.combs.spacings import slow_combs
from decode_ray.physics.engines import make_engine
from tests.features.chirping import EDGES_S, SAMPLING, TIMES_S, curve, noise, wave

NUMBERS = np.arange(-6, 9)
RATIOS = 1 + NUMBERS / 15


def spectrum_of(white):
    return scipy.fft.rfft(white, norm="ortho")


def bursts(frequency_hz, spacing_hz, rise, snr):
    """Harmonics whose phases are linear in their number, and which rise by this share, almost in proportion."""
    late = TIMES_S / SAMPLING.duration_s - 0.5
    turns, radial = (
        hz * SAMPLING.duration_s * late * (1 + rate * rise * late / 2)
        for hz, rate in ((frequency_hz, 1), (spacing_hz, 0.99))
    )
    sizes = np.exp(-((np.log(1 + NUMBERS * spacing_hz / frequency_hz) / 0.35) ** 2) / 4)
    sizes *= snr / np.linalg.norm(sizes)
    return sum(wave(turns + n * (radial + 0.3), size) for n, size in zip(NUMBERS, sizes, strict=True))


def evidence_at(spectrum, first):
    motion = np.outer([1, 0, 0], first + 40 * NUMBERS)
    return coherent_sum(spectrum, Harmonics(motion, RATIOS, RATIOS > 0, 3.2, 1.8)).evidence


def test_in_noise_a_combs_bayes_factor_is_one_on_average(monkeypatch):
    monkeypatch.setattr("decode_ray.features.inspirals.combs.coherent._POWER", 12.0)  # or rare sums would hold the mean
    spectrum = spectrum_of(noise(0))
    factors = np.exp([evidence_at(spectrum, 1000 + 620 * k) for k in range(400)])
    assert factors.mean() == pytest.approx(1, abs=0.12)


def test_neither_one_loud_line_nor_one_glitch_is_a_comb():
    frequency_hz = 3000 / SAMPLING.duration_s
    glitch = wave(frequency_hz * TIMES_S, 100, np.exp(-(((TIMES_S - 5e6) / 1e4) ** 2)))
    for other in (wave(frequency_hz * TIMES_S, 300), glitch):
        assert evidence_at(spectrum_of(noise(1) + other), 3000) < 0


@pytest.mark.parametrize(("frequency_hz", "rise"), [(6e-4, 0.002), (3e-3, 0.03)])
def test_sisters_too_faint_to_find_are_evidence_beside_a_track(frequency_hz, rise):
    path = curve(frequency_hz * (1 + rise * (TIMES_S / SAMPLING.duration_s - 0.5)))
    tracks, spacing_hz = [Track(EDGES_S, path.spline, path.powers, 0.0)], frequency_hz / 12.3
    alone, comb = (
        sister_combs(spectrum_of(white), SAMPLING.duration_s, tracks, 1e6, 1)[0]
        for white in (noise(7), noise(7) + bursts(frequency_hz, spacing_hz, rise, 17))
    )
    assert alone.evidence < 0
    assert comb.evidence > 50
    times_s = path.times_s[(path.times_s > comb.edges_s[0]) & (path.times_s < comb.edges_s[-1])]
    radial_hz = spacing_hz * (1 + 0.99 * rise * (times_s / SAMPLING.duration_s - 0.5))
    np.testing.assert_allclose(comb.harmonic(1)(times_s) - path.spline(times_s), radial_hz, rtol=2e-3)
    assert sister_combs(spectrum_of(noise(7)), SAMPLING.duration_s, tracks, 0, 1) == {}


@pytest.mark.parametrize(("frequency_hz", "rise"), [(1e-4, 0), (7e-4, 0.002), (1.8e-3, 0.008)])
def test_a_slow_comb_is_found_with_no_track_to_start_from(frequency_hz, rise):
    spacing_hz = frequency_hz / 12.3
    combs = slow_combs(spectrum_of(noise(8) + bursts(frequency_hz, spacing_hz, rise, 21)), SAMPLING, 0.5, 12)
    best = max(combs, key=lambda comb: comb.evidence)
    assert best.evidence > 50
    assert best.spacing_hz == pytest.approx(spacing_hz, rel=2e-3)
    assert best.reference_hz == pytest.approx(frequency_hz, rel=0.4)
    assert not best.is_periodic


def test_noise_has_no_slow_comb():
    assert max(comb.evidence for comb in slow_combs(spectrum_of(noise(8)), SAMPLING, 0.5, 36)) < 0


@pytest.mark.slow
@pytest.mark.parametrize(("period_s", "width_s", "snr"), [(DAY_S, 600, 30), (3e3, 60, 30), (DAY_S, 600, 200)])
def test_an_instruments_periodic_pulses_are_no_emri(period_s, width_s, snr):
    late = (TIMES_S % period_s - period_s / 2) / width_s
    pulses = np.outer([1, 0.5], late * np.exp(-(late**2) / 2))
    white = noise(9) + (snr * pulses / np.linalg.norm(pulses)).astype(np.float32)
    findings = [finding for finding in search_inspirals(white, SAMPLING, depth=0.25) if finding.statistic > 5]
    assert {finding.kind for finding in findings} == {Kind.INSTRUMENTAL_LINE}


@pytest.mark.slow
@pytest.mark.parametrize(("e0", "snr"), [(0.72, 30), (0.79, 42)])
def test_an_eccentric_source_whose_harmonics_are_all_faint_is_listed_once_with_its_own_tracks(e0, snr):
    kerr = decode_ray.load_settings(None, {"waveform.family": "kerr", "sampling": SAMPLING.flat()})
    keys = {"mass_msun": 6e6, "spin": 0.6, "p0": 19, "e0": e0, "y0": 0.4}
    source = decode_ray.parse_source(keys | {"theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1}, "", kerr.simulation)
    signal = make_engine(kerr.simulation)(source).whitened(kerr.instrument)
    findings = search_inspirals(noise(10) + signal.series(snr), SAMPLING, depth=0.25)
    (finding,) = (one for one in findings if one.statistic > 5)
    assert finding.kind == Kind.EMRI
    assert max(track.evidence for track in finding.tracks) < 2 < len(finding.tracks)
    assert snr * snr_on_track(signal, *finding.tracks[0].path()) / signal.snr > LEAST_TRACK_SNR

import numpy as np
import pytest
from scipy.stats import gamma, norm

from decode_ray.compute.device import CPU, get_device
from decode_ray.compute.kernels import GPU_LANES
from decode_ray.config.physics import Sampling, Simulation, Source
from decode_ray.errors import UserError
from decode_ray.features.tracks import (
    CELLS,
    CHANNEL_NAMES,
    CHANNELS,
    cell_frequencies_hz,
    loudest_track,
    search_tracks,
    tree,
)
from decode_ray.features.tracks.banks import parse_banks, shipped_banks
from decode_ray.features.tracks.chirplets import DRIFT_STEP, MEAN_POWER, WORK_SIZE, Chirplets, Grid
from decode_ray.features.tracks.refinements import schedule_of
from decode_ray.features.tracks.significance import sigmas
from decode_ray.physics.engines import make_engine

YEAR, SHORT = Sampling(), Sampling(duration_years=0.02)
BANKS = parse_banks(shipped_banks()).banks
THRESHOLD = 7.0  # noise passes this value of the compressed statistic in fewer than one year-long record in a hundred


def noise(sampling, seed=0):
    return np.random.default_rng(seed).standard_normal((2, sampling.samples), np.float32)


def times_s(sampling):
    return np.arange(sampling.samples) * sampling.cadence_s


def wave(frequencies_hz, sampling, snr):
    """A circularly polarised wave, with the frequency given at each sample."""
    phase = 2 * np.pi * np.cumsum(frequencies_hz) * sampling.cadence_s
    return (np.stack([np.cos(phase), np.sin(phase)]) * snr / np.sqrt(sampling.samples)).astype(np.float32)


def inspiral_hz(time_s, start_hz, drift_hz_s, braking):
    return start_hz * (1 - (braking - 1) * drift_hz_s / start_hz * time_s) ** (-1 / (braking - 1))


def best_of(features, stage):
    return max(features[index].max() for index, name in enumerate(CHANNEL_NAMES) if name.startswith(stage))


@pytest.mark.parametrize(
    ("start_hz", "drift_hz_s", "braking"),
    [(5e-6, 0.0, 2.0), (1.5e-3, 1e-12, 2.0), (3e-3, 2e-11, 1.7), (4e-3, 5e-11, 2.4)],
    ids=["slowest", "slow", "eccentric", "fast"],
)
def test_an_injected_chirp_is_recovered(start_hz, drift_hz_s, braking):
    signal = wave(inspiral_hz(times_s(YEAR), start_hz, drift_hz_s, braking), YEAR, 22)
    search = search_tracks(noise(YEAR) + signal, YEAR)
    best, second = search.strongest(2)
    path_s, path_hz = best.path()
    true_hz = inspiral_hz(path_s, start_hz, drift_hz_s, braking)
    tolerance_hz = 1e-7 + np.sqrt(drift_hz_s) / 4
    assert path_hz == pytest.approx(true_hz, abs=tolerance_hz)
    assert best.frequency_hz == pytest.approx(true_hz[0], abs=tolerance_hz)
    assert best.drift_hz_s == pytest.approx((true_hz[-1] - true_hz[0]) / np.ptp(path_s), rel=0.01, abs=1e-14)
    assert best.significance > max(5, second.significance)
    assert not best.meets(second, 0)
    assert loudest_track(search.features[None])[0] > THRESHOLD
    peak_hz = cell_frequencies_hz(YEAR)[search.features[CHANNEL_NAMES.index("best")].argmax()]
    assert start_hz / 1.08 < peak_hz < true_hz[-1] * 1.08


@pytest.mark.parametrize("number", range(len(BANKS)))
@pytest.mark.slow
def test_each_bank_finds_a_faint_track_of_its_own(number):
    bank = BANKS[number]
    time_s, span_s = times_s(YEAR), bank.span * bank.time_step_s
    drift_hz_s = (bank.drift_hz_s.slowest + bank.drift_hz_s.fastest_circular) / 2
    start_hz = sum(bank.band_hz) / 2 - drift_hz_s * span_s / 2
    signal = wave(inspiral_hz(np.minimum(time_s, span_s), start_hz, drift_hz_s, 2.0), YEAR, 20) * (time_s < span_s)
    alone = parse_banks(shipped_banks()).model_copy(update={"banks": (bank,)})
    (track,) = search_tracks(noise(YEAR) + signal * np.sqrt(YEAR.duration_s / span_s), YEAR, alone).strongest(1)
    assert track.significance > 5
    assert (track.start_s, track.frequency_hz) == (0, pytest.approx(start_hz, abs=3 * bank.bin_hz))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"span": 4', '"span": 128', "banks.0.span"), ('"after": 0.5', '"after": 4', "extended"), ("{", "", "JSON")],
)
def test_banks_that_the_kernels_cannot_hold_are_refused(old, new, message):
    with pytest.raises(UserError, match=message):
        parse_banks(shipped_banks().replace(old, new, 1))


def test_phase_finds_a_track_that_power_alone_does_not():
    signal = wave(inspiral_hz(times_s(YEAR), 3.4e-3, 3e-11, 1.7), YEAR, 10.5)
    features = search_tracks(noise(YEAR, 1) + signal, YEAR).features
    assert best_of(features, "seed") < THRESHOLD < best_of(features, "coherent")


def test_a_comb_finds_harmonics_too_faint_to_be_found_alone():
    radial_hz = inspiral_hz(times_s(YEAR), 2e-4, 1e-13, 1.6)
    signal = sum(wave((n + 0.4) * radial_hz, YEAR, 6.2) for n in range(6, 16))
    features = search_tracks(noise(YEAR, 2) + signal, YEAR).features
    assert loudest_track(features[None])[0] < THRESHOLD < min(best_of(features, "comb"), best_of(features, "chord"))


def test_a_plunging_inspiral_is_found_at_half_the_papers_snr():
    simulation = Simulation()
    source = Source(mass_msun=1.5e5, spin=0.6, p0=18, e0=0.3, y0=0.8, theta_s=1, phi_s=2, theta_k=0.7, phi_k=4)
    signal = make_engine(simulation)(source).whitened(simulation.instrument).series(35)
    assert best_of(search_tracks(noise(YEAR, 3) + signal, YEAR).features, "best") > THRESHOLD


@pytest.mark.slow
def test_noise_scores_as_calibrated():
    searches = [search_tracks(noise(YEAR, seed), YEAR) for seed in range(10, 34)]
    peaks = np.array([[found.scores.max(axis=1) for found in search.findings] for search in searches])
    # A standard Gumbel variate has a mean of 0.58. Only the upper tail is matched, so the mean may lie lower.
    assert np.all((peaks.mean(axis=(0, 1)) > -0.3) & (peaks.mean(axis=(0, 1)) < 1.1))
    # Each stage of each bank by itself, whose mean over 24 records is uncertain by 0.26.
    assert -1 < peaks.mean(axis=0).min() < peaks.mean(axis=0).max() < 1.35
    assert max(search.features.max() for search in searches) < THRESHOLD
    assert max(search.strongest(1)[0].significance for search in searches) < 3
    resolved = np.array([search.features[CHANNEL_NAMES.index("excess_power")] for search in searches])
    assert resolved.mean() == pytest.approx(0, abs=0.12)
    assert resolved.std() == pytest.approx(1, abs=0.12)


def test_chirplet_power_is_that_of_a_windowed_chirp():
    grid, time_step_s = (
        Grid(time_steps=16, first_frame_bin=10, frame_bins=60, first_drift=0, drifts=12),
        SHORT.duration_s / 16,
    )
    chirplets, power = Chirplets(grid, SHORT.samples, CPU), np.empty(grid.size, np.int16)

    def spectrogram(white):
        chirplets.power(chirplets.frames(CPU.fft.rfft(white)), power, np.empty(WORK_SIZE, np.int16))
        return power.reshape(grid.drifts, grid.time_steps, grid.bins)

    quiet = spectrogram(noise(SHORT))
    assert quiet.mean() == pytest.approx(MEAN_POWER, rel=0.03)
    assert quiet.std() == pytest.approx(MEAN_POWER / np.sqrt(2), rel=0.04)

    bins = 480 + 7 * DRIFT_STEP * (times_s(SHORT) / time_step_s - 8.5)
    loud = spectrogram(wave(bins / (3 * time_step_s), SHORT, 20))[:, 8]
    assert np.unravel_index(loud.argmax(), loud.shape) == (7, 480 - grid.first_bin)
    # A sine window two time steps long collects 16/π² steps' worth of SNR², and noise gives 4 on that scale.
    assert 0.9 < loud.max() / (20**2 / grid.time_steps * 16 / np.pi**2 * MEAN_POWER / 4) <= 1


@pytest.mark.parametrize("order", [6, 100])
def test_sigmas_follow_the_gamma_tail(order):
    expected = np.array([-1.0, 2.0, 5.0, 9.0])
    assert sigmas(gamma.isf(norm.sf(expected), order) / order, order) == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("years", "cadence_s"), [(0.01, 1), (0.01, 60), (0.02, 15), (0.13, 7), (1.7, 60)])
@pytest.mark.slow
def test_any_sampling_gives_finite_features_that_rise_with_a_signal(years, cadence_s):
    sampling = Sampling(duration_years=years, cadence_s=cadence_s)
    signal = wave(inspiral_hz(times_s(sampling), 3e-3, 5e-12, 3.0), sampling, 1)
    quiet, faint, loud = (search_tracks(noise(sampling) + snr * signal, sampling).features for snr in (0, 20, 1000))
    assert quiet.shape == (CHANNELS, CELLS)
    assert quiet.dtype == np.float32
    assert np.isfinite([quiet, faint, loud]).all()
    loudest = loudest_track(np.stack([quiet, faint, loud]))
    assert loudest[0] < THRESHOLD < loudest[1] <= loudest[2]
    cells_hz = cell_frequencies_hz(sampling)
    assert np.diff(np.log(cells_hz)) == pytest.approx(np.log(cells_hz[-1] / cells_hz[0]) / (CELLS - 1))


def test_features_are_deterministic_and_leave_the_input_alone():
    white = noise(SHORT)
    first = search_tracks(white, SHORT).features
    search_tracks(noise(SHORT, 1), SHORT)
    assert np.array_equal(search_tracks(white, SHORT).features, first)
    assert np.array_equal(white, noise(SHORT))


@pytest.mark.parametrize("bank", BANKS)
def test_the_corrections_tried_do_not_hang_on_rounding(bank):
    time_steps = round(YEAR.duration_s / bank.time_step_s)
    nudged = bank.changed({"time_step_s": bank.time_step_s * (1 + 1e-14)})
    assert np.allclose(schedule_of(nudged, time_steps).trials, schedule_of(bank, time_steps).trials, atol=1e-6)


def test_power_above_the_clean_band_is_ignored():
    sampling = Sampling(duration_years=0.05, cadence_s=60)
    bin_hz = round(0.9 * sampling.samples / 2) / sampling.duration_s
    tone = wave(np.full(sampling.samples, bin_hz), sampling, 100)
    assert search_tracks(noise(sampling) + tone, sampling).features.max() < THRESHOLD


def test_silence_has_no_tracks():
    search = search_tracks(np.zeros((2, SHORT.samples), np.float32), SHORT)
    assert np.isfinite(search.features).all()
    assert search.strongest(3) == []


def test_bad_input_is_refused():
    white = noise(SHORT)
    with pytest.raises(ValueError, match="two channels"):
        search_tracks(white[:, 1:], SHORT)
    white[0, 5] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        search_tracks(white, SHORT)


def test_a_gpus_lanes_find_the_peaks_that_a_cpu_does(monkeypatch):
    rng = np.random.default_rng(0)
    pieces = rng.integers(0, 4, (1, 2000), np.int16)  # few values, so that there are ties
    tracks = rng.integers(0, 1400, (40, 8), np.int32)
    jobs = np.array([[0, 30, 0, 0], [30, 40, 256, 21], [5, 6, 0, 99]], np.int32)
    on_cpu, by_lanes = np.zeros((2, 12), np.int32)
    tree._best_tracks(1, pieces, tracks, jobs, np.empty(256, np.int16), on_cpu, 0, 1)
    monkeypatch.setattr(tree, "LANES", GPU_LANES)
    for lane in range(GPU_LANES):
        monkeypatch.setattr(tree, "LANE", lane)
        tree._best_tracks.function(pieces, tracks, jobs, None, by_lanes, 0, 1)
    assert np.array_equal(by_lanes, on_cpu)
    sums = pieces[0, tracks[:30, :, None] + np.arange(256)].sum(axis=1)
    assert np.array_equal(on_cpu[:4] >> 16, sums.reshape(30, 4, 64).max(axis=(0, 2)))
    assert not on_cpu[8:].any()


@pytest.mark.gpu
@pytest.mark.parametrize("sampling", [SHORT, YEAR], ids=["short", "year"])
def test_cpu_and_gpu_features_agree(sampling):
    white = noise(sampling) + wave(inspiral_hz(times_s(sampling), 4e-3, 5e-11, 2.4), sampling, 20)
    on_cpu = search_tracks(white, sampling).features
    gpu = get_device("gpu")
    on_gpu = search_tracks(gpu.xp.asarray(white), sampling).features
    assert search_tracks(gpu.xp.zeros(white.shape, np.float32), sampling).strongest(3) == []
    gpu.release()  # a recording must not lose its memory or its plans
    again = search_tracks(gpu.xp.asarray(white), sampling).features
    assert np.array_equal(on_gpu, again)
    # Power is rounded to integers, so the last bit of a transform can change which of two near-equal tracks is kept.
    assert np.mean(abs(on_gpu - on_cpu) > 0.05) < 0.03
    assert on_gpu.max() == pytest.approx(on_cpu.max(), rel=0.05)

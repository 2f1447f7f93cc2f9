import numpy as np
import pytest

from decode_ray.config.settings import load_settings
from decode_ray.errors import UserError
from decode_ray.features.conditioning import condition, window_starts
from decode_ray.features.record import Record
from decode_ray.features.samples import SampleMaker
from decode_ray.features.scenarios import SCENARIOS, scenario_record
from decode_ray.physics import disturbances
from decode_ray.physics.noise import coloured, noise_psd

RECIPE = load_settings("paper", {"seed": 11}).recipe
SAMPLING, INSTRUMENT = RECIPE.sampling, RECIPE.instrument


@pytest.fixture(scope="module")
def noise():
    return scenario_record(RECIPE, "ideal", 0, False).channels


def conditioned(channels):
    return condition(Record(channels, 15), 0, SAMPLING)


def assert_white(white):
    power = (abs(np.fft.rfft(white.astype(float))) ** 2).mean(axis=0) / SAMPLING.samples
    edges = np.geomspace(64, len(power), 60).astype(int)
    assert abs((np.add.reduceat(power, edges[:-1]) / np.diff(edges) - 1) * np.sqrt(2 * np.diff(edges))).max() < 5
    assert power.max() < 12
    assert np.convolve(power - 1, np.ones(32) / 4).max() < 7.5  # no line
    assert abs(white).max() < 6.2  # no glitch
    by_month = (abs(np.fft.rfft(white.reshape(2, 16, -1))) ** 2)[..., 1000:4000].mean(axis=-1) / 2**17
    assert abs(by_month - 1).max() < 0.1  # no swing, at 0.5–2 mHz


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_disturbed_noise_comes_out_white(scenario):
    window = conditioned(scenario_record(RECIPE, scenario, 0, False).channels)
    assert_white(window.white)
    assert window.swings == (scenario == "confusion")
    assert (len(window.glitches_s) > 0) == (scenario == "glitches")


@pytest.mark.parametrize("changes", [{}, {"tdi": "2.0"}, {"name": "taiji", "tdi": "2.0"}], ids=str)
def test_a_piece_of_a_longer_record_with_a_drift_comes_out_white(changes):
    samples = 2 * SAMPLING.samples
    psd = noise_psd(np.fft.rfftfreq(samples, 15)[1:], INSTRUMENT.changed(changes))
    channels = coloured(np.random.default_rng(2).standard_normal((2, samples)), psd, 15)[:, : SAMPLING.samples]
    assert_white(conditioned(channels + 1e-16 + np.linspace(0, 1e-17, SAMPLING.samples)).white)


def test_units_do_not_matter(noise):
    np.testing.assert_allclose(conditioned(noise * 2.8e14).white, conditioned(noise).white, atol=1e-3)


def test_binaries_are_listed_and_removed_through_gaps(noise):
    rng, snrs = np.random.default_rng(5), np.geomspace(15, 200, 12)
    frequencies_hz = 4e-4 * 25 ** rng.random(len(snrs))
    sky = disturbances.binary_series(RECIPE.simulation, frequencies_hz, snrs, rng)
    window = conditioned(np.where(disturbances.gap_mask(SAMPLING, 0.15, rng), np.nan, noise + sky))
    assert_white(window.white)
    assert len(window.lines) <= len(snrs) + 2
    for snr, frequency_hz in zip(snrs, frequencies_hz, strict=True):
        line = min(window.lines, key=lambda line: abs(line.frequency_hz - frequency_hz))
        assert line.frequency_hz == pytest.approx(frequency_hz, rel=4e-4)
        assert line.snr == pytest.approx(snr * np.sqrt(0.85), rel=0.3)


def test_no_remnant_is_left_of_binaries_that_nearly_touch(noise):
    loud = np.geomspace(20_000, 60_000, 20)
    frequencies_hz = np.append(loud, loud + np.arange(len(loud)) % 8 + 11) / SAMPLING.duration_s
    snrs = np.repeat([60, 25], len(loud))
    sky = disturbances.binary_series(RECIPE.simulation, frequencies_hz, snrs, np.random.default_rng(7))
    assert_white(conditioned(noise + sky).white)


@pytest.mark.parametrize(("log10_mass", "e0"), [(5.2, 0.4), (6, 0.1), (6.3, 0.5), (6.8, 0.6), (7.2, 0.78), (8, 0.78)])
def test_an_emri_is_taken_for_neither_binaries_nor_glitches(noise, log10_mass, e0):
    prior = {"log10_mass_msun": (log10_mass,) * 2, "e0": (e0, e0), "p0": (18, 18)}
    injection = SampleMaker(RECIPE.changed({"prior": prior})).injection("test", 0)
    signal = injection.signal.series() * np.float64(injection.signal.unit * 100 / injection.whitened.snr)
    window = conditioned(noise + signal)
    assert len(window.glitches_s) == 0
    assert sum(line.snr**2 for line in window.lines) < 0.1 * 100**2  # faint pieces of slow tracks may be listed
    assert np.sum(window.white * injection.whitened.series(1.0), dtype=float) > 50  # the noise fit takes some of it


def test_a_raw_galaxy_gets_no_verdict(noise):
    rng, spectrum = np.random.default_rng(6), np.fft.rfft(noise)
    bins = rng.integers(20_000, 200_000, 2000)
    spectrum[:, bins] += np.sqrt(noise_psd(bins / SAMPLING.duration_s, INSTRUMENT) * SAMPLING.samples / 30) * 15
    with pytest.raises(UserError, match="subtract the Galaxy"):
        conditioned(np.fft.irfft(spectrum))


@pytest.mark.parametrize(("years", "windows"), [(0.25, 1), (1, 1), (1.01, 1), (1.3, 2), (2.005, 3), (4, 7)])
def test_windows_cover_the_record(years, windows):
    length = int(years * SAMPLING.samples)
    starts = window_starts(Record(np.ones((2, length)), 15), SAMPLING)
    assert len(starts) == windows
    assert starts[-1] + SAMPLING.samples > 0.98 * length


def test_too_little_data_is_refused(noise):
    with pytest.raises(UserError, match="too short"):
        window_starts(Record(noise[:, :400_000], 15), SAMPLING)
    for lost in (np.arange(SAMPLING.samples) > 800_000, np.arange(SAMPLING.samples) % 300 == 0):
        with pytest.raises(UserError, match="mostly gaps"):
            window_starts(Record(np.where(lost, np.nan, noise), 15), SAMPLING)

import numpy as np
import pytest

import decode_ray
from decode_ray.conditioning import condition, lines, window_starts
from decode_ray.config.settings import load_settings
from decode_ray.errors import NoVerdictError, UserError
from decode_ray.features.examination import examine
from decode_ray.features.samples import SampleMaker
from decode_ray.physics.noise import coloured, noise_psd
from decode_ray.simulation import disturbances
from decode_ray.simulation.injection import Injector
from decode_ray.simulation.noise import Noise
from decode_ray.simulation.record import Record
from decode_ray.simulation.scenarios import SCENARIOS, scenario_record
from decode_ray.storage.observations import read_observation

RECIPE = load_settings("paper", {"seed": 11}).recipe
SAMPLING, INSTRUMENT = RECIPE.sampling, RECIPE.instrument
DAYS = np.arange(SAMPLING.samples) * 15 / 86400
FREQUENCY_HZ = np.fft.rfftfreq(SAMPLING.samples, 15)
STEPS = np.random.default_rng(4).standard_normal((2, SAMPLING.samples))


@pytest.fixture(scope="module")
def noise():
    return scenario_record(RECIPE, "ideal", 0, False).channels


def conditioned(channels):
    return condition(Record(channels, 15), 0, SAMPLING)


@pytest.fixture(scope="module")
def quiet(noise):
    return conditioned(noise)


@pytest.fixture(scope="module")
def disturbed(noise):
    return conditioned(correlated_and_rising(noise))


def correlated_and_rising(channels):
    return mixed(channels, 0.2) * np.linspace(1, 1.2, SAMPLING.samples)


def injected(log10_mass, e0):
    prior = {"log10_mass_msun": (log10_mass,) * 2, "e0": (e0, e0), "p0": (18, 18)}
    return SampleMaker(RECIPE.changed({"prior": prior})).injection("test", 0)


def assert_white(white):
    power = (abs(np.fft.rfft(white.astype(float))) ** 2).mean(axis=0) / SAMPLING.samples
    edges = np.geomspace(64, len(power), 60).astype(int)
    assert abs((np.add.reduceat(power, edges[:-1]) / np.diff(edges) - 1) * np.sqrt(2 * np.diff(edges))).max() < 5
    assert power.max() < 12
    assert np.convolve(power - 1, np.ones(32) / 4).max() < 7.5  # no line
    assert abs(white).max() < 6.2  # no glitch
    for pieces in (4, 64, 1024):  # level and uncorrelated, over months, days and hours, in each octave
        a, e = np.fft.rfft(white.reshape(2, pieces, -1), norm="ortho")
        octaves = a.shape[1] >> np.arange(int(np.log2(a.shape[1] / 64)), 0, -1)
        for part in ((abs(a) ** 2 + abs(e) ** 2 - 2) / 2, (a * e.conj()).real, (a * e.conj()).imag):
            sums = np.add.reduceat(part, octaves, axis=1)
            assert abs(sums / np.sqrt(np.diff(octaves, append=a.shape[1]) / 2)).max() < 6


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.slow
def test_disturbed_noise_comes_out_white(name):
    record = scenario_record(RECIPE, name, 0, False)
    column = "tracks" if name == "everything" else "spectrum_1024"  # only the search finds its faintest binaries
    window = examine(record, SAMPLING.samples // 2 if name == "long" else 0, RECIPE.preprocessing(), [column]).window
    assert_white(window.white)
    assert window.fault is None
    assert window.unsteady == (name in ("confusion", "step", "week", "long", "rise", "everything"))
    assert window.correlated == (name in ("test-mass", "correlated", "links", "everything"))
    assert bool(window.listed_lines) == (name in ("binaries", "everything"))
    if name not in ("step", "week", "long"):  # a sudden change of level may also be a jump
        assert (len(window.glitches_s) > 0) == (name in ("glitches", "everything"))


def band_of_noise(low_hz, high_hz):
    other = np.fft.rfft(scenario_record(RECIPE, "ideal", 1, False).channels)
    return np.fft.irfft(other * (low_hz < FREQUENCY_HZ) * (high_hz > FREQUENCY_HZ))


def mixed(noise, correlation, delay=0):
    return np.array([noise[0], correlation * np.roll(noise[0], delay) + np.sqrt(1 - correlation**2) * noise[1]])


def wandering(hours):
    knots = np.arange(0, 366, hours / 24)
    return np.exp(0.3 * np.interp(DAYS, knots, np.random.default_rng(3).standard_normal(len(knots))))


FOLLOWED = {
    "three times louder from day 150": lambda noise: noise * np.where(DAYS > 150, 3, 1),
    "a new level every twelve hours": lambda noise: noise * wandering(12),
    "a daily cycle": lambda noise: noise * (1 + 0.3 * np.sin(2 * np.pi * DAYS)),
    "A alone steps": lambda noise: noise * np.where(DAYS > 150, np.array([[1.3], [1]]), 1),
    "a band is louder for a month": lambda noise: noise + band_of_noise(2.7e-3, 3.3e-3) * (abs(DAYS - 100) < 15),
    "the top of the band, for a week": lambda noise: noise + band_of_noise(8e-3, 1) * (abs(DAYS - 200) < 3) / 2,
    "the correlation changes sign": lambda noise: mixed(noise, 0.3 * np.tanh(DAYS - 180)),
    "A and E are nearly the same": lambda noise: mixed(noise, 0.999),
    "E follows A a minute later": lambda noise: mixed(noise, 0.5, 4),
    "a triple random walk": lambda noise: noise + 3e-28 * STEPS.cumsum(axis=1).cumsum(axis=1).cumsum(axis=1),
}


@pytest.mark.parametrize("name", FOLLOWED)
@pytest.mark.slow
def test_the_noise_is_followed_on_every_scale(noise, name):
    window = conditioned(FOLLOWED[name](noise))
    assert_white(window.white)
    assert (window.fault, window.listed_lines) == (None, [])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda noise: noise * (1 + 0.5 * np.sin(2 * np.pi * 72 * DAYS)), "not steady"),
        (lambda noise: noise + 0.1 * np.roll(noise, 20_000, axis=1), "not white"),
        (lambda noise: mixed(noise, 0.5, 3000), "A and E are correlated"),
    ],
    ids=["every twenty minutes", "an echo", "a delay of hours"],
)
@pytest.mark.slow
def test_noise_that_cannot_be_followed_gets_no_verdict_and_a_cause(noise, spoil, cause):
    with pytest.raises(NoVerdictError, match=cause):
        examine(Record(spoil(noise), 15), 0, RECIPE.preprocessing(), ["spectrum_1024"])


@pytest.mark.parametrize(("log10_mass", "snr"), [(5.1, 1e5), (6, 400), (7.7, 400), (7.7, 1e5)])
@pytest.mark.slow
def test_a_loud_source_is_no_fault_of_the_noise(noise, log10_mass, snr):
    injection = injected(log10_mass, 0.6)
    signal = injection.signal.series() * np.float64(injection.signal.unit * snr / injection.whitened.snr)
    assert examine(Record(noise + signal, 15), 0, RECIPE.preprocessing(), ["tracks"]).tracks[0].significance > 10


@pytest.mark.parametrize("index", [12, 76, 166])
def test_nor_is_it_in_a_record_of_four_days(index):
    loud = {"sampling.duration_years": 0.01, "prior.log10_mass_msun": (5, 5.3), "snr": (60, 120)}
    injector = Injector(recipe := load_settings("paper", loud).recipe)
    injection = injector.injection("train", index)
    noise = Noise(recipe.simulation, recipe.disturbances, injector.noise_rng("train", index))
    record = noise.record(noise.at_snr(injection.signal, injection.snr).channels())
    assert examine(record, 0, recipe.preprocessing(), []).window.fault


@pytest.mark.slow
def test_plain_confusion_noise_lists_no_lines(tmp_path):
    settings = load_settings(None, {"seed": 3, "sampling.duration_years": 2, "instrument.confusion": True})
    decode_ray.simulate(tmp_path / "confusion.h5", settings=settings)
    record = read_observation(tmp_path / "confusion.h5")
    for start in window_starts(record, SAMPLING):
        assert examine(record, start, RECIPE.preprocessing(), ["tracks"]).window.listed_lines == []


@pytest.mark.parametrize("changes", [{}, {"tdi": "2.0"}, {"name": "taiji", "tdi": "2.0"}], ids=str)
@pytest.mark.slow
def test_a_piece_of_a_longer_record_with_a_drift_comes_out_white(changes):
    samples = 2 * SAMPLING.samples
    psd = noise_psd(np.fft.rfftfreq(samples, 15)[1:], INSTRUMENT.changed(changes))
    channels = coloured(np.random.default_rng(2).standard_normal((2, samples)), psd, 15)[:, : SAMPLING.samples]
    assert_white(conditioned(channels + 1e-16 + np.linspace(0, 1e-17, SAMPLING.samples)).white)


def test_units_do_not_matter(noise, quiet):
    np.testing.assert_allclose(conditioned(noise * 2.8e14).white, quiet.white, atol=1e-3)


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


@pytest.mark.parametrize(
    ("log10_mass", "e0", "least_snr"),
    [(5.2, 0.4, 98), (6, 0.1, 66), (6.3, 0.5, 90), (6.8, 0.6, 92), (7.2, 0.78, 81), (8, 0.78, 53)],
)
@pytest.mark.slow
def test_an_emri_is_taken_for_neither_binaries_nor_glitches(noise, quiet, log10_mass, e0, least_snr):
    injection = injected(log10_mass, e0)
    signal = injection.signal.series() * np.float64(injection.signal.unit * 100 / injection.whitened.snr)
    window = conditioned(noise + signal)
    assert len(window.glitches_s) == 0
    assert sum(line.snr**2 for line in window.lines) < 0.1 * 100**2  # faint pieces of slow tracks may be listed
    kept = np.sum((window.white - quiet.white) * injection.whitened.series(1.0), dtype=float)
    # The fitted noise rises under a loud source, most where its harmonics fill few bins. Each bound is a few points
    # under what that leaves. The noise falls with the signal there, so a filter that knows the gain loses almost none.
    assert kept > least_snr
    relative = np.divide(quiet.gain, window.gain, out=np.zeros_like(quiet.gain), where=window.gain > 0)
    restored = np.fft.irfft(np.fft.rfft(window.white) * relative / np.median(relative[:, 10**5 : 8 * 10**5]))
    assert np.sum(restored * injection.whitened.series(1.0), dtype=float) > 88


@pytest.mark.parametrize(("log10_mass", "e0"), [(5.2, 0.4), (5.6, 0.7), (6, 0.1), (6.8, 0.6), (8, 0.78)])
@pytest.mark.slow
def test_following_the_noise_does_not_eat_a_faint_signal(noise, quiet, disturbed, log10_mass, e0):
    """The share of the SNR that is left is read from the difference that the signal makes to the whitened record."""
    injection = injected(log10_mass, e0)
    signal = injection.signal.series() * np.float64(injection.signal.unit * 30 / injection.whitened.snr)

    def kept(channels, without):
        return np.sum((conditioned(channels).white - without.white) * injection.whitened.series(1.0), dtype=float) / 30

    assert kept(correlated_and_rising(noise + signal), disturbed) > 0.97 * kept(noise + signal, quiet) > 0.77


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


def test_lines_closer_than_a_combs_tolerance_are_no_comb():
    assert lines._combs(np.array([264.0, 277.3, 900.0]), 6e5, 16, 1e-4) == set()


def test_a_record_in_memory_is_conditioned_at_its_own_length():
    record = decode_ray.observe(settings=load_settings(None, {"sampling.duration_years": 0.05})).record
    window = decode_ray.condition(record)
    assert (window.white.shape, window.white.std()) == (record.channels.shape, pytest.approx(1, abs=0.01))
    with pytest.raises(UserError, match="cadence is 5 s, but 15 s"):
        condition(Record(record.channels, 5), 0, SAMPLING)

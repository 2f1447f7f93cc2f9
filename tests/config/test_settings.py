import pytest

from decode_ray.config.physics import YEAR_S, Instrument, Sampling
from decode_ray.config.settings import Settings, load_settings, presets, receptive_field
from decode_ray.errors import UserError
from decode_ray.physics.constants import lisaconstants


def test_the_paper_preset_is_tables_1_and_2():
    paper = load_settings("paper")
    assert (paper.snr, paper.prior.log10_mass_msun, paper.prior.p0) == ((50, 120), (5, 8), (15, 25))
    assert (paper.counts.train, paper.sampling.samples, paper.extra_light_holes) == (5000, 2**21, 0)
    assert (paper.training.learning_rate, paper.training.batch_size) == (2e-4, 64)
    assert receptive_field(paper.network.blocks, paper.network.kernel_size) == 4093
    assert YEAR_S == lisaconstants.ASTRONOMICAL_YEAR


@pytest.mark.parametrize("name", presets())
def test_presets_survive_being_stored(name):
    settings = load_settings(name)
    assert Settings.parse(settings.model_dump(mode="json")).flat() == settings.flat()


@pytest.mark.parametrize("years", [0.01, 0.1, 0.25, 1, 3.3, 8])
def test_a_duration_is_rounded_down_a_little(years):
    assert 63 / 64 < Sampling(duration_years=years).duration_s / (years * YEAR_S) <= 1


def test_changes_override_the_file_which_overrides_its_preset(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_bytes("\ufeffpreset: paper\r\nseed: 4\r\ninstrument: {name: taiji, tdi: 2.0}\r\nsnr: [1, 2]".encode())
    settings = load_settings(file, {"snr": (3, 4), "instrument.oms_noise_m": "9e-12"})
    assert (settings.seed, settings.snr, settings.features.tracks) == (4, (3, 4), False)
    instrument = settings.instrument
    assert (instrument.arm_length_m, instrument.oms_noise_m, instrument.tdi) == (3e9, 9e-12, "2.0")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prior: {spn: [0, 1]}", "prior.spn: unknown key"),
        ("snr: [9, 1]", "snr: the low bound"),
        ("snr: [1, .nan]", "snr.1"),
        ("sampling: {duration_years: 8, cadence_s: 1}", "the limit is"),
        ("waveform: {family: custom}", "go together"),
        ("seed: {a: 1}", "seed"),
        ("preset: nope", "preset nope"),
        ("[1, 2]", "mapping"),
        ("a: [", "not valid YAML"),
        ("seed: 2027-13-45", "seed"),
        ("seed: 1:30", "seed"),
        ("seed: yes", "seed"),
        ("counts: {train: 1.5}", "counts.train"),
        ("prior: {spin: [0, 0.5]}\nprior: {e0: [0, 0.1]}", "prior is given twice"),
        ("prior: {spin: [0, 0.5]}\nprior.spin: [0, 0.1]", "prior.spin is given twice"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_settings(tmp_path / "bad.yaml")


def test_a_file_means_what_a_person_reads_in_it(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text("seed: 010\ncounts: {train: 1e3, test: 1_000}\ninstrument: {orbit: no, confusion: yes, tdi: '2.0'}")
    settings = load_settings(file)
    assert (settings.seed, settings.counts.train, settings.counts.test) == (10, 1000, 1000)
    assert (settings.instrument.orbit, settings.instrument.confusion, settings.instrument.tdi) == ("no", True, "2.0")


def test_another_instrument_brings_its_design_but_keeps_what_the_user_chose():
    stored = Settings.parse(Settings().model_dump(mode="json")).recipe
    taiji = stored.changed({"instrument.name": "taiji"})
    assert (taiji.instrument.arm_length_m, taiji.instrument.oms_noise_m) == (3e9, 8e-12)
    assert taiji.changed({"instrument": {"name": "lisa"}}).flat() == stored.flat()
    own = Instrument(oms_noise_m=1e-11).changed({"name": "taiji"})
    assert (own.arm_length_m, own.oms_noise_m) == (3e9, 1e-11)


@pytest.mark.parametrize(
    ("preset", "changes", "population", "family", "sets"),
    [
        (None, {}, "plunging", "kerr", ("spectrum", "tracks", "inspirals")),
        (None, {"features.tracks": False}, "plunging", "kerr", ("spectrum",)),
        (None, {"features.inspirals": False}, "plunging", "kerr", ("spectrum", "tracks")),
        (None, {"population": "paper"}, "paper", "aak", ("spectrum", "tracks")),
        (None, {"prior.e0": (0.1, 0.2)}, "paper", "aak", ("spectrum", "tracks")),
        (None, {"waveform.family": "krz"}, "paper", "krz", ("spectrum", "tracks")),
        ("paper", {}, "paper", "aak", ("spectrum",)),
        ("shipped", {}, "plunging", "kerr", ("spectrum", "inspirals")),
    ],
)
def test_sources_are_drawn_from_plunging_unless_the_settings_say_otherwise(preset, changes, population, family, sets):
    settings = load_settings(preset, changes).for_drawing()
    assert (settings.population, settings.waveform.family, settings.features.sets) == (population, family, sets)
    assert settings.for_drawing() == settings

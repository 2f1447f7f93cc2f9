import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from decode_ray.compute.batching import finished
from decode_ray.conditioning import condition
from decode_ray.config.physics import Source
from decode_ray.config.settings import load_settings
from decode_ray.errors import UserError
from decode_ray.features.examination import examine
from decode_ray.features.samples import SampleMaker, has_signal
from decode_ray.features.sets.spectrum import log_grid_hz, on_log_grid, relative_amplitude, welch
from decode_ray.physics.noise import coloured, noise_psd
from decode_ray.simulation.injection import signals_among
from decode_ray.simulation.noise import Noise

RECIPE = load_settings("paper", {"sampling.duration_years": 0.02}).recipe


def scipy_welch(series, segment):
    """In units of the spectrum of white noise of unit variance."""
    psd = scipy.signal.welch(
        series.astype(float),
        window=scipy.signal.windows.cosine(segment),
        nperseg=segment,
        detrend=False,
        return_onesided=False,
    )[1]
    return psd[:, : segment // 2 + 1]


@pytest.mark.parametrize("segment", [128, 512, 8192])
def test_welch_is_scipys(segment):
    series = np.random.default_rng(0).standard_normal((2, 3 * 2**15), np.float32)
    np.testing.assert_allclose(finished(welch(series, segment)), scipy_welch(series, segment), rtol=1e-4)


def test_the_log_grid_interpolates_and_skips_no_bin():
    features, sampling = RECIPE.features.changed({"welch_segment": 8192}), RECIPE.sampling
    frequency_hz = np.fft.rfftfreq(8192, 15)
    ramp = on_log_grid(np.array([frequency_hz] * 2), 1024, features, sampling)
    np.testing.assert_allclose(ramp[0, :-1], log_grid_hz(1024, features, sampling)[:-1], rtol=1e-3)
    assert on_log_grid(np.eye(4097), 1024, features, sampling)[20:].sum(axis=1).min() > 0.02


def test_drawing_white_noise_gives_the_features_of_colouring_and_whitening_it():
    sampling, segment, rng = RECIPE.sampling, RECIPE.features.welch_segment, np.random.default_rng(1)
    psd = noise_psd(np.fft.rfftfreq(sampling.samples, 15)[1:], RECIPE.instrument)
    maker, plain = SampleMaker(RECIPE), []
    for _ in range(200):
        spectrum = np.fft.rfft(coloured(rng.standard_normal((2, sampling.samples)), psd, 15))
        white = np.fft.irfft(spectrum * np.append(0, np.sqrt(30 / psd)))
        plain.append(on_log_grid(scipy_welch(white, segment), 1024, RECIPE.features, sampling))
    ours = np.array([maker.row("test", 2 * index + 1)[0]["spectrum_1024"] for index in range(200)])
    for statistic in (
        lambda x: x[:, :, 500],
        lambda x: x[:, :, 1000],
        lambda x: x.mean(axis=2),
        lambda x: x.std(axis=2),
    ):
        assert stats.ks_2samp(statistic(ours).ravel(), statistic(np.array(plain)).ravel()).pvalue > 0.01


@pytest.mark.parametrize("log10_mass", [5.2, 6, 7, 7.9])
def test_a_row_holds_its_snr_distance_and_eq_8(log10_mass):
    recipe = load_settings(
        "paper", {"prior.log10_mass_msun": (log10_mass,) * 2, "sampling.duration_years": 0.25}
    ).recipe
    maker = SampleMaker(recipe)
    row, injection = maker.row("train", 0)[0], maker.injection("train", 0)
    at_its_distance = Source(**{name: row[name] for name in Source.model_fields})
    assert maker.engine(at_its_distance).whitened(recipe.instrument).snr == pytest.approx(row["snr"], rel=1e-4)
    direct = np.sqrt(scipy_welch(injection.whitened.series(row["snr"]), recipe.features.welch_segment).max())
    assert row["relative_amplitude"] == finished(
        relative_amplitude(injection.whitened, row["snr"], recipe.features.welch_segment)
    )
    assert row["relative_amplitude"] == pytest.approx(direct, rel=0.03)


def test_a_row_depends_on_seed_split_and_index_alone():
    def features(recipe, split, index):
        return SampleMaker(recipe).row(split, index)[0]["spectrum_1024"]

    used = SampleMaker(RECIPE)
    used.row("test", 8)
    np.testing.assert_array_equal(used.row("train", 4)[0]["spectrum_1024"], features(RECIPE, "train", 4))
    others = [
        (RECIPE, "train", 5),
        (RECIPE, "train", 7),
        (RECIPE, "test", 5),
        (RECIPE.changed({"seed": 1}), "train", 5),
    ]
    assert len({features(*other).tobytes() for other in others}) == 4


@pytest.mark.parametrize("changes", [{}, {"prior": {"p0": (2, 12), "log10_mass_msun": (7, 8)}}])
def test_a_batch_gives_the_rows_that_are_made_one_by_one(changes):
    """With the second prior some sources are redrawn, so the rows of a batch fall out of step."""
    maker = SampleMaker(RECIPE.changed(changes))
    alone = [maker.row("train", index) for index in range(13)]
    assert any(failures for _, failures in alone) == bool(changes)
    maker.batch_rows = 5
    np.testing.assert_equal(list(maker.rows("train", range(13))), alone)


@given(st.integers(0, 300), st.sampled_from([0, 0.1, 0.25, 0.5, 1]))
def test_classes_are_balanced_at_any_count(rows, fraction):
    recipe = RECIPE.changed({"signal_fraction": fraction})
    assert sum(has_signal(index, recipe) for index in range(rows)) == signals_among(rows, recipe)
    assert abs(signals_among(rows, recipe) - fraction * rows) < 1


def test_extra_light_holes_go_to_training_alone():
    maker = SampleMaker(RECIPE.changed({"extra_light_holes": 0.5}))
    train, test = (
        np.log10([maker.member(split, k).keys["mass_msun"] for k in range(600)]) for split in ("train", "test")
    )
    assert stats.kstest(test, "uniform", (5, 3)).pvalue > 0.01
    assert np.mean(train < 6) == pytest.approx(2 / 3, abs=0.06)


def test_a_source_without_a_waveform_is_listed_and_redrawn():
    maker = SampleMaker(RECIPE.changed({"prior": {"p0": (2, 12), "log10_mass_msun": (7, 8)}}))
    rows = [maker.row("train", index) for index in range(0, 20, 2)]
    failures = [failure for _, given_up in rows for failure in given_up]
    assert failures
    assert all(failure["source"]["p0"] < 11 and "FEW cannot" in failure["reason"] for failure in failures)
    assert all(np.isfinite(row["spectrum_4096"]).all() for row, _ in rows)
    with pytest.raises(UserError, match="20 sources in a row"):
        SampleMaker(RECIPE.changed({"prior.p0": (1.1, 1.2)})).row("train", 0)


def test_a_row_of_a_full_record_is_what_detect_would_make_of_it():
    recipe = RECIPE.changed({"disturbances": {"rise": 1.3, "correlation": 0.3, "gaps": 0.1}, "snr": (300, 300)})
    maker = SampleMaker(recipe.changed({"prior.log10_mass_msun": (5, 5.2)}))
    row, injection = maker.row("test", 0)[0], maker.injection("test", 0)
    noise = Noise(recipe.simulation, recipe.disturbances, maker.noise_rng("test", 0))
    at_its_distance = maker.engine(Source(**{name: row[name] for name in Source.model_fields}))
    assert noise.snr(at_its_distance) == pytest.approx(300, rel=1e-4)
    assert row["distance_gpc"] != pytest.approx(injection.whitened.snr / 300, rel=0.02)
    seen = examine(noise.record(at_its_distance.channels()), 0, recipe.preprocessing(), ["spectrum_1024"])
    np.testing.assert_allclose(row["spectrum_1024"], seen.features["spectrum_1024"], rtol=1e-2)
    assert maker.row("test", 1)[0]["spectrum_1024"][:, 500:].mean() == pytest.approx(1, abs=0.03)
    with pytest.raises(UserError, match="noise is ideal"):
        recipe.changed({"noise": "ideal"})


def test_a_row_is_kept_when_its_own_signal_fails_the_tests_of_whiteness():
    loud = {"sampling.duration_years": 0.01, "prior.log10_mass_msun": (5, 5.3), "snr": (60, 120), "noise": "record"}
    maker = SampleMaker(recipe := RECIPE.changed(loud))
    injection = maker.injection("train", 38)
    noise = Noise(recipe.simulation, recipe.disturbances, maker.noise_rng("train", 38))
    assert condition(noise.record(noise.at_snr(injection.signal, injection.snr).channels())).fault
    assert maker.row("train", 38)[0]["snr"] == injection.snr

import json

import numpy as np
import pytest
import scipy.fft

import decode_ray
from decode_ray.cli import main
from decode_ray.config.settings import load_settings
from decode_ray.detection.scan import scan
from decode_ray.features.examination import examine
from decode_ray.features.samples import SampleMaker
from decode_ray.reporting.verdict import verdict_sections
from decode_ray.simulation import disturbances
from decode_ray.simulation.record import Record
from decode_ray.simulation.scenarios import scenario_record
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.model import model_folder
from tests.storage.observation_files import write_observation

PRIOR = {"log10_mass_msun": (5.8, 5.8), "e0": (0.2, 0.2), "p0": (18, 18)}
RECIPE = load_settings(None, {"seed": 31, "snr": (40, 40), "prior": PRIOR}).recipe
SAMPLES = RECIPE.sampling.samples


def save(path, channels, layout="simulate", cadence_s=15.0, start_s=0.0):
    return write_observation(path, layout, start_s + cadence_s * np.arange(channels.shape[1]), channels)


@pytest.fixture(scope="module")
def emri():
    return scenario_record(RECIPE, "ideal", 0, True).channels


@pytest.fixture(scope="module")
def noise():
    return scenario_record(RECIPE, "ideal", 0, False).channels


@pytest.mark.slow
def test_an_emri_is_found_on_its_own_track_and_noise_is_not(emri, noise, tmp_path):
    files = [save(tmp_path / "<i>emri.h5", emri, start_s=1e9), save(tmp_path / "noise.h5", noise)]
    found, quiet = decode_ray.detect(files, report=tmp_path / "pages")
    assert (found["detected"], quiet["detected"]) == (True, False)
    (candidate,) = found["candidates"]
    assert candidate["false_alarm_probability"] == found["false_alarm_probability"] < 1e-9
    assert (quiet["candidates"], quiet["other_sources"], 25 < candidate["snr"] < 42) == ([], [], True)
    assert candidate["tracks"][0]["times_s"][0] == found["tracks"][0]["start_s"]
    track = found["tracks"][0]
    assert (track["significance"] > 5, track["drift_hz_s"] > 0, track["start_s"] >= 1e9) == (True, True, True)
    power = SampleMaker(RECIPE).injection("test", 0).whitened.power.sum(axis=0)
    swept_hz = track["frequency_hz"] + np.array([0, track["drift_hz_s"] * (track["stop_s"] - track["start_s"])])
    assert power[slice(*(swept_hz * RECIPE.sampling.duration_s).astype(int))].sum() > 0.05 * power.sum()
    page = (tmp_path / "pages/<i>emri.h5.html").read_text()
    assert page.count("data:image/png") == 3
    assert "<i>" not in page


@pytest.mark.slow
def test_one_observation_gets_one_score_however_it_is_saved(emri, noise, tmp_path):
    for name, channels, layout in (("emri", emri, "sangria"), ("noise", noise, "mojito")):
        fine = 3 * scipy.fft.irfft(scipy.fft.rfft(channels), 3 * SAMPLES)
        files = [save(tmp_path / f"{name}.{one}", channels, one, start_s=2e9) for one in ("simulate", "radler")]
        files.append(save(tmp_path / f"{name}.{layout}", fine, layout, 5.0))
        plain, same_rate, resampled = (result["score"] for result in decode_ray.detect(files, depth=0.25))
        assert same_rate == pytest.approx(plain, abs=0.05)
        assert resampled == pytest.approx(plain, abs=1, rel=0.05)


@pytest.mark.slow
def test_long_and_short_records_are_scored(emri, noise, tmp_path):
    loud = scenario_record(RECIPE.changed({"snr": (60, 60)}), "short", 0, True).channels
    files = [
        save(tmp_path / "long.h5", np.hstack([noise, np.full((2, 500), np.nan), emri])),
        save(tmp_path / "short.h5", loud),
    ]
    long, short = decode_ray.detect(files, fpr=1e-3, depth=0.25)
    assert (long["windows"], len(long["candidates"]), short["windows"], short["detected"]) == (2, 1, 1, True)
    assert np.median(long["candidates"][0]["tracks"][0]["times_s"]) > SAMPLES * 15

    long, short = decode_ray.detect(files, "pretrained:tracks")
    assert (long["windows"], long["detected"], short["windows"], short["detected"]) == (3, True, 1, True)
    assert long["window_start_s"] > 0
    assert short["false_alarm_probability"] == pytest.approx(1 - 0.1 ** (1 / 4000))
    assert long["false_alarm_probability"] == pytest.approx(3 * short["false_alarm_probability"], rel=0.01)


@pytest.mark.slow
def test_binaries_too_faint_for_the_conditioning_are_no_emri(noise):
    rng = np.random.default_rng(1)
    frequencies_hz = 4e-4 * 25 ** rng.random(40)
    sky = disturbances.binary_series(RECIPE.simulation, frequencies_hz, np.full(40, 9.5), rng)
    examined = examine(Record(noise + sky, 15), 0, RECIPE.preprocessing(), ["tracks"])
    detector = load_detector(model_folder("pretrained:tracks"))
    assert detector.false_alarm_probability(detector.score(examined.features["tracks"])[0]) > 0.01
    assert sum(min(abs(frequencies_hz / line.frequency_hz - 1)) < 1e-3 for line in examined.window.lines) > 20
    verdict = scan(decode_ray.load_model(), Record(noise + sky, 15))
    assert (verdict.detected, len(verdict.other_sources) > 20) == (False, True)


@pytest.mark.parametrize(("frequency_hz", "snr"), [(2e-4, 30), (1.2e-3, 12), (8e-3, 13)])
@pytest.mark.slow
def test_a_lone_faint_binary_is_listed_and_is_no_emri(noise, tmp_path, frequency_hz, snr):
    line = disturbances.binary_series(RECIPE.simulation, [frequency_hz], [snr], np.random.default_rng(2))
    (result,) = decode_ray.detect([save(tmp_path / "line.h5", noise + line)])
    assert not result["detected"]
    assert pytest.approx(frequency_hz, rel=5e-4) in [line["frequency_hz"] for line in result["lines"]]
    assert [source["kind"] for source in result["other_sources"]] == ["Galactic binary"]


def test_a_bad_file_gets_a_cause_and_no_score_and_the_rest_are_scored(noise, tmp_path, capfd):
    holes = np.where(np.arange(SAMPLES) > SAMPLES // 3, np.nan, noise)
    files = {
        "too short": save(tmp_path / "a.h5", noise[:, :100_000]),
        "mostly gaps": save(tmp_path / "b.h5", holes),
        "too coarse": save(tmp_path / "c.h5", noise[:, :1000], cadence_s=60.0),
        "zeros": save(tmp_path / "d.h5", 0 * noise[:, :1000]),
    }
    good = save(tmp_path / "good.h5", noise)
    assert main(["detect", *map(str, files.values()), str(good), "--depth", "0.05", "--json"]) == 2
    out, err = capfd.readouterr()
    *failed, scored = json.loads(out)
    for (cause, file), result in zip(files.items(), failed, strict=True):
        assert (result["score"], result["detected"], cause in result["error"]) == (None, None, True), result
        assert f"{file}: {result['error']}" in err
    assert scored["detected"] is False


@pytest.mark.slow
def test_a_page_that_cannot_be_written_costs_no_score_and_replaces_nothing(noise, tmp_path, capfd):
    files = [save(tmp_path / name, noise[:, : SAMPLES // 4]) for name in ("a.h5", "b.h5", "c.h5")]
    (tmp_path / "a.h5.html").mkdir()
    (tmp_path / "b.h5.html").write_text("my notes")
    assert main(["detect", *map(str, files), "--report", str(tmp_path), "--depth", "0.05", "--json"]) == 1
    out, err = capfd.readouterr()
    results = json.loads(out)
    assert [(result["detected"], "report" in result) for result in results] == [(False, False)] * 2 + [(False, True)]
    assert all(result["report_error"] in err for result in results[:2])
    assert (tmp_path / "b.h5.html").read_text() == "my notes"


@pytest.mark.parametrize("name", ["long", "test-mass", "correlated", "everything"])
@pytest.mark.slow
def test_disturbed_noise_is_no_emri(name):
    verdict = scan(load_detector(model_folder("pretrained:default")), scenario_record(RECIPE, name, 0, False), 0.01)
    assert not verdict.detected


@pytest.mark.slow
def test_an_emri_is_found_through_all_disturbances_at_once():
    record = scenario_record(RECIPE, "everything", 0, True)
    assert scan(load_detector(model_folder("pretrained:default")), record, 0.01).detected


@pytest.mark.slow
def test_a_record_in_memory_gets_the_verdict_of_its_file(emri, tmp_path):
    (from_file,) = decode_ray.detect(save(tmp_path / "emri.h5", emri, start_s=864e5), depth=0.25)
    verdict = decode_ray.scan(decode_ray.load_model().at_depth(0.25), decode_ray.Record(emri, 15, 864e5))
    assert verdict.summary().items() <= from_file.items()

    # The page counts days from the same origin, labels each track on its path, and tells weak tracks from strong.
    spectrogram = verdict_sections(verdict, emri, RECIPE.sampling, None)[3]
    panel = spectrogram.figures[0].axes[0]
    assert spectrogram.table[0]["Days"].startswith(f"{from_file['tracks'][0]['start_s'] / 86400:.0f}–")
    for track, line, label in zip(from_file["tracks"], panel.lines, panel.texts, strict=True):
        assert line.get_xdata()[0] == pytest.approx(track["start_s"] / 86400)
        assert list(label.get_position()) in line.get_xydata().tolist()
        assert (line.get_linestyle() == "-") == (track["significance"] >= 3)

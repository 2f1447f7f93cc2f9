"""`estimate` in one process. The tutorial runs it on Ray."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import decode_ray
from decode_ray.cli import main
from decode_ray.distributed.fits import runners
from decode_ray.errors import UserError
from decode_ray.inference import steps
from decode_ray.simulation.own_noise import LASER_HZ
from decode_ray.storage.folder import Folder
from decode_ray.storage.observations.writer import write_observation

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("estimate")]

SOURCE = {
    "mass_msun": 9e5,
    "compact_mass_msun": 30,
    "spin": 0.7,
    "plunge_years": 0.27,
    "e_plunge": 0.1,
    "x_plunge": -0.4,
}
SOURCE |= {"theta_s": 0.8, "phi_s": 4, "theta_k": 2, "phi_k": 1, "phi_phi0": 1, "phi_theta0": 2, "phi_r0": 3}
SETTINGS = decode_ray.load_settings(
    None, {"waveform.family": "kerr", "sampling.duration_years": 0.3, "resources.workers": 1}
)
QUICK = {"settings": SETTINGS, "depth": 0.1}
START_S = 1e6


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    """With gaps, in hertz, on a clock of its own, and of a length that no simulation has."""
    folder = tmp_path_factory.mktemp("estimate")
    observation = decode_ray.observe(SOURCE, 70, settings=SETTINGS.changed({"disturbances.gaps": 0.1}))
    record = decode_ray.Record(observation.record.channels[:, :-1234] * LASER_HZ, 15, START_S)
    write_observation(Folder.at(folder), "<b>.h5", record, {})
    return folder / "<b>.h5", folder / "out", observation


@pytest.fixture(scope="module")
def runs(observed):
    """One whose time runs out after the labelling, and one that goes on from there."""
    file, out, _ = observed
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("decode_ray.distributed.fits._Workers._is_late", lambda _: any(out.glob("steps/*/*/*.json")))
        stopped = decode_ray.estimate(file, out, time_limit=1000, **QUICK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps.labelling, "label_tracks", None)  # it must not be done again
        return stopped, decode_ray.estimate(file, out, **QUICK)


def test_a_run_that_is_stopped_gives_what_the_tracks_support(runs):
    (candidate,) = runs[0]["candidates"]
    assert (runs[0]["finished"], candidate["converged"], candidate["samples"]) == (False, False, None)
    assert "time limit" in candidate["reason"]
    assert candidate["plunge_s"] == pytest.approx(START_S + 0.27 * 3.156e7, abs=2e5)
    for name in ("mass_msun", "compact_mass_msun"):
        low, high = candidate["ranges"][name]
        assert low < SOURCE[name] < high < 4 * low


def test_a_stored_step_serves_only_the_arguments_that_it_had(observed, tmp_path):
    record, calls = observed[2].record, []
    (candidate,) = decode_ray.scan(decode_ray.load_model("pretrained:default").at_depth(0.1), record).candidates

    def double(_, values):
        calls.append(values[0])
        return [2 * values]

    for first in (1.0, 1.0, 1.001):
        with runners(Folder.at(tmp_path), SETTINGS.resources) as runner_for:
            assert runner_for(1, candidate)(double, None, [(np.array([first]),)]) == [[2 * first]]
    assert calls == [1.0, 1.001]


def test_the_source_is_recovered_blind_and_simulate_takes_it(observed, runs, tmp_path):
    (candidate,), observation = runs[1]["candidates"], observed[2]
    assert (runs[1]["finished"], candidate["converged"], runs[1]["unit"]) == (True, True, LASER_HZ)
    assert candidate["snr"] == pytest.approx(70, abs=4)
    assert json.loads(Path(candidate["source_file"]).read_text()) == candidate["source"]
    decode_ray.simulate(tmp_path / "fit.h5", candidate["source_file"], no_noise=True, settings=SETTINGS)
    difference = np.nan_to_num(decode_ray.read_observation(tmp_path / "fit.h5", 15).channels) - observation.signal
    assert np.linalg.norm(difference) < 0.15 * np.linalg.norm(observation.signal)


def test_the_samples_hold_the_truth_under_both_names(observed, runs):
    (candidate,), (truth,) = runs[1]["candidates"], observed[2].sources
    samples = pd.read_parquet(candidate["samples"])
    assert candidate["effective_samples"] > 200
    for ours, few in {
        "mass_msun": "m1",
        "compact_mass_msun": "m2",
        "spin": "a",
        "e0": "e0",
        "distance_gpc": "dist",
    }.items():
        assert abs(samples[ours].mean() - truth[ours]) < 4 * samples[few].std() < 0.3 * truth[ours]
    assert abs(samples.theta_k - 2).quantile(0.25) < 0.2  # half of them have the spin that gives the same signal
    covariance = candidate["covariance"]
    assert covariance["matrix"][0][0] == pytest.approx(np.log(samples.m1).var())
    assert runs[1]["candidates"][0]["log_likelihood"] - samples.log_likelihood.mean() == pytest.approx(7, abs=2.5)


def test_the_residual_holds_no_source_and_the_page_shows_the_fit(runs, tmp_path):
    residual = decode_ray.read_observation(runs[1]["residual"], 15)
    assert (residual.start_s, np.isnan(residual.channels).mean()) == (START_S, pytest.approx(0.1, abs=0.01))
    assert decode_ray.estimate(runs[1]["residual"], tmp_path, **QUICK)["candidates"] == []
    page = Path(runs[1]["report"]).read_text()
    assert (page.count("data:image/png"), "<b>" in page) == (2, False)


def test_it_replaces_nothing_but_its_own_results(observed, runs, tmp_path, capfd):
    file, out, _ = observed
    with pytest.raises(UserError, match="holds an estimate with another file"):
        decode_ray.estimate(runs[1]["residual"], out, **QUICK)
    (tmp_path / "report.html").write_text("mine")
    for flags, words in (
        ([], "was not written by this command"),
        (["--time-limit", "0"], "--time-limit"),
        (["--model", "pretrained:tracks"], "lists candidates"),
    ):
        assert main(["estimate", str(file), "--out", str(tmp_path), *flags]) == 2
        assert words in capfd.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_source_whose_pulses_were_cut_out_as_glitches_is_listed_with_that_reason(tmp_path):
    source = {"mass_msun": 1.1e5, "compact_mass_msun": 8e3, "spin": 0.97, "p0": 14, "e0": 0.79, "y0": 0.7}
    source |= {"start_years": 0.1, "theta_s": 1, "phi_s": 2, "theta_k": 2, "phi_k": 1}
    write_observation(Folder.at(tmp_path), "a.h5", decode_ray.observe(source, 100, settings=SETTINGS).record, {})
    (candidate,) = decode_ray.estimate(tmp_path / "a.h5", tmp_path / "out", **QUICK)["candidates"]
    assert not candidate["converged"]
    assert "cut out as glitches" in candidate["reason"]

import json
import shutil

import optuna
import pytest

import decode_ray
from decode_ray.config.settings import Search, covers
from decode_ray.distributed.job import make_card
from decode_ray.distributed.study import Space, Study
from decode_ray.errors import UserError
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import read_description, read_weights, write_model
from decode_ray.tracking.store import experiment_id, open_store
from tests.running import TINY, finish, flags, start, when


@pytest.fixture
def paper_card(data):
    return make_card(Dataset.open(data), decode_ray.load_settings("paper"))


def children(run_id):
    client = open_store()
    return client.search_runs([experiment_id(client)], f"tags.`mlflow.parentRunId` = '{run_id}'")


def test_the_paper_comes_first_no_trial_is_blind_or_repeated_and_asha_stops_the_poor(paper_card, tmp_path):
    search, tried, stopped = Search(trials=30), [], []
    for _ in range(2):  # the second time, from the stored study
        with Study.open(Folder.at(tmp_path), Space(paper_card, search), search, seed=0) as study:
            for _ in range(15):
                number, params = study.next()
                tried.append(params)
                objective = params["hidden_size"] / 200 + params["blocks"] / 100
                if any(study.report(number, epoch, objective, epoch < 8) for epoch in range(1, 9)):
                    stopped.append(objective)
                    study.close(number, "stopped")
                else:
                    study.close(number, "finished", objective)
            trials, importances = study.trials(), study.importances()
    assert tried[0] == {"blocks": 10, "kernel_size": 3, "hidden_size": 128, "grid_length": 2048}
    assert all(covers(params["blocks"], params["kernel_size"], params["grid_length"]) for params in tried)
    assert len({tuple(params.values()) for params in tried}) == 30
    assert 10 < len(stopped) < 30
    assert max(stopped) < max(trial["objective"] for trial in trials if trial["state"] == "finished")
    assert max(importances, key=importances.get) == "hidden_size"


def test_a_space_of_blind_networks_is_refused(paper_card):
    with pytest.raises(UserError, match="receptive field"):
        Space(paper_card, Search().changed({"space.blocks": (1, 3)}))


@pytest.mark.long
def test_a_killed_sweep_resumes_and_can_be_extended(data, tmp_path):
    out, space = tmp_path / "sweep", tmp_path / "space.yaml"
    space.write_text("search: {space: {hidden_size: [4, 8], grid_length: [1024], dropout: [0, 0.2]}}")
    command = [
        "tune",
        "--data",
        data,
        "--out",
        out,
        "--config",
        space,
        *flags(TINY),
        "--epochs",
        8,
        "--register",
        "swept",
    ]
    driver = start(*command, "--trials", 4, "--workers", 1)
    when(driver, (out / "trials/1/checkpoint/history.json").exists)
    driver.kill()
    driver.communicate()
    first = (out / "trials/0/model.json").stat().st_mtime_ns
    interrupted = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/study.db").trials[1]

    result = finish(start(*command, "--trials", 6))
    trials = result["trials"]
    assert [trial["number"] for trial in trials] == list(range(6))
    assert {trial["state"] for trial in trials} <= {"finished", "stopped"}
    assert len({json.dumps(trial["params"]) for trial in trials}) == 6
    assert trials[1]["params"] == interrupted.params
    assert (out / "trials/0/model.json").stat().st_mtime_ns == first
    assert result["best"]["objective"] == max(trial["objective"] for trial in trials if trial["state"] == "finished")
    assert [run.info.status for run in children(result["run_id"])] == ["FINISHED"] * 6
    assert open_store().get_run(result["run_id"]).info.status == "FINISHED"
    champion = decode_ray.inspect("models:/swept@champion")
    assert (
        champion["weights_sha256"] == decode_ray.inspect(out / f"trials/{result['best']['number']}")["weights_sha256"]
    )
    assert (out / "report.html").read_text().count("data:image/png") == 2
    with pytest.raises(UserError, match="was not written by this command"):
        decode_ray.evaluate(out, data, out)

    # Another trial takes the lead. The calibration that was added stays, and the registered version stays as it was.
    decode_ray.calibrate(out, 12)
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/study.db")
    rival = shutil.copytree(out / f"trials/{result['best']['number']}", out / "trials/6")
    stored = read_description(Folder.at(rival))
    weights = {name: values * 1.01 for name, values in read_weights(Folder.at(rival), stored).items()}
    write_model(Folder.at(rival), stored["card"], stored["notes"], weights)
    study.add_trial(optuna.create_trial(params=interrupted.params, distributions=interrupted.distributions, value=2))
    assert finish(start(*command[:-2], "--trials", 7))["best"]["number"] == 6
    assert decode_ray.inspect(out)["calibration_records"] == 12
    assert decode_ray.inspect(out)["weights_sha256"] != champion["weights_sha256"]
    assert decode_ray.inspect("models:/swept/1") == decode_ray.inspect("models:/swept@champion") == champion


@pytest.mark.long
def test_a_trial_may_have_two_workers(data, settings, tmp_path):
    sweep = settings.changed({"search": {"trials": 1, "workers_per_trial": 2}})
    result = decode_ray.tune(data, tmp_path / "sweep", "two-workers", sweep)
    assert (decode_ray.inspect(result["model"])["notes"]["workers"], result["champion"]) == (2, True)

import itertools
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import decode_ray
from cluster.servers import free_port
from decode_ray.errors import RunError
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import model_folder, read_background, write_background
from decode_ray.tracking import publishing
from decode_ray.tracking.store import open_store


def model(path, objective):
    shutil.copytree(model_folder("pretrained:default").uri, path)
    description = json.loads((path / "model.json").read_text())
    description["notes"]["objective"] = objective
    (path / "model.json").write_text(json.dumps(description))
    return path


def test_a_version_never_changes_and_a_longer_calibration_is_a_new_champion(tmp_path):
    folder = model(tmp_path / "model", 0.7)
    first = decode_ray.register(folder, "fixed")
    assert decode_ray.register(folder, "fixed") == first
    before = decode_ray.inspect("models:/fixed/1")
    write_background(Folder.at(folder), np.append(read_background(Folder.at(folder)), 0))
    second = decode_ray.register(folder, "fixed")
    assert (second["registered"], second["champion"], second["run_id"]) == ("models:/fixed/2", True, first["run_id"])
    assert decode_ray.inspect("models:/fixed/1") == before
    assert decode_ray.inspect("models:/fixed@champion")["calibration_records"] == before["calibration_records"] + 1


def test_a_version_that_is_stored_as_its_runs_model_never_changes(tmp_path):
    """Release 0.1.0 stored versions there, and MLflow's own pages do."""
    folder, client = model(tmp_path / "model", 0.7), open_store()
    run = client.get_run(decode_ray.register(folder, "other")["run_id"]).info
    client.create_registered_model("in-place")
    client.create_model_version("in-place", f"{run.artifact_uri}/model", run.run_id)
    before = decode_ray.inspect("models:/in-place/1")
    write_background(Folder.at(folder), np.zeros(5))
    decode_ray.register(folder, "in-place")
    assert decode_ray.inspect("models:/in-place/1") == before


@pytest.mark.parametrize("late", [0.8, 0.9])
def test_of_two_registrations_at_once_the_better_is_champion(tmp_path, monkeypatch, late):
    """One registration is held up between judging the champion and taking its alias, while the other runs through."""
    name, judging, overtaken, calls = f"race-{late}", threading.Event(), threading.Event(), itertools.count()
    decode_ray.register(model(tmp_path / "old", 0.5), name)
    beats = publishing._beats

    def slow_at_first(rival, champion, trust_code):
        if next(calls) == 0:
            judging.set()
            assert overtaken.wait(60)
        return beats(rival, champion, trust_code)

    monkeypatch.setattr(publishing, "_beats", slow_at_first)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(decode_ray.register, model(tmp_path / "slow", late), name)
        assert judging.wait(60)
        decode_ray.register(model(tmp_path / "quick", 1.7 - late), name)
        overtaken.set()
        assert slow.result()["champion"] == (late == 0.9)
    assert decode_ray.inspect(f"models:/{name}@champion")["notes"]["objective"] == pytest.approx(0.9)


@pytest.mark.slow
def test_the_store_is_in_the_working_directory_whatever_its_name(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    (home := tmp_path / "why? #1 at 100%25").mkdir()
    monkeypatch.chdir(home)
    decode_ray.register("pretrained:default", "odd")
    assert decode_ray.inspect("models:/odd@champion")["kind"] == "model"
    assert list(tmp_path.iterdir()) == [home]
    assert {"mlflow.db", "mlflow-artifacts"} <= {path.name for path in home.iterdir()}


def test_an_artifact_store_that_fails_in_its_own_way_leaves_the_model_and_says_how_to_go_on(tmp_path, monkeypatch):
    """It is in S3, at a port that nothing serves. Without boto3, it fails sooner."""
    for name, value in {"MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_MAX_ATTEMPTS": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "in S3")
    open_store().create_experiment("in S3", "s3://bucket/artifacts")
    with pytest.raises(RunError, match=r"the model is saved in .* decode-ray register"):
        decode_ray.register(model(tmp_path / "model", 0.7), "unreachable")

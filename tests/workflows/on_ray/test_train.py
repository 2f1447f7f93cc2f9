import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import urllib.request

import numpy as np
import pandas as pd
import pytest

import decode_ray
from cluster.servers import BIN, _serving, end_tree, free_port, mlflow_server
from decode_ray.cli import main
from decode_ray.errors import UserError
from decode_ray.storage.detectors import load_detector
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import read_background
from decode_ray.tracking.store import open_store
from tests.running import TINY, actors, finish, flags, start, when


@pytest.fixture(scope="module")
def trained(data, settings, tmp_path_factory):
    """Two gloo workers, which stream their rows."""
    changes = {"resources": {"workers": 2, "resident_mb": 0}, "training": {"calibration_records": 20, "epochs": 5}}
    return decode_ray.train(data, tmp_path_factory.mktemp("model"), "trained", settings.changed(changes))


def test_two_workers_count_every_validation_row_and_log_the_run(trained, data):
    model = decode_ray.inspect(trained["model"])
    assert (model["notes"]["workers"], model["notes"]["validation_rows"], model["calibration_records"]) == (2, 33, 20)
    assert model["weights_sha256"] == decode_ray.inspect("models:/trained@champion")["weights_sha256"]
    assert not os.path.exists(f"{trained['model']}/checkpoint")
    client = open_store()
    run = client.get_run(trained["run_id"])
    assert (run.info.status, run.data.params["network.hidden_size"]) == ("FINISHED", "8")
    assert run.data.params["data_identity"] == model["card"]["data_identity"]
    assert [metric.step for metric in client.get_metric_history(trained["run_id"], "objective")] == [1, 2, 3, 4, 5]


def test_another_run_never_replaces_a_model(trained, data, settings):
    with pytest.raises(UserError, match=r"training\.epochs is 5 in the folder but 3"):
        decode_ray.train(data, trained["model"], settings=settings)
    with pytest.raises(UserError, match="not empty"):
        decode_ray.train(data, data, settings=settings)


def test_evaluation_reports_what_the_noise_resolves(trained, data, tmp_path, monkeypatch):
    on_cluster = decode_ray.evaluate("models:/trained/1", data, tmp_path / "<b>")
    monkeypatch.delenv("RAY_ADDRESS")
    here = decode_ray.evaluate(trained["model"], data, tmp_path / "here")
    assert (here["signals"], here["noise"], here["tpr_at_fpr"]["0.001"]) == (120, 120, None)
    assert here["auc_interval"][0] < here["auc"] == pytest.approx(on_cluster["auc"]) == pytest.approx(1, abs=0.1)
    assert here["tpr_intervals"]["0.01"][0] < here["tpr_at_fpr"]["0.01"]
    page = (tmp_path / "here/report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 3
    assert [item.path for item in open_store().list_artifacts(here["run_id"])] == ["report.html"]


def test_evaluation_says_when_it_is_no_fair_test_and_replaces_only_its_own_report(trained, data, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS")
    for split, words in (
        ("train", "200 of these 200 rows are rows that the model was trained on"),
        ("validation", "chosen"),
    ):
        (warning,) = decode_ray.evaluate(trained["model"], data, tmp_path / "out", split)["warnings"]
        assert words in warning
        assert words in (tmp_path / "out/report.html").read_text()
    assert decode_ray.evaluate(trained["model"], data, tmp_path / "out")["warnings"] == []
    card = load_detector(Folder.at(trained["model"])).card
    assert card.cautions(card.recipe.changed({"seed": 1}), "train", 200) == []
    assert (
        "name is lisa in the model but taiji"
        in card.cautions(card.recipe.changed({"instrument.name": "taiji"}), "test", 9)[0]
    )
    for name in ("report.html", "metrics.json"):
        (tmp_path / name).mkdir()
        (tmp_path / name / name).write_text("mine")
        with pytest.raises(UserError, match="was not written by this command"):
            decode_ray.evaluate(trained["model"], data, tmp_path / name)
        assert [file.read_text() for file in (tmp_path / name).iterdir()] == ["mine"]


@pytest.mark.long
def test_an_interrupted_calibration_is_kept_and_a_copy_can_be_calibrated(trained, tmp_path):
    command = ["calibrate", "--model", "models:/trained/1", "--out", tmp_path, "--workers", 1]
    driver = start(*command, "--records", 10**5)
    assert "Calibrating" in driver.stderr.readline()
    time.sleep(1)  # the first two tasks may be reported in either order
    driver.terminate()
    assert "What was finished is kept" in finish(driver, status=130)
    kept = read_background(Folder.at(tmp_path))
    assert len(kept) >= 30
    assert decode_ray.calibrate("models:/trained/1", len(kept) + 5, out=tmp_path)["records"] == len(kept) + 5
    np.testing.assert_array_equal(read_background(Folder.at(tmp_path))[: len(kept)], kept)
    assert decode_ray.inspect("models:/trained/1")["calibration_records"] == 20
    with pytest.raises(UserError, match="does not hold this model"):
        decode_ray.calibrate("pretrained:paper", out=tmp_path)


def test_other_preprocessing_and_flipped_bits_are_refused(trained, data, settings, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS")
    for name in ("train", "validation"):
        (tmp_path / name).symlink_to(data / name)
    (tmp_path / "test").mkdir()
    for shard in data.glob("test/*"):
        content = bytearray(shard.read_bytes())
        content[5000] ^= 1
        (tmp_path / "test" / shard.name).write_bytes(content)
    manifest = json.loads((data / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="is damaged"):
        decode_ray.evaluate(trained["model"], tmp_path, tmp_path / "out")
    manifest["settings"]["features"]["welch_segment"] = 4096
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=r"features\.welch_segment is \d+ in the model but 4096 in the dataset"):
        decode_ray.evaluate(trained["model"], tmp_path, tmp_path / "out")


def test_the_registered_model_loads_in_a_fresh_process_at_any_batch_size(trained, data):
    script = f"""
import json, mlflow, numpy as np, pandas as pd
model, rows = mlflow.pyfunc.load_model("models:/trained@champion"), pd.read_parquet({str(data / "test")!r})[:37]
features = np.stack(rows.spectrum_1024).reshape(-1, 2, 1024)
print(json.dumps([model.predict(x).tolist() for x in (rows, features, features[:1])]))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    features = np.stack(pd.read_parquet(data / "test").spectrum_1024[:37]).reshape(-1, 2, 1024)
    expected = load_detector(Folder.at(trained["model"])).score(features)
    for scores in json.loads(output):
        np.testing.assert_allclose(scores, expected[: len(scores)], atol=1e-4)
    assert expected.min() < 0  # logits


def test_the_served_model_takes_a_tdi_series(trained, settings, tmp_path):
    from decode_ray.storage.observations import read_observation

    decode_ray.simulate(tmp_path / "noise.h5", settings=settings)
    a, e = read_observation(tmp_path / "noise.h5").channels
    body = json.dumps(
        {"dataframe_split": {"columns": ["t", "A", "E"], "data": np.c_[15 * np.arange(len(a)), a, e].tolist()}}
    )
    port = free_port()
    command = [BIN / "mlflow", "models", "serve", "-m", "models:/trained/1", "--env-manager", "local", "-p", port]
    with _serving(command, port, tmp_path / "log", {"PATH": f"{BIN}:{os.environ['PATH']}"}):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body.encode(), {"Content-Type": "application/json"}
        )
        (served,) = json.load(urllib.request.urlopen(request))["predictions"]
    (direct,) = decode_ray.detect(tmp_path / "noise.h5", trained["model"], fpr=0.2)
    assert served == pytest.approx({name: direct[name] for name in ("score", "false_alarm_probability")}, abs=1e-4)


@pytest.mark.long
def test_training_outlives_its_worker_its_driver_and_mlflow(data, tmp_path):
    out, port = tmp_path / "model", free_port()
    command = ["train", "--data", data, "--out", out, *flags(TINY), "--epochs", 90, "--register", "survivor"]

    def stored():
        return json.loads((out / "checkpoint/history.json").read_text())["epochs"]

    with mlflow_server(tmp_path, port) as server:
        driver = start(*command)
        when(driver, stored)
        actors("RayTrainWorker")[0].kill()
        before_worker = stored()
        when(driver, lambda: len(stored()) > len(before_worker) + 1)
        driver.kill()
        driver.communicate()
        before_driver = stored()
        driver = start(*command)
        when(driver, lambda: len(stored()) > len(before_driver) + 8)
        end_tree(server)
        message = finish(driver, status=1)

    history = decode_ray.inspect(out)["notes"]["history"]
    assert [record["epoch"] for record in history] == list(range(1, 91))
    assert history[: len(before_worker)] == before_worker  # their timings too, so they were not run again
    assert history[: len(before_driver)] == before_driver
    assert np.all(np.diff([record["learning_rate"] for record in history]) < 0)
    with mlflow_server(tmp_path, port):
        result = finish(start(*shlex.split(message.split("run: decode-ray ")[1])))
        assert (result["registered"], result["champion"]) == ("models:/survivor/1", True)
        assert open_store().get_run(result["run_id"]).info.status == "FINISHED"
        assert len(open_store().get_metric_history(result["run_id"], "objective")) == 90


def test_several_models_are_compared_on_the_same_rows(trained, data, tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("RAY_ADDRESS")
    models = [trained["model"], "models:/trained/1"]
    assert (
        main(["evaluate", "--model", models[0], "--model", models[1], "--data", str(data), "--out", str(tmp_path)]) == 0
    )
    assert models[1] in capfd.readouterr().out
    scores, rows = pd.read_parquet(tmp_path / "scores.parquet"), pd.read_parquet(data / "test")
    expected = load_detector(Folder.at(trained["model"])).score(np.stack(rows.spectrum_1024).reshape(-1, 2, 1024))
    for name in models:
        own = scores[scores.model == name].reset_index(drop=True)
        pd.testing.assert_frame_equal(own[["sample_id", "mass_msun", "snr"]], rows[["sample_id", "mass_msun", "snr"]])
        np.testing.assert_allclose(own.score, expected, atol=1e-4)
    assert [one["model"] for one in json.loads((tmp_path / "metrics.json").read_text())["models"]] == models


def test_only_a_better_model_becomes_champion(trained, tmp_path):
    description = decode_ray.inspect(trained["model"])

    def challenge(name, **notes):
        rival = shutil.copytree(trained["model"], tmp_path / name)
        (rival / "model.json").write_text(
            json.dumps(description | {"notes": description["notes"] | notes | {"out": name}})
        )
        return decode_ray.register(rival, "contest")["champion"]

    objective = description["notes"]["objective"]
    assert challenge("first")
    assert not challenge("equal")
    assert not challenge("better on other data", objective=2, validation_identity="other")
    assert challenge("better", objective=objective + 0.01)
    assert str(open_store().get_model_version_by_alias("contest", "champion").version) == "4"

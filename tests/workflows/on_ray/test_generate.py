import json
import os
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import decode_ray
from cluster.servers import submit
from decode_ray.config.physics import Source
from decode_ray.distributed.capacity import check_visible
from decode_ray.distributed.connection import connected
from decode_ray.distributed.generation import fill
from decode_ray.errors import RunError, UserError
from decode_ray.features.samples import SampleMaker
from decode_ray.storage.dataset_writer import DatasetWriter
from decode_ray.storage.folder import Folder
from tests.running import SHORT, actors, finish, rows, start, when


def test_a_dataset_holds_what_it_promises(data, settings):
    frame = pd.read_parquet(data / "train")
    signals, noise = frame[frame.label == 1], frame[frame.label == 0]
    assert len(signals) == len(noise) == 100
    assert frame.sample_id.is_unique
    assert signals.snr.between(100, 200).all()
    assert signals[[*Source.model_fields, "relative_amplitude"]].notna().all(axis=None)
    assert noise[list(Source.model_fields)].isna().all(axis=None)
    with threadpoolctl.threadpool_limits(1):
        expected = SampleMaker(settings.recipe).row("train", 6)[0]
    for length in (1024, 2048, 4096):
        np.testing.assert_array_equal(frame[f"spectrum_{length}"][6], expected[f"spectrum_{length}"].ravel())
    manifest = json.loads((data / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["failures"]) == (1, [])
    assert manifest["versions"]["fastlisaresponse"] == "1.1.17"
    assert [0 < audit["mismatch"] < 1e-4 for audit in manifest["audits"]] == [True, True]


def test_a_dataset_is_never_changed_by_accident(data, settings, tmp_path):
    before = Folder.at(data).sizes()
    without_counts = settings.part(type(settings.recipe)).model_dump()
    assert decode_ray.generate(data, type(settings)(**without_counts))["new_samples"] == 0
    for changes, message in (({"seed": 5}, "seed is 0 in the dataset but 5"), ({"counts.train": 10}, "can only grow")):
        with pytest.raises(UserError, match=message):
            decode_ray.generate(data, settings.changed(changes))
    assert Folder.at(data).sizes() == before
    mine = {"thesis.tex", ".lock", ".partial-draft", f".partial-{'0' * 32}"}
    for name in mine:
        (tmp_path / name).write_text("mine")
    for command, arguments in ((decode_ray.generate, ()), (decode_ray.train, (data,)), (decode_ray.tune, (data,))):
        with pytest.raises(UserError, match="not empty"):
            command(*arguments, tmp_path, settings=settings)
        assert {file.name: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(mine, "mine")


def test_killed_resumed_repaired_and_grown_it_equals_one_unbroken_run(data, settings, tmp_path):
    command = ["generate", "--out", tmp_path, *SHORT, "--validation", 7, "--test", 0, "--workers", 1]
    driver = start(*command, "--train", 10**5)
    when(driver, lambda: list(tmp_path.glob("train/*.parquet")))
    with pytest.raises(UserError, match="another run is writing"):
        decode_ray.generate(tmp_path, settings)
    when(driver, lambda: len(list(tmp_path.glob("train/*.parquet"))) > 1)
    driver.kill()
    driver.communicate()
    with pytest.raises(UserError, match="half-written"):
        decode_ray.inspect(tmp_path)
    first, second = sorted(tmp_path.glob("train/*.parquet"))[:2]
    first.write_bytes(first.read_bytes()[:-100])
    kept = second.stat().st_mtime_ns

    assert finish(start(*command, "--train", 900))["samples"] == 907
    grown = decode_ray.generate(tmp_path, settings.changed({"counts": {"train": 900, "test": 0}}))
    assert grown["new_samples"] == 33 - 7
    assert second.stat().st_mtime_ns == kept
    assert rows(tmp_path, "train")["index"].to_pylist() == list(range(900))
    assert rows(tmp_path, "train").slice(0, 200).equals(rows(data, "train"))
    assert rows(tmp_path, "validation").equals(rows(data, "validation"))


def test_damage_is_named(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy")
    shard = sorted(copy.glob("test/*.parquet"))[0]
    shard.write_bytes(shard.read_bytes()[:999])
    with pytest.raises(UserError, match=f"{shard.name} is truncated"):
        decode_ray.inspect(copy)
    shard.unlink()
    with pytest.raises(UserError, match=f"{shard.name} is missing"):
        decode_ray.inspect(copy)
    manifest = copy / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(UserError, match="newer"):
        decode_ray.inspect(copy)


FAULTY = """
import ctypes, time, numpy as np

def wave(source, t):
    if source.mass_msun == {crashes!r}:
        ctypes.string_at(0)
    if source.mass_msun == {hangs!r}:
        time.sleep(1000)
    return 1e-21 * np.cos(t / 50), 1e-21 * np.sin(t / 50)
"""


@pytest.mark.long
def test_sources_that_crash_or_hang_an_actor_are_redrawn_and_listed(cluster, settings, tmp_path):
    crashes, hangs = (SampleMaker(settings.recipe).member("train", index).keys["mass_msun"] for index in (2, 6))
    (tmp_path / "faulty.py").write_text(FAULTY.format(crashes=crashes, hangs=hangs))
    changes = {
        "waveform": {"family": "custom", "custom": f"{tmp_path}/faulty.py:wave"},
        "counts": {"train": 8, "validation": 0, "test": 0},
        "resources.sample_timeout_s": 1,
    }
    decode_ray.generate(tmp_path / "data", settings.changed(changes))
    failures = decode_ray.inspect(tmp_path / "data")["failures"]
    assert [failure["source"]["mass_msun"] for failure in failures] == [crashes, hangs]
    masses = rows(tmp_path / "data", "train")["mass_msun"].drop_null().to_pylist()
    assert len(set(masses) - {crashes, hangs}) == 4


@pytest.mark.long
def test_killed_and_frozen_actors_cost_no_row(data, tmp_path):
    counts = ["--train", 3000, "--validation", 0, "--test", 0, "--resources.sample_timeout_s", 2, "--workers", 1]
    driver = start("generate", "--out", tmp_path, *SHORT, *counts)
    for blow in (signal.SIGKILL, signal.SIGSTOP):
        written = len(list(tmp_path.glob("train/*")))
        when(driver, lambda written=written: len(list(tmp_path.glob("train/*.parquet"))) > written + 1)
        actors("MapBatches(_Actor)")[0].send_signal(blow)
    assert finish(driver)["failures"] == 0
    assert rows(tmp_path, "train")["index"].to_pylist() == list(range(3000))
    assert rows(tmp_path, "train").slice(0, 200).equals(rows(data, "train"))


def test_a_failed_audit_leaves_the_dataset_unfinished(cluster, settings, tmp_path):
    """The engines are given different waveforms, by a function that changes its mind."""
    (tmp_path / "fickle.py").write_text(
        "import numpy as np\ndef wave(s, t): return (np.cos(t / np.random.uniform(40, 50)),) * 2"
    )
    changes = {"waveform": {"family": "custom", "custom": f"{tmp_path}/fickle.py:wave"}, "resources.audit_signals": 1}
    with pytest.raises(RunError, match="the audit of train-000000000 failed"):
        decode_ray.generate(tmp_path / "data", settings.changed(changes, {"resources.workers": 1}))
    assert not (tmp_path / "data/manifest.json").exists()


def test_too_much_hardware_is_refused(data, settings, tmp_path):
    with connected(settings.resources):
        for key, message in (("workers", "--workers is 9, but the cluster has 2"), ("gpus", "--gpus is 9, but")):
            greedy = settings.changed({f"resources.{key}": 9})
            with pytest.raises(UserError, match=message):
                decode_ray.generate(tmp_path / "data", greedy)
            for command in (decode_ray.train, decode_ray.tune):
                with pytest.raises(UserError, match=message):
                    command(data, tmp_path / "model", settings=greedy)
    assert Folder.at(tmp_path).sizes() == {}


def test_a_folder_that_a_node_cannot_see_is_refused(cluster, settings, tmp_path, monkeypatch):
    """The second node starts in another directory, so /proc/self/cwd is another folder there, as a local disk is."""
    (tmp_path / "theirs").mkdir()
    monkeypatch.chdir(tmp_path / "theirs")
    node = cluster.add_node(num_cpus=1, object_store_memory=10**8)
    monkeypatch.chdir(tmp_path)
    ours_alone = os.open(tmp_path, os.O_RDONLY)  # actors go to the driver's directory, but have not this descriptor
    try:
        with connected(settings.resources):
            check_visible(Folder.at(tmp_path))
            with pytest.raises(UserError, match="cannot be seen from the node"):
                check_visible(Folder("/proc/self/cwd"))
            # A node that joins later has passed no such check, so each actor makes its own.
            writer = DatasetWriter(Folder(f"/proc/self/fd/{ours_alone}/data"), settings.recipe, settings.counts)
            writer.begin()
            with pytest.raises(UserError, match="cannot be seen from the node"):
                fill(writer, settings.resources)
    finally:
        os.close(ours_alone)
        cluster.remove_node(node)


def test_ray_job_submit_runs_the_job_and_leaves_nothing_in_rays_folder(cluster, data, tmp_path):
    counts = ["--train", 8, "--validation", 0, "--test", 0, "--workers", 1]
    jobs = [submit(cluster, "generate", "--out", out, *SHORT, *counts) for out in (tmp_path, "relative")]
    logs = [job.communicate()[0] for job in jobs]
    assert [job.returncode for job in jobs] == [0, 1], logs
    assert rows(tmp_path, "train").equals(rows(data, "train").slice(0, 8))
    assert "give an absolute path" in logs[1]

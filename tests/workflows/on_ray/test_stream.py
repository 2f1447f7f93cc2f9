"""Rows that are made as they are read, by `stream` and by training."""

import numpy as np
import pyarrow as pa
import pytest

import decode_ray
from decode_ray.cli import main
from decode_ray.config.settings import Resources
from decode_ray.distributed.connection import connected
from decode_ray.distributed.pool import persist
from decode_ray.errors import UserError
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.shards import as_arrays
from tests.running import SHORT, TINY, actors, finish, flags, rows, start, when


def table(samples):
    return pa.concat_tables(samples.iter_batches(batch_size=None, batch_format="pyarrow"))


def test_a_stream_is_lazy_equals_the_stored_rows_and_makes_only_what_is_asked(data, settings):
    with connected(settings.resources):
        decode_ray.stream("train", settings.changed({"counts.train": 10**4}))
        assert not actors("_Sampler")
        assert table(decode_ray.stream("train", settings)).equals(rows(data, "train"))
        searched = settings.changed({"features.tracks": True, "features.inspirals": True, "features.depth": 16})
        some = as_arrays(table(decode_ray.stream("validation", searched, ["spectrum_256", "snr"])))
    stored = list(Dataset.open(data).batches("validation", ["spectrum_256", "snr"]))
    assert list(some) == ["spectrum_256", "snr"]
    for name, values in some.items():
        np.testing.assert_array_equal(values, np.concatenate([part[name] for part in stored]))
    for split, columns, words in (("training", None, "not one of"), ("train", ["spectrum_300"], "spectrum_300")):
        with pytest.raises(UserError, match=words):
            decode_ray.stream(split, settings, columns)


@pytest.mark.long
def test_a_killed_run_resumes_at_the_right_row_and_stores_no_training_rows(cluster, tmp_path):
    command = ["train", *SHORT, *flags(TINY), "--train", 160, "--validation", 40, "--seed", 3, "--workers", 2]
    command[command.index("--training.epochs") + 1] = 6
    whole = finish(start(*command, "--out", tmp_path / "whole"))
    driver = start(*command, "--out", tmp_path / "killed")
    when(driver, (tmp_path / "killed/checkpoint/history.json").exists)
    driver.kill()
    driver.communicate()
    assert not (tmp_path / "killed/model.json").exists()
    resumed = finish(start(*command, "--out", tmp_path / "killed"))
    first, second = (decode_ray.inspect(result["model"]) for result in (whole, resumed))
    losses = [[epoch["train_loss"] for epoch in model["notes"]["history"]] for model in (first, second)]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert (first["card"]["fresh_rows"], first["card"]["recipe"]["seed"], first["notes"]["workers"]) == (True, 3, 2)
    assert {path.parent.name for path in tmp_path.rglob("*.parquet")} == {"validation"}


def test_a_sweep_without_a_dataset_tries_any_grid(cluster, settings, tmp_path):
    search = {"trials": 3, "space": {"grid_length": [256], "hidden_size": [4, 8]}}
    sweep = decode_ray.tune(out=tmp_path, settings=settings.changed({"search": search, "network.grid_length": 512}))
    assert {trial["params"]["grid_length"] for trial in sweep["trials"]} == {256, 512}
    assert "failed" not in {trial["state"] for trial in sweep["trials"]}
    assert sweep["best"]["objective"] > 0.5


def test_flags_for_fresh_rows_are_refused_beside_a_dataset(data, tmp_path, capfd):
    for words, message in (
        (["--data", data, "--out", tmp_path, "--snr", 1, 2], "snr belongs to rows that are made while training"),
        (["--data", data], "--out is needed"),
        (["--out", tmp_path, "--config", "paper", "--validation", 1], "--validation is 1"),
    ):
        assert main(["train", *map(str, words)]) == 2
        assert message in capfd.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_pool_that_runs_out_of_memory_goes_on_with_fewer_actors(cluster, tmp_path, capfd):
    def factory(on_gpu):
        def work(task):
            if task == 2 and not (tmp_path / "full").exists():
                (tmp_path / "full").touch()
                raise MemoryError("Out of memory allocating 8,589,934,592 bytes")
            return task**2

        return work

    with connected(Resources()):
        assert dict(persist(factory, range(4), Resources(gpus=0))) == {0: 0, 1: 1, 2: 4, 3: 9}
    assert "with 1 actors in place of 2" in capfd.readouterr().err

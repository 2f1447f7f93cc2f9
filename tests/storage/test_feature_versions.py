"""The banks travel with datasets and models, so that other banks never feed an older model."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import decode_ray
from decode_ray.config.settings import Counts
from decode_ray.errors import UserError
from decode_ray.features.inspirals.bank import shipped_bank
from decode_ray.features.samples import SampleMaker
from decode_ray.features.sets import tracks
from decode_ray.features.tracks.banks import shipped_banks
from decode_ray.storage.dataset import Dataset
from decode_ray.storage.dataset_writer import DatasetWriter
from decode_ray.storage.folder import Folder
from decode_ray.storage.model import copy_model, model_folder, read_description, read_weights, write_model
from decode_ray.storage.shards import as_table, write_shard

RECIPE = decode_ray.load_settings(None, {"sampling.duration_years": 0.01}).recipe
REFITTED = shipped_banks().replace('"log_width": 0.21', '"log_width": 0.5')


def made(path, recipe, rows):
    writer = DatasetWriter(Folder.for_output(path), recipe, Counts(train=0, validation=0, test=rows))
    writer.begin()
    maker = SampleMaker(recipe, files=writer.files)
    for shard in list(writer.gaps()):
        made = [maker.row("test", index)[0] for index in range(shard.start, shard.stop)]
        write_shard(writer.folder, shard, as_table(made), {"failures": [], "device": "cpu"})
    writer.finish([])
    return Dataset.open(path)


def features(dataset):
    return np.concatenate([rows["tracks"] for rows in dataset.batches("test", ["tracks"])])


def test_the_first_banks_never_change():
    """Release 0.1.0's datasets and models were made with them, and do not say so."""
    assert hashlib.sha256(shipped_banks(1).encode()).hexdigest()[:12] == "7f5e82c438c2"
    assert Dataset.open(Path(__file__).parent / "version_1").feature_versions == {
        "spectrum": "1",
        "tracks": "1+7f5e82c438c2",
    }


def test_a_dataset_grows_with_its_own_banks_after_a_refit(tmp_path, monkeypatch):
    whole = made(tmp_path / "whole", RECIPE, 2)
    made(tmp_path / "grown", RECIPE, 1)
    monkeypatch.setattr(tracks, "shipped_banks", lambda: REFITTED)
    np.testing.assert_array_equal(features(made(tmp_path / "grown", RECIPE, 2)), features(whole))
    refitted = made(tmp_path / "refitted", RECIPE, 2)
    assert not np.array_equal(features(refitted), features(whole))
    assert refitted.identity("test") != whole.identity("test")
    model = decode_ray.load_model("pretrained:tracks")
    assert dict(model.files) == {"banks.json": shipped_banks(1)}
    assert (
        "tracks features are version"
        in model.card.mismatches(model.files, model.card.recipe, refitted.feature_versions)[0]
    )
    assert model.card.mismatches(model.files, model.card.recipe, whole.feature_versions) == []


def test_a_users_banks_must_stay_as_they_were(tmp_path):
    (tmp_path / "mine.json").write_text(REFITTED)
    recipe = RECIPE.changed({"features.banks": str(tmp_path / "mine.json")})
    assert made(tmp_path / "data", recipe, 1).files == (("banks.json", REFITTED),)
    (tmp_path / "mine.json").write_text(shipped_banks())
    with pytest.raises(UserError, match=r"mine\.json has changed"):
        made(tmp_path / "data", recipe, 2)


def test_a_model_takes_its_banks_along_and_refuses_features_of_another_version(tmp_path, monkeypatch):
    shipped, folder = model_folder("pretrained:tracks"), Folder.at(tmp_path / "model")
    description = read_description(shipped)
    write_model(folder, description["card"], {}, read_weights(shipped, description), (("banks.json", REFITTED),))
    copy_model(folder, Folder.at(tmp_path / "copy"))
    shutil.rmtree(tmp_path / "model")
    assert decode_ray.load_model(tmp_path / "copy").preprocessing.files == (("banks.json", REFITTED),)
    monkeypatch.setattr(tracks, "VERSION", 2)
    for model in (tmp_path / "copy", "pretrained:tracks"):
        with pytest.raises(UserError, match="this release makes 2"):
            decode_ray.load_model(model)


@pytest.mark.slow
def test_a_users_inspiral_bank_must_stay_as_it_was(tmp_path):
    (tmp_path / "mine.json").write_text(shipped_bank())
    recipe = RECIPE.changed({"features": {"tracks": False, "inspirals": True, "bank": str(tmp_path / "mine.json")}})
    assert made(tmp_path / "data", recipe, 1).files == (("bank.json", shipped_bank()),)
    (tmp_path / "mine.json").write_text(shipped_bank() + "\n")
    with pytest.raises(UserError, match=r"mine\.json has changed"):
        made(tmp_path / "data", recipe, 2)

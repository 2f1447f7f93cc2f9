"""`version_1` is a dataset as release 0.1.0 stored it. Every release must open it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import decode_ray
from decode_ray.config.settings import Settings
from decode_ray.errors import UserError
from decode_ray.features.samples import SampleMaker
from decode_ray.storage.dataset import Dataset

STORED = Path(__file__).parent / "version_1"


def test_a_stored_dataset_opens_whole_and_its_recipe_still_gives_its_sources_and_noise():
    dataset = Dataset.open(STORED)
    (rows,) = dataset.batches("test", ["label", "mass_msun", "snr", "theta_k", "spectrum_4096", "tracks"])
    assert (rows["label"].tolist(), rows["tracks"].shape) == ([1, 0], (2, 14, 128))
    signal, noise = (SampleMaker(dataset.recipe).row("test", index)[0] for index in (0, 1))
    for name in ("mass_msun", "snr", "theta_k"):
        assert rows[name][0] == pytest.approx(signal[name], rel=1e-12)
    np.testing.assert_allclose(rows["spectrum_4096"][1], noise["spectrum_4096"], rtol=1e-4)
    assert dataset.identity("train", "validation", "test") == "e601775ff61f8051"


def test_a_dataset_of_other_physics_is_never_added_to(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "data")
    settings = Settings(**Dataset.open(copy).recipe.model_dump())
    assert decode_ray.generate(copy, settings)["new_samples"] == 0
    with pytest.raises(UserError, match="physics version 1"):
        decode_ray.generate(copy, settings.changed({"counts.test": 4}))
    next(copy.glob("test/*")).unlink()
    with pytest.raises(UserError, match="physics version 1"):
        decode_ray.generate(copy, settings)
    assert sorted(path.name for path in copy.rglob("*")) == ["manifest.json", "test"]


def test_a_grid_that_it_lacks_is_refused_by_name():
    dataset = Dataset.open(Path(__file__).with_name("version_1"))
    with pytest.raises(UserError, match=r"grid_length is 512.* holds only 1024, 2048, 4096"):
        dataset.shape("spectrum_512")
